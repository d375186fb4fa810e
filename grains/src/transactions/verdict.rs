//! The record that decides whether a round is committed.
//!
//! The round's commit writes it, and needs it absent. So does whoever gives the round up: a holder that has heard
//! nothing for too long, or a coordinator that does not know what has become of its commit. The first wins.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::store::{Commit, Etag, Expect, StoreError, Timed};
use crate::value::{open_own, seal_own};

pub const VERDICTS: &str = "warpgrain.verdicts";

const COMMITTED: &[u8] = &[1];
const GIVEN_UP: &[u8] = &[0];

/// The id of the coordinating silo, and a number that rises there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RoundId(pub u64, pub u64);

impl RoundId {
    pub fn key(self) -> Vec<u8> {
        [self.1.to_be_bytes(), self.0.to_be_bytes()].concat()
    }

    /// Makes `commit` the round's.
    pub fn commit(self, commit: Commit, now: SystemTime) -> Commit {
        commit.put(VERDICTS, &self.key(), seal_own(COMMITTED, now), Expect::Absent)
    }

    /// Once this has been applied or has had a conflict, the round's commit has been applied or never will be.
    pub fn giving_up(self, now: SystemTime) -> Commit {
        Commit::new().put(VERDICTS, &self.key(), seal_own(GIVEN_UP, now), Expect::Absent)
    }

    /// Gives the round up, unless it is committed. Gives the commit's tag then, if its coordinator has yet to remove the
    /// verdict.
    pub async fn decide(self, store: &Timed, now: SystemTime) -> Result<Option<Etag>, StoreError> {
        match store.commit(self.giving_up(now)).await {
            Ok(_) => Ok(None),
            Err(StoreError::Conflict { .. }) => {
                let found = store.read(VERDICTS, &self.key()).await?;
                Ok(found
                    .filter(|it| open_own(&it.value).is_some_and(|it| it.1 == COMMITTED))
                    .map(|it| it.etag))
            }
            Err(error) => Err(error),
        }
    }
}
