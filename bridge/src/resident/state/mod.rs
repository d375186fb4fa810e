//! Grains' states as the host sees them: paging, idle collection, getting them in and out, and
//! cuts for a store.
//!
//! All of it happens in pauses, between a device's turns, so none of it races a message.

mod access;
mod commits;
mod cut;
mod edit;
mod hooks;
mod idle;
mod options;
mod paused;
mod shards;
mod shelf;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot, watch};

pub(super) use self::commits::{Commit, Commits};
pub use self::cut::{Changes, Snapshot};
use self::hooks::Hooks;
pub use self::options::{Durability, GrainOptions};
#[cfg(feature = "cuda")]
pub(super) use self::paused::QUICK_BYTES;
pub(super) use self::paused::{
    HAS_HELD, HostRecords, Paused, Pick, Queued, Records, Shape, change_list_room,
};
use self::shelf::Shelf;
use super::executor::{Plan, Room};
use super::hub::Hub;
use crate::CallErrorKind;

pub(super) struct State {
    shelves: Vec<Mutex<Shelf>>,
    options: Vec<GrainOptions>,
    /// While a sweep or a step knows grains by the numbers of their records, none may move.
    pinned: AtomicBool,
    /// While the runtime is paused no grain is brought, since its `on_activate` would run.
    is_halted: watch::Sender<bool>,
    /// Messages wait for grains that are not on the device.
    pub wanted: Notify,
    /// Whether another clock than the real one says when grains are idle.
    collected_from_outside: AtomicBool,
}

impl State {
    pub(super) fn new(plan: &Plan, rooms: &[Room]) -> Self {
        let shelf = |(grain, &room): (usize, &Room)| {
            let entry = &plan.program.grains[grain];
            Mutex::new(Shelf {
                grain,
                shape: Shape::of(entry),
                options: plan.options[grain],
                room,
                hooks: Hooks::of(&plan.program, grain),
                default_state: entry.default_state.clone(),
                cold: Default::default(),
                dirty: Default::default(),
                deleted: Default::default(),
                cleared: false,
                removed: 0,
                generation: 0,
                moves: Default::default(),
            })
        };
        let shelves = rooms.iter().enumerate().map(shelf).collect();
        let (pinned, is_halted, wanted, collected_from_outside) = Default::default();
        Self {
            shelves,
            options: plan.options.clone(),
            pinned,
            is_halted,
            wanted,
            collected_from_outside,
        }
    }

    pub(super) fn shelf(&self, grain: usize) -> MutexGuard<'_, Shelf> {
        self.shelves[grain].lock()
    }

    #[inline]
    pub(super) fn is_durable(&self, grain: usize) -> bool {
        self.options[grain].durability == Durability::Durable
    }

    #[inline]
    pub(super) fn durability(&self, grain: usize) -> Durability {
        self.options[grain].durability
    }

    pub(super) fn highest_durability(&self) -> Durability {
        self.options.iter().map(|options| options.durability).fold(Durability::Volatile, Ord::max)
    }

    pub(super) fn is_stored(&self, grain: usize) -> bool {
        self.options[grain].durability != Durability::Volatile
    }

    /// Says whether records may get new numbers. Only the holder of the hub's `walks` lock does.
    pub(super) fn pin(&self, pinned: bool) {
        self.pinned.store(pinned, Ordering::SeqCst);
        // A pause that saw the old value holds a shelf until it has done its moves.
        self.shelves.iter().for_each(|shelf| drop(shelf.lock()));
    }

    pub(super) fn halt(&self, halted: bool) {
        self.is_halted.send_replace(halted);
        self.wanted.notify_one();
    }

    /// Waits until the runtime is paused, or is not.
    pub(super) async fn until_halted(&self, halted: bool) {
        let mut is_halted = self.is_halted.subscribe();
        is_halted.wait_for(|&it| it == halted).await.expect("the state has the sender");
    }

    /// Forgets all grains, after the device has.
    pub(super) fn reset(&self, rooms: &[Room]) {
        for (shelf, &room) in self.shelves.iter().zip(rooms) {
            let mut shelf = shelf.lock();
            shelf.reset();
            shelf.room = room;
        }
    }

    /// Whether some table must be sealed before its first message.
    pub(super) fn needs_host(&self) -> bool {
        self.shelves.iter().any(|shelf| shelf.lock().needs_host())
    }

    /// Starts the tasks that move grains.
    pub(super) fn start(&self, hub: &Arc<Hub>) {
        hub.tasks.spawn(page(hub.clone()));
        for (grain, options) in self.options.iter().enumerate() {
            let collect = |period| idle::collect_regularly(hub.clone(), grain, period);
            options.idle.map(|period| hub.tasks.spawn(collect(period)));
        }
    }
}

/// Runs `job` while no turn does.
pub(super) async fn paused<T: Send + 'static>(
    hub: &Arc<Hub>,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    let (done, result) = oneshot::channel();
    let job = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
        let result = job(hub, device);
        seal(hub, device);
        done.send(result).ok();
    };
    hub.executor().when_paused(hub, Box::new(job));
    result.await.unwrap_or_else(|_| Err(hub.why_closed()))
}

/// As [`paused`], while no sweep or step is half done either, and no message is between the host's
/// hands and the device's. Runs on the hub's own thread.
pub(super) async fn at_rest<T: Send + 'static>(
    hub: Arc<Hub>,
    job: impl FnOnce(&Arc<Hub>, &mut dyn Paused) -> Result<T, CallErrorKind> + Send + 'static,
) -> Result<T, CallErrorKind> {
    let halted = hub.halted.lock().await;
    let _guards = match halted.is_some() {
        true => None,
        false => Some((hub.between_walks().await, hub.cuts.write().await)),
    };
    paused(&hub, job).await
}

fn seal(hub: &Hub, device: &mut dyn Paused) {
    for (grain, shelf) in hub.state.shelves.iter().enumerate() {
        device.seal(grain, shelf.lock().needs_host() || hub.held.awaits_grains(grain));
    }
}

/// Brings grains to the device whenever messages wait for them.
async fn page(hub: Arc<Hub>) {
    let admit = |hub: &Arc<Hub>, device: &mut dyn Paused| {
        for shelf in &hub.state.shelves {
            let mut shelf = shelf.lock();
            shelf.admit(hub, device, !hub.state.pinned.load(Ordering::SeqCst))?;
        }
        Ok(())
    };
    let has_work = || {
        let has_absent = (0..hub.state.shelves.len()).any(|grain| hub.held.has_absent(grain));
        has_absent && !*hub.state.is_halted.borrow()
    };
    loop {
        hub.state.wanted.notified().await;
        while has_work() {
            if let Err(kind) = paused(&hub, admit).await {
                hub.lose_device(format!("grains could not be brought to the device: {kind}"));
            }
            if has_work() {
                // Room comes as the grains that were just brought run their messages.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }
}
