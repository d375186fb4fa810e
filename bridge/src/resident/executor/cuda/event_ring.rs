//! Reading the events that the kernel writes to the event ring.
//!
//! Events that are only a message come in runs with one header, as a warp or a whole tile writes
//! them. A run is read in one loop, and handed on at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::cell::{self, Cell, Header, words_for};
use warpgrain_kernels::runtime::launch::SIGNAL_EVENTS_READ;
use warpgrain_kernels::runtime::limits::{EVENT_CELLS, FIRST_POSITION};

use super::overflow::Overflow;
use super::resources::Resources;
use crate::resident::To;
use crate::resident::executor::event::{self, Body, Event, Origin, Sender};
use crate::resident::hub::Hub;
use crate::resident::memory::cells::Cells;
use crate::resident::memory::{Shared, words};
use crate::resident::routing::sending::Source;
use crate::resident::routing::version::Routes;
use crate::resident::snapshot::batch::Run;
use crate::resident::step::SpillTarget;
use crate::{CallErrorKind, Outcome, Overload};

/// The most cells of a run, which then stays in the cache. The kernel is told of its room as often.
const RUN_CELLS: usize = 2048;

pub(super) struct EventRing {
    cells: Cells<EVENT_CELLS>,
    signals: Shared,
    /// The right to read, and room for one event or run.
    reader: Mutex<Vec<Cell>>,
    /// They change only when all events are handled.
    routes: Arc<Mutex<Arc<Routes>>>,
    pub overflow: Arc<Overflow>,
}

impl EventRing {
    pub(super) fn new(cells: Shared, resources: &Resources) -> Self {
        let event_ring = Self {
            cells: Cells::new(cells),
            signals: resources.signals(),
            reader: Mutex::default(),
            routes: resources.routes.clone(),
            overflow: resources.overflow.clone(),
        };
        event_ring.read().store(FIRST_POSITION.into(), Ordering::Relaxed);
        event_ring
    }

    /// The position before which all events are handled.
    fn read(&self) -> &AtomicU64 {
        &self.signals[SIGNAL_EVENTS_READ / 8]
    }

    pub(super) fn signals(&self) -> &Shared {
        &self.signals
    }

    pub(super) fn has_handled(&self, position: u32) -> bool {
        (self.read().load(Ordering::Acquire) as u32).wrapping_sub(position).cast_signed() >= 0
    }

    /// Handles the events that have come, up to about so many cells. Returns whether there were
    /// any.
    pub(super) fn drain(&self, hub: &Arc<Hub>, most: usize) -> bool {
        let mut cells = self.reader.lock();
        let start = self.read().load(Ordering::Relaxed) as u32;
        let (mut position, mut told) = (start, start);
        while (position.wrapping_sub(start) as usize) < most {
            cells.clear();
            let Some(header) = self.cells.read_message(position, &mut cells) else { break };
            let mut count = 1;
            if header.kind < cell::SENT {
                event::handle(hub, self.decode(hub, header, cells.as_flattened()));
            } else {
                count += self.read_alike(header, position, &mut cells);
                if hub.failure().is_none() {
                    self.handle_run(hub, header, count, cells.as_flattened_mut());
                }
            }
            position = position.wrapping_add((count * header.cells) as u32);
            if position.wrapping_sub(told) as usize >= RUN_CELLS {
                told = position;
                self.read().store(position.into(), Ordering::Release);
            }
            hub.hosts.pace();
        }
        if position != told {
            self.read().store(position.into(), Ordering::Release);
        }
        if position != start {
            hub.events.notify_waiters();
        }
        position != start
    }

    /// Appends the events that follow the one at `position` and have its header. Returns how many.
    fn read_alike(&self, header: Header, mut position: u32, cells: &mut Vec<Cell>) -> usize {
        let (ring, before) = (self.cells.view(), cells.len());
        let is_alike = |[first, second]: [u32; 2]| [first & !15, second & !15] == header.tags();
        if header.cells == 1 {
            let all = (1..RUN_CELLS as u32).map_while(|at| ring.read(position.wrapping_add(at)));
            cells.extend(all.take_while(|&(tags, _)| is_alike(tags)).map(|(_, words)| words));
            return cells.len() - before;
        }
        while cells.len() < RUN_CELLS {
            let length = cells.len();
            position = position.wrapping_add(header.cells as u32);
            if !ring.read_message(position, cells).is_some_and(is_alike) {
                cells.truncate(length);
                break;
            }
        }
        (cells.len() - before) / header.cells
    }

