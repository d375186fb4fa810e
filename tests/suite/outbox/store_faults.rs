//! Whatever the store does to a commit, a turn's change and its messages count together, and once.

use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{Context, DeviceData, grain, resident};
use warpgrain_tests::{sized, within};

use super::rig::*;

const HOPS: u64 = 3;

/// Counts the numbers from 1 that it gets in order.
#[derive(Default, DeviceData)]
struct End(u64);

#[resident]
impl End {
    fn take(&mut self, number: u64) {
        assert!(number == self.0 + 1, "it is out of order");
        self.0 = number;
    }

    fn count(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Link(u64);

#[grain(durable = 0)]
impl Link {
    async fn begin(&mut self, cx: &Context<Self>) {
        self.take(self.0 + 1, cx).await;
    }

    async fn take(&mut self, number: u64, cx: &Context<Self>) {
        self.0 += 1;
        assert_eq!(number, self.0);
        match cx.key() + 1 {
            HOPS => cx.grain::<End>(0).one_way().take(number).await.unwrap(),
            next => cx.grain::<Link>(next).one_way().take(number).await.unwrap(),
        }
    }

    fn count(&self) -> u64 {
        self.0
    }
}

#[test]
fn a_chain_of_durable_grains_passes_each_number_once() {
    within(180, || async {
        use StoreFault::*;
        for seed in 0..sized(3, 100) {
            let mut random = fastrand::Rng::with_seed(seed);
            let setup =
                |silo: warpgrain::SiloBuilder| silo.grain::<Link>().resident_with::<End>(durable());
            let (mut silo, mut answered) = (TestSilo::start(setup).await.unwrap(), 0);
            for _ in 0..60 {
                match random.u8(..12) {
                    0 => {
                        silo.store().heal();
                        silo.crash().await.unwrap();
                    }
                    fault @ 1..=4 => {
                        silo.store().fail_next(
                            [RefuseRead, RefuseCommit, LoseAnswer, LoseCommit]
                                [usize::from(fault - 1)],
                        );
                    }
                    _ => answered += u64::from(silo.grain::<Link>(0).begin().await.is_ok()),
                }
            }
            silo.store().heal();
            silo.settle().await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let begun = silo.grain::<Link>(0).count().await.unwrap();
            assert!(begun >= answered && answered > 0, "seed {seed}: {begun} of {answered}");
            assert_eq!(silo.grain::<End>(0).count().await.unwrap(), begun, "seed {seed}");
            assert_eq!(silo.dead_letters().list(10).await.unwrap(), [], "seed {seed}");
        }
    });
}
