//! One connection to a peer, and the frames on it that have no answer yet.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::op::{Op, Slice};
use crate::cluster::frame::Request;
use crate::cluster::limits::{FRAME_BYTES, LARGEST_REQUEST, MESSAGE_WEIGHT, VERDICT_TIME};
use crate::cluster::membership::NodeId;
use crate::router::Outcomes;
use crate::value::portable;

/// A frame that waits to be written. It keeps its call among those in flight until then.
pub struct Queued(Vec<u8>, Option<Arc<Op>>);

impl Queued {
    /// The frame, unless its call's time is up.
    pub fn into_frame(self) -> Option<Vec<u8>> {
        self.1.is_none_or(|op| !op.deadline.has_passed()).then_some(self.0)
    }
}

pub struct Link {
    pub peer: NodeId,
    /// Bounded by the weight of the calls in flight.
    frames: UnboundedSender<Queued>,
    next_id: AtomicU64,
    /// How many of this node's commits the peer has been told to read first.
    has_read: Mutex<u64>,
    flights: Mutex<HashMap<u64, Slice>>,
}

impl Link {
    pub fn new(peer: NodeId, frames: UnboundedSender<Queued>) -> Arc<Self> {
        Arc::new(Self {
            peer,
            frames,
            next_id: AtomicU64::new(0),
            has_read: Mutex::default(),
            flights: Mutex::default(),
        })
    }

    pub fn say(&self, request: &Request<'_>) {
        drop(self.frames.send(Queued(portable::to_bytes(request), None)));
    }

    /// Sends messages, in as many frames as they need.
    pub(super) fn send(&self, slice: Slice) {
        if slice.op.follows > 0 {
            let mut has_read = self.has_read.lock();
            if *has_read < slice.op.follows {
                self.say(&Request::ReadOutbox { waits: true });
                *has_read = slice.op.follows;
            }
        }
        let batch = &slice.op.batch;
        if batch.weight() <= FRAME_BYTES {
            return self.send_frame(slice);
        }
        let (mut start, mut weight, mut last_pick) = (0, 0, None);
        for (place, &message) in slice.messages.iter().enumerate() {
            let ((key, argument), pick) =
                (batch.message(message as usize), batch.pick(message as usize));
            let is_new = last_pick.replace(pick) != Some(pick);
            let own = MESSAGE_WEIGHT + key.len() + if is_new { argument.len() } else { 0 };
            if weight + own > FRAME_BYTES && place > start {
                let messages = slice.messages[start..place].to_vec();
                self.send_frame(Slice { op: slice.op.clone(), messages });
                (start, weight) = (place, 0);
            }
            weight += own;
        }
        self.send_frame(Slice { op: slice.op.clone(), messages: slice.messages[start..].to_vec() });
    }

    fn send_frame(&self, slice: Slice) {
        let (id, op) = (self.next_id.fetch_add(1, Relaxed), &slice.op);
        let batch = slice.batch();
        let left = op.deadline.left();
        let allowed = op.deadline.allowed;
        let frame = portable::to_bytes(&Request::Messages { id, left, allowed, batch });
        if frame.len() > LARGEST_REQUEST {
            let why = format!("a message of {} bytes is too large; send less", frame.len());
            return slice.fail(CallErrorKind::CannotCross(why), Outcome::DidNotRun);
        }
        let queued = Queued(frame, Some(slice.op.clone()));
        self.flights.lock().insert(id, slice);
        drop(self.frames.send(queued));
    }

    /// Takes a frame's outcomes. Returns whether they fit it.
    pub fn done(&self, id: u64, outcomes: Outcomes) -> bool {
        let mut flights = self.flights.lock();
        // Its caller may have given up.
        let Some(slice) = flights.remove(&id) else { return true };
        if outcomes.count() != Some(slice.messages.len()) {
            flights.insert(id, slice);
            return false;
        }
        drop(flights);
        slice.end(outcomes);
        true
    }

    /// Takes back the messages at these rising places of a frame.
    pub(super) fn take_back(&self, id: u64, places: &[u32]) -> Option<Slice> {
        let mut flights = self.flights.lock();
        let slice = flights.get_mut(&id)?;
        let taken = slice.split_off(|place, _| places.binary_search(&(place as u32)).is_ok());
        if slice.messages.is_empty() {
            flights.remove(&id);
        }
        taken
    }

    pub(super) fn take_all(&self) -> Vec<Slice> {
        std::mem::take(&mut *self.flights.lock()).into_values().collect()
    }

    /// Fails the frames whose answer is overdue.
    pub(super) fn expire(&self, now: Instant) {
        let is_late = |_: &u64, slice: &mut Slice| slice.op.deadline.at + VERDICT_TIME <= now;
        let late: Vec<_> = self.flights.lock().extract_if(is_late).collect();
        for (_, slice) in late {
            let allowed = slice.op.deadline.allowed;
            slice.fail(CallErrorKind::Timeout(allowed), Outcome::MayHaveRun);
        }
    }
}
