//! What the store remembers of calls with an id. The commit of a call's turn writes its record.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::limits::LONGEST_ID;
use crate::envelope::Address;
use crate::host::state::start_sweeping;
use crate::limits::LONGEST_WAIT;
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError};
use crate::value::{open_own, portable, seal_own};

const CALLS: &str = "warpgrain.calls";

/// The name under which a call to a host grain has its id in the request context, until its turn starts.
pub const IN_REQUEST: &str = "warpgrain.call_id";

pub struct Ids {
    lifetime: Duration,
    sweeps: OnceLock<()>,
    /// Those of the host turns that are running.
    busy: Mutex<HashMap<String, Signature>>,
    freed: Notify,
}

/// A hash of a call's method, keys and argument.
pub type Signature = [u8; 32];

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub signature: Signature,
    /// None if the turn has saved a part of its change, and has not ended well.
    pub reply: Option<Vec<u8>>,
}

/// What the store has under an id.
#[derive(Clone)]
pub struct Found {
    pub call: Option<Call>,
    pub expect: Expect,
}

pub fn check(id: &str) -> Result<(), CallErrorKind> {
    match id.len() {
        1..=LONGEST_ID => Ok(()),
        length => Err(CallErrorKind::Unsupported(format!(
            "a call's id has 1 to {LONGEST_ID} bytes, and this one has {length}"
        ))),
    }
}

pub fn signature<'a>(
    address: &Address,
    keys: impl Iterator<Item = &'a [u8]>,
    argument: &[u8],
) -> Signature {
    Sha256::digest(portable::to_bytes(&(
        &address.grain,
        &address.method,
        Vec::from_iter(keys),
        argument,
    )))
    .into()
}

impl Call {
    /// What a call with this signature gets in the place of a turn.
    pub fn reply_to(&self, signature: &Signature) -> Result<&[u8], (CallErrorKind, Outcome)> {
        if self.signature != *signature {
            return Err((CallErrorKind::IdTaken, Outcome::DidNotRun));
        }
        let why = "the first call with this id has saved a part of its change, and has not ended";
        self.reply
            .as_deref()
            .ok_or_else(|| (CallErrorKind::MaybeStored(why.to_owned()), Outcome::Ran))
    }

    pub fn add_to(&self, commit: Commit, id: &str, when: Expect, now: SystemTime) -> Commit {
        commit.put(CALLS, id.as_bytes(), seal_own(&portable::to_bytes(self), now), when)
    }
}

/// The failure of a repeat whose first reply this program cannot read.
pub fn unreadable_reply() -> (CallErrorKind, Outcome) {
    (
        CallErrorKind::Mismatch("the first reply under this id has another type".to_owned()),
        Outcome::Ran,
    )
}

impl Ids {
    pub(super) fn new(lifetime: Duration) -> Self {
        let (sweeps, busy, freed) = Default::default();
        Self { lifetime: lifetime.min(LONGEST_WAIT), sweeps, busy, freed }
    }

    pub async fn find(&self, silo: &Silo, id: &str) -> Result<Found, StoreError> {
        self.sweeps.get_or_init(|| start_sweeping(silo, CALLS, self.lifetime));
        let Some(record) = silo.outbox().store()?.read(CALLS, id.as_bytes()).await? else {
            return Ok(Found { call: None, expect: Expect::Absent });
        };
        let read = open_own(&record.value)
            .and_then(|(date, body)| Some((date, portable::from_bytes::<Call>(body)?)));
        let (date, call) = read.ok_or_else(|| {
            StoreError::Damaged(format!("the record of the call {id:?} cannot be read"))
        })?;
        let is_live = silo.hosts().site.time.now() < date + self.lifetime;
        Ok(Found { call: is_live.then_some(call), expect: Expect::Etag(record.etag) })
    }

    /// Waits until no other turn here has the id, and keeps it until the result is dropped. Gives none if another call
    /// has it, whose turn may be waiting for this one.
    pub async fn take(&self, id: &str, signature: Signature) -> Option<impl Drop + use<'_>> {
        struct Taken<'a>(&'a Ids, String);

        impl Drop for Taken<'_> {
            fn drop(&mut self) {
                self.0.busy.lock().remove(&self.1);
                self.0.freed.notify_waiters();
            }
        }

        loop {
            let freed = self.freed.notified();
            match self.busy.lock().entry(id.to_owned()) {
                Entry::Occupied(other) if *other.get() != signature => return None,
                Entry::Occupied(_) => {}
                Entry::Vacant(free) => {
                    free.insert(signature);
                    return Some(Taken(self, id.to_owned()));
                }
            }
            freed.await;
        }
    }
}
