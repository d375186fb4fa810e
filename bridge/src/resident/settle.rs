//! Waiting for earlier messages and all that they cause, while later traffic goes on.
//!
//! Every message belongs to one of two generations: a new one to the current generation, and one
//! that a turn sends to that of the turn's message. To settle, the runtime makes the other
//! generation current, and waits until the old one has nothing in a lane, on the device, or in the
//! hands of the host. Work is counted as it starts and as it finishes. If all that has started on
//! the host is finished both before and after the device is seen to be quiet, with no start in
//! between, nothing is left.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, OwnedMutexGuard};
use warpgrain_kernels::runtime::cell;

use super::failures::Failures;
use super::hub::Hub;
use super::lane::Request;
use super::memory::home::home;
use super::until;
use crate::{CallError, CallErrorKind};

const TALLIES: usize = 32;
/// How often the device is asked whether its rings are empty. It cannot tell by itself.
const PROBE_GAP: Duration = Duration::from_millis(1);

/// How much work has started and finished in each generation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub started: [u64; 2],
    pub finished: [u64; 2],
}

#[repr(align(128))]
struct Tally {
    started: [AtomicU64; 2],
    finished: [AtomicU64; 2],
    /// Whether `settle` waits for this tally to have no work of each generation.
    is_watched: [AtomicBool; 2],
    emptied: Notify,
    failures: Arc<Failures>,
}

impl Tally {
    /// How much work of the generation has started, if all of it has finished.
    fn started_if_idle(&self, generation: usize) -> Option<u64> {
        let finished = self.finished[generation].load(SeqCst);
        Some(self.started[generation].load(SeqCst)).filter(|&started| started == finished)
    }
}

/// Work on the host that `settle` waits for, as long as this value or a clone of it lives.
///
/// Messages from a [`Sender::with_cause`](super::Sender::with_cause) count as caused by it.
pub struct Cause {
    tally: Arc<Tally>,
    generation: usize,
}

impl Cause {
    fn new(tally: &Arc<Tally>, generation: usize) -> Self {
        tally.started[generation].fetch_add(1, SeqCst);
        Self { tally: tally.clone(), generation }
    }

    /// Reports a failure that has no caller, for `settle` to return.
    pub fn fail(&self, error: CallError) {
        self.tally.failures.record(error);
    }

    /// Which of two generations it belongs to. Causes of one generation can stand for each other.
    pub fn generation(&self) -> usize {
        self.generation
    }
}

impl Clone for Cause {
    fn clone(&self) -> Self {
        Self::new(&self.tally, self.generation)
    }
}

impl Drop for Cause {
    fn drop(&mut self) {
        let Self { tally, generation } = self;
        tally.finished[*generation].fetch_add(1, SeqCst);
        if tally.is_watched[*generation].load(SeqCst)
            && tally.started_if_idle(*generation).is_some()
        {
            tally.is_watched[*generation].store(false, SeqCst);
            tally.emptied.notify_waiters();
        }
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cause").finish_non_exhaustive()
    }
}

/// Why `settle` did not end well.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// All messages are through, and some that had no caller failed.
    #[error("{count} messages without a caller failed; the first: {}", first[0])]
    #[non_exhaustive]
    Failed {
        /// How many failed since `settle` last reported any.
        count: u64,
        /// The errors of the first 64.
        first: Vec<CallError>,
    },
    /// Messages were still in flight at the deadline, which names a storm if one has begun; or the
    /// runtime stopped.
    #[error("the messages did not settle: {0}")]
    Unsettled(CallErrorKind),
}

impl SettleError {
    /// What several runtimes have reported together.
    #[doc(hidden)]
    pub fn of_failures(count: u64, mut first: Vec<CallError>) -> Result<(), Self> {
        first.truncate(super::limits::MAX_FAILURES_KEPT);
        if first.is_empty() { Ok(()) } else { Err(Self::Failed { count, first }) }
    }
}

pub(crate) struct Generations {
    current: AtomicUsize,
    tallies: Vec<Arc<Tally>>,
    settling: Arc<tokio::sync::Mutex<()>>,
}

impl Generations {
    pub(crate) fn new(failures: &Arc<Failures>) -> Self {
        let tally = |_| {
            let (started, finished, is_watched, emptied) = Default::default();
            Arc::new(Tally { started, finished, is_watched, emptied, failures: failures.clone() })
        };
        Self {
            current: AtomicUsize::new(0),
            tallies: (0..TALLIES).map(tally).collect(),
            settling: Arc::default(),
        }
    }

    #[inline]
    pub(crate) fn current(&self) -> usize {
        self.current.load(SeqCst)
    }

    #[inline]
    pub(crate) fn cause_in(&self, generation: usize) -> Cause {
        Cause::new(&self.tallies[home() % TALLIES], generation)
    }
}

