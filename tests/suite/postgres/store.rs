//! Records, epochs, the schema and connections.

use std::time::Duration;

use futures::future::try_join_all;
use tokio_postgres::Client;
use warpgrain::store::{Commit, Etag, Expect, MemoryStore, PostgresStore, Store, StoreError};
use warpgrain_tests::postgres::{self, Postgres};
use warpgrain_tests::proxy::{Link, Proxy};
use warpgrain_tests::{DEADLINE_SECONDS, within};

pub fn put(key: &[u8], value: &[u8]) -> Commit {
    Commit::new().put("notes", key, value, Expect::Any)
}

pub async fn value(store: &PostgresStore, key: &[u8]) -> Option<Vec<u8>> {
    store.read("notes", key).await.unwrap().map(|record| record.value)
}

/// Begins a transaction that holds the records with this key. Gives the session's id.
async fn lock(session: &Client, key: &[u8]) -> i32 {
    session.batch_execute("BEGIN").await.unwrap();
    let lock = "SELECT pg_backend_pid() FROM warpgrain.records WHERE key = $1 FOR UPDATE";
    session.query_one(lock, &[&key]).await.unwrap().get(0)
}

/// Waits until `length` sessions wait in a line, each for the one before, behind the session `id`.
async fn until_queued(watcher: &Client, mut id: i32, length: usize) {
    let next = "SELECT pid FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))";
    for _ in 0..length {
        id = loop {
            match watcher.query_opt(next, &[&id]).await.unwrap() {
                Some(row) => break row.get(0),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        };
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_conforms_and_keeps_clusters_apart() {
    within(DEADLINE_SECONDS, || async {
        let (store, other) = (postgres::store().await, postgres::store().await);
        let epoch = other.claim(1).await.unwrap();
        other.commit(Commit::new().put("scan", b"b", b"other", Expect::Any)).await.unwrap();
        warpgrain::store::check_conformance(&store).await;
        assert_eq!(other.scan("scan", b"", 9).await.unwrap().len(), 1);
        other.commit(put(b"k", b"v").during(epoch)).await.unwrap();
        assert_eq!(value(&store, b"k").await, None);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn random_commits_end_as_they_do_in_memory() {
    within(DEADLINE_SECONDS, || async {
        let stores: [&dyn Store; 2] = [&postgres::store().await, &MemoryStore::new()];
        for seed in 0..200 {
            let mut outcomes = Vec::new();
            for store in stores {
                let (mut rng, mut commit) = (fastrand::Rng::with_seed(seed), Commit::new());
                for _ in 0..rng.u8(..4) {
                    let key = [rng.u8(..3)];
                    let etag =
                        store.read("a\0b", &key).await.unwrap().map_or(Etag(0), |it| it.etag);
                    let when = [Expect::Any, Expect::Absent, Expect::Etag(etag)][rng.usize(..3)];
                    commit = match rng.u8(..3) {
                        0 => commit.remove("a\0b", &key, when),
                        _ => commit.put("a\0b", &key, vec![rng.u8(..); rng.usize(..2)], when),
                    };
                }
                let outcome = store.commit(commit).await.map(drop);
                let records = store.scan("a\0b", b"", 9).await.unwrap().into_iter();
                outcomes.push((outcome, Vec::from_iter(records.map(|it| (it.key, it.value)))));
            }
            assert_eq!(outcomes[0], outcomes[1], "seed {seed}");
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_of_several_statements_is_all_or_nothing() {
    within(DEADLINE_SECONDS, || async {
        let store = postgres::store().await;
        let large = (0..4).fold(Commit::new(), |commit, key| {
            commit.put("notes", &[key], vec![key; 9 << 20], Expect::Absent)
        });
        let refused = store.commit(large.clone().remove("notes", b"z", Expect::Etag(Etag(1))));
        assert_eq!(refused.await, Err(StoreError::Conflict { collection: "notes".into() }));
        assert_eq!(value(&store, &[0]).await, None);
        let etag = store.commit(large).await.unwrap();
        let records = store.scan("notes", b"", 9).await.unwrap();
        assert_eq!(records.len(), 4);
        assert!(records.iter().all(|it| it.etag == etag && it.value == vec![it.key[0]; 9 << 20]));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_claim_waits_for_a_commit_that_has_passed_its_fence() {
    within(DEADLINE_SECONDS, || async {
        let url = postgres::url();
        let store = PostgresStore::connect(&url).await.unwrap();
        let epoch = store.claim(7).await.unwrap();
        store.commit(put(b"contended", b"old")).await.unwrap();
        let (blocker, watcher) = (postgres::session(&url).await, postgres::session(&url).await);
        let blocker_id = lock(&blocker, b"contended").await;
        let takeover = async {
            until_queued(&watcher, blocker_id, 1).await;
            let claim = async {
                store.claim(7).await.unwrap();
                value(&store, b"contended").await
            };
            let unblock = async {
                until_queued(&watcher, blocker_id, 2).await;
                blocker.batch_execute("COMMIT").await.unwrap();
            };
            tokio::join!(claim, unblock).0
        };
        let commit = store.commit(put(b"contended", b"new").during(epoch));
        let (committed, seen) = tokio::join!(commit, takeover);
        assert!(committed.is_ok(), "{committed:?}");
        assert_eq!(seen, Some(b"new".into()));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_schema_is_made_once_survives_a_crash_and_is_refused_when_newer() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let url = server.url();
        let stores = try_join_all((0..8).map(|_| PostgresStore::connect(&url))).await.unwrap();
        let first = stores[0].commit(put(b"k", b"1")).await.unwrap();

        server.crash().unwrap();
        assert!(matches!(stores[0].read("notes", b"k").await, Err(StoreError::Unavailable(_))));
        let refused = stores[0].commit(put(b"k", b"2")).await;
        assert!(matches!(refused, Err(StoreError::Unavailable(_))), "{refused:?}");
        server.resume().unwrap();
        for store in &stores {
            assert_eq!(value(store, b"k").await, Some(b"1".into()));
        }
        assert_ne!(stores[0].commit(put(b"k", b"3")).await.unwrap(), first);

        let session = postgres::session(&url).await;
        session.batch_execute("UPDATE warpgrain.version SET number = 99").await.unwrap();
        let refused = PostgresStore::connect(&url).await.unwrap_err();
        assert_eq!(refused, StoreError::NewerFormat { found: 99, known: 1 });
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_publishes_all_tables_is_used() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let session = postgres::session(&server.url()).await;
        session.batch_execute("CREATE PUBLICATION everything FOR ALL TABLES").await.unwrap();
        let store = PostgresStore::connect(&server.url()).await.unwrap();
        warpgrain::store::check_conformance(&store).await;
        let without_identity = "SELECT relname::text FROM pg_class AS t \
            WHERE relnamespace = 'warpgrain'::regnamespace AND relkind = 'r' AND relreplident <> 'f' \
                AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND indisprimary)";
        let tables = session.query(without_identity, &[]).await.unwrap();
        assert_eq!(Vec::from_iter(tables.iter().map(|row| row.get::<_, &str>(0))), [""; 0]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_published_database_of_schema_1_opens_whole() {
    within(DEADLINE_SECONDS, || async {
        let server = Postgres::start().unwrap();
        let old = concat!(
            "CREATE SCHEMA warpgrain; CREATE TABLE warpgrain.version AS SELECT 1 AS number;",
            include_str!("../../../grains/src/store/postgres/schema_1.sql"),
            "INSERT INTO warpgrain.clusters (name) VALUES ('default');
            SELECT warpgrain.write(1, NULL, '{}', '{}', '{notes}', '{k}', '{old}', '{NULL}');
            CREATE PUBLICATION everything FOR ALL TABLES",
        );
        postgres::session(&server.url()).await.batch_execute(old).await.unwrap();
        let store = PostgresStore::connect(&server.url()).await.unwrap();
        assert_eq!(value(&store, b"k").await, Some(b"old".into()));
        store.commit(put(b"k", b"new")).await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_falls_silent_in_a_commit_loses_its_locks() {
    within(DEADLINE_SECONDS, || async {
        let url = postgres::url();
        let (store, silent) =
            (PostgresStore::connect(&url).await.unwrap(), postgres::session(&url).await);
        store.claim(0).await.unwrap();
        silent.batch_execute("SET application_name = 'warpgrain'; BEGIN").await.unwrap();
        let fence =
            "SELECT warpgrain.fence(id, '{0}', '{1}') FROM warpgrain.clusters WHERE name = $1";
        silent.execute(fence, &[&store.cluster_name()]).await.unwrap();
        assert!(matches!(store.claim(0).await, Err(StoreError::Unavailable(_))));
        assert_eq!(store.claim(0).await.unwrap().number, 2);
        assert!(silent.batch_execute("COMMIT").await.is_err());
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_connection_is_lost_is_uncertain() {
    within(DEADLINE_SECONDS, || async {
        let url = postgres::url();
        let server = url.split(['@', '/']).nth(3).unwrap();
        let proxy = Proxy::to(server.parse().unwrap()).await;
        let store =
            PostgresStore::connect(&url.replace(server, &proxy.address.to_string())).await.unwrap();
        store.commit(put(b"in doubt", b"old")).await.unwrap();
        let (blocker, watcher) = (postgres::session(&url).await, postgres::session(&url).await);
        let blocker_id = lock(&blocker, b"in doubt").await;
        let cut = async {
            until_queued(&watcher, blocker_id, 1).await;
            proxy.set(Link::Cut);
        };
        let (lost, ()) = tokio::join!(store.commit(put(b"in doubt", b"new")), cut);
        assert!(matches!(lost, Err(StoreError::Uncertain(_))), "{lost:?}");
        proxy.set(Link::Open);
        blocker.batch_execute("COMMIT").await.unwrap();
        while value(&store, b"in doubt").await != Some(b"new".into()) {}
    });
}
