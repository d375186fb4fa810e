//! A host grain's old records are read by the names of their fields.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use futures::TryStreamExt;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use warpgrain::store::{MemoryStore, Store};
use warpgrain::{Silo, grain};

use super::bounds::Link;
use super::check;
use super::identity::{Picky, State, Wallet, forget_catalog, refused, start, with_wallet};
use super::releases::{first, line, order, parse, second, third};

macro_rules! states {
    ($($item:item)*) => {$(#[derive(Clone, Default, Serialize, Deserialize)] $item)*};
}

states! {
    struct Shop<Order, Line>(Order, BTreeMap<String, Vec<(u8, Line)>>, [Line; 17], Duration);
    pub struct Old { pub total: u64 }
    pub struct New { #[serde(default = "seven")] pub level: u8, pub total: u64 }
    struct Strict { level: u8, total: u64 }
    struct Wider { #[serde(default)] level: u8, total: u128 }
    struct Renamed { #[serde(default)] sum: u64 }
    struct Respelled { #[serde(alias = "total")] sum: u64 }
    struct Kept { #[serde(rename = "total")] sum: u64, note: Option<String> }
    struct Dated { day: Picky }
    struct Noted { day: Picky, note: Option<String> }
    struct Counted { day: Picky, count: u8 }
    struct Chain { #[serde(default = "seven")] level: u8, next: Option<Box<Chain>> }
    struct Stock { count: u8 }
    #[serde(from = "Stock", into = "Stock")] struct InStock(u8);
    struct Spared { #[serde(default)] spare: u8, stock: InStock }
    struct Stocked { stock: InStock, #[serde(default)] spare: u8 }
}

fn seven() -> u8 {
    7
}

impl From<Stock> for InStock {
    fn from(stock: Stock) -> Self {
        Self(NonZeroU8::new(stock.count).expect("there is some").get())
    }
}

impl From<InStock> for Stock {
    fn from(stock: InStock) -> Self {
        Self { count: stock.0 }
    }
}

async fn states<S: State>(silo: &Silo) -> Value {
    let stored = silo.stored::<Wallet<u8, S>>();
    json!(stored.scan::<S>().try_collect::<BTreeMap<_, _>>().await.unwrap())
}

/// All that a silo with the state `S` finds.
async fn read<S: State>(store: &MemoryStore) -> Value {
    states::<S>(&start::<Wallet<u8, S>>(store).await.unwrap()).await
}

async fn write<S: State>(store: &MemoryStore, states: impl IntoIterator<Item = (u8, S)>) {
    let silo = start::<Wallet<u8, S>>(store).await.unwrap();
    silo.stored::<Wallet<u8, S>>().load(states).await.unwrap();
    silo.shutdown().await.unwrap();
}

async fn activate<S: State>(store: &MemoryStore, key: u8) {
    let silo = start::<Wallet<u8, S>>(store).await.unwrap();
    silo.grain::<Wallet<u8, S>>(key).get().await.unwrap();
    silo.shutdown().await.unwrap();
}

/// Checks every state, and then replaces some and activates others.
async fn run_release<S: State>(
    release: usize,
    store: &MemoryStore,
    model: &mut BTreeMap<u8, Value>,
    random: &mut Rng,
) {
    let silo = start::<Wallet<u8, S>>(store).await.unwrap();
    model.values_mut().for_each(|state| *state = json!(parse::<S>(state)));
    assert_eq!(states::<S>(&silo).await, json!(model));
    for _ in 0..20 {
        let key = random.u8(..40);
        if let Some(state) = model.get(&key).filter(|_| random.bool()) {
            assert_eq!(json!(silo.grain::<Wallet<u8, S>>(key).get().await.unwrap()), *state);
            continue;
        }
        let shelves = json!({ "top": [[1, line(random)], [2, line(random)]], "low": [] });
        let (ring, open) = (Vec::from_iter((0..17).map(|_| line(random))), Duration::new(3, 4));
        let state = parse::<S>(&json!([order(random, release), shelves, ring, open]));
        model.insert(key, json!(state));
        silo.stored::<Wallet<u8, S>>().load([(key, state)]).await.unwrap();
    }
    assert_eq!(states::<S>(&silo).await, json!(model));
    silo.shutdown().await.unwrap();
}

#[test]
fn records_of_every_age_are_read_as_json_would_be() {
    check(async || {
        for seed in 0..6 {
            let (store, model) = (&MemoryStore::new(), &mut BTreeMap::new());
            let random = &mut Rng::with_seed(seed);
            run_release::<Shop<first::Order, first::Line>>(1, store, model, random).await;
            if seed % 3 > 0 {
                run_release::<Shop<second::Order, second::Line>>(2, store, model, random).await;
            }
            for _ in 0..2 {
                run_release::<Shop<third::Order, third::Line>>(3, store, model, random).await;
            }
        }
    });
}

#[test]
fn what_would_lose_or_invent_a_value_is_refused_with_what_to_write() {
    check(async || {
        let store = with_wallet(1u8, Old { total: 5 }).await;
        let catalog = store.read("warpgrain.catalog", b"").await.unwrap();
        refused(start::<Wallet<u8, Strict>>(&store).await, &["`level`", "#[serde(default)]"]);
        refused(start::<Wallet<u8, Wider>>(&store).await, &["`u64`", "`u128`", "migrate"]);
        let rename = "#[serde(rename = \"total\")]";
        refused(start::<Wallet<u8, Renamed>>(&store).await, &["lost the field `total`", rename]);
        refused(start::<Wallet<u8, Respelled>>(&store).await, &[rename]);
        assert!(store.read("warpgrain.catalog", b"").await.unwrap() == catalog);
        assert_eq!(read::<Kept>(&store).await, json!({ "1": { "total": 5, "note": null } }));
    });
}

#[test]
fn the_older_program_starts_until_a_record_has_the_new_field() {
    check(async || {
        let store = with_wallet(1u8, Old { total: 5 }).await;
        assert_eq!(read::<New>(&store).await, json!({ "1": { "total": 5, "level": 7 } }));
        assert_eq!(read::<Old>(&store).await, json!({ "1": { "total": 5 } }));
        activate::<New>(&store, 1).await;
        refused(start::<Wallet<u8, Old>>(&store).await, &["lost the field `level`"]);
    });
}

#[test]
fn a_default_can_go_once_no_record_needs_it() {
    check(async || {
        let store = MemoryStore::new();
        write(&store, (0..20).map(|key| (key, Old { total: 5 }))).await;
        write(&store, (0..19).map(|key| (key, New { level: 1, total: 5 }))).await;
        refused(start::<Wallet<u8, Strict>>(&store).await, &["`level`", "#[serde(default)]"]);
        activate::<New>(&store, 19).await;
        assert_eq!(read::<Strict>(&store).await["19"], json!({ "total": 5, "level": 7 }));
    });
}

#[test]
fn the_records_decide_where_the_type_does_not_tell_of_its_defaults() {
    check(async || {
        let store = MemoryStore::new();
        write(&store, (0..20).map(|key| (key, (key == 19).then(Dated::default)))).await;
        refused(start::<Wallet<u8, Option<Counted>>>(&store).await, &["`count`"]);
        assert_eq!(read::<Option<Noted>>(&store).await["19"], json!(Noted::default()));
    });
}

#[test]
fn a_store_without_a_catalog_takes_a_new_field_at_its_second_start() {
    check(async || {
        let store = MemoryStore::new();
        write(&store, (0..20).map(|key| (key, vec![Old { total: 5 }; usize::from(key / 19)])))
            .await;
        forget_catalog(&store).await;
        refused(start::<Wallet<u8, Vec<New>>>(&store).await, &["[13]", "start once"]);
        start::<Wallet<u8, Vec<Old>>>(&store).await.unwrap();
        assert_eq!(read::<Vec<New>>(&store).await["19"], json!([{ "total": 5, "level": 7 }]));
    });
}

#[test]
fn a_type_that_panics_at_misread_bytes_is_read() {
    check(async || {
        let store = with_wallet(1u8, Spared { spare: 0, stock: InStock(3) }).await;
        assert_eq!(read::<Stocked>(&store).await["1"]["stock"], json!({ "count": 3 }));
    });
}

#[derive(Default)]
struct Score(u64);

#[grain(key = u8, durable = 0, name = "Wallet", version = 2,
    migrate = |old| old.decode().map(|New { level, total }| u64::from(level) * total))]
impl Score {}

#[test]
fn a_migration_reads_every_age_of_its_version() {
    check(async || {
        let store = with_wallet(1u8, Old { total: 5 }).await;
        write(&store, [(2, New { level: 2, total: 5 })]).await;
        let scores = start::<Score>(&store).await.unwrap().stored::<Score>();
        let scores: Vec<(u8, u64)> = scores.scan().try_collect().await.unwrap();
        assert_eq!(scores, [(1, 35), (2, 10)]);
    });
}

#[grain(durable, name = "Link")]
impl Chain {
    fn levels(&self) -> usize {
        let links = std::iter::successors(Some(self), |link| link.next.as_deref());
        links.map(|link| usize::from(link.level)).sum()
    }
}

#[test]
fn the_deepest_state_gets_its_new_fields() {
    check(async || {
        let store = MemoryStore::new();
        start::<Link>(&store).await.unwrap().grain::<Link>(1).grow(256).await.unwrap();
        let silo = start::<Chain>(&store).await.unwrap();
        assert_eq!(
            silo.stored::<Chain>().peek::<Chain>(1).await.unwrap().unwrap().levels(),
            7 * 256
        );
        assert_eq!(silo.grain::<Chain>(1).levels().await.unwrap(), 7 * 256);
    });
}

/// How many fields a `Growing` has in this release.
static FIELDS: AtomicUsize = AtomicUsize::new(0);
static NAMES: LazyLock<Vec<&str>> =
    LazyLock::new(|| (0..40).map(|number| &*format!("f{number}").leak()).collect());

/// The sum of its fields, each of which is written as 1 and defaults to 0.
#[derive(Clone, Default)]
struct Growing(u8);

impl Serialize for Growing {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let names = &NAMES[..FIELDS.load(Relaxed)];
        let mut fields = to.serialize_struct("Growing", names.len())?;
        names.iter().try_for_each(|name| fields.serialize_field(name, &1u8))?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for Growing {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_struct("Growing", &NAMES[..FIELDS.load(Relaxed)], Self(0))
    }
}

impl<'de> Visitor<'de> for Growing {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("fields")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(value) = fields.next_element::<u8>()? {
            self.0 += value;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((_, value)) = fields.next_entry::<String, u8>()? {
            self.0 += value;
        }
        Ok(self)
    }
}

#[test]
fn the_catalog_keeps_32_layouts_and_forgets_those_that_no_record_has() {
    check(async || {
        let store = MemoryStore::new();
        for fields in 1..=32 {
            FIELDS.store(fields.into(), Relaxed);
            write(&store, [(fields, Growing(0))]).await;
        }
        FIELDS.store(33, Relaxed);
        refused(start::<Wallet<u8, Growing>>(&store).await, &["32", "`load`"]);
        FIELDS.store(32, Relaxed);
        activate::<Growing>(&store, 2).await;
        FIELDS.store(33, Relaxed);
        let stored =
            start::<Wallet<u8, Growing>>(&store).await.unwrap().stored::<Wallet<u8, Growing>>();
        for (key, fields) in [(1, 1), (2, 32), (3, 3), (32, 32)] {
            assert_eq!(stored.peek::<Growing>(key).await.unwrap().unwrap().0, fields);
        }
    });
}
