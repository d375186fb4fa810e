//! A savepoint is one moment of a running silo, and a new silo starts from it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use warpgrain::cluster::Cluster;
use warpgrain::store::{Commit, DiskStore, Expect, MemoryStore, PostgresStore, Store, StoreError};
use warpgrain::testing::FlakyStore;
use warpgrain::{
    CheckpointError, Context, Device, DeviceData, ResidentOptions, Silo, SiloBuilder, Table, Turn,
    grain, resident,
};
use warpgrain_tests::{on_both_devices, postgres};

use super::check;

const RATES: Table<i64> = Table::new("rates");
const KEYS: u64 = 16;

#[derive(Default)]
struct Payer(i64);

#[grain(durable = 0)]
impl Payer {
    async fn pay(&mut self, to: u64, cx: &Context<Self>) -> i64 {
        self.0 += 1;
        cx.grain::<Payee>(to).one_way().receive().await.unwrap();
        self.0
    }

    fn paid(&self) -> i64 {
        self.0
    }
}

#[derive(DeviceData, Default)]
struct Payee {
    received: i64,
    visits: i64,
}

#[resident]
impl Payee {
    fn receive(&mut self) {
        self.received += 1;
    }

    fn received(&self) -> i64 {
        self.received
    }

    fn visit(&mut self) -> i64 {
        self.visits += 1;
        self.visits
    }
}

#[derive(DeviceData, Default)]
struct Quote;

#[resident]
impl Quote {
    fn rate(&self, turn: &mut Turn) -> i64 {
        turn.table(RATES)[0]
    }
}

fn shop(device: Device) -> SiloBuilder {
    let silo = Silo::builder()
        .device(device)
        .threads(2)
        .queue_bytes(1 << 20)
        .timeout(Duration::from_secs(90));
    let silo = silo
        .grain::<Payer>()
        .resident::<Quote>()
        .resident_with::<Payee>(ResidentOptions::checkpointed());
    silo.checkpoint_every(Duration::from_secs(3600))
}

fn everyone() -> Vec<(u64, ())> {
    (0..KEYS).map(|key| (key, ())).collect()
}

/// Takes the savepoint `busy` while payments go on. Gives how many had been answered before.
async fn save_under_load(silo: &Silo) -> i64 {
    silo.set_table(RATES, vec![7]).await.unwrap();
    let is_over = Arc::new(AtomicBool::new(false));
    let payers = Vec::from_iter((0..KEYS).map(|key| {
        let (silo, is_over) = (silo.clone(), is_over.clone());
        tokio::spawn(async move {
            while !is_over.load(SeqCst) {
                silo.grain::<Payer>(key).pay((key + 1) % KEYS).await.unwrap();
            }
        })
    }));
    let mut paid = 0;
    while paid < 100 {
        paid = silo.call_many(Payer::PAID, &everyone()).await.into_result().unwrap().iter().sum();
    }
    silo.call_many(Payee::VISIT, &everyone()).await.into_result().unwrap();
    silo.savepoint("busy").await.unwrap();
    silo.call_many(Payee::VISIT, &everyone()).await.into_result().unwrap();
    silo.set_table(RATES, vec![8]).await.unwrap();
    is_over.store(true, SeqCst);
    futures::future::try_join_all(payers).await.unwrap();
    let again = silo.savepoint("busy").await.unwrap_err();
    assert!(matches!(again, CheckpointError::Store(StoreError::Exists(_))), "{again}");
    paid
}

async fn assert_restored(silo: Silo, least: i64) {
    silo.settle().await.unwrap();
    let mut paid = silo.call_many(Payer::PAID, &everyone()).await.into_result().unwrap();
    assert!(paid.iter().sum::<i64>() >= least);
    paid.rotate_right(1);
    assert_eq!(silo.call_many(Payee::RECEIVED, &everyone()).await.into_result().unwrap(), paid);
    assert_eq!(
        silo.call_many(Payee::VISIT, &everyone()).await.into_result().unwrap(),
        [2; KEYS as usize]
    );
    assert_eq!(silo.grain::<Quote>(0).rate().await.unwrap(), 7);
    silo.shutdown().await.unwrap();
}

on_both_devices! {
    async fn on_disk_it_has_one_moment_and_serves_twice(device: Device) {
        let directory = tempfile::tempdir().unwrap();
        let at = |name| directory.path().join(name);
        let silo = shop(device).store(DiskStore::open(at("live")).unwrap()).start().await.unwrap();
        let paid = save_under_load(&silo).await;
        for copy in ["first", "second"] {
            let store = DiskStore::restore(at("live/savepoints/busy.redb"), at(copy)).unwrap();
            assert_restored(shop(device).store(store).start().await.unwrap(), paid).await;
        }
        silo.shutdown().await.unwrap();
    }
}

#[test]
fn in_memory_it_has_one_moment() {
    check(async || {
        let store = MemoryStore::new();
        let silo = shop(Device::Cpu).store(store.clone()).start().await.unwrap();
        let paid = save_under_load(&silo).await;
        assert_restored(
            shop(Device::Cpu).store(store.restore("busy").unwrap()).start().await.unwrap(),
            paid,
        )
        .await;
        assert!(matches!(store.restore("idle"), Err(StoreError::NoSavepoint(_))));
    });
}

