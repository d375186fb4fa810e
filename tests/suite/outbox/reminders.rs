//! A one-shot reminder's tick is stored once, whenever the silo crashes or the grain moves.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use warpgrain::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError, async_trait};
use warpgrain::testing::VirtualClock;
use warpgrain::{Device, DeviceData, Schedule, Silo, SiloBuilder, grain, resident};
use warpgrain_tests::on_both_devices;

use super::rig::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Bell(u64);

#[grain(durable = 0)]
impl Bell {
    async fn ring(&mut self) {
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.0 += 1;
    }

    fn rings(&self) -> u64 {
        self.0
    }
}

#[derive(Default, DeviceData)]
struct Gong(u64);

#[resident]
impl Gong {
    fn ring(&mut self) {
        self.0 += 1;
    }

    fn rings(&self) -> u64 {
        self.0
    }
}

fn with_grains(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Bell>().resident_with::<Gong>(durable())
}

/// A store whose silo dies after a number of commits.
#[derive(Clone)]
struct Mortal {
    records: MemoryStore,
    commits_left: Arc<watch::Sender<u64>>,
}

#[async_trait]
impl Store for Mortal {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.records.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.records.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let spend = |left: &mut u64| std::mem::replace(left, left.saturating_sub(1)) > 0;
        if !self.commits_left.send_if_modified(spend) {
            return Err(StoreError::Unavailable("the silo has died".into()));
        }
        self.records.commit(commit).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.records.claim(shard).await
    }
}

/// Sets a reminder, and crashes once the silo has made so many commits for its tick. Gives the next
/// run, which has had the time to tick again.
async fn crash_in_a_tick(device: Device, commits: u64, remind: impl AsyncFn(&Silo)) -> Silo {
    let (records, clock) = (MemoryStore::new(), VirtualClock::new());
    let commits_left = Arc::new(watch::Sender::new(u64::MAX));
    let base = || with_grains(builder(device)).clock(clock.clone());
    let store = Mortal { records: records.clone(), commits_left: commits_left.clone() };
    let silo = base().store(store).start().await.unwrap();
    remind(&silo).await;
    commits_left.send_replace(commits);
    let mut watched = commits_left.subscribe();
    tokio::select! {
        () = clock.advance(HOUR) => {}
        _ = watched.wait_for(|&left| left == 0) => {}
    }
    commits_left.send_replace(0);
    _ = silo.with_timeout(Duration::ZERO).shutdown().await;

    let silo = base().store(records).start().await.unwrap();
    clock.advance(2 * HOUR).await;
    silo.settle().await.unwrap();
    silo
}

on_both_devices! {
    async fn a_host_grain_ticks_once_wherever_the_crash_falls(device: Device) {
        for commits in 1..=3 {
            let remind = async |silo: &Silo| {
                silo.remind(Bell::RING, 1, Schedule::after(HOUR)).await.unwrap();
            };
            let silo = crash_in_a_tick(device, commits, remind).await;
            assert_eq!(silo.grain::<Bell>(1).rings().await.unwrap(), 1, "after {commits} commits");
            assert!(silo.reminders_of::<Bell>(1).await.unwrap().is_empty());
        }
    }

    async fn a_resident_grain_ticks_once_wherever_the_crash_falls(device: Device) {
        for commits in 1..=3 {
            let remind = async |silo: &Silo| {
                silo.remind(Gong::RING, 1, Schedule::after(HOUR)).await.unwrap();
            };
            let silo = crash_in_a_tick(device, commits, remind).await;
            assert_eq!(silo.grain::<Gong>(1).rings().await.unwrap(), 1, "after {commits} commits");
            assert!(silo.reminders_of::<Gong>(1).await.unwrap().is_empty());
        }
    }
}

mod postgres {
    use futures::future::join_all;
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::{sized, within};

    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn each_grain_ticks_once_while_nodes_join_and_leave() {
        within(180, || async {
            let (url, count) = (url(), sized(400, 3000));
            let node = async || {
                let silo = with_grains(builder(Device::Cpu)).cluster(nodes::cluster(&url).await);
                silo.start().await.unwrap()
            };
            let first = node().await;
            let remind = async |key: u64| {
                let schedule = Schedule::after(Duration::from_millis(500 + 10 * key));
                first.remind(Bell::RING, key, schedule).await.unwrap();
                first.remind(Gong::RING, key, schedule).await.unwrap();
            };
            join_all((0..count).map(remind)).await;
            let is_over = async |key: u64| {
                first.reminders_of::<Bell>(key).await.unwrap().is_empty()
                    && first.reminders_of::<Gong>(key).await.unwrap().is_empty()
            };
            while !is_over(count - 1).await {
                let second = node().await;
                nodes::shared_out(&first, 2, |it| it.host_shards).await;
                nodes::shared_out(&first, 2, |it| it.resident_shards).await;
                second.shutdown().await.unwrap();
            }

            let mut wrong = [0, 0];
            for key in 0..count {
                assert!(comes_true(PATIENCE, async || is_over(key).await).await, "grain {key}");
                wrong[0] += u64::from(first.grain::<Bell>(key).rings().await.unwrap() != 1);
                wrong[1] += u64::from(first.grain::<Gong>(key).rings().await.unwrap() != 1);
            }
            assert_eq!(wrong, [0, 0], "host and resident grains that did not tick once");
            first.shutdown().await.unwrap();
        });
    }
}
