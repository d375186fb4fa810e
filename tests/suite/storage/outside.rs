//! Reading, loading and clearing the states of a host grain type from outside.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use warpgrain::store::{Commit, Epoch, Etag, Expect, Record, Store, StoreError, async_trait};
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{Context, Schedule, Silo, SiloBuilder, StateError, grain};

use super::account::Account;
use super::check;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Score(u32);

#[grain(key = u16, durable = 0, expire = HOUR)]
impl Score {
    /// Tries to bring back what was in memory, even after a load or a deletion.
    async fn on_deactivate(&mut self, cx: &Context<Self>) -> Result<(), StateError> {
        cx.save(self).await
    }

    fn add(&mut self, points: u32) -> u32 {
        self.0 += points;
        self.0
    }
}

async fn start() -> TestSilo {
    TestSilo::start(|silo| silo.grain::<Score>()).await.unwrap()
}

#[test]
fn loaded_states_replace_those_in_memory_and_are_scanned_and_cleared() {
    check(async || {
        let silo = start().await;
        let scores = silo.stored::<Score>();
        assert_eq!((scores.peek::<u32>(1).await, silo.store().commits()), (Ok(None), 0));
        silo.call_many(Score::ADD, &[(1, 500), (2000, 7)]).await.into_result().unwrap();

        let loaded: Vec<_> = (0..1000u16).map(|key| (key, u32::from(key) * 2)).collect();
        scores.load(loaded.clone()).await.unwrap();
        assert_eq!(silo.grain::<Score>(1).add(0).await.unwrap(), 2);
        let mut scanned: Vec<(u16, u32)> = scores.scan().try_collect().await.unwrap();
        scanned.sort();
        assert_eq!(scanned, [loaded, vec![(2000, 7)]].concat());

        scores.clear().await.unwrap();
        assert_eq!(silo.grain::<Score>(2000).add(0).await.unwrap(), 0);
        silo.shutdown().await.unwrap();
        assert_eq!(silo.store().scan("Score", b"", 9).await.unwrap(), []);
    });
}

#[test]
fn a_scan_is_of_one_moment_and_a_scan_in_pages_is_not() {
    check(async || {
        let silo = start().await;
        let scores = silo.stored::<Score>();
        scores.load((0..200u16).map(|key| (key, 1u32))).await.unwrap();
        let (mut snapshot, mut pages) = (scores.scan::<u32>(), scores.scan_in_pages::<u32>());
        assert_eq!(
            (snapshot.next().await, pages.next().await),
            (Some(Ok((0, 1))), Some(Ok((0, 1))))
        );
        silo.grain::<Score>(199).add(1000).await.unwrap();
        silo.grain::<Score>(200).add(100).await.unwrap();
        silo.delete::<Score>(198).await.unwrap();
        let add = async |sum, (_, score): (u16, u32)| Ok(sum + score);
        assert_eq!(snapshot.try_fold(0, add).await, Ok(199));
        assert_eq!(pages.try_fold(0, add).await, Ok(1298));
    });
}

#[test]
fn a_snapshot_of_too_many_states_is_refused() {
    /// Has as many records as a snapshot asks for.
    struct Endless;

    #[async_trait]
    impl Store for Endless {
        async fn read(&self, _: &str, _: &[u8]) -> Result<Option<Record>, StoreError> {
            Ok(None)
        }

        async fn scan(&self, name: &str, _: &[u8], most: usize) -> Result<Vec<Record>, StoreError> {
            Ok(vec![
                Record::new(Vec::new(), Vec::new(), Etag(1));
                if name == "Score" && most > 1000 { most } else { 0 }
            ])
        }

        async fn commit(&self, _: Commit) -> Result<Etag, StoreError> {
            Ok(Etag(1))
        }

        async fn claim(&self, _: u32) -> Result<Epoch, StoreError> {
            Err(StoreError::Unavailable("read only".into()))
        }
    }

    check(async || {
        let silo = TestSilo::start(|silo| silo.store(Endless).grain::<Score>()).await.unwrap();
        let all: Vec<_> = silo.stored::<Score>().scan::<u32>().collect().await;
        assert_eq!(all, [Err(StateError::TooMany(1 << 22))]);
    });
}