#[test]
fn a_large_store_is_copied_whole_with_its_tags_and_epochs() {
    check(async || {
        let directory = tempfile::tempdir().unwrap();
        let store = DiskStore::open(directory.path().join("live")).unwrap();
        let (epoch, mut last) = (store.claim(3).await.unwrap(), None);
        for key in 0..5_u8 {
            last = Some(
                store
                    .commit(Commit::new().put("blobs", &[key], vec![key; 9 << 20], Expect::Any))
                    .await
                    .unwrap(),
            );
        }
        store.savepoint("all").await.unwrap();
        let copy = DiskStore::restore(
            directory.path().join("live/savepoints/all.redb"),
            directory.path().join("copy"),
        )
        .unwrap();
        assert!(
            copy.scan("blobs", &[], 9).await.unwrap() == store.scan("blobs", &[], 9).await.unwrap()
        );
        let next = copy
            .commit(Commit::new().put("blobs", b"new", [], Expect::Absent).during(epoch))
            .await
            .unwrap();
        assert!(next.0 > last.unwrap().0);
    });
}

#[test]
fn bad_names_files_and_stores_are_refused_and_leave_nothing() {
    check(async || {
        let directory = tempfile::tempdir().unwrap();
        let at = |name| directory.path().join(name);
        let silo =
            shop(Device::Cpu).store(DiskStore::open(at("live")).unwrap()).start().await.unwrap();
        for name in ["", "../up", "a.b", "münchen", &"x".repeat(65)] {
            let error = silo.savepoint(name).await.unwrap_err().to_string();
            assert!(error.contains("1 to 64 ASCII letters"), "{error}");
        }
        silo.grain::<Payer>(0).pay(0).await.unwrap();
        silo.savepoint("good").await.unwrap();
        let good = std::fs::read(at("live/savepoints/good.redb")).unwrap();
        let restore = |from, to| DiskStore::restore(at(from), at(to)).unwrap_err();
        assert!(matches!(restore("live/savepoints/good.redb", "live"), StoreError::Exists(_)));
        assert!(matches!(restore("live/savepoints/none.redb", "copy"), StoreError::NoSavepoint(_)));
        for bad in [&[][..], b"not a store", &good[..good.len() / 2]] {
            std::fs::write(at("bad.redb"), bad).unwrap();
            let error = restore("bad.redb", "copy");
            assert!(matches!(error, StoreError::Damaged(_)), "{error}");
            assert_eq!(std::fs::read_dir(at("copy")).unwrap().count(), 0);
        }

        let own = shop(Device::Cpu).store(FlakyStore::new()).start().await.unwrap();
        assert!(own.savepoint("a").await.unwrap_err().to_string().contains("`Store::savepoint`"));
        let none = Silo::builder().device(Device::Cpu).start().await.unwrap();
        assert!(none.savepoint("a").await.unwrap_err().to_string().contains("no store"));
    });
}

async fn member(url: &str) -> Cluster {
    let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
    cluster
        .listen(([127, 0, 0, 1], 0).into())
        .lease(Duration::from_secs(20))
        .residents_on_cpu()
        .resident_weight(1)
}

/// Two nodes that share the resident shards, and a client.
async fn cluster(url: &str) -> [Silo; 3] {
    let start = async |cluster| shop(Device::Cpu).cluster(cluster).start().await.unwrap();
    let nodes = [start(member(url).await).await, start(member(url).await).await];
    while nodes.iter().any(|node| node.members().iter().any(|it| it.resident_shards != 128)) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let [a, b] = nodes;
    [a, b, start(member(url).await.client()).await]
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_clusters_has_one_moment_of_all_nodes_postgres() {
    warpgrain_tests::within(180, async || {
        let (url, other) = (postgres::url(), postgres::url());
        let silos = cluster(&url).await;
        let paid = save_under_load(&silos[2]).await;
        let (live, copy) = (
            PostgresStore::connect(&url).await.unwrap(),
            PostgresStore::connect(&other).await.unwrap(),
        );
        let name = live.cluster_name();
        assert!(matches!(live.restore(name, "busy").await, Err(StoreError::Exists(_))));
        copy.restore(name, "busy").await.unwrap();
        live.remove_savepoint("busy").await.unwrap();
        assert!(matches!(copy.restore(name, "busy").await, Err(StoreError::NoSavepoint(_))));
        assert!(matches!(live.remove_savepoint("busy").await, Err(StoreError::NoSavepoint(_))));
        assert_restored(
            shop(Device::Cpu).cluster(member(&other).await).start().await.unwrap(),
            paid,
        )
        .await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn save_takes_a_checkpoint_on_every_node_postgres() {
    warpgrain_tests::within(180, async || {
        let url = postgres::url();
        let (silos, live) = (cluster(&url).await, PostgresStore::connect(&url).await.unwrap());
        for (visits, silo) in (1..).zip([&silos[0], &silos[2]]) {
            silo.call_many(Payee::VISIT, &everyone()).await.into_result().unwrap();
            silo.save().await.unwrap();
            let copy = PostgresStore::connect(&postgres::url()).await.unwrap();
            live.savepoint(&visits.to_string()).await.unwrap();
            copy.restore(live.cluster_name(), &visits.to_string()).await.unwrap();
            let copy = shop(Device::Cpu).store(copy).start().await.unwrap();
            let seen = copy.call_many(Payee::VISIT, &everyone()).await.into_result().unwrap();
            assert_eq!(seen, [visits + 1; KEYS as usize]);
        }
    });
}
