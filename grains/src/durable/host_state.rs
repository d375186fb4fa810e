//! Which part of a grain is durable, and how its versions follow each other.

use std::any::{Any, type_name};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::LONGEST_GRAIN_KEY;
use crate::store::StoreError;
use crate::value::layout::{Layout, Revision, Revisions};
use crate::value::{OldState, StateError, codec};

/// What `#[grain(durable)]` says of the type `G`.
pub struct Durable<G> {
    /// The collection that holds the type's records.
    pub(crate) name: &'static str,
    /// How long a record lasts after its last write.
    pub(crate) expire: Option<Duration>,
    pub(crate) state: Box<dyn State<G>>,
    /// Whether a grain has nothing beside its state.
    pub(crate) is_whole: bool,
    pub(crate) reading: Reading,
}

/// Which records a type can read, for the catalog.
#[derive(Clone)]
pub(crate) struct Reading {
    pub version: u32,
    pub migrates: bool,
    pub layout: fn() -> Layout,
    pub check: Check,
    pub revisions: Revisions,
}

/// Reads a record that must have this version, and gives the place of the revision that it needs.
type Check = fn(&[u8], u32, &[Revision]) -> Result<Option<usize>, StateError>;

/// Refuses a key that no state or reminder may be stored under.
pub(crate) fn check_key(key: &[u8]) -> Result<(), StoreError> {
    match key.len() {
        ..=LONGEST_GRAIN_KEY => Ok(()),
        size => Err(StoreError::TooLarge { what: "key", size, limit: LONGEST_GRAIN_KEY }),
    }
}

/// A grain's state, for code that does not know its type.
pub(crate) trait State<G>: Send + Sync {
    /// Bytes that change when the state does.
    fn encode(&self, grain: &G) -> Result<Vec<u8>, StateError>;

    /// The record for a state that `encode` gave `body` for.
    fn seal(&self, grain: &G, body: &[u8], now: SystemTime) -> Result<Vec<u8>, StateError>;

    /// Replaces the state with a record's. Returns whether that has an old version or layout.
    fn restore(&self, grain: &mut G, record: &[u8]) -> Result<bool, StateError>;

    /// Puts a record's state into `slot`, which must be an `Option` of it. `found` names its type.
    fn read_into(
        &self,
        record: &[u8],
        slot: &mut dyn Any,
        found: &'static str,
    ) -> Result<(), StateError>;

    /// The record for a state that is in no grain.
    fn record_of(
        &self,
        state: &dyn Any,
        found: &'static str,
        now: SystemTime,
    ) -> Result<Vec<u8>, StateError>;
}

type Migrate<S> = fn(OldState<'_>) -> Result<S, StateError>;

struct Part<G, S> {
    version: u32,
    get: fn(&G) -> &S,
    set: fn(&mut G, S),
    migrate: Option<Migrate<S>>,
    revisions: Revisions,
}

impl<G: 'static> Durable<G> {
    /// The state is `Sync` to keep out `RefCell`, which a reentrant turn could have borrowed while
    /// another's change is saved.
    pub fn new<S: Serialize + DeserializeOwned + Sync + 'static>(
        name: &'static str,
        expire: Option<Duration>,
        version: u32,
        get: fn(&G) -> &S,
        set: fn(&mut G, S),
        migrate: Option<Migrate<S>>,
    ) -> Self {
        let check: Check = |record, current, revisions| match OldState::open(record)? {
            old if old.version() == current => Ok(old.among(revisions).decode_and_place::<S>()?.1),
            old => Err(StateError::Version { stored: old.version(), current }),
        };
        let (migrates, layout) = (migrate.is_some(), Layout::of_serde::<S>);
        let revisions = Revisions::default();
        let state = Box::new(Part { version, get, set, migrate, revisions: revisions.clone() });
        Self {
            name,
            expire,
            state,
            is_whole: size_of::<S>() == size_of::<G>(),
            reading: Reading { version, migrates, layout, check, revisions },
        }
    }

    pub(crate) fn record_of(&self, grain: &G, now: SystemTime) -> Result<Vec<u8>, StateError> {
        self.state.seal(grain, &self.state.encode(grain)?, now)
    }

    pub(crate) fn restore(&self, grain: &mut G, record: &[u8]) -> Result<(), StateError> {
        self.state.restore(grain, record).map(drop)
    }
}

impl<G, S: Serialize + DeserializeOwned> Part<G, S> {
    /// A record's state, and whether the record has an old version or layout.
    fn read(&self, record: &[u8]) -> Result<(S, bool), StateError> {
        let revisions = self.revisions.get();
        let old = OldState::open(record)?.among(&revisions);
        let (stored, current) = (old.version(), self.version);
        match self.migrate {
            _ if stored == current => {
                old.decode_and_place().map(|(it, place)| (it, place.is_some()))
            }
            Some(migrate) if stored < current => Ok((migrate(old)?, true)),
            _ => Err(StateError::Version { stored, current }),
        }
    }
}

impl<G, S: Serialize + DeserializeOwned + 'static> State<G> for Part<G, S> {
    fn encode(&self, grain: &G) -> Result<Vec<u8>, StateError> {
        codec::encode((self.get)(grain))
    }

    fn seal(&self, grain: &G, body: &[u8], now: SystemTime) -> Result<Vec<u8>, StateError> {
        codec::seal((self.get)(grain), self.version, body, now)
    }

    fn restore(&self, grain: &mut G, record: &[u8]) -> Result<bool, StateError> {
        let (state, migrated) = self.read(record)?;
        (self.set)(grain, state);
        Ok(migrated)
    }

    fn read_into(
        &self,
        record: &[u8],
        slot: &mut dyn Any,
        found: &'static str,
    ) -> Result<(), StateError> {
        let slot =
            slot.downcast_mut().ok_or(StateError::Type { expected: type_name::<S>(), found })?;
        *slot = Some(self.read(record)?.0);
        Ok(())
    }

    fn record_of(
        &self,
        state: &dyn Any,
        found: &'static str,
        now: SystemTime,
    ) -> Result<Vec<u8>, StateError> {
        let state: &S =
            state.downcast_ref().ok_or(StateError::Type { expected: type_name::<S>(), found })?;
        codec::seal(state, self.version, &codec::encode(state)?, now)
    }
}
