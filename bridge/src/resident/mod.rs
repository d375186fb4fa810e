//! The resident runtime: grains whose state and turns live on a device, and their topics.
//!
//! A [`Sender`] writes messages straight into a lane, a ring that the device reads. The device
//! finds or activates each grain by its key, runs its turns one at a time and in order, and writes
//! the replies beside the messages. All of the host's side is shared between the devices; only the
//! executor differs.
//!
//! A silo has a [`Runtime`] inside it. Start one yourself only to do without host grains and stores.

mod atomic;
mod batch;
mod budget;
mod builder;
mod cache;
mod call;
mod cells;
mod cluster;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod event;
mod executor;
mod failures;
mod health;
mod held;
mod home;
mod host;
mod hub;
mod injection;
mod lane;
mod limits;
mod memory;
mod method_id;
mod output;
mod ownership;
mod pause;
mod replay;
mod replies;
mod routing;
mod runtime;
mod sender;
mod sending;
mod settle;
mod snapshot;
mod spin;
mod state;
mod step;
mod step_number;
mod subscription;
mod sweep;
mod table;
#[doc(hidden)]
pub mod watch;
mod words;

#[doc(hidden)]
pub use batch::{Batch, To};
pub use builder::{RuntimeBuilder, StartError};
pub use call::{Ask, AskMany, Call, CallMany, Publish, PublishMany, Sending};
pub use failures::{Loss, Stats};
pub use health::Health;
pub use host::{Deliveries, Delivery, Overflow, QueueOptions, Responder};
#[doc(hidden)]
pub use injection::{Injected, Injection};
#[cfg(feature = "cuda")]
pub(crate) use limits::DEVICE_DEADLINE;
pub use limits::Limits;
#[doc(hidden)]
pub use output::{Credit, Output};
pub use replies::{Answers, Replies};
pub use runtime::Runtime;
pub use sender::Sender;
#[doc(hidden)]
pub use settle::Cause;
pub use settle::SettleError;
pub use state::GrainOptions;
#[doc(hidden)]
pub use state::{Changes, Durability, Snapshot};
pub use step::Step;
pub use step_number::StepNumber;
pub use subscription::{Subscriber, Subscription};
pub use table::TableError;
pub use warpgrain_kernels::runtime::ProgramError;

use crate::DeviceError;

/// Waits until `holds`. Whoever makes it true calls `notify_waiters` afterwards.
async fn until(changed: &tokio::sync::Notify, mut holds: impl FnMut() -> bool) {
    // A future hears of every call from its creation on.
    loop {
        let changed = changed.notified();
        if holds() {
            return;
        }
        changed.await;
    }
}

/// Does blocking work on a thread of its own, whatever runs the caller.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, DeviceError> {
    let (done, result) = tokio::sync::oneshot::channel();
    let work = std::panic::AssertUnwindSafe(work);
    let thread =
        std::thread::Builder::new().name("warpgrain-setup".to_owned()).stack_size(16 << 20);
    let spawned = thread.spawn(move || done.send(std::panic::catch_unwind(work)).is_ok());
    spawned.map_err(|error| DeviceError::NoThread(error.to_string()))?;
    let outcome = result.await.map_err(|error| DeviceError::NoThread(error.to_string()))?;
    Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
