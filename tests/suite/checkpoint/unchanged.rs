//! A turn that takes `&mut self` and changes nothing is no change.

use std::time::Duration;

use warpgrain::store::Store;
use warpgrain::testing::TestSilo;
use warpgrain::{Device, DeviceData, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(DeviceData, Default)]
struct Tank(u64);

#[resident]
impl Tank {
    fn fill(&mut self, _step: u64, amount: u64) {
        self.0 += amount;
    }

    fn level(&self) -> u64 {
        self.0
    }
}

/// Too large for a GPU's registers.
#[derive(DeviceData)]
struct Grid {
    cells: [u32; 200],
}

impl Default for Grid {
    fn default() -> Self {
        Self { cells: [0; 200] }
    }
}

#[resident]
impl Grid {
    fn add_to_last(&mut self, _step: u64, amount: u32) {
        self.cells[199] += amount;
    }

    fn add_to_all(&mut self, _step: u64, amount: u32) {
        for cell in self.cells.iter_mut() {
            *cell += amount;
        }
    }
}

async fn pages(silo: &TestSilo) -> usize {
    silo.save().await.unwrap();
    let of = async |name| silo.store().scan(name, b"", usize::MAX).await.unwrap().len();
    of("warpgrain.pages.Tank").await + of("warpgrain.pages.Grid").await
}

on_both_devices! {
    async fn only_changes_are_written_and_put_off_the_expiry(device: Device) {
        let mut silo = kit(device, |silo| {
            silo.resident_with::<Tank>(checkpointed().expire(8 * DAY))
                .resident_with::<Grid>(checkpointed().capacity(64))
        })
        .await;
        silo.load((0..50).map(|key| (key, Tank(key)))).await.unwrap();
        silo.load((0..2).map(|key| (key, Grid::default()))).await.unwrap();
        // A grain that such a turn makes is new to the store.
        assert_eq!(silo.grain::<Tank>(50).level().await.unwrap(), 0);
        silo.grain::<Tank>(50).fill(0, 0).await.unwrap();
        silo.restart().await.unwrap();
        assert_eq!(all::<Tank>(&silo).await.len(), 51);

        let before = pages(&silo).await;
        silo.advance(5 * DAY).await;
        silo.step_with(Tank::FILL, 0).await.unwrap();
        silo.step_with(Grid::ADD_TO_LAST, 0).await.unwrap();
        silo.step_with(Grid::ADD_TO_ALL, 0).await.unwrap();
        silo.grain::<Tank>(7).fill(0, 0).await.unwrap();
        assert_eq!(pages(&silo).await, before);

        silo.grain::<Tank>(3).fill(0, 1).await.unwrap();
        silo.grain::<Grid>(0).add_to_last(0, 1).await.unwrap();
        silo.grain::<Grid>(1).add_to_all(0, 2).await.unwrap();
        silo.save().await.unwrap();
        silo.advance(5 * DAY).await;
        let left = all::<Tank>(&silo).await.into_iter().map(|(key, tank)| (key, tank.0));
        assert_eq!(Vec::from_iter(left), [(3, 4)]);
        silo.crash().await.unwrap();
        let lasts = all::<Grid>(&silo).await.into_values().map(|grid| grid.cells[199]);
        assert_eq!(Vec::from_iter(lasts), [1, 2]);
    }
}
