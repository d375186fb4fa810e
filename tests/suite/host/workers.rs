//! Stateless workers.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::Barrier;
use warpgrain::testing::TestSilo;
use warpgrain::{Silo, grain};

use super::check;

/// Knows its place among all workers that were ever made.
struct Worker(u32);

#[grain(stateless, workers = 3)]
impl Worker {
    /// Blocks its thread until so many others do.
    fn toil(&mut self, together: Arc<std::sync::Barrier>) -> u32 {
        together.wait();
        self.0
    }

    async fn meet(&mut self, together: Arc<Barrier>) -> u32 {
        together.wait().await;
        self.0
    }
}

async fn start() -> TestSilo {
    let made = Arc::new(AtomicU32::new(0));
    let silo = TestSilo::start(move |silo| {
        let made = made.clone();
        silo.threads(3).grain_with(move |_: &u64| Worker(made.fetch_add(1, Ordering::Relaxed)))
    });
    silo.await.unwrap()
}

#[test]
fn a_key_gets_workers_as_it_needs_them_on_different_threads_up_to_its_limit() {
    check(async || {
        let silo = start().await;
        let (pool, alone) = (silo.grain::<Worker>(1), Arc::new(Barrier::new(1)));
        for _ in 0..20 {
            assert_eq!(pool.meet(alone.clone()).await.unwrap(), 0);
        }
        let three = Arc::new(std::sync::Barrier::new(3));
        let busy = try_join_all((0..3).map(|_| pool.toil(three.clone()))).await.unwrap();
        assert_eq!(HashSet::from_iter(busy), HashSet::from([0, 1, 2]));
        let many = try_join_all((0..500).map(|_| pool.meet(alone.clone()))).await.unwrap();
        assert!(many.iter().all(|worker| *worker < 3));

        silo.advance(Duration::from_secs(16 * 60)).await;
        assert_eq!(pool.meet(alone).await.unwrap(), 3);
    });
}

#[test]
fn no_workers_is_a_bad_setting() {
    #[derive(Default)]
    struct Idler;

    #[grain(stateless, workers = 0)]
    impl Idler {}

    check(async || {
        let error = Silo::builder().grain::<Idler>().start().await.unwrap_err();
        assert!(error.to_string().starts_with("the `workers` of Idler is 0"), "{error}");
    });
}
