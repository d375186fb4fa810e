//! Which part of a grain is durable, and how its versions follow each other.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{OldState, StateError, codec};

/// What `#[grain(durable)]` says of the type `G`.
pub struct Durable<G> {
    /// The collection that holds the type's records.
    pub(crate) name: &'static str,
    /// How long a record lasts after its last write.
    pub(crate) expire: Option<Duration>,
    pub(super) state: Box<dyn State<G>>,
}

/// A grain's state, for code that does not know its type.
pub(super) trait State<G>: Send + Sync {
    /// Bytes that change when the state does.
    fn encode(&self, grain: &G) -> Result<Vec<u8>, StateError>;

    /// The record for a state that `encode` gave `body` for.
    fn seal(&self, grain: &G, body: &[u8], now: SystemTime) -> Result<Vec<u8>, StateError>;

    /// Replaces the state with a record's. Returns whether it had to be migrated.
    fn restore(&self, grain: &mut G, record: &[u8]) -> Result<bool, StateError>;
}

type Migrate<S> = fn(OldState<'_>) -> Result<S, StateError>;

struct Part<G, S> {
    version: u32,
    get: fn(&G) -> &S,
    set: fn(&mut G, S),
    migrate: Option<Migrate<S>>,
}

impl<G: 'static> Durable<G> {
    /// The state is `Sync` to keep out `Cell` and `RefCell`: only turns that take `&mut self` are
    /// followed by a save.
    pub fn new<S: Serialize + DeserializeOwned + Sync + 'static>(
        name: &'static str,
        expire: Option<Duration>,
        version: u32,
        get: fn(&G) -> &S,
        set: fn(&mut G, S),
        migrate: Option<Migrate<S>>,
    ) -> Self {
        Self { name, expire, state: Box::new(Part { version, get, set, migrate }) }
    }
}

impl<G, S: Serialize + DeserializeOwned> State<G> for Part<G, S> {
    fn encode(&self, grain: &G) -> Result<Vec<u8>, StateError> {
        codec::encode((self.get)(grain))
    }

    fn seal(&self, grain: &G, body: &[u8], now: SystemTime) -> Result<Vec<u8>, StateError> {
        codec::seal((self.get)(grain), self.version, body, now)
    }

    fn restore(&self, grain: &mut G, record: &[u8]) -> Result<bool, StateError> {
        let old = OldState::open(record)?;
        let (stored, current) = (old.version(), self.version);
        let state = match self.migrate {
            _ if stored == current => old.decode()?,
            Some(migrate) if stored < current => migrate(old)?,
            _ => return Err(StateError::Version { stored, current }),
        };
        (self.set)(grain, state);
        Ok(stored != current)
    }
}
