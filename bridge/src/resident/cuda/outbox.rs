//! Reading the events that the kernel writes to the outbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell::{self, Cell, Header, words_for};
use warpgrain_kernels::runtime::launch::SIGNAL_OUTBOX_READ;
use warpgrain_kernels::runtime::limits::{FIRST_POSITION, OUTBOX_CELLS};

use crate::CallErrorKind;
use crate::resident::cells::Cells;
use crate::resident::event::{self, Body, Event, Origin, Sender};
use crate::resident::hub::Hub;
use crate::resident::memory::Shared;
use crate::resident::snapshot::Target;
use crate::resident::step::SpillTarget;

pub(super) struct Outbox {
    cells: Cells<OUTBOX_CELLS>,
    signals: Shared,
    /// The right to read, and room for one event.
    reader: Mutex<Vec<Cell>>,
}

impl Outbox {
    pub(super) fn new(cells: Shared, signals: Shared) -> Self {
        let outbox = Self { cells: Cells::new(cells), signals, reader: Mutex::default() };
        outbox.read().store(FIRST_POSITION.into(), Ordering::Relaxed);
        outbox
    }

    /// The position before which all events are handled.
    fn read(&self) -> &AtomicU64 {
        &self.signals[SIGNAL_OUTBOX_READ / 8]
    }

    pub(super) fn signals(&self) -> &Shared {
        &self.signals
    }

    pub(super) fn has_handled(&self, position: u32) -> bool {
        (self.read().load(Ordering::Acquire) as u32).wrapping_sub(position).cast_signed() >= 0
    }

    /// Handles the events that have come, up to a ring's worth. Returns whether there were any.
    pub(super) fn drain(&self, hub: &Arc<Hub>) -> bool {
        let mut cells = self.reader.lock();
        let start = self.read().load(Ordering::Relaxed) as u32;
        let mut position = start;
        for count in 1..=OUTBOX_CELLS {
            cells.clear();
            let Some(header) = self.cells.read_message(position, &mut cells) else { break };
            event::handle(hub, self.decode(hub, header, cells.as_flattened()));
            position = position.wrapping_add(header.cells as u32);
            if count % 1024 == 0 {
                self.read().store(position.into(), Ordering::Release);
            }
        }
        if position != start {
            self.read().store(position.into(), Ordering::Release);
        }
        position != start
    }

    fn decode<'a>(&self, hub: &Hub, header: Header, words: &'a [u32]) -> Event<'a> {
        let (program, target) = (&hub.program, header.target);
        let (front, payload) = words.split_at(cell::EVENT_WORDS as usize);
        let (lane, item, position, detail) = (front[0] & 0xFF, front[0] >> 8, front[1], front[2]);
        let method = target as usize;
        let with_key = |words: &'a [u32]| {
            let argument = words_for(program.methods[method].handler.argument.size);
            &words[..program.grain_of(method).key_words + argument]
        };
        let body = match header.kind {
            cell::FAILED => {
                let kind = match program.faults.get(detail as usize - 1) {
                    Some(fault) => CallErrorKind::Failed(fault.clone()),
                    None => event::refusal(detail),
                };
                Body::Failed { method, key: payload, kind }
            }
            cell::HELD => Body::Held { method, message: with_key(payload) },
            cell::DEFERRED if detail == 0 => {
                Body::Deferred { to: Target::Method(method), message: with_key(payload) }
            }
            cell::DEFERRED => Body::Deferred { to: Target::Topic(target), message: payload },
            cell::REPLIED => Body::Replied { reply: payload },
            cell::DELIVERED => {
                Body::Delivered { topic: target, subscriber: detail, message: payload }
            }
            kind => {
                let (grain, sequence) = (payload[0] as usize, payload[1]);
                let (key, message) = payload[2..].split_at(program.grains[grain].key_words);
                let (to, message) = match kind {
                    cell::SPILLED => (SpillTarget::Grain { method }, with_key(message)),
                    _ => (SpillTarget::Host { topic: target, subscriber: detail }, message),
                };
                Body::Spilled { sender: Sender { grain, key, sequence }, to, message }
            }
        };
        let origin =
            (lane != cell::NO_LANE).then_some(Origin { lane: lane as usize, position, item });
        Event { epoch: header.epoch, flags: header.flags, origin, body }
    }
}
