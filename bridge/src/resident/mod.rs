//! The resident runtime: grains whose state and turns live on a device, and their topics.
//!
//! A [`Sender`] writes messages straight into a lane, a ring that the device reads. The device
//! finds or activates each grain by its key, runs its turns one at a time and in order, and writes
//! the replies beside the messages. All of the host's side is shared between the devices; only the
//! executor differs.
//!
//! A silo has a [`Runtime`] inside it. Start one yourself only to do without host grains and stores.

mod activity;
mod answer;
mod api;
mod batch;
mod batches;
mod budget;
mod commits;
mod deletions;
mod executor;
mod failures;
mod feeding;
mod generations;
mod hold;
mod host_turn;
mod hub;
mod lane;
mod limits;
mod memory;
mod options;
mod outputs;
mod paging;
mod part;
mod pause;
mod plan;
mod port;
mod records;
mod routing;
mod seed;
mod sending;
mod settle;
mod shards;
mod snapshot;
mod stash;
mod status;
mod step;
mod subscribers;
mod time;
mod topic_names;
#[doc(hidden)]
pub mod watch;

pub use api::builder::{RuntimeBuilder, StartError};
pub use api::call::{Ask, AskMany, Call, CallMany, Publish, PublishMany, Sending};
pub use api::deliveries::{Deliveries, Delivery, Responder};
pub use api::health::Health;
#[doc(hidden)]
pub use api::queue_handle::{Offer, QueueHandle};
pub use api::replies::{Answers, Replies};
pub use api::runtime::Runtime;
pub use api::sender::Sender;
#[doc(hidden)]
pub use api::state_bytes::StateCopy;
pub use api::subscription::{Subscriber, Subscription};
pub use api::table::TableError;
#[doc(hidden)]
pub use batch::{Batch, To};
#[doc(hidden)]
pub use batches::Batches;
#[doc(hidden)]
pub use deletions::Deletion;
pub use failures::{Loss, Stats};
#[doc(hidden)]
pub use generations::Cause;
#[doc(hidden)]
pub use hold::{Held, Hold};
pub use limits::Limits;
#[doc(hidden)]
pub use options::Durability;
pub use options::GrainOptions;
#[doc(hidden)]
pub use outputs::{Credit, Output};
pub use settle::SettleError;
#[doc(hidden)]
pub use settle::Settling;
#[doc(hidden)]
pub use snapshot::injection::{Injected, Injection};
#[doc(hidden)]
pub use snapshot::{Changes, EventPile, Snapshot};
pub use step::number::StepNumber;
#[doc(hidden)]
pub use step::{Hearer, Hearing, Offered, Parts, StepCount, StepMemory, StepOutcome, StepPart};
pub use step::{Step, StepReplies};
pub use subscribers::{Overflow, QueueOptions};
#[doc(hidden)]
pub use time::Moment;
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
