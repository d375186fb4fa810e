//! Pausing a runtime, and what follows when its device fails.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::{Either, select};
use warpgrain_kernels::runtime::cell;

use crate::resident::executor::cpu;
use crate::resident::executor::engines::Engine;
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::pause::paused;
use crate::resident::{Runtime, off_thread};
use crate::{Bridge, CallError, CallErrorKind, Device, Outcome};

/// Whether a runtime's device serves.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Health {
    /// It does.
    Healthy,
    /// It has failed, and the grains that were on it are gone.
    Failed(CallErrorKind),
}

impl Runtime {
    /// Keeps turns from running until [`resume`](Self::resume), and leaves the device to others.
    /// Messages wait meanwhile, and their deadlines run. States can still be read and changed.
    pub async fn pause(&self) {
        self.hub().run(halt(self.hub().clone())).await.ok();
    }

    /// Lets turns run again.
    pub fn resume(&self) {
        let hub = self.hub().clone();
        self.hub().tasks.spawn(async move {
            if hub.pauses.halted.lock().await.take().is_some() {
                hub.pauses.is_halted.send_replace(false);
                hub.executor().halt(&hub, false);
            }
        });
    }

    /// Whether the device serves. A kernel that has not left after 30 s counts as a failure.
    pub fn health(&self) -> Health {
        self.hub().status.health.borrow().clone().map_or(Health::Healthy, Health::Failed)
    }

    /// Waits until the device has failed.
    pub async fn failed(&self) -> CallErrorKind {
        let mut health = self.hub().status.health.subscribe();
        let failure = health.wait_for(Option::is_some).await.map(|failure| failure.clone());
        failure.ok().flatten().unwrap_or(CallErrorKind::ShutDown)
    }

    /// After a GPU has failed, goes on with the CPU device: paused, and without any grain.
    #[doc(hidden)]
    pub async fn go_on_with_cpu(&self) -> Result<(), CallError> {
        let taken_over = self.hub().run(take_over(self.hub().clone())).await.flatten();
        taken_over.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, "the CPU device"))
    }
}

/// How many publishes have had no subscriber. A paused device answers nothing, so it is asked before.
pub(crate) async fn unheard(hub: Arc<Hub>) -> Result<u64, CallErrorKind> {
    match select(pin!(hub.pauses.until_halted(true)), pin!(ask_for_unheard(&hub))).await {
        Either::Left(_) => Ok(hub.failures.unheard.load(Ordering::Relaxed)),
        Either::Right((count, _)) => count,
    }
}

async fn ask_for_unheard(hub: &Arc<Hub>) -> Result<u64, CallErrorKind> {
    if hub.program.sends {
        hub.is_quiet(0).await?;
    }
    let count = words::load(&hub.probe(0, 0, 0).await?[cell::PROBE_TOTAL as usize..]);
    hub.failures.unheard.store(count, Ordering::Relaxed);
    Ok(count)
}

async fn halt(hub: Arc<Hub>) {
    let _no_hold = hub.pauses.without_holds().await;
    let mut halted = hub.pauses.halted.lock().await;
    if halted.is_none() {
        ask_for_unheard(&hub).await.ok();
        *halted = Some(hub.pauses.come_to_rest().await);
    }
    hub.pauses.is_halted.send_replace(true);
    hub.injector.note_pause();
    hub.executor().halt(&hub, true);
    paused(&hub, |_, _| Ok(())).await.ok();
}

async fn take_over(hub: Arc<Hub>) -> Result<(), CallErrorKind> {
    let Some(kind) =
        hub.status.failure().filter(|_| !hub.status.is_closed() && !hub.engines.is_on_spare())
    else {
        return Err(hub.status.why_closed());
    };
    hub.abandon(&kind);
    hub.executor().stopped().await;
    // An event may have been in hand the first time.
    hub.abandon(&kind);
    halt(hub.clone()).await;

    let own = hub.clone();
    let build = move || {
        Ok::<_, crate::DeviceError>((Bridge::new(Device::Cpu)?, cpu::build(&own.plan, Some(&own))?))
    };
    let (bridge, built) = off_thread(build).await??;
    built.executor.halt(&hub, true);
    hub.state.reset(&built.rooms);
    hub.engines.spare.get_or_init(|| Engine { executor: built.executor, bridge });
    hub.commits.lose(|number| hub.note_snapshot(number), kind.clone());
    hub.routing.forget_registry();
    hub.stash.clear();
    hub.feeders.clear(&kind);
    hub.status.recover();
    hub.lanes.iter().for_each(|lane| lane.reopen(&built.lane_memory));
    paused(&hub, |_, _| Ok(())).await
}
