//! A run of stored grains goes on after a restart as if there had been none.

use warpgrain::store::{MemoryStore, Store};
use warpgrain::testing::TestSilo;
use warpgrain::{Board, Device, DeviceData, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::colony::{Kept, advance, colony, picture, populate, reference};
use crate::outbox::rig::{builder, checkpointed, volatile};

const HEAP: Board<u32, [u64; 16]> = Board::new("heap");

#[derive(DeviceData, Default)]
pub struct Hoarder;

#[resident(key = u32)]
impl Hoarder {
    fn pile(&self, step: u64, count: u32, turn: &mut Turn) {
        for _ in 0..count {
            turn.offer(HEAP, turn.key(), [step; 16]);
        }
    }

    fn count(&self, turn: &mut Turn) -> u32 {
        turn.offered(HEAP, turn.key()).len() as u32
    }
}

/// Has the same board as a `Hoarder`, with another value.
#[derive(DeviceData, Default)]
pub struct Miser;

const SMALL_HEAP: Board<u32, u8> = Board::new("heap");

#[resident(key = u32)]
impl Miser {
    fn pile(&self, turn: &mut Turn) -> u32 {
        turn.offer(SMALL_HEAP, turn.key(), 1);
        turn.offered(SMALL_HEAP, turn.key()).len() as u32
    }
}

on_both_devices! {
    async fn stored_grains_give_the_same_bits_through_restarts(device: Device) within 300 {
        for kept in [Kept::Checkpointed, Kept::Durable] {
            let mut silo = TestSilo::start(move |silo| colony(silo, device, kept)).await.unwrap();
            let unbroken = reference().await;
            populate(&silo).await;
            for crashes in [false, true] {
                assert_eq!(advance(&silo, 2).await, advance(&unbroken, 2).await);
                if crashes && kept == Kept::Checkpointed {
                    silo.save().await.unwrap();
                    advance(&silo, 1).await;
                }
                if crashes { silo.crash().await } else { silo.restart().await }.unwrap();
                assert_eq!(picture(&silo).await, picture(&unbroken).await);
            }
            assert_eq!(advance(&silo, 1).await, advance(&unbroken, 1).await);
            let last = picture(&silo).await;
            assert_eq!(last, picture(&unbroken).await);
            assert!(last.eggs.len() == 15 && last.found.iter().all(|it| it.1 > 0 && it.2 > 0));
        }
    }
}

#[tokio::test]
async fn offers_take_as_many_records_as_they_need_and_are_never_read_as_another_type() {
    let store = MemoryStore::new();
    let start = || builder(Device::Cpu).step_bytes(16 << 20).store(store.clone());
    let hoarders = async || {
        start().resident_with::<Hoarder>(checkpointed().name("Keeper")).start().await.unwrap()
    };
    let records = async || store.scan("warpgrain.steps", b"", 99).await.unwrap().len();
    let mut silo = hoarders().await;
    silo.load((0..100).map(|key| (key, Hoarder))).await.unwrap();
    for (count, expected) in [(200, 3), (1, 1)] {
        silo.step_with(Hoarder::PILE, count).await.unwrap();
        silo.shutdown().await.unwrap();
        silo = hoarders().await;
        assert_eq!(silo.grain::<Hoarder>(99_u32).count().await.unwrap(), count);
        assert_eq!(records().await, expected);
    }
    silo.shutdown().await.unwrap();

    let misers =
        start().resident_with::<Miser>(checkpointed().name("Keeper")).start().await.unwrap();
    let step = misers.step(Miser::PILE).await.unwrap();
    assert_eq!((step.number(), step.grains(), step.sum()), (2, 100, 0));
}

#[tokio::test]
async fn a_renamed_type_keeps_its_count_and_a_volatile_one_starts_anew() {
    let store = MemoryStore::new();
    for (run, name) in (0..).zip(["Egg", "Seed"]) {
        let silo = builder(Device::Cpu).store(store.clone()).resident_with::<Hoarder>(volatile());
        let silo = if run == 0 { silo } else { silo.renamed("Egg", name) };
        let silo = silo.resident_with::<Egg>(checkpointed().name(name)).start().await.unwrap();
        silo.grain::<Egg>(0).lie().await.unwrap();
        assert_eq!(silo.grain::<Hoarder>(1_u32).count().await.unwrap(), 0);
        assert_eq!(silo.step_with(Hoarder::PILE, 1).await.unwrap().number(), 0);
        assert_eq!(silo.step(Egg::LIE).await.unwrap().number(), run);
        silo.shutdown().await.unwrap();
    }
}

#[derive(DeviceData, Default)]
pub struct Egg;

#[resident]
impl Egg {
    fn lie(&self) {}
}
