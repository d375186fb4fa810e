//! Steps: a sweep, then rounds that deliver what its turns sent in a fixed order, and then new boards.
//!
//! Each round runs the envelopes of the round before. A grain gets its envelopes ordered by the
//! sender's type and key, and then in the order in which that sender wrote them. Envelopes for host
//! subscribers, and for all grains of a type, follow in the same order at the end of their round.
//!
//! The device runs step after step by itself, in a [batch] of about a time slice. A runtime that has only some
//! shards runs its [part] of each step, round by round.

mod batch;
pub(crate) mod boards;
mod exchange;
pub(crate) mod memory;
pub(crate) mod number;
mod part;
mod results;
mod spills;
pub(crate) mod sweep;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use warpgrain_kernels::grain::DeviceKey;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;

use self::batch::Batch;
pub use self::boards::Offered;
pub use self::exchange::{Hearer, Hearing, Parts};
pub use self::memory::{StepCount, StepMemory};
pub use self::part::StepPart;
pub(crate) use self::results::reply_entry_words;
use self::results::{Ran, order_of};
pub use self::results::{Step, StepOutcome, StepReplies};
use self::spills::Message;
pub(crate) use self::spills::{Spill, SpillTarget, merge_messages};
use super::Durability;
use super::hub::Hub;
use super::memory::words;
use super::pause::paused;
use crate::resident::part::Part;
use crate::{CallError, CallErrorKind, Outcome, Overload};

pub(crate) struct Steps {
    pub gathering: sweep::Gathering,
    /// For each grain type.
    types: Mutex<Vec<Stepped>>,
    left: Mutex<Left>,
    /// Whether the stored part of the [memory] may have changed since the last snapshot.
    is_unstored: AtomicBool,
}

/// What the turns of a step have left to the host.
#[derive(Default)]
struct Left {
    spills: Vec<Spill>,
    /// Those that were due, and have to wait.
    deferred: Vec<Message>,
    failure: Option<CallError>,
}

#[derive(Clone, Default)]
struct Stepped {
    count: StepCount,
    /// The records in the order of their keys, as long as none has been added or has moved.
    order: Arc<[u32]>,
    numbering: u64,
}

impl Steps {
    pub(crate) fn new(types: usize) -> Self {
        Self {
            gathering: Default::default(),
            types: vec![Stepped::default(); types].into(),
            left: Mutex::default(),
            is_unstored: false.into(),
        }
    }

    /// Whether a type is about to take its first step, and may make new keys in it.
    fn needs_origin(&self, program: &Program, grain: usize) -> bool {
        program.makes_keys && self.types.lock()[grain].count.origin.is_none()
    }

    /// Ends so many steps of a type, before the `walks` lock is let go. Gives their first failure.
    fn end(&self, hub: &Hub, grain: usize, steps: u64, batch: &Batch) -> Option<CallError> {
        if steps > 0 {
            let count = &mut self.types.lock()[grain].count;
            *count =
                StepCount { steps: count.steps + steps, origin: count.origin.or(batch.origin) };
        }
        hub.state.pin(false);
        hub.activity.note();
        std::mem::take(&mut *self.left.lock()).failure
    }

    pub(crate) fn spill(&self, spill: Spill) {
        self.left.lock().spills.push(spill);
    }

    pub(crate) fn defer(&self, method: usize, message: &[u32]) {
        self.left.lock().deferred.push((method, message.to_vec()));
    }

    /// Keeps the step's first failure for its caller, and the others for `settle`.
    pub(crate) fn fail(&self, hub: &Hub, error: CallError) {
        let mut left = self.left.lock();
        if left.failure.is_none() {
            left.failure = Some(error);
        } else {
            drop(left);
            hub.failures.record_all(vec![Part::failure(error)]);
        }
    }

    pub(crate) fn has_spills(&self) -> bool {
        let left = self.left.lock();
        !left.spills.is_empty() || !left.deferred.is_empty()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.left.lock().failure.is_some()
    }
}

/// What a caller asks for.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub method: usize,
    /// It starts with room for the step's number, unless it is empty.
    pub argument: Vec<u32>,
    /// The most steps, or `None` for exactly one. A step that finds all grains at rest ends them, and does not count.
    pub most: Option<u64>,
}

