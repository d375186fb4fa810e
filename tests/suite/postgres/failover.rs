//! Standbys, promotions, and connections that die without a word.

use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use warpgrain::store::{PostgresStore, Store, StoreError};
use warpgrain_tests::postgres::{self, Postgres, synchronous_standby, until, url_by_way_of};
use warpgrain_tests::proxy::{Link, Proxy};
use warpgrain_tests::{DEADLINE_SECONDS, within};

use super::store::{put, value};

/// Gives a store's pool all its connections.
async fn fill_pool(store: &PostgresStore) {
    join_all((0..40).map(|_| value(store, b"k"))).await;
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_is_never_read() {
    within(DEADLINE_SECONDS, || async {
        let primary = Postgres::start().unwrap();
        let proxy = Proxy::to(primary.address()).await;
        let store =
            PostgresStore::connect(&url_by_way_of(&primary, &[proxy.address])).await.unwrap();
        store.commit(put(b"k", b"1")).await.unwrap();
        let standby = primary.standby().unwrap();
        let lagging = postgres::session(&standby.url()).await;
        lagging.batch_execute("SELECT pg_wal_replay_pause()").await.unwrap();
        store.commit(put(b"k", b"101")).await.unwrap();

        proxy.lead_to(standby.address());
        let reads = join_all((0..40).map(|_| store.read("notes", b"k"))).await;
        for read in &reads {
            match read {
                Ok(record) => assert_eq!(record.as_ref().unwrap().value, b"101"),
                Err(error) => assert!(error.to_string().contains("is a standby"), "{error}"),
            }
        }
        assert!(reads.iter().any(Result::is_err), "no read made a connection");
        proxy.lead_to(primary.address());
        fill_pool(&store).await;

        let both = url_by_way_of(&primary, &[standby.address(), primary.address()]);
        let store = PostgresStore::connect(&format!("{both}?target_session_attrs=any")).await;
        assert_eq!(value(&store.unwrap(), b"k").await, Some(b"101".into()));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_second_host_serves_when_the_first_falls_silent() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let (first, second) =
            (Proxy::to(server.address()).await, Proxy::to(server.address()).await);
        let url = url_by_way_of(&server, &[first.address, second.address]);
        second.set(Link::Cut);
        let store = PostgresStore::connect(&url).await.unwrap();
        fill_pool(&store).await;
        first.set(Link::Stalled);
        second.set(Link::Open);
        // The read meets one dead connection, and no commit meets another.
        assert_eq!(value(&store, b"k").await, None);
        for commit in join_all((0..20).map(|key| store.commit(put(&[key], b"v")))).await {
            commit.unwrap();
        }
        let restarted = PostgresStore::connect(&url).await.unwrap();
        assert_eq!(value(&restarted, &[0]).await, Some(b"v".into()));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_connection_is_noticed_before_its_request_times_out() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let proxy = Proxy::to(server.address()).await;
        let url = format!("{}?connect_timeout=5", url_by_way_of(&server, &[proxy.address]));
        let store = PostgresStore::connect(&url).await.unwrap();
        fill_pool(&store).await;
        proxy.forget();
        let lost = store.commit(put(b"k", b"1")).await;
        assert!(
            matches!(&lost, Err(StoreError::Uncertain(why)) if why.contains("is dead")),
            "{lost:?}"
        );
        store.commit(put(b"k", b"2")).await.unwrap();

        proxy.set(Link::Stalled);
        let silent = store.read("notes", b"k").await.unwrap_err().to_string();
        assert!(silent.contains(&format!("{}: no answer within 5s", proxy.address)), "{silent}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_synchronous_standby_is_waited_for() {
    const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    within(DEADLINE_SECONDS, || async {
        let primary = Postgres::start().unwrap();
        let standby = synchronous_standby(&primary).await;
        let session = postgres::session(&primary.url()).await;
        session.batch_execute("ALTER ROLE warpgrain SET synchronous_commit = local").await.unwrap();
        let store = PostgresStore::connect(&primary.url()).await.unwrap();
        standby.crash().unwrap();

        // PostgreSQL reports success, with a warning, if the wait is cancelled.
        let cancel = format!("SELECT pg_cancel_backend(pid) {WAITING}");
        let cancel = async {
            until(&session, &cancel).await;
            std::future::pending().await
        };
        let cancelled =
            tokio::select! { it = store.commit(put(b"k", b"1")) => it, it = cancel => it };
        assert!(matches!(cancelled, Err(StoreError::Uncertain(_))), "{cancelled:?}");

        // A server that works on a request is not taken for dead, however quiet it is.
        let mut commit = pin!(store.commit(put(b"k", b"2")));
        let early = tokio::time::timeout(Duration::from_secs(5), &mut commit).await;
        assert!(early.is_err(), "{early:?}");
        standby.resume().unwrap();
        commit.await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replaced_primary_that_still_runs_is_left_for_good() {
    within(DEADLINE_SECONDS, || async {
        let old = Postgres::start().unwrap();
        let new = synchronous_standby(&old).await;
        let proxy = Proxy::to(new.address()).await;
        let url = url_by_way_of(&old, &[old.address(), proxy.address]);
        let store = PostgresStore::connect(&url).await.unwrap();
        store.commit(put(b"k", b"1")).await.unwrap();
        fill_pool(&store).await;

        new.promote().unwrap();
        let stuck = store.commit(put(b"k", b"2")).await;
        assert!(matches!(stuck, Err(StoreError::Uncertain(_))), "{stuck:?}");
        store.commit(put(b"k", b"3")).await.unwrap();
        let seen = join_all((0..40).map(|_| value(&store, b"k"))).await;
        assert_eq!(seen, vec![Some(b"3".into()); 40]);
        let restarted = PostgresStore::connect(&url).await.unwrap();
        assert_eq!(value(&restarted, b"k").await, Some(b"3".into()));

        new.crash().unwrap();
        // The first reads can meet connections whose end has not passed the proxy yet.
        let mut errors = Vec::new();
        for _ in 0..40 {
            errors.push(store.read("notes", b"k").await.unwrap_err().to_string());
        }
        assert!(errors.last().unwrap().contains("has been replaced"), "{errors:?}");
    });
}
