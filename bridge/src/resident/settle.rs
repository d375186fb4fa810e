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
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use warpgrain_kernels::runtime::cell;

use super::generations::Cause;
use super::hub::Hub;
use super::lane::Request;
use crate::{CallError, CallErrorKind};

/// How often the device is asked whether its rings are empty. It cannot tell by itself.
const PROBE_GAP: Duration = Duration::from_millis(1);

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
        hub.generations.make_current(1 - older);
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
        cause.generation() == self.older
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
        hub.generations.until_idle(generation).await;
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
    Some(lanes.sum::<Option<u64>>()? + hub.generations.started_if_idle(generation)?)
}