/// Runs steps until the caller stops waiting. One that has begun runs to its end.
pub(crate) async fn steps<K: DeviceKey, R: DeviceData>(
    hub: &Arc<Hub>,
    mut wanted: Wanted,
) -> Result<Step<K, R>, CallError> {
    let (method, entry) = (wanted.method, &hub.program.methods[wanted.method]);
    let number = hub.steps.types.lock()[entry.grain].count.steps;
    let mut last = Ran { number, total: entry.total.map(|_| None), ..Ran::default() };
    while wanted.most != Some(0) {
        let ran = hub.run(run_batch::<K, R>(hub.clone(), wanted.clone())).await;
        let failed = |kind| hub.plan.error(kind, Outcome::MayHaveRun, method, None);
        let (ran, is_at_rest) = ran.map_err(failed)?.map_err(|error| match error.outcome() {
            Outcome::DidNotRun if last.steps > 0 => failed(error.kind().clone()),
            _ => error,
        })?;
        wanted.most = Some(wanted.most.filter(|_| !is_at_rest).map_or(0, |most| most - ran.steps));
        if ran.steps > 0 {
            last = Ran { steps: last.steps + ran.steps, ..ran };
        }
    }
    Ok(Step::new(last))
}

/// Waits for all that a step needs but the `walks` lock.
async fn prepare(hub: &Arc<Hub>) -> Result<(), CallErrorKind> {
    let patience = hub.plan.limits.call_timeout;
    if hub.program.sends {
        let relieved = tokio::time::timeout(patience, hub.budget.until(0)).await;
        relieved.map_err(|_| CallErrorKind::Overloaded(Overload::Waiting))?;
    }
    // Grains that have deleted themselves are not to be counted.
    _ = tokio::time::timeout(patience, hub.outputs.wishes.granted()).await;
    let prepared = hub.executor().prepare_steps(hub).await;
    prepared.map_err(|error| hub.status.failure().unwrap_or(error.into()))
}

/// Takes the `walks` lock, which a paused runtime keeps.
async fn begin(hub: &Hub, patience: Duration) -> Result<OwnedMutexGuard<()>, CallErrorKind> {
    let alone = tokio::time::timeout(patience, hub.pauses.begin_walk()).await;
    let alone = alone.map_err(|_| CallErrorKind::Timeout(patience))?;
    if hub.plan.highest_durability() == Durability::Durable && hub.program.sends {
        hub.commits.begin_step();
    }
    Ok(alone)
}

/// Also gives whether all grains rest.
fn run_batch<K: DeviceKey, R: DeviceData>(
    hub: Arc<Hub>,
    wanted: Wanted,
) -> impl Future<Output = Result<(Ran, bool), CallError>> {
    let (method, cause) = (wanted.method, hub.generations.cause_in(hub.generations.current()));
    async move {
        let (patience, grain) = (hub.plan.limits.call_timeout, hub.program.methods[method].grain);
        let refused = |kind| hub.plan.error(kind, Outcome::DidNotRun, method, None);
        prepare(&hub).await.map_err(refused)?;
        let alone = begin(&hub, patience).await.map_err(refused)?;
        let number = hub.steps.types.lock()[grain].count.steps;
        let mut batch = Batch::new(&hub, cause.generation());
        let ended = batch.run(&wanted, number).await;
        let steps = ended.as_ref().map_or(batch.steps() + 1, |_| batch.steps());
        if steps > 0 {
            memory::note_change(&hub, grain);
        }
        let failure = hub.steps.end(&hub, grain, steps, &batch);
        drop(alone);

        let failed = |kind| hub.plan.error(kind, Outcome::MayHaveRun, method, None);
        let ended = ended.map_err(failed)?;
        if hub.deletions.has_any() {
            paused(&hub, |_, _| Ok(())).await.map_err(failed)?;
        }
        if hub.plan.highest_durability() == Durability::Durable {
            hub.commits
                .request()
                .await
                .unwrap_or_else(|_| Err(hub.status.why_closed()))
                .map_err(failed)?;
        }
        hub.outputs.wishes.granted().await;
        // The rows are in their queues, however full. A reader that gets on paces the steps.
        for queue in batch.served.into_values() {
            queue.until_room(true).await;
        }
        failure.map_or(Ok(()), Err)?;
        let total = ended.total.map_err(|fault| {
            hub.plan.error(CallErrorKind::Failed(fault), Outcome::Ran, method, None)
        })?;

        let (stride, stepped) = (words::count::<K, R>(), &mut hub.steps.types.lock()[grain]);
        let order = match ended.numbering.filter(|_| ended.entries.len() == ended.grains * stride) {
            Some(numbering)
                if (numbering, ended.grains) == (stepped.numbering, stepped.order.len()) =>
            {
                stepped.order.clone()
            }
            Some(numbering) => {
                (stepped.order, stepped.numbering) =
                    (order_of::<K>(&ended.entries, stride), numbering);
                stepped.order.clone()
            }
            None => order_of::<K>(&ended.entries, stride),
        };
        let (number, total) =
            ((number + steps).saturating_sub(1), hub.program.methods[method].total.map(|_| total));
        Ok((
            Ran { number, steps, grains: ended.grains, entries: ended.entries, order, total },
            ended.is_at_rest,
        ))
    }
}