#[test]
fn an_expired_state_is_not_seen_and_a_bad_record_hides_no_other() {
    check(async || {
        let silo = start().await;
        let scores = silo.stored::<Score>();
        scores.load([(1, 10u32)]).await.unwrap();
        silo.clock().jump(HOUR);
        scores.load([(3, 30u32)]).await.unwrap();
        silo.store().commit(Commit::new().put("Score", &[2, 0], b"?", Expect::Any)).await.unwrap();
        assert_eq!(scores.peek::<u32>(1).await, Ok(None));
        assert_eq!(
            scores.scan().collect::<Vec<_>>().await,
            [Err(StateError::Format), Ok((3, 30u32))]
        );
    });
}

#[test]
fn a_wrong_type_and_a_failing_store_are_errors() {
    check(async || {
        let silo = start().await;
        let scores = silo.stored::<Score>();
        scores.load([(1, 10u32)]).await.unwrap();
        let wrong = scores.peek::<i32>(1).await.unwrap_err();
        assert!(matches!(wrong, StateError::Type { expected: "u32", found: "i32", .. }));
        let error = scores.load([(1, -1)]).await.unwrap_err().to_string();
        assert!(error.contains(&wrong.to_string()), "{error}");
        let unknown = silo.stored::<Account>().peek::<Account>("ada").await;
        assert!(matches!(unknown, Err(StateError::NotDurable("Account"))));
        silo.store().fail_next(StoreFault::RefuseCommit);
        scores.load([(1, 20u32)]).await.unwrap_err();
        silo.store().fail_next(StoreFault::RefuseRead);
        scores.clear().await.unwrap_err();
        assert_eq!(scores.peek(1).await, Ok(Some(10u32)));
    });
}

#[test]
fn a_refused_clearing_leaves_the_reminders() {
    #[derive(Default)]
    struct Bell;

    #[grain]
    impl Bell {
        fn ring(&self) {}
    }

    check(async || {
        let silo = TestSilo::start(|silo| silo.grain::<Bell>()).await.unwrap();
        silo.remind(Bell::RING, 1, Schedule::every(HOUR)).await.unwrap();
        let error = silo.stored::<Bell>().clear().await.unwrap_err();
        assert!(error.to_string().contains("no durable grain type"), "{error}");
        assert_eq!(silo.reminders_of::<Bell>(1).await.unwrap().len(), 1);
    });
}

#[test]
fn its_futures_can_be_spawned() {
    check(async || {
        let silo = start().await;
        let scores = silo.stored::<Score>();
        let task = tokio::spawn(async move {
            scores.load([(1, 10u32), (2, 20)]).await.unwrap();
            let (count, one) = (scores.scan::<u32>().count().await, scores.peek(1).await);
            scores.clear().await.unwrap();
            (count, one)
        });
        assert_eq!(task.await.unwrap(), (2, Ok(Some(10u32))));
    });
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Whole(u32);

#[grain(durable)]
impl Whole {}

#[derive(Clone, Debug, Default, PartialEq, warpgrain::DeviceData)]
struct OnDevice(u32);

#[warpgrain::resident]
impl OnDevice {
    fn get(&self) -> u32 {
        self.0
    }
}

#[test]
fn host_and_resident_states_are_reached_by_the_same_calls() {
    macro_rules! reach {
        ($silo:expr, $grain:ty, $state:expr) => {{
            let silo = Silo::clone(&$silo);
            let reached = async move {
                silo.load([(1, $state(10)), (2, $state(0)), (2, $state(20))]).await.unwrap();
                assert_eq!(silo.peek::<$grain>(2).await.unwrap(), Some($state(20)));
                assert_eq!(silo.peek::<$grain>(3).await.unwrap(), None);
                let scan = silo.scan::<$grain>().await.unwrap();
                let mut all = scan.try_collect::<Vec<_>>().await.unwrap();
                all.sort_by_key(|(key, _)| *key);
                assert_eq!(all, [(1, $state(10)), (2, $state(20))]);
                assert_eq!(silo.clear::<$grain>().await.unwrap(), 2);
                assert_eq!(silo.peek::<$grain>(1).await.unwrap(), None);
            };
            tokio::spawn(reached).await.unwrap();
        }};
    }
    check(async || {
        let build = |silo: SiloBuilder| silo.grain::<Whole>().resident::<OnDevice>();
        let silo = TestSilo::start(build).await.unwrap();
        reach!(silo, Whole, Whole);
        reach!(silo, OnDevice, OnDevice);
    });
}
