//! Keeps a step among the resident grains until it is stored.
//!
//! A step's letters cannot wait for the store, since its rounds need them. No cut falls inside a
//! step, so the store has all of it or none, and what a durable grain sends in it does no harm as
//! long as nothing outside hears of it. Any resident grain may have heard, though. So from the
//! start of a step until the next cut is stored, all replies wait as durable ones do, and what
//! grains publish to the host waits here.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::resident::host::{Parcel, Queue};
use crate::resident::hub::Hub;
use crate::resident::limits::MAX_HELD;
use crate::{CallErrorKind, Overload};

#[derive(Default)]
pub(in crate::resident) struct Embargo {
    /// Written under the lock, and read without it.
    on: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The cut whose commit lifts it.
    until: u64,
    /// Each with the cut that it waits for.
    parcels: VecDeque<(u64, Arc<Queue>, Parcel)>,
    /// The queues that were given parcels, and may not have had room for them.
    served: HashMap<u32, Arc<Queue>>,
}

impl Embargo {
    #[inline]
    pub(in crate::resident) fn is_on(&self) -> bool {
        self.on.load(Ordering::Acquire)
    }

    /// For a step that is about to start, and holds the hub's `walks` lock.
    pub(in crate::resident) fn begin(&self, hub: &Hub) {
        let has_durable = (0..hub.program.grains.len()).any(|grain| hub.state.is_durable(grain));
        if has_durable && hub.program.sends {
            let until = hub.commits.want_next();
            let mut state = self.state.lock();
            state.until = until;
            self.on.store(true, Ordering::Release);
        }
    }

    /// Gives the parcel back if it need not wait.
    pub(in crate::resident) fn hold(
        &self,
        hub: &Hub,
        queue: &Arc<Queue>,
        parcel: Parcel,
    ) -> Option<Parcel> {
        let mut state = self.state.lock();
        if !self.is_on() {
            return Some(parcel);
        }
        // Its turn has run, so the gate must not stay shut for it: the step would wait for that.
        queue.update_gate();
        if state.parcels.len() < MAX_HELD {
            let until = state.until;
            state.parcels.push_back((until, queue.clone(), parcel));
        } else {
            drop(state);
            parcel.fail(hub, CallErrorKind::Overloaded(Overload::Unstored));
        }
        None
    }

    /// Passes on what waited for this cut. Later parcels wait for the lock, and so keep their order.
    pub(super) fn lift(&self, hub: &Arc<Hub>, stored: u64) {
        let mut state = self.state.lock();
        while let Some((_, queue, parcel)) = state.parcels.pop_front_if(|it| it.0 <= stored) {
            queue.take_in(hub, parcel);
            state.served.insert(queue.id(), queue);
        }
        if state.until <= stored {
            self.on.store(false, Ordering::Release);
        }
    }

    /// Waits until the subscribers have had room for what was passed on.
    pub(in crate::resident) async fn taken(&self) {
        let served = std::mem::take(&mut self.state.lock().served);
        while served.values().any(|queue| queue.has_waiting()) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Forgets all, since the step will never be stored.
    pub(super) fn clear(&self) {
        let mut state = self.state.lock();
        self.on.store(false, Ordering::Release);
        let forgotten = std::mem::take(&mut *state);
        drop(state);
        drop(forgotten);
    }
}
