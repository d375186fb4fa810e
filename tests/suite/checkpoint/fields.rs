//! Stored resident states are read by the names of their fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warpgrain::store::{MemoryStore, Store};
use warpgrain::{
    Device, DeviceData, FixedVec, Resident, ResidentOptions, Silo, StartError, resident,
};
use warpgrain_tests::{on_both_devices, within};

use super::grains::*;
use crate::storage::identity::refused;
use crate::storage::releases::{first, order, parse, second, third};
use crate::storage::renames::Mortal;

type Model = BTreeMap<u64, Value>;

/// With most grains in the cold tier.
fn options<G: Resident>() -> ResidentOptions<G> {
    checkpointed().name("Order").active_capacity(64)
}

async fn start<G: Resident>(store: &(impl Store + Clone)) -> Result<Silo, StartError> {
    builder(Device::Cpu).store(store.clone()).resident_with::<G>(options()).start().await
}

/// Checks every state, and then replaces some.
async fn run_release<G: Resident<Key = u64> + Serialize + DeserializeOwned>(
    (release, device): (usize, Device),
    store: &MemoryStore,
    model: &mut Model,
    random: &mut Rng,
) -> Silo {
    let silo = builder(device).store(store.clone()).resident_with::<G>(options());
    let silo = silo.start().await.unwrap();
    model.values_mut().for_each(|state| *state = json!(parse::<G>(state)));
    assert_eq!(json!(all::<G>(&silo).await), json!(model));
    let states = (0..200).map(|_| (random.u64(..400), parse::<G>(&order(random, release))));
    let states = BTreeMap::from_iter(states);
    model.extend(states.iter().map(|(key, state)| (*key, json!(state))));
    silo.load(states).await.unwrap();
    silo.save().await.unwrap();
    silo
}

on_both_devices! {
    async fn states_are_read_as_json_would_be(device: Device) {
        for seed in 0..2 {
            let (store, model) = (&MemoryStore::new(), &mut Model::new());
            let random = &mut Rng::with_seed(seed);
            run_release::<first::Order>((1, Device::Cpu), store, model, random).await;
            if seed == 0 {
                run_release::<second::Order>((2, Device::Cpu), store, model, random).await;
            }
            let before = model.clone();
            let silo = run_release::<third::Order>((3, device), store, model, random).await;
            for key in before.keys().step_by(16) {
                let count = silo.grain::<third::Order>(*key).count().await.unwrap();
                assert_eq!(json!(count - 1), model[key]["pair"][1]["count"]);
            }
            silo.shutdown().await.unwrap();
        }
    }
}

#[test]
fn after_a_crash_at_each_commit_the_older_program_starts_only_if_nothing_has_the_new_fields() {
    within(90, || async {
        for commits in 1..=2 {
            let (store, model) = (&MemoryStore::new(), &mut Model::new());
            let random = &mut Rng::with_seed(5);
            run_release::<first::Order>((1, Device::Cpu), store, model, random).await;
            let mortal = Mortal(store.clone(), Arc::new(commits.into()));
            refused(start::<second::Order>(&mortal).await, &["it died"]);
            match start::<first::Order>(store).await {
                older if commits == 1 => drop(older.unwrap()),
                older => refused(older, &["`Order`", "lost the field `spare`"]),
            }
            run_release::<third::Order>((3, Device::Cpu), store, model, random).await;
        }
    });
}

macro_rules! states {
    ($($(#[$derive:meta])* $name:ident $fields:tt)*) => {$(
        #[derive(DeviceData, Debug, PartialEq)]
        $(#[$derive])*
        struct $name $fields

        #[resident]
        impl $name {
            fn nothing(&self) {}
        }
    )*};
}

#[derive(DeviceData, Debug, Default, PartialEq)]
struct Size {
    width: u8,
}

#[derive(DeviceData, Debug, Default, PartialEq)]
struct Deep {
    depth: u16,
    width: u8,
}

/// It has no `Default`.
#[derive(DeviceData, Debug, PartialEq)]
struct Bare<T> {
    width: u8,
    depth: T,
}

states! {
    #[derive(Default)] Old { pair: (u8, u8), sizes: [Size; 2], spares: FixedVec<Size, 2> }
    #[derive(Default)] Renamed { both: (u8, u8), sizes: [Size; 2], spares: FixedVec<Size, 2> }
    #[derive(Default)] Triple { pair: (u8, u8, u8), sizes: [Size; 2], spares: FixedVec<Size, 2> }
    #[derive(Default)] Longer { pair: (u8, u8), sizes: [Size; 3], spares: FixedVec<Size, 2> }
    #[derive(Default)] Lacking { pair: (u8, u8), sizes: [Deep; 2], spares: FixedVec<Bare<u8>, 2> }
    New { level: u64, pair: (u8, u8), sizes: [Deep; 2], spares: FixedVec<Bare<Option<u8>>, 2> }
}

impl Default for New {
    fn default() -> Self {
        let (sizes, mut spares) = ([30, 40].map(|depth| Deep { depth, width: 9 }), FixedVec::new());
        spares.push(Bare { width: 9, depth: Some(9) });
        Self { level: 7, pair: (9, 9), sizes, spares }
    }
}

async fn with_old() -> MemoryStore {
    let (store, mut spares) = (MemoryStore::new(), FixedVec::new());
    spares.push(Size { width: 5 });
    let silo = start::<Old>(&store).await.unwrap();
    let old = Old { pair: (1, 2), sizes: [3, 4].map(|width| Size { width }), spares };
    silo.load([(1, old)]).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

#[test]
fn a_new_field_has_what_a_new_grain_has_and_nothing_is_lost_or_invented() {
    within(90, || async {
        let store = with_old().await;
        refused(start::<Renamed>(&store).await, &["lost the field `pair`", "migrate"]);
        refused(start::<Triple>(&store).await, &["`pair`", "tuple of 3"]);
        refused(start::<Longer>(&store).await, &["`sizes`", "array of 3"]);
        refused(start::<Lacking>(&store).await, &["`spares[]`", "`depth`", "`Default`"]);

        let new: New = start::<New>(&store).await.unwrap().peek(1).await.unwrap().unwrap();
        assert_eq!((new.level, new.pair), (7, (1, 2)));
        assert_eq!(new.sizes, [Deep { depth: 30, width: 3 }, Deep { depth: 40, width: 4 }]);
        assert_eq!(*new.spares, [Bare { width: 5, depth: None }]);
    });
}

#[test]
fn a_migration_reads_a_store_that_has_skipped_its_type() {
    within(90, || async {
        let balance = |old: New| Account { balance: old.level * u64::from(old.pair.1) };
        let silo = builder(Device::Cpu).store(with_old().await);
        let silo = silo.resident_with(options().version(2).migrate(1, balance));
        assert_eq!(balances(&silo.start().await.unwrap()).await, [(1, 14)]);
    });
}
