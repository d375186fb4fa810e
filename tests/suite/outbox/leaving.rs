//! A node that leaves under load fails no call, and its grains keep their state.

mod postgres {
    use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
    use std::sync::{Arc, LazyLock};
    use std::time::Duration;

    use futures::future::join_all;
    use serde::{Deserialize, Serialize};
    use tokio::task::JoinSet;
    use warpgrain::{CallError, Context, Device, Silo, grain};
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::{sized, within};

    use crate::outbox::rig::*;

    const DEPTH: u64 = 5;
    /// The first key of the grains that get no message while the node leaves.
    const IDLE: u64 = 1 << 32;

    /// Not in the grain, which moves as serde writes it.
    static BRAKE: LazyLock<Brake> = LazyLock::new(Brake::default);

    #[derive(Default, Serialize, Deserialize)]
    struct Link {
        turns: u64,
        disorder: u64,
    }

    #[grain]
    impl Link {
        /// Calls each of the others in turn, one inside the other.
        async fn pass(&mut self, mut rest: Vec<u64>, cx: &Context<Self>) -> Result<(), CallError> {
            self.turns += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
            match rest.pop() {
                Some(next) => cx.grain::<Link>(next).pass(rest).await?,
                None => Ok(()),
            }
        }

        async fn work(&mut self, number: u64) {
            BRAKE.delay(200).await;
            self.turns += 1;
            self.disorder += u64::from(number != self.turns);
        }

        fn counts(&self) -> (u64, u64) {
            (self.turns, self.disorder)
        }
    }

    /// The node that stays, and the one that leaves. Their idle grains have had one turn.
    async fn start(mailbox: usize) -> (Silo, Silo) {
        let url = url();
        let node = async || {
            let silo = builder(Device::Cpu).cluster(nodes::cluster(&url).await).mailbox(mailbox);
            silo.timeout(4 * PATIENCE).grain::<Link>().start().await.unwrap()
        };
        let (stays, leaves) = (node().await, node().await);
        nodes::shared_out(&stays, 2, |it| it.host_shards).await;
        let turns = Vec::from_iter(idle_keys().map(|key| (key, Vec::new())));
        stays.call_many(Link::PASS, &turns).await.into_result().unwrap();
        (stays, leaves)
    }

    fn idle_keys() -> impl Iterator<Item = u64> {
        IDLE..IDLE + sized(600, 3000)
    }

    async fn counts(silo: &Silo, keys: impl Iterator<Item = u64>) -> Vec<(u64, u64)> {
        let keys = Vec::from_iter(keys.map(|key| (key, ())));
        silo.call_many(Link::COUNTS, &keys).await.into_result().unwrap()
    }

    async fn idle_grains_reset(silo: &Silo) -> usize {
        counts(silo, idle_keys()).await.into_iter().filter(|&it| it != (1, 0)).count()
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn under_chains_of_calls() {
        within(240, || async {
            let (stays, leaves) = start(1024).await;
            let (width, is_stopped) = (sized(400, 1000), Arc::new(AtomicBool::new(false)));
            let (answered, mut callers) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
            for caller in 0..width {
                let (silo, is_stopped) = (stays.clone(), is_stopped.clone());
                let (mut random, answered) = (fastrand::Rng::with_seed(caller), answered.clone());
                callers.spawn(async move {
                    let mut errors = Vec::new();
                    while !is_stopped.load(SeqCst) {
                        // A grain calls only into the next level, so there is no cycle.
                        let rest = (1..DEPTH).map(|level| level * width + random.u64(..width));
                        match silo.grain::<Link>(caller).pass(rest.collect()).await.flatten() {
                            Ok(()) => _ = answered.fetch_add(1, SeqCst),
                            Err(error) => errors.push(error),
                        }
                    }
                    errors
                });
            }
            assert!(comes_true(PATIENCE, async || answered.load(SeqCst) > width).await);
            let left = leaves.with_timeout(PATIENCE).shutdown().await;
            is_stopped.store(true, SeqCst);
            let errors = callers.join_all().await.concat();

            let failed = (errors.len(), idle_grains_reset(&stays).await);
            assert_eq!(failed, (0, 0), "failed calls, and idle grains reset: {:?}", errors.first());
            let turns: u64 = counts(&stays, 0..DEPTH * width).await.iter().map(|it| it.0).sum();
            assert_eq!(turns, DEPTH * answered.load(SeqCst));
            left.unwrap();
            stays.shutdown().await.unwrap();
        });
    }

    /// Each mailbox has work for five times as long as the node has to leave.
    #[test]
    #[ignore = "needs PostgreSQL"]
    fn with_full_mailboxes() {
        const BUSY: u64 = 24;
        within(240, || async {
            let depth = sized(256, 1024);
            let (stays, leaves) = start(depth as usize).await;
            let mut calls = Vec::new();
            for (number, key) in (1..=depth).flat_map(|it| (0..BUSY).map(move |key| (it, key))) {
                let link = stays.grain::<Link>(key);
                calls.push(match key % 2 {
                    0 => tokio::spawn(link.work(number)),
                    _ => tokio::spawn(link.one_way().work(number)),
                });
            }
            // Time for the mailboxes to fill.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let left = leaves.with_timeout(Duration::from_secs(10)).shutdown().await;
            BRAKE.release();
            let outcomes = join_all(calls).await.into_iter().map(Result::unwrap);
            let errors = Vec::from_iter(outcomes.filter_map(Result::err));
            let settled = stays.settle().await;

            let failed = (errors.len(), idle_grains_reset(&stays).await);
            assert_eq!(failed, (0, 0), "failed calls, and idle grains reset: {:?}", errors.first());
            assert_eq!(counts(&stays, 0..BUSY).await, [(depth, 0); BUSY as usize]);
            settled.unwrap();
            left.unwrap();
            stays.shutdown().await.unwrap();
        });
    }
}