    /// `words` has `count` messages, each padded to the header's cells.
    fn handle_run(&self, hub: &Arc<Hub>, header: Header, count: usize, words: &mut [u32]) {
        let (padded, method) = (words.len() / count, header.target as usize);
        let flags = header.flags & cell::SENDER_FLAGS;
        let stride = match header.kind {
            cell::EXCESS_CALL | cell::EXCESS_PUBLISH => {
                let kind =
                    if header.kind == cell::EXCESS_CALL { cell::CALL } else { cell::PUBLISH };
                let ring = (header.flags & cell::EXCESS_RING) as usize;
                let messages = words.chunks_exact(padded);
                return self.overflow.push(hub, ring, Header { kind, flags, ..header }, messages);
            }
            cell::DUE => {
                for due in words.chunks_exact(padded) {
                    let (clock, group) = (Clock::ALL[due[0] as usize], due[1] as usize);
                    hub.agenda.note(header.target as usize, clock, group, words::load(&due[2..]));
                }
                return;
            }
            cell::DELETED => hub.program.grains[header.target as usize].key_words,
            cell::PUBLISHED => topic_words(hub, header.target),
            _ => method_words(hub, method),
        };
        unpad(words, padded, stride);
        let run =
            Run { generation: header.generation, flags, count, words: &words[..count * stride] };
        match header.kind {
            cell::DELETED => hub.deletions.add(hub, header.target as usize, run),
            cell::SENT => hub.outputs.send(hub, To::Method(method), run),
            cell::PUBLISHED => {
                let routes = self.routes.lock().clone();
                let source = Source { hub, routes: &routes, generation: header.generation, flags };
                source.publish(header.target, run, true);
            }
            cell::STORMED => {
                let storm = CallErrorKind::Overloaded(Overload::Storm);
                hub.dead_letters(method, run, storm, Outcome::DidNotRun);
            }
            kind => unreachable!("the kernel has no event {kind}"),
        }
    }

    fn decode<'a>(&self, hub: &Hub, header: Header, words: &'a [u32]) -> Event<'a> {
        let (program, target) = (&hub.program, header.target);
        let (front, payload) = words.split_at(cell::EVENT_WORDS as usize);
        let (lane, item, position, detail) = (front[0] & 0xFF, front[0] >> 8, front[1], front[2]);
        let method = target as usize;
        let with_key = |words: &'a [u32]| &words[..method_words(hub, method)];
        let body = match header.kind {
            cell::FAILED => {
                let kind = match program.faults.get(detail as usize - 1) {
                    Some(fault) => CallErrorKind::Failed(fault.clone()),
                    None => event::refusal(detail),
                };
                Body::Failed { method, message: with_key(payload), kind }
            }
            cell::ABSENT if detail == 1 => Body::Early { method, message: with_key(payload) },
            kind @ (cell::STASHED | cell::ABSENT) => Body::Stashed {
                method,
                message: with_key(payload),
                is_absent: kind == cell::ABSENT,
            },
            cell::REPLIED => Body::Replied { reply: payload },
            kind @ (cell::DELIVERED | cell::ASKED) => Body::Delivered {
                topic: target,
                subscriber: detail,
                message: payload,
                asked: kind == cell::ASKED,
            },
            kind => {
                let (grain, sequence) = (payload[0] as usize, payload[1]);
                let (key, message) = payload[2..].split_at(program.grains[grain].key_words);
                let (to, message) = match kind {
                    cell::SPILLED => (SpillTarget::Grain { method }, with_key(message)),
                    _ if hub.plan.in_shards => (
                        SpillTarget::Output { topic: target },
                        &message[..topic_words(hub, target)],
                    ),
                    _ => (SpillTarget::Host { topic: target, subscriber: detail }, message),
                };
                Body::Spilled { sender: Sender { grain, key, sequence }, to, message }
            }
        };
        let origin =
            (lane != cell::NO_LANE).then_some(Origin { lane: lane as usize, position, item });
        Event { generation: header.generation, flags: header.flags, origin, body }
    }
}

fn method_words(hub: &Hub, method: usize) -> usize {
    let argument = hub.program.methods[method].handler.argument;
    hub.program.grain_of(method).key_words + words_for(argument.size)
}

fn topic_words(hub: &Hub, id: u32) -> usize {
    let topic = &hub.program.topics[hub.topic_number(id)];
    words_for(topic.key.size) + words_for(topic.message.size)
}

/// Moves messages of `stride` words together, which lie `padded` words apart.
fn unpad(words: &mut [u32], padded: usize, stride: usize) {
    let count = if stride == padded { 0 } else { words.len() / padded };
    for index in 1..count {
        // A copy of a fixed length needs no call. The next message overwrites its padding.
        if padded == cell::CELL_WORDS {
            let message: Cell = std::array::from_fn(|word| words[index * padded + word]);
            words[index * stride..][..cell::CELL_WORDS].copy_from_slice(&message);
        } else {
            words.copy_within(index * padded..index * padded + stride, index * stride);
        }
    }
}
