//! Transactions in plain Rust, over host grains and over both kinds.

use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use tower::filter::FilterLayer;
use warpgrain::filter::{BoxError, IncomingCall};
use warpgrain::store::MemoryStore;
use warpgrain::testing::TestSilo;
use warpgrain::{CallErrorKind, Device, Outcome, Topic, TransactionContext, transaction};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use crate::outbox::rig::{builder, small};

const GIFTS: Topic<u64> = Topic::new("gifts");

/// It changes and sends before it refuses 13, panics at 14, or waits at 15.
#[transaction(host)]
async fn gift(to: &mut Wallet, amount: u64, cx: &TransactionContext) -> Result<String, ()> {
    to.0 += amount;
    cx.one_way::<Account>(1).deposit(amount).await.unwrap();
    cx.one_way::<Wallet>("witness").deposit(amount).await.unwrap();
    cx.topic(GIFTS).publish(amount).await.unwrap();
    cx.start_transaction(TRANSFER, (2, 3), amount).await.unwrap();
    match amount {
        13 => return Err(()),
        14 => panic!("no luck"),
        15 => std::future::pending().await,
        _ => {}
    }
    Ok(cx.keys().0.clone())
}

async fn start(device: Device) -> TestSilo {
    TestSilo::start(move |silo| with_all(small(silo, device)).transaction(GIFT)).await.unwrap()
}

async fn wallet(silo: &TestSilo, name: &str) -> u64 {
    silo.grain::<Wallet>(name).balance().await.unwrap()
}

