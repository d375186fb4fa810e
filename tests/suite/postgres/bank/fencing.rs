//! A write that arrives after its node has been replaced: with the fence, and without it.

use warpgrain::Device;
use warpgrain_tests::postgres::{self, Postgres};
use warpgrain_tests::proxy::Link;

use super::checker::{Breach, Breaches, check};
use super::history::Recorder;
use super::nodes::{Bank, with_nodes};

/// A late write can also fail on an ETag. Both tests do without those, so that they differ in the
/// fence alone.
const NO_ETAGS: &str = include_str!("no_etags.sql");
const NO_FENCE: &str = include_str!("no_fence.sql");

/// Runs `change` in the database once it has its schema.
async fn late_write(change: &str) -> Breaches {
    let database = Postgres::start().unwrap();
    let (bank, recorder) = (Bank::new(database.url(), Some("3")), Recorder::default());
    let old = bank.start("old", Device::Cpu).await;
    postgres::session(&database.url())
        .await
        .batch_execute(&[NO_ETAGS, change].concat())
        .await
        .unwrap();
    old.sees_shards_on(&["old"]).await;
    assert!(recorder.visit(old.http, "saver", 1).await);

    old.database.set(Link::Stalled);
    let takeover = async {
        let new = bank.start("new", Device::Cpu).await;
        new.sees_shards_on(&["new"]).await;
        assert!(recorder.visit(new.http, "saver", 16).await);
        drop(new);
        old.database.set(Link::Open);
    };
    tokio::join!(recorder.visit(old.http, "saver", 4), takeover);
    old.sees_shards_on(&["old"]).await;
    check(&recorder.audit(old.http).await)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_fence_stops_a_late_write() {
    with_nodes(|| async { assert_eq!(late_write("").await, Breaches::new()) });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_fence_the_checker_finds_a_lost_deposit() {
    with_nodes(|| async {
        let breaches = late_write(NO_FENCE).await;
        assert!(breaches.contains_key(&Breach::LostDeposit), "{breaches:?}");
    });
}
