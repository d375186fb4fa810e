//! Holds: grains that take no turn, while a transaction outside the runtime has copies of their states.
//!
//! A hold waits in each grain's line in the stash. New states come back by an [injection](super::Injection). Pauses,
//! sweeps, steps and the user's edits of states wait until no hold is left, so none sees half a transaction.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use tokio::time::timeout_at;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{DIRTY, FRESH, ONE_STASHED};

use super::executor::paused::{Paused, Pick};
use super::hub::Hub;
use super::pause::locks::Admitted;
use super::pause::paused;
use super::stash::{Claims, Grain};
use super::{Runtime, until};
use crate::resident::records::Shape;
use crate::{CallErrorKind, DeviceError};

/// Keeps some grains from taking turns, until it is dropped.
pub struct Hold {
    hub: Arc<Hub>,
    claims: Arc<Claims>,
    _no_pause: Admitted,
}

/// A grain's stored state, if the hold has got the grain in time; or why it never will.
pub type Held = Result<Option<Box<[u8]>>, CallErrorKind>;

impl Drop for Hold {
    fn drop(&mut self) {
        self.hub.stash.end_hold(&self.hub, &self.claims);
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("grains", &self.claims.grains.len()).finish()
    }
}

impl Runtime {
    /// Holds the grains of the type with this number whose keys are given, each once, behind all injections so far.
    /// It waits for them until `patience` ends, and for the store until `deadline`. None if it has got no grain by then.
    #[doc(hidden)]
    pub async fn hold(
        &self,
        grain: usize,
        keys: &[&[u8]],
        [patience, deadline]: [Instant; 2],
    ) -> Result<Option<(Hold, Vec<Held>)>, CallErrorKind> {
        let (hub, shape) = (self.hub().clone(), Shape::of(&self.hub().program.grains[grain]));
        let claims =
            Claims::new(keys.iter().map(|key| (grain, shape.padded(key).into())).collect());
        let task = async move {
            let admitted = async {
                hub.injector.all_entered().await;
                hub.pauses.admit_hold().await
            };
            let Ok(_no_pause) = timeout_at(patience.into(), admitted).await else {
                return Ok(None);
            };
            let hold = Hold { hub: hub.clone(), claims: claims.clone(), _no_pause };
            let own = claims.clone();
            let mut read =
                paused(&hub, move |hub, device| Ok(begin(hub, device, grain, &own)?)).await?;
            if read.states.iter().any(|state| matches!(state, Ok(None))) {
                _ = timeout_at(patience.into(), until(&claims.decided, || claims.are_decided()))
                    .await;
                read = paused(&hub, move |hub, device| {
                    Ok(Read::of(hub, &claims, &find(&hub.program, device, grain, &claims)?))
                })
                .await?;
            }
            // A state that a crash would undo must not become part of another node's commit.
            if read.snapshot > hub.commits.stored() {
                let stored =
                    timeout_at(deadline.into(), hub.commits.request_after(read.snapshot - 1));
                let Ok(verdict) = stored.await else { return Ok(None) };
                verdict.unwrap_or_else(|_| Err(hub.status.why_closed()))?;
            }
            Ok(Some((hold, read.states)))
        };
        self.hub().run(task).await.flatten()
    }
}

/// The records of some grains of one type, by their keys.
type Records = HashMap<Box<[u32]>, Box<[u32]>, foldhash::fast::RandomState>;

struct Read {
    states: Vec<Held>,
    /// The first snapshot that has them.
    snapshot: u64,
}

impl Read {
    fn of(hub: &Hub, claims: &Claims, records: &Records) -> Self {
        let mut is_dirty = false;
        let read = |((grain, key), verdict): (&Grain, Option<Result<(), CallErrorKind>>)| {
            let Some(record) = verdict.transpose()?.and_then(|()| records.get(&key[..])) else {
                return Ok(None);
            };
            is_dirty |= record[1] & DIRTY != 0;
            Ok(Some(Shape::of(&hub.program.grains[*grain]).state(record).into()))
        };
        let states = claims.grains.iter().zip(claims.verdicts()).map(read).collect();
        Self { states, snapshot: hub.commits.next() - u64::from(!is_dirty) }
    }
}

fn find(
    program: &Program,
    device: &mut dyn Paused,
    grain: usize,
    claims: &Claims,
) -> Result<Records, DeviceError> {
    let keys = Vec::from_iter(claims.grains.iter().flat_map(|(_, key)| key).copied());
    let found = device
        .select(grain, Pick { keys: Some((&keys, claims.grains.len())), ..Pick::ALL })?
        .read_all()?;
    let shape = Shape::of(&program.grains[grain]);
    Ok(found
        .chunks_exact(shape.stride)
        .map(|record| (shape.key(record).into(), record.into()))
        .collect())
}

/// Stashes the grains, and gives the hold its places.
fn begin(
    hub: &Arc<Hub>,
    device: &mut dyn Paused,
    grain: usize,
    claims: &Arc<Claims>,
) -> Result<Read, DeviceError> {
    let (records, mut stashed) = (find(&hub.program, device, grain, claims)?, Vec::new());
    for record in records.values() {
        stashed.extend(
            [record[0], ONE_STASHED | record[1] & (DIRTY | FRESH)].iter().chain(&record[2..]),
        );
    }
    device.place(grain, &stashed)?;
    hub.stash.add_hold(hub, claims, |place| records.contains_key(&claims.grains[place].1[..]));
    Ok(Read::of(hub, claims, &records))
}
