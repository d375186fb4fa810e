//! Stored resident grains keep their type, their name and their key.

use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, Resident, Silo, SiloBuilder, resident};
use warpgrain_tests::within;

use super::grains::*;
use crate::storage::identity::refused;

#[derive(DeviceData, Default)]
struct Price(u64);

#[derive(DeviceData, Default)]
struct Cost(u64);

#[derive(DeviceData, Default)]
struct Count(u64);

macro_rules! lines {
    ($($name:ident = $parts:ty),*) => {$(
        #[derive(DeviceData, Default)]
        struct $name {
            parts: $parts,
        }

        #[resident]
        impl $name {
            fn first(&self) -> u64 {
                self.parts.0.0
            }
        }
    )*};
}
lines!(Line = (Price, Count), Swapped = (Count, Price), Renamed = (Cost, Count));

fn stored_as<G: Resident>(name: &str, store: &MemoryStore) -> SiloBuilder {
    builder(Device::Cpu).store(store.clone()).resident_with::<G>(checkpointed().name(name))
}

async fn with_line() -> MemoryStore {
    let store = MemoryStore::new();
    let silo: Silo = stored_as::<Line>("Line", &store).start().await.unwrap();
    silo.load([(1, Line { parts: (Price(999), Count(2)) })]).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

#[test]
fn types_that_change_places_are_refused_and_renamed_ones_taken() {
    within(90, || async {
        let store = with_line().await;
        refused(stored_as::<Swapped>("Line", &store).start().await, &["`Price`", "`Count`"]);
        let silo = stored_as::<Renamed>("Line", &store).start().await.unwrap();
        assert_eq!(silo.grain::<Renamed>(1).first().await.unwrap(), 999);
    });
}

#[test]
fn a_type_that_is_gone_or_no_longer_stored_is_refused() {
    within(90, || async {
        let store = with_line().await;
        refused(stored_as::<Line>("Row", &store).start().await, &["`Line`", "\"Row\""]);
        let volatile = builder(Device::Cpu).store(store).resident_with::<Line>(volatile());
        refused(volatile.start().await, &["`Line`", "retired"]);
    });
}
