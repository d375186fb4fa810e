//! The routes, as the contract has them.

use futures::future::join_all;
use serde_json::{Value, json};
use warpgrain::Device;
use warpgrain_tests::postgres;

use super::client::{eventually, get, post, request};
use super::history::statement;
use super::nodes::{Bank, with_nodes};

fn order(id: &str, from: &str, to: &str, amount: u64) -> Value {
    json!({ "id": id, "from": from, "to": to, "amount": amount })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_node_keeps_the_contract() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), None);
        let nodes = bank.trio().await;
        let [a, b, c] = nodes.each_ref().map(|node| node.http);
        let shows = |balance: u64, turn: u64| (200, json!({ "balance": balance, "turn": turn }));
        let deposit = async |account: &str, amount: u64| {
            post(a, &format!("/accounts/{account}/deposit"), &json!({ "amount": amount })).await
        };
        let end_of = async |order: Value| {
            let ended = |reply: &(u16, Value)| reply.1["status"] != "pending";
            let (status, body) =
                eventually(async || Some(post(b, "/transfers", &order).await).filter(ended)).await;
            (status, body["status"].as_str().unwrap_or_default().to_owned())
        };
        assert_eq!(get(c, "/health").await.0, 200);
        assert_eq!(get(c, "/accounts/ada").await, shows(0, 0));
        assert_eq!(deposit("ada", 100).await, shows(100, 1));
        for _ in 0..2 {
            assert_eq!(end_of(order("1", "ada", "é/'; --", 30)).await, (200, "done".into()));
            assert_eq!(end_of(order("2", "ada", "bo", 71)).await, (200, "refused".into()));
            assert_eq!(end_of(order("1", "ada", "bo", 30)).await.0, 409);
            assert_eq!(end_of(order("2", "ada", "bo", 1)).await.0, 409);
            assert_eq!(deposit("ada", 5).await.0, 200);
        }
        assert_eq!(get(c, "/accounts/ada").await, shows(80, 4));
        assert_eq!(get(c, "/accounts/%C3%A9%2F'%3B%20--").await, shows(30, 1));

        assert_eq!(
            get(b, "/balances/ada/%C3%A9%2F'%3B%20--").await,
            (200, json!({ "balances": [80, 30] }))
        );
        assert_eq!(get(a, "/balances/ada/ada").await, (200, json!({ "balances": [80, 80] })));
        assert_eq!(end_of(order("own 1", "ada", "ada", 80)).await.1, "done");
        assert_eq!(end_of(order("own 2", "ada", "ada", 81)).await.1, "refused");
        assert_eq!(get(c, "/accounts/ada").await, shows(80, 6));

        // Many transfers in both directions at once.
        assert_eq!(deposit("bo", 80).await, shows(80, 1));
        let ends = [("ada", "bo"), ("bo", "ada")];
        let crowd =
            (0..100).map(|n| end_of(order(&format!("crowd {n}"), ends[n % 2].0, ends[n % 2].1, 1)));
        assert!(join_all(crowd).await.iter().all(|(_, status)| status == "done"));
        assert_eq!(get(c, "/accounts/bo").await, shows(80, 101));

        // A credit that does not fit moves nothing, until it is sent again and has room.
        assert_eq!(deposit("full", u64::MAX).await, shows(u64::MAX, 1));
        assert_eq!(deposit("full", 1).await.0, 400);
        assert_eq!(
            post(c, "/transfers", &order("3", "bo", "full", 8)).await.1["status"],
            "pending"
        );
        assert_eq!(get(a, "/balances/bo/full").await.1["balances"], json!([80, u64::MAX]));
        assert_eq!(end_of(order("3", "bo", "full", 7)).await.0, 409);
        assert_eq!(end_of(order("4", "full", "cy", 9)).await.1, "done");
        assert_eq!(end_of(order("3", "bo", "full", 8)).await.1, "done");
        assert_eq!(get(a, "/balances/bo/full").await.1["balances"], json!([72, u64::MAX - 1]));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn bad_input_is_4xx_with_a_cause() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), None);
        let node = bank.start("a", Device::Cpu).await;
        let (long, deposit) = ("x".repeat(129), "/accounts/ada/deposit");
        let amounts =
            ["0", "-1", "1.5", "\"1\"", "null", "18446744073709551616", "1, \"amount\": 1"];
        let mut cases =
            Vec::from_iter(amounts.map(|it| (deposit.into(), format!("{{\"amount\": {it}}}"))));
        cases.extend(
            ["", "{", "{}", "[1]", &" ".repeat(20_000)].map(|it| (deposit.into(), it.into())),
        );
        cases.extend(
            [&*long, "%FF", ""]
                .map(|id| (format!("/accounts/{id}/deposit"), "{\"amount\": 1}".into())),
        );
        let orders = [
            order("", "a", "b", 1),
            order(&long, "a", "b", 1),
            order("t", "", "b", 1),
            order("t", "a", &long, 1),
            order("t", "a", "b", 0),
            json!({ "id": 1, "from": "a", "to": "b", "amount": 1 }),
            json!({ "id": "t", "from": "a", "amount": 1 }),
        ];
        cases.extend(orders.map(|order| ("/transfers".to_owned(), order.to_string())));
        for (path, body) in cases {
            let (status, reply) = request(node.http, "POST", &path, &body).await;
            assert!(
                status / 100 == 4 && reply["error"].is_string(),
                "{path} {body:.80}: {status} {reply}"
            );
        }
        assert_eq!(get(node.http, deposit).await.0, 405);
        assert_eq!(get(node.http, &format!("/balances/a/{long}")).await.0, 400);
        assert_eq!(statement(node.http, "ada").await.turn, 0);
        assert_eq!(statement(node.http, &long[1..]).await.turn, 0);
    });
}
