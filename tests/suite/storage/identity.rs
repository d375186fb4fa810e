//! A program that would misread the store, or leave records behind, does not start.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::NonZeroU8;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpgrain::store::{Commit, Expect, MemoryStore, Store};
use warpgrain::{
    Device, DeviceData, FixedString, HostGrain, Key, Resident, ResidentOptions, Schedule, Silo,
    SiloBuilder, StartError, Uuid, grain, resident,
};

use super::check;

pub trait State: Serialize + DeserializeOwned + Default + Clone + Send + Sync + 'static {}

impl<S: Serialize + DeserializeOwned + Default + Clone + Send + Sync + 'static> State for S {}

/// Any key and state, under one stored name.
pub struct Wallet<K, S = u64>(S, PhantomData<K>);

impl<K, S: Default> Default for Wallet<K, S> {
    fn default() -> Self {
        Self(S::default(), PhantomData)
    }
}

#[grain(key = K, durable = 0)]
impl<K: Key, S: State> Wallet<K, S> {
    #[reminder]
    pub fn set(&mut self, state: S) {
        self.0 = state;
    }

    pub fn get(&self) -> S {
        self.0.clone()
    }
}

#[derive(Default)]
pub struct Purse(u64);

#[grain(key = u32, durable = 0)]
impl Purse {
    #[reminder]
    pub fn set(&mut self, coins: u64) {
        self.0 = coins;
    }

    pub fn get(&self) -> u64 {
        self.0
    }
}

/// A volatile type, which has only reminders in the store.
pub struct Alarm<K>(PhantomData<K>);

impl<K> Default for Alarm<K> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

#[grain(key = K)]
impl<K: Key> Alarm<K> {
    pub fn ring(&self) {}
}

pub fn builder(store: &(impl Store + Clone)) -> SiloBuilder {
    Silo::builder().threads(1).store(store.clone())
}

pub async fn start<G: HostGrain + Default>(store: &MemoryStore) -> Result<Silo, StartError> {
    builder(store).grain::<G>().start().await
}

