//! Reading the events that the kernel writes to the event ring.
//!
//! Events that are only a message come in runs with one header, as a warp or a whole tile writes
//! them. A run is read in one loop, and handed on at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, Cell, Header, words_for};
use warpgrain_kernels::runtime::launch::SIGNAL_EVENTS_READ;
use warpgrain_kernels::runtime::limits::{EVENT_CELLS, FIRST_POSITION, MAX_CELLS};

use super::overflow::Overflow;
use super::resources::Resources;
use crate::resident::To;
use crate::resident::answer::Origin;
use crate::resident::batch::Run;
use crate::resident::executor::event::{self, Body, Event, Sender};
use crate::resident::hub::Hub;
use crate::resident::memory::cells::Cells;
use crate::resident::memory::{Shared, words};
use crate::resident::plan::Plan;
use crate::resident::routing::version::Routes;
use crate::resident::step::SpillTarget;
use crate::{CallErrorKind, Outcome, Overload};

/// The most cells of a run, which then stays in the cache. The kernel is told of its room as often.
const RUN_CELLS: usize = 2048;

pub(super) struct EventRing {
    cells: Cells<EVENT_CELLS>,
    signals: Shared,
    /// The right to read, and room for one event and for one run.
    reader: Mutex<(Vec<Cell>, Vec<u32>)>,
    /// They change only when all events are handled.
    routes: Arc<Mutex<Arc<Routes>>>,
    pub overflow: Arc<Overflow>,
}

impl EventRing {
    pub(super) fn new(cells: Shared, resources: &Resources) -> Self {
        let event_ring = Self {
            cells: Cells::new(cells),
            signals: resources.signals(),
            reader: Mutex::new((Vec::new(), vec![0; (RUN_CELLS + MAX_CELLS) * cell::CELL_WORDS])),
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

    /// Handles the events that have come, up to about so many cells. Returns how many that were.
    pub(super) fn drain(&self, hub: &Arc<Hub>, most: usize) -> usize {
        let (cells, words) = &mut *self.reader.lock();
        let start = self.read().load(Ordering::Relaxed) as u32;
        let (mut position, mut told) = (start, start);
        while (position.wrapping_sub(start) as usize) < most {
            cells.clear();
            let Some(header) = self.cells.read_message(position, cells) else { break };
            let mut count = 1;
            if header.kind < cell::SENT {
                event::handle(hub, self.decode(&hub.plan, header, cells.as_flattened()));
            } else {
                let stride = words_of(&hub.plan, header);
                count = self.read_run(header, position, stride, words);
                if hub.status.failure().is_none() {
                    self.handle_run(hub, header, count, &words[..count * stride]);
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
        position.wrapping_sub(start) as usize
    }

    /// Copies the first `stride` words of each event from `position` on, while they have this header. Returns how many.
    fn read_run(&self, header: Header, position: u32, stride: usize, words: &mut [u32]) -> usize {
        let (ring, tags, most) =
            (self.cells.view(), header.tags(), RUN_CELLS.div_ceil(header.cells));
        for count in 0..most {
            let at = position.wrapping_add((count * header.cells) as u32);
            // A copy of a fixed length needs no call. The next message overwrites its padding.
            let room: &mut [Cell] = words[count * stride..].as_chunks_mut().0;
            match ring.read(at) {
                Some(([first, second], cell)) if [first & !15, second & !15] == tags => {
                    room[0] = cell
                }
                _ => return count,
            }
            for (offset, room) in (1..).zip(&mut room[1..header.cells]) {
                let Some((_, cell)) = ring.read(at.wrapping_add(offset)) else { return count };
                *room = cell;
            }
        }
        most
    }

    fn handle_run(&self, hub: &Arc<Hub>, header: Header, count: usize, words: &[u32]) {
        let (method, flags) = (header.target as usize, header.flags & cell::SENDER_FLAGS);
        let run = Run { generation: header.generation, flags, count, words };
        match header.kind {
            cell::EXCESS_CALL | cell::EXCESS_PUBLISH => {
                let kind =
                    if header.kind == cell::EXCESS_CALL { cell::CALL } else { cell::PUBLISH };
                let ring = (header.flags & cell::EXCESS_RING) as usize;
                self.overflow.push(hub, ring, Header { kind, flags, ..header }, run.iter());
            }
            cell::DUE => {
                for due in run.iter() {
                    let (clock, group) = (Clock::ALL[due[0] as usize], due[1] as usize);
                    hub.agenda.note(header.target as usize, clock, group, words::load(&due[2..]));
                }
            }
            cell::DELETED => hub.deletions.add(hub, header.target as usize, run),
            cell::SENT => hub.outputs.send(To::Method(method), run),
            cell::PUBLISHED => {
                let routes = self.routes.lock().clone();
                let source = hub.source(&routes, header.generation, flags);
                source.publish(header.target, run, true);
            }
            cell::STORMED => {
                let storm = CallErrorKind::Overloaded(Overload::Storm);
                hub.outputs.dead_letters(method, run, storm, Outcome::DidNotRun);
            }
            kind => unreachable!("the kernel has no event {kind}"),
        }
    }

    fn decode<'a>(&self, plan: &Plan, header: Header, words: &'a [u32]) -> Event<'a> {
        let (program, target) = (&plan.program, header.target);
        let (front, payload) = words.split_at(cell::EVENT_WORDS as usize);
        let (lane, item, position, detail) = (front[0] & 0xFF, front[0] >> 8, front[1], front[2]);
        let method = target as usize;
        let with_key = |words: &'a [u32]| &words[..method_words(&plan.program, method)];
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
                absent: if kind == cell::ABSENT { 1 } else { detail & !cell::BLOCKED },
            },
            cell::REPLIED => Body::Replied { reply: payload },
            kind @ (cell::DELIVERED | cell::ASKED) => Body::Delivered {
                topic: target,
                subscriber: detail,
                message: payload,
                asked: kind == cell::ASKED,
            },
            cell::SPILLED if detail == cell::DEFERRED => Body::Deferred {
                method,
                message: with_key(&payload[2 + program.grain_of(method).key_words..]),
            },
            kind => {
                let (grain, sequence) = (payload[0] as usize, payload[1]);
                let (key, message) = payload[2..].split_at(program.grains[grain].key_words);
                let (to, message) = match kind {
                    cell::SPILLED => (SpillTarget::Grain { method }, with_key(message)),
                    _ if plan.in_shards => (
                        SpillTarget::Output { topic: target },
                        &message[..topic_words(plan, target)],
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

fn method_words(program: &Program, method: usize) -> usize {
    let argument = program.methods[method].handler.argument;
    program.grain_of(method).key_words + words_for(argument.size)
}

fn topic_words(plan: &Plan, id: u32) -> usize {
    let topic = &plan.program.topics[plan.topic_number(id)];
    words_for(topic.key.size) + words_for(topic.message.size)
}

/// The words that are kept of an event that is only a message.
fn words_of(plan: &Plan, header: Header) -> usize {
    match header.kind {
        cell::EXCESS_CALL | cell::EXCESS_PUBLISH | cell::DUE => header.cells * cell::CELL_WORDS,
        cell::DELETED => plan.program.grains[header.target as usize].key_words,
        cell::PUBLISHED => topic_words(plan, header.target),
        _ => method_words(&plan.program, header.target as usize),
    }
}
