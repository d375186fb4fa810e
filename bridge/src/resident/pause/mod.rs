//! Pauses: the moments between a device's turns, in which the host touches its tables and rings.

pub(crate) mod locks;

use std::sync::Arc;

use tokio::sync::oneshot;

use super::executor::paused::Paused;
use super::executor::{Job, Tell};
use super::hub::Hub;
use crate::CallErrorKind;

/// Runs `job` while no turn does.
pub(crate) async fn paused<T: Send + 'static>(
    hub: &Arc<Hub>,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    between_turns(hub, false, job).await
}

/// The same for a job that runs a step's turns. Their events are handled when this returns.
pub(crate) async fn with_turns<T: Send + 'static>(
    hub: &Arc<Hub>,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    between_turns(hub, true, job).await
}

async fn between_turns<T: Send + 'static>(
    hub: &Arc<Hub>,
    has_turns: bool,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    let (done, result) = oneshot::channel();
    let job = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
        let removed = hub.deletions.remove(hub, device);
        let removed = removed.inspect_err(|error| {
            hub.lose_device(format!("deleted grains could not be removed: {error}"))
        });
        let result = removed.map_err(CallErrorKind::from).and_then(|()| job(hub, device));
        hub.state.seal(&hub.stash, device);
        Box::new(move || drop(done.send(result))) as Tell
    };
    hub.executor().when_paused(hub, Job { has_turns, run: Box::new(job) });
    result.await.unwrap_or_else(|_| Err(hub.status.why_closed()))
}

/// As [`paused`], with the runtime [at rest](locks::AtRest). The future must be polled to its end.
pub(crate) async fn at_rest<T: Send + 'static>(
    hub: Arc<Hub>,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    let halted = hub.pauses.halted.lock().await;
    let _rest = if halted.is_some() { None } else { Some(hub.pauses.come_to_rest().await) };
    paused(&hub, job).await
}