pub async fn with_wallet<K: Key, S: State>(key: K, state: S) -> MemoryStore {
    let store = MemoryStore::new();
    let silo = start::<Wallet<K, S>>(&store).await.unwrap();
    silo.grain::<Wallet<K, S>>(key).set(state).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

/// Leaves the store as a release without a catalog wrote it.
pub async fn forget_catalog(store: &MemoryStore) {
    store.commit(Commit::new().remove("warpgrain.catalog", b"", Expect::Any)).await.unwrap();
}

#[track_caller]
pub fn refused(started: Result<Silo, StartError>, words: &[&str]) {
    let error = started.expect_err("the silo started").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

async fn reread<Old: State, New: State>(state: Old) -> Result<Silo, StartError> {
    start::<Wallet<u8, New>>(&with_wallet(1u8, state).await).await
}

macro_rules! states {
    ($($item:item)*) => {$(#[derive(Clone, Default, Serialize, Deserialize)] $item)*};
}

states! {
    struct Price(u64);
    struct Count(u64);
    struct Cost(u64);
    #[serde(transparent)] struct Metres(u64);
    #[serde(transparent)] struct Feet(u64);
    struct Id<T>(u64, #[serde(skip)] PhantomData<T>);
    enum Tree<T> { #[default] Leaf, Fork { left: Box<Tree<T>>, right: Vec<Tree<T>>, value: T } }
    struct Order<T> { lines: BTreeMap<String, (Option<NonZeroU8>, Vec<T>)>, at: Duration }
    struct Named { total: u64 }
    struct Aliased { #[serde(alias = "sum")] total: u64 }
    struct Respelled { #[serde(alias = "total")] sum: u64 }
}

/// A key that refuses nearly all text.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Picky(Uuid);

impl TryFrom<String> for Picky {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, uuid::Error> {
        text.parse().map(Self)
    }
}

impl From<Picky> for String {
    fn from(picky: Picky) -> Self {
        picky.0.to_string()
    }
}

#[test]
fn another_key_is_refused() {
    check(async || {
        let store = with_wallet(825_373_492u32, 5u64).await;
        refused(start::<Wallet<u64>>(&store).await, &["`Wallet`", "`u32`", "`u64`", "rekeyed"]);
        refused(start::<Wallet<i32>>(&store).await, &["`i32`"]);
        refused(start::<Wallet<String>>(&store).await, &["`u32`", "`String`"]);
        let silo = start::<Wallet<u32>>(&store).await.unwrap();
        assert_eq!(silo.grain::<Wallet<u32>>(825_373_492).get().await.unwrap(), 5);

        let store = with_wallet("a long name".to_owned(), 5u64).await;
        refused(start::<Wallet<FixedString<4>>>(&store).await, &["`FixedString<4>`"]);
    });
}

#[test]
fn a_key_with_the_same_bytes_and_meaning_is_taken() {
    check(async || {
        start::<Wallet<usize>>(&with_wallet(1u64, 5u64).await).await.unwrap();
        let store = with_wallet(FixedString::<4>::try_from("ada").unwrap(), 5u64).await;
        start::<Wallet<FixedString<8>>>(&store).await.unwrap();
        let silo = start::<Wallet<String>>(&store).await.unwrap();
        assert_eq!(silo.grain::<Wallet<String>>("ada").get().await.unwrap(), 5);
    });
}

#[test]
fn a_type_that_is_gone_is_refused_while_it_has_records() {
    check(async || {
        let store = with_wallet(1u32, 5u64).await;
        refused(start::<Purse>(&store).await, &["`Wallet`", "\"Purse\"", "renamed", "retired"]);
        refused(builder(&store).start().await, &["`Wallet`", "retired"]);
        let silo = start::<Wallet<u32>>(&store).await.unwrap();
        silo.stored::<Wallet<u32>>().clear().await.unwrap();
        silo.shutdown().await.unwrap();
        start::<Wallet<String, Price>>(&store).await.unwrap();
        start::<Purse>(&store).await.unwrap();
    });
}

#[test]
fn reminders_are_records_too() {
    check(async || {
        let store = MemoryStore::new();
        let silo = start::<Alarm<u32>>(&store).await.unwrap();
        let later = Schedule::after(Duration::from_secs(3600));
        silo.remind(Alarm::<u32>::RING, 825_373_492, later).await.unwrap();
        silo.shutdown().await.unwrap();
        refused(start::<Alarm<String>>(&store).await, &["`Alarm`", "`u32`"]);
        refused(start::<Purse>(&store).await, &["`Alarm`"]);
    });
}

#[test]
fn types_that_change_places_are_refused() {
    check(async || {
        let pair = (Price(999), Count(2));
        refused(reread::<_, (Count, Price)>(pair.clone()).await, &["`Price`", "`Count`"]);
        refused(reread::<_, (Count, Cost)>(pair.clone()).await, &["`Price`", "`Count`"]);
        refused(reread::<_, (Count, u64)>((1u64, Count(2))).await, &["version"]);
        refused(reread::<_, Vec<(Count, Price)>>(vec![pair]).await, &["version"]);
        refused(reread::<_, (Feet, Metres)>((Metres(1), Feet(2))).await, &["`Metres`"]);
        let ids: (Id<Price>, Id<Count>) = (Id(7, PhantomData), Id(8, PhantomData));
        refused(reread::<_, (Id<Count>, Id<Price>)>(ids).await, &["`Id<Price>`"]);
    });
}

macro_rules! ids {
    ($($module:ident)*) => {$(
        pub mod $module {
            #[derive(warpgrain::DeviceData, warpgrain::Key, serde::Serialize, serde::Deserialize)]
            #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
            pub struct Id(pub u32);
        }
    )*};
}
ids!(users shops moved);

macro_rules! pairs {
    ($($name:ident($a:ident, $b:ident))*) => {$(
        #[derive(DeviceData, Default)]
        struct $name($a::Id, $b::Id);

        #[resident]
        impl $name {
            fn set(&mut self) {
                self.0.0 = 1;
            }
        }
    )*};
}
pairs!(Visit(users, shops) Swapped(shops, users) Moved(moved, shops));

#[test]
fn namesakes_that_change_places_are_refused_and_one_that_moves_is_taken() {
    check(async || {
        let (ids, both) = ((users::Id(1), shops::Id(2)), ["users::Id", "shops::Id"]);
        refused(reread::<_, (shops::Id, users::Id)>(ids.clone()).await, &both);
        reread::<_, (moved::Id, shops::Id)>(ids.clone()).await.unwrap();

        let store = with_wallet(ids, 5u64).await;
        refused(start::<Wallet<(shops::Id, users::Id)>>(&store).await, &both);
        start::<Wallet<(moved::Id, shops::Id)>>(&store).await.unwrap();
        refused(start::<Wallet<(shops::Id, moved::Id)>>(&store).await, &["moved::Id"]);

        async fn visits<G: Resident>(store: &MemoryStore) -> Result<Silo, StartError> {
            let options = ResidentOptions::<G>::durable().name("Visit").capacity(8);
            builder(store).device(Device::Cpu).resident_with(options).start().await
        }
        let store = MemoryStore::new();
        let silo = visits::<Visit>(&store).await.unwrap();
        silo.grain::<Visit>(7).set().await.unwrap();
        silo.shutdown().await.unwrap();
        refused(visits::<Swapped>(&store).await, &both);
        assert_eq!(
            visits::<Moved>(&store).await.unwrap().peek::<Moved>(7).await.unwrap().unwrap().0.0,
            1
        );
    });
}

#[test]
fn a_change_is_refused_where_no_stored_value_shows_it() {
    check(async || {
        let tree = (1u8, Tree::<u32>::Leaf);
        refused(reread::<_, (u8, Tree<f32>)>(tree).await, &["Fork.value", "`u32`", "`f32`"]);
        let order = Order::<u8> { lines: BTreeMap::new(), at: Duration::from_secs(1) };
        refused(reread::<_, Order<i8>>(order).await, &["lines", "`u8`", "`i8`"]);
    });
}

#[test]
fn a_change_is_refused_where_only_stored_values_show_it() {
    check(async || {
        let hidden = BTreeMap::from([(Picky::default(), 1u32)]);
        reread::<_, BTreeMap<Picky, u32>>(hidden.clone()).await.unwrap();
        refused(reread::<_, BTreeMap<Picky, f32>>(hidden).await, &["version"]);
        refused(reread::<_, Respelled>(Named { total: 1 }).await, &["version"]);
    });
}

#[test]
fn renamed_and_wrapped_types_are_taken() {
    check(async || {
        reread::<_, (Cost, Count)>((Price(999), Count(2))).await.unwrap();
        reread::<_, (Price, u8)>((999u64, 2u8)).await.unwrap();
        reread::<_, Aliased>(Named { total: 1 }).await.unwrap();
        reread::<_, (u8, Tree<Cost>)>((1u8, Tree::<Price>::Leaf)).await.unwrap();
    });
}

#[test]
fn a_store_without_a_catalog_is_adopted_by_a_program_that_can_read_it() {
    check(async || {
        let store = with_wallet(1u32, (Price(999), Count(2))).await;
        forget_catalog(&store).await;
        refused(start::<Wallet<u64, (Price, Count)>>(&store).await, &["`u64`", "rekeyed"]);
        refused(start::<Wallet<u32, String>>(&store).await, &["version"]);
        start::<Wallet<u32, (Price, Count)>>(&store).await.unwrap();
        refused(start::<Wallet<u32, (Count, Price)>>(&store).await, &["`Price`"]);
    });
}

#[test]
fn a_damaged_or_newer_catalog_is_refused() {
    check(async || {
        let store = with_wallet(1u32, 5u64).await;
        let mut flipped = store.read("warpgrain.catalog", b"").await.unwrap().unwrap().value;
        flipped[20] ^= 1;
        let newer = [&[2][..], &crc32fast::hash(&[2]).to_le_bytes()].concat();
        for (value, word) in [(flipped, "damaged"), (newer, "upgrade warpgrain")] {
            let put = Commit::new().put("warpgrain.catalog", b"", value, Expect::Any);
            store.commit(put).await.unwrap();
            refused(start::<Wallet<u32>>(&store).await, &[word]);
        }
    });
}