on_both_devices! {
    async fn money_moves_between_both_kinds(device: Device) {
        let mut silo = start(device).await;
        assert_eq!(silo.transact(GIVE, ("ada", "bo"), 30).await.unwrap(), Ok(130));
        assert_eq!(silo.transact(GIVE, ("ada", "bo"), 71).await.unwrap(), Err(TooPoor { lacks: 1 }));
        assert_eq!(silo.transact(WITHDRAW, (1, "ada"), 5).await.unwrap(), Ok(75));
        assert_eq!(silo.transact(PAY_IN, ("bo", 2), 7).await.unwrap(), Ok(107));
        assert_eq!(failure(silo.transact(GIVE, ("bo", "bo"), 1).await), (CallErrorKind::SameGrain, Outcome::DidNotRun));
        for _ in 0..2 {
            assert_eq!((wallet(&silo, "ada").await, wallet(&silo, "bo").await), (75, 123));
            assert_eq!(silo.transact(BALANCES, (1, 2), ()).await.unwrap(), (95, 107));
            assert_eq!(silo.transact(TOTAL, (1, 1, "bo", "bo"), ()).await.unwrap(), 2 * (95 + 123));
            silo.crash().await.unwrap();
        }
    }

    async fn only_one_that_ends_well_changes_and_sends(device: Device) {
        let silo = start(device).await;
        let mut gifts = silo.topic(GIFTS).stream().await.unwrap();
        let gift = |amount| silo.transact(GIFT, ("ada",), amount);
        assert_eq!(gift(1).await.unwrap(), Ok("ada".into()));
        assert_eq!(gift(13).await.unwrap(), Err(()));
        assert_eq!(failure(gift(14).await), (CallErrorKind::Panicked("no luck".into()), Outcome::Ran));
        assert!(gift(15).await.unwrap_err().to_string().contains("a transaction cannot wait"));
        gift(2).await.unwrap().unwrap();
        silo.settle().await.unwrap();

        assert_eq!((wallet(&silo, "ada").await, wallet(&silo, "witness").await), (103, 103));
        assert_eq!(silo.transact(BALANCES, (1, 3), ()).await.unwrap(), (103, 103));
        for amount in [1, 2] {
            assert_eq!(gifts.next().await.unwrap().message, amount);
        }
    }

    async fn one_senders_bulk_gives_the_balances_of_one_by_one(device: Device) {
        let (silo, orders, mut books) = (start(device).await, orders(1, 50, 2000), Books::default());
        let named = |&((from, to), amount): &Order| ((from.to_string(), to.to_string()), amount);
        let replies = silo.transact_many(GIVE, &Vec::from_iter(orders.iter().map(named))).await;
        let replies = Vec::from_iter(replies.into_iter().map(Result::unwrap));
        assert_eq!(replies, Vec::from_iter(orders.iter().map(|order| books.run(order))));
    }

    async fn it_is_in_order_with_its_senders_other_messages(device: Device) {
        let silo = start(device).await;
        let mut sent = Vec::new();
        for key in 0..20 {
            let name = format!("w{key}");
            let deposit = silo.grain::<Account>(key).deposit(FUNDS);
            let withdrawn = silo.transact(WITHDRAW, (key, &*name), 2 * FUNDS);
            let filled = silo.grain::<Wallet>(&*name).deposit(1);
            let back = silo.transact(PAY_IN, (&*name, key), 3 * FUNDS + 1);
            let moved = silo.transact(TRANSFER, (key, key + 100), 3 * FUNDS + 1);
            let balance = silo.grain::<Account>(key + 100).balance();
            sent.push(async { tokio::try_join!(deposit, withdrawn, filled, back, moved, balance).unwrap() });
        }
        for replies in join_all(sent).await {
            assert_eq!(replies, (200, Ok(300), 301, Ok(301), Ok(401), 401));
        }
    }

    async fn a_turn_that_calls_one_of_its_grains_does_not_deadlock_it(device: Device) {
        let silo = start(device).await;
        for (asker, asked) in [("ada", "bo"), ("bo", "ada")] {
            let asking = silo.clone().grain::<Wallet>(asker).ask(asked.into(), Duration::from_millis(120));
            let (seen, given) = tokio::join!(asking, silo.transact(GIVE, (asker, asked), 0));
            assert_eq!((seen.unwrap(), given.unwrap()), (FUNDS, Ok(FUNDS)));
        }
    }

    async fn it_gets_two_grains_that_both_have_long_mailboxes(device: Device) within 120 {
        let silo = with_all(builder(device)).store(MemoryStore::new()).start().await.unwrap();
        let mut callers = tokio::task::JoinSet::new();
        for name in ["ada", "bo"].repeat(8) {
            let wallet = silo.clone().grain::<Wallet>(name);
            callers.spawn(async move { while wallet.ask("cy".to_owned(), Duration::from_millis(100)).await.is_ok() {} });
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!(silo.transact(GIVE, ("ada", "bo"), 1).await.unwrap(), Ok(101));
    }

    async fn many_that_have_found_their_grains_slow_all_get_through(device: Device) {
        let silo = with_all(builder(device)).store(MemoryStore::new()).start().await.unwrap();
        let mut callers = tokio::task::JoinSet::new();
        for (name, other) in [("ada", "bo"), ("bo", "ada")] {
            callers.spawn(silo.clone().grain::<Wallet>(name).ask("cy".to_owned(), Duration::from_millis(200)).map(drop));
            for _ in 0..12 {
                let silo = silo.clone();
                callers.spawn(async move { _ = silo.transact(GIVE, (name, other), 1).await.unwrap().unwrap() });
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        callers.join_all().await;
        assert_eq!(silo.grain::<Wallet>("ada").balance().await.unwrap(), FUNDS);
    }

    async fn a_turn_awaits_one_over_others_and_starts_one_over_itself(device: Device) {
        let silo = start(device).await;
        let ada = silo.grain::<Wallet>("ada");
        assert_eq!(ada.give_now("bo".into(), "cy".into()).await.unwrap(), None);
        let cycle = ada.give_now("bo".into(), "ada".into()).await.unwrap().unwrap();
        assert!(cycle.contains("call cycle") && cycle.contains("give"), "{cycle}");
        ada.give_later("cy".into(), 10).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(join_all(["ada", "bo", "cy"].map(|name| wallet(&silo, name))).await, [90, 99, 111]);
    }

    async fn filters_see_it(device: Device) {
        let guard = |call: IncomingCall| match call.method() {
            "give" | "transfer" => Err(BoxError::from("closed")),
            _ => Ok(call),
        };
        let silo = TestSilo::start(move |silo| with_all(small(silo, device)).layer(FilterLayer::new(guard)));
        let silo = silo.await.unwrap();
        let closed = (CallErrorKind::Rejected("closed".into()), Outcome::DidNotRun);
        assert_eq!(failure(silo.transact(GIVE, ("ada", "bo"), 1).await), closed);
        assert_eq!(failure(silo.transact(TRANSFER, (1, 2), 1).await), closed);
        assert_eq!(silo.transact(WITHDRAW, (1, "bo"), 1).await.unwrap(), Ok(101));
        assert_eq!(silo.transact(BALANCES, (1, 2), ()).await.unwrap(), (99, 100));
    }
}
