//! A state whose type has changed is migrated or refused, and never misread.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warpgrain::store::{Commit, Expect, MemoryStore, Store};
use warpgrain::{CallError, GrainRef, OldState, Outcome, Silo, StateError, Uuid, grain};

use super::check;
use super::identity::{State, refused, start};

/// Any state, at any version, under one stored name.
#[derive(Default)]
struct Slot<S, const VERSION: u32>(S);

#[grain(durable = 0, version = VERSION)]
impl<S: State, const VERSION: u32> Slot<S, VERSION> {
    fn set(&mut self, state: S) {
        self.0 = state;
    }

    fn get(&self) -> S {
        self.0.clone()
    }
}

async fn slot<S: State, const VERSION: u32>(store: &MemoryStore) -> GrainRef<Slot<S, VERSION>> {
    start::<Slot<S, VERSION>>(store).await.unwrap().grain(1)
}

/// Stores a `Written`, and loads it as a `Read` of the same version. The reader has started before
/// there is a record, so only the record's own fingerprint can tell.
async fn reread<Written: State, Read: State>(state: Written) -> Result<Read, CallError> {
    let store = MemoryStore::new();
    let reader = slot::<Read, 1>(&store).await;
    slot::<Written, 1>(&store).await.set(state).await?;
    reader.get().await
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Size {
    width: u32,
    height: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Turned {
    height: u32,
    width: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Light {
    #[default]
    Red,
    Green(u8),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum GrewAtTheEnd {
    #[default]
    Red,
    Green(u8),
    Amber(u8),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum GrewInTheMiddle {
    #[default]
    Red,
    Amber(u8),
    Green(u8),
}

#[derive(Default)]
struct Area(u64);

#[grain(durable = 0, name = "Slot", version = 3, migrate = multiply)]
impl Area {
    fn get(&self) -> u64 {
        self.0
    }
}

fn multiply(old: OldState<'_>) -> Result<u64, StateError> {
    assert_eq!(old.version(), 1);
    let Size { width, height } = old.decode()?;
    Ok(u64::from(width * height))
}

const SIZE: Size = Size { width: 3, height: 4 };

#[test]
fn a_changed_type_is_refused_even_where_its_bytes_would_parse() {
    fn refused<T: std::fmt::Debug>(result: Result<T, CallError>) {
        let error = result.unwrap_err();
        assert!(error.to_string().contains("does not fit the fields"), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);
    }
    check(async || {
        refused(reread::<_, Turned>(SIZE).await);
        refused(reread::<_, u64>(SIZE).await);
        refused(reread::<_, f32>(1u32).await);
        refused(reread::<_, Vec<i16>>(vec![1u16, 2]).await);
        refused(reread::<_, (u8, u8)>((1u8, 2u8, 3u8)).await);
        refused(reread::<_, (Option<u8>, u8)>((1u8, Some(1u8))).await);
        refused(reread::<_, GrewInTheMiddle>(Light::Green(1)).await);
        refused(reread::<_, String>(u64::MAX).await);
    });
}

#[test]
fn what_means_the_same_is_read() {
    check(async || {
        assert_eq!(
            reread::<_, GrewAtTheEnd>(Light::Green(1)).await.unwrap(),
            GrewAtTheEnd::Green(1)
        );
        let mut random = fastrand::Rng::with_seed(3);
        let entry = |n| {
            (Uuid::from_u128(n).to_string(), random.bool().then(|| Light::Green(random.u8(..))))
        };
        let map: HashMap<_, _> = (0..100).map(entry).collect();
        assert_eq!(reread::<_, HashMap<String, Option<Light>>>(map.clone()).await.unwrap(), map);
    });
}

#[test]
fn a_state_that_would_not_read_back_is_never_written() {
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        count: u8,
    }
    check(async || {
        let error = reread::<_, Sparse>(Sparse { name: None, count: 9 }).await.unwrap_err();
        assert_eq!(error.target(), "Slot(1).set");
        assert!(error.to_string().contains("Sparse` cannot be stored"), "{error}");
    });
}

#[test]
fn another_version_is_migrated_once_or_refused_and_can_be_deleted() {
    check(async || {
        let store = MemoryStore::new();
        let old = start::<Slot<Size, 1>>(&store).await.unwrap();
        old.stored::<Slot<Size, 1>>().load([(1, SIZE), (2, SIZE)]).await.unwrap();
        let unmigrated = ["version 1, and the program has version 3; give"];
        refused(start::<Slot<u64, 3>>(&store).await, &unmigrated);

        let silo = Silo::builder().store(store.clone()).grain::<Area>().start().await.unwrap();
        assert_eq!(silo.grain::<Area>(1).get().await.unwrap(), 12);
        refused(start::<Slot<u64, 3>>(&store).await, &unmigrated);
        assert_eq!(silo.grain::<Area>(2).get().await.unwrap(), 12);
        assert_eq!(slot::<u64, 3>(&store).await.get().await.unwrap(), 12);

        refused(start::<Slot<Size, 1>>(&store).await, &["run a newer program"]);
        let error = old.grain::<Slot<Size, 1>>(1).get().await.unwrap_err().to_string();
        assert!(error.contains("run a newer program"), "{error}");
        old.delete::<Slot<Size, 1>>(1).await.unwrap();
        assert_eq!(old.grain::<Slot<Size, 1>>(1).get().await.unwrap(), Size::default());
    });
}

#[test]
fn a_record_of_another_format_is_refused() {
    check(async || {
        for record in [&[2; 29][..], &[1; 20], &[]] {
            let store = MemoryStore::new();
            let put = Commit::new().put("Slot", &1u64.to_le_bytes(), record, Expect::Any);
            store.commit(put).await.unwrap();
            let error = slot::<Size, 1>(&store).await.get().await.unwrap_err();
            assert!(error.to_string().contains("unknown format"), "{error}");
        }
    });
}
