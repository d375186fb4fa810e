//! Grains' states as the host sees them: the cold tiers, paging, idle collection, and edits.
//!
//! All of it happens in [pauses](super::pause), so none of it races a message.

pub(crate) mod cold_tier;
pub(crate) mod edit;
pub(crate) mod hooks;
pub(crate) mod idle;
mod timers;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::select;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use self::cold_tier::ColdTier;
use self::hooks::Hooks;
use self::timers::TierTimers;
use super::executor::paused::Paused;
use super::hub::Hub;
use super::pause::paused;
use super::plan::{Plan, Room};
use super::stash::Stash;
use super::time::agenda::Agenda;
use crate::resident::records::Shape;

pub(crate) struct State {
    cold_tiers: Vec<Mutex<ColdTier>>,

    /// While a sweep or a step knows grains by the numbers of their records, none may move.
    pinned: AtomicBool,
    /// Messages wait for grains that are not on the device.
    pub wanted: Notify,
    /// Grains on the device may have become free to leave it.
    pub loosened: Notify,
    /// Whether another clock than the real one says when grains are idle.
    collected_from_outside: AtomicBool,
}

impl State {
    pub(crate) fn new(plan: &Plan, rooms: &[Room], agenda: &Arc<Agenda>) -> Self {
        let tier = |(grain, &room): (usize, &Room)| {
            let entry = &plan.program.grains[grain];
            Mutex::new(ColdTier {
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
                numbering: 0,
                moves: Default::default(),
                timers: TierTimers::new(agenda.clone(), grain, &entry.timers),
            })
        };
        let cold_tiers = rooms.iter().enumerate().map(tier).collect();
        let (pinned, loosened, wanted, collected_from_outside) = Default::default();
        Self { cold_tiers, pinned, loosened, wanted, collected_from_outside }
    }

    pub(crate) fn cold_tier(&self, grain: usize) -> MutexGuard<'_, ColdTier> {
        self.cold_tiers[grain].lock()
    }

    /// Says whether records may get new numbers. Only the holder of the `walks` lock does.
    pub(crate) fn pin(&self, pinned: bool) {
        self.pinned.store(pinned, Ordering::SeqCst);
        // A pause that saw the old value holds a cold tier until it has done its moves.
        self.cold_tiers.iter().for_each(|tier| drop(tier.lock()));
        self.loosened.notify_one();
    }

    /// For the holder of a cold tier's lock.
    pub(crate) fn is_pinned(&self) -> bool {
        self.pinned.load(Ordering::SeqCst)
    }

    /// Forgets all grains, after the device has.
    pub(crate) fn reset(&self, rooms: &[Room]) {
        for (tier, &room) in self.cold_tiers.iter().zip(rooms) {
            let mut tier = tier.lock();
            tier.reset();
            tier.room = room;
        }
    }

    /// Whether some table must be sealed before its first message.
    pub(crate) fn needs_host(&self) -> bool {
        self.cold_tiers.iter().any(|tier| tier.lock().needs_host())
    }

    /// Starts the tasks that move grains.
    pub(crate) fn start(&self, hub: &Arc<Hub>) {
        hub.tasks.spawn(page(hub.clone()));
        for (grain, options) in hub.plan.options.iter().enumerate() {
            let collect = |period| idle::collect_regularly(hub.clone(), grain, period);
            options.idle.map(|period| hub.tasks.spawn(collect(period)));
        }
    }

    /// Tells the device, at the end of a pause, which types' grains only the host may activate.
    pub(crate) fn seal(&self, stash: &Stash, device: &mut dyn Paused) {
        for (grain, tier) in self.cold_tiers.iter().enumerate() {
            device.seal(grain, tier.lock().needs_host() || stash.awaits_grains(grain));
        }
    }
}

/// Brings grains to the device whenever messages wait for them.
async fn page(hub: Arc<Hub>) {
    let admit = |hub: &Arc<Hub>, device: &mut dyn Paused| {
        let mut has_refused = false;
        for tier in &hub.state.cold_tiers {
            let mut tier = tier.lock();
            has_refused |= tier.admit(hub, device, !hub.state.is_pinned())?;
        }
        Ok(has_refused)
    };
    let has_work = || (0..hub.state.cold_tiers.len()).any(|grain| hub.stash.has_absent(grain));
    loop {
        hub.state.wanted.notified().await;
        while has_work() {
            // A grain's `on_activate` must not run while the runtime is paused.
            hub.pauses.until_halted(false).await;
            match paused(&hub, admit).await {
                Err(kind) => {
                    hub.lose_device(format!("grains could not be brought to the device: {kind}"));
                    break;
                }
                // Room comes as the grains on the device run their stashed messages. A grain of
                // another type may have room already.
                Ok(false) if has_work() => {
                    select(pin!(hub.state.loosened.notified()), pin!(hub.state.wanted.notified()))
                        .await;
                }
                Ok(_) => {}
            }
        }
    }
}
