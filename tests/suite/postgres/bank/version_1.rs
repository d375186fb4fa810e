//! A database of the bank's version 1 opens, and its half-done transfers end by themselves.

use serde_json::json;
use warpgrain::Device;
use warpgrain_tests::postgres::{Postgres, session};

use super::client::{eventually, get, post};
use super::history::{Statement, statement};
use super::nodes::{Bank, with_nodes};

/// From ada, who had 1,000: the id, the payee, the amount, and how each must end.
const TRANSFERS: [(&str, &str, u64, &str); 10] = [
    ("done", "bo", 1, "done"),
    ("refused", "bo", 5000, "refused"),
    ("before debit", "bo", 2, "done"),
    ("ticket for debit", "bo", 4, "done"),
    ("posted debit", "bo", 8, "done"),
    ("before credit", "bo", 16, "done"),
    ("ticket for credit", "bo", 32, "done"),
    ("posted credit", "bo", 64, "done"),
    ("too much, posted debit", "bo", 6000, "refused"),
    ("own, posted debit", "ada", 128, "done"),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn it_has_its_balances_ids_and_half_done_transfers() {
    with_nodes(|| async {
        let database = Postgres::start().unwrap();
        let restore = [
            "CREATE SCHEMA IF NOT EXISTS warpgrain;",
            include_str!("../../../../grains/src/store/postgres/schema_1.sql"),
            include_str!("version_1.sql"),
            "UPDATE warpgrain.nodes SET expires = now() - interval '1 hour'",
        ];
        session(&database.url()).await.batch_execute(&restore.concat()).await.unwrap();
        let bank = Bank::new(database.url(), None);
        let settled = [Statement { balance: 873, turn: 10 }, Statement { balance: 127, turn: 7 }];
        for _ in 0..2 {
            let mut node = bank.start("a", Device::Cpu).await;
            let books =
                async || [statement(node.http, "ada").await, statement(node.http, "bo").await];
            eventually(async || (books().await == settled).then_some(())).await;
            for (id, to, amount, status) in TRANSFERS {
                let order = |amount| json!({ "id": id, "from": "ada", "to": to, "amount": amount });
                assert_eq!(
                    post(node.http, "/transfers", &order(amount)).await.1["status"],
                    status,
                    "{id}"
                );
                assert_eq!(post(node.http, "/transfers", &order(amount + 1)).await.0, 409, "{id}");
            }
            assert_eq!(books().await, settled);
            assert_eq!(get(node.http, "/balances/bo/ada").await.1["balances"], json!([127, 873]));
            node.stop().await;
        }
    });
}