/// The older generation stays apart while this lives, and every other `settle` waits.
#[doc(hidden)]
pub struct Settling {
    hub: Arc<Hub>,
    older: usize,
    _alone: OwnedMutexGuard<()>,
}

impl Settling {
    /// Runs on the hub's own thread.
    pub(crate) async fn begin(hub: Arc<Hub>) -> Result<Self, CallErrorKind> {
        let _alone = hub.generations.settling.clone().lock_owned().await;
        // The other generation is empty, unless an earlier attempt ran out of time.
        let older = hub.generations.current();
        drain_generation(&hub, 1 - older).await?;
        hub.generations.current.store(1 - older, SeqCst);
        Ok(Self { hub, older, _alone })
    }

    pub(crate) fn older(&self) -> usize {
        self.older
    }

    /// Starts more work of the older generation.
    pub fn cause(&self) -> Cause {
        self.hub.generations.cause_in(self.older)
    }

    /// Whether some work is of that generation.
    pub fn waits_for(&self, cause: &Cause) -> bool {
        cause.generation == self.older
    }

    /// As [`Runtime::settle_within`](super::Runtime::settle_within), for that generation.
    pub async fn settle_within(&self, timeout: Duration) -> Result<(), SettleError> {
        let (hub, older) = (self.hub.clone(), self.older);
        let drained = within(timeout, async move { drain_generation(&hub, older).await });
        self.hub.report(self.hub.run(drained).await.flatten())
    }
}

impl fmt::Debug for Settling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settling").finish_non_exhaustive()
    }
}

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, CallErrorKind>>,
) -> Result<T, CallErrorKind> {
    tokio::time::timeout(timeout, work).await.unwrap_or(Err(CallErrorKind::Timeout(timeout)))
}

/// Waits for all messages so far, and all that they cause. Runs on the hub's own thread.
pub(crate) async fn drain(hub: Arc<Hub>, timeout: Duration) -> Result<(), CallErrorKind> {
    within(timeout, async {
        let settling = Settling::begin(hub).await?;
        drain_generation(&settling.hub, settling.older).await
    })
    .await
}

pub(crate) async fn drain_generation(
    hub: &Arc<Hub>,
    generation: usize,
) -> Result<(), CallErrorKind> {
    loop {
        hub.lanes_drained(|request| request.header.generation == generation && request.counts())
            .await;
        hub.outputs.wishes.awaited.notify_one();
        for tally in &hub.generations.tallies {
            let is_idle = || {
                tally.is_watched[generation].store(true, SeqCst);
                tally.started_if_idle(generation).is_some()
            };
            until(&tally.emptied, is_idle).await;
            tally.is_watched[generation].store(false, SeqCst);
        }
        let Some(before) = started_if_idle(hub, generation) else {
            tokio::task::yield_now().await;
            continue;
        };
        // Only turns that send leave anything on the device after their reply.
        if hub.program.sends && !hub.is_quiet(generation).await? {
            tokio::time::sleep(PROBE_GAP).await;
        } else if started_if_idle(hub, generation) == Some(before) {
            return Ok(());
        }
    }
}

impl Hub {
    /// What `settle` says once its wait has ended.
    pub(crate) fn report(&self, drained: Result<(), CallErrorKind>) -> Result<(), SettleError> {
        drained.map_err(|kind| SettleError::Unsettled(self.failures.explain(kind)))?;
        match self.failures.take_unreported() {
            (0, _) => Ok(()),
            (count, first) => Err(SettleError::Failed { count, first }),
        }
    }

    /// Waits until the operations so far that `picks` have their outcomes.
    pub(crate) async fn lanes_drained(self: &Arc<Self>, picks: impl Fn(&Request) -> bool) {
        let (watcher, mut all_dropped) = tokio::sync::mpsc::channel(1);
        self.lanes.iter().for_each(|lane| lane.watch(self, &picks, &watcher));
        drop(watcher);
        all_dropped.recv().await;
    }

    /// Whether all that grains sent in this generation has run. The failures so far are recorded by
    /// then.
    pub(crate) async fn is_quiet(
        self: &Arc<Self>,
        generation: usize,
    ) -> Result<bool, CallErrorKind> {
        let probe = self.probe(0, generation, cell::QUIET).await?;
        self.events_handled(probe[cell::PROBE_EVENTS as usize]).await;
        Ok(probe[cell::PROBE_QUIET as usize] != 0)
    }
}

/// How much work of the generation has started on the host, if each count shows all of it finished.
fn started_if_idle(hub: &Arc<Hub>, generation: usize) -> Option<u64> {
    let lanes = hub.lanes.iter().map(|lane| lane.counts(hub));
    let lanes =
        lanes.map(|it| Some(it.started[generation]).filter(|&all| all == it.finished[generation]));
    lanes.chain(hub.generations.tallies.iter().map(|tally| tally.started_if_idle(generation))).sum()
}
