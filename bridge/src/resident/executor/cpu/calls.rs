//! Serving a tile of plain calls, which is what most lanes carry.
//!
//! Each has one receiver, and is answered as soon as it has run. So none of the lists that a
//! general tile keeps is needed, as long as one thread runs them all.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;

use warpgrain_kernels::runtime::cell::{self, Cell, Header, words_for};

use super::Machine;
use super::pace::TIMED_FROM;
use super::run::{Runner, Verdict};
use super::tile::{Tile, Worker};
use crate::resident::answer::Origin;
use crate::resident::executor::event::{self, Body, Event};
use crate::resident::hub::Hub;

/// So many records are fetched together, one such group ahead. A turn is too long for the processor to look up the
/// next record's page meanwhile.
const AHEAD: usize = 8;

/// A call whose cells have been read.
pub(super) struct Call {
    tags: [u32; 2],
    /// The number of its grain's type.
    grain: usize,
    hash: u64,
}

impl Worker {
    /// Serves the plain calls that start in the `available` cells at `head`, up to the first other
    /// message. Returns how many cells they had.
    pub(super) fn serve_calls(
        &mut self,
        machine: &Arc<Machine>,
        hub: &Arc<Hub>,
        (lane, head): (usize, u32),
        available: usize,
    ) -> usize {
        let began = (available >= TIMED_FROM).then(Instant::now);
        self.read_calls(hub, (lane, head), available);
        let Self { messages, calls, grains, boards, routing, scratch, pace, .. } = self;
        let (answering, replies, origin) = (&[], &[], Some((lane, head)));
        let tile = Tile {
            machine,
            hub,
            grains,
            boards,
            routing,
            messages,
            lane: origin,
            answering,
            replies,
        };
        run(Runner::new(&tile, scratch), &tile, calls, (lane, head));
        if let Some(began) = began.filter(|_| calls.len() >= TIMED_FROM) {
            pace.note(began.elapsed(), calls.len());
        }
        messages.cells.len()
    }

    fn read_calls(&mut self, hub: &Hub, (lane, head): (usize, u32), available: usize) {
        let (ring, methods) = (hub.lanes[lane].rings().requests.view(), &hub.program.methods[..]);
        let (cells, calls, grains) = (&mut self.messages.cells, &mut self.calls, &self.grains[..]);
        cells.clear();
        calls.clear();
        while cells.len() < available {
            let at = cells.len();
            let Some(tags) = ring.read_message(head.wrapping_add(at as u32), cells) else { break };
            let Header { kind, flags, target, .. } = Header::from_tags(tags);
            if kind != cell::CALL
                || flags & !(cell::SENDER_FLAGS | cell::PACKABLE | cell::ODD_RUN) != 0
            {
                return cells.truncate(at);
            }
            let grain = methods[target as usize].grain;
            if !grains[grain].is_plain || hub.program.transaction(target as usize).is_some() {
                return cells.truncate(at);
            }
            let hash = grains[grain].hash(cells[at..].as_flattened());
            grains[grain].prefetch_entry(hash);
            calls.push(Call { tags, grain, hash });
        }
    }
}

fn run(mut runner: Runner<'_>, tile: &Tile<'_>, calls: &[Call], (lane, head): (usize, u32)) {
    let (hub, grains, cells) = (tile.hub, tile.grains, &tile.messages.cells[..]);
    let (ring, methods) = (hub.lanes[lane].rings().replies.view(), &hub.program.methods[..]);
    let mut groups = calls.chunks(AHEAD);
    let mut prefetch = || {
        for call in groups.next().unwrap_or_default() {
            grains[call.grain].prefetch_record(call.hash);
        }
    };
    prefetch();
    let mut at = 0;
    for (number, call) in calls.iter().enumerate() {
        if number % AHEAD == 0 {
            prefetch();
        }
        let (header, table) = (Header::from_tags(call.tags), &*grains[call.grain]);
        let (method, position) = (header.target as usize, head.wrapping_add(at as u32));
        let (handler, key_words) = (&methods[method].handler, table.shape.key_words);
        let message = &cells[at..].as_flattened()[..key_words + words_for(handler.argument.size)];
        let (key, argument) = message.split_at(key_words);
        at += header.cells;

        let report = |body: Body<'_>| {
            let origin = Some(Origin { lane, position, item: 0 });
            event::handle(
                hub,
                Event { generation: header.generation, flags: header.flags, origin, body },
            );
            // One receiver, and one event.
            let late: Cell = std::array::from_fn(|word| u32::from(word < 2));
            ring.write_message(position, tags(cell::LATE), header.cells, &[late]);
        };
        let Some(record) = hub.owns(method, key).then(|| table.receiver(key, call.hash)).flatten()
        else {
            report(Body::Stashed { method, message, absent: 1 });
            continue;
        };
        record.with_state(
            #[inline(always)]
            |state| {
                let (word, address) = (record.status(), (call.grain, record.grain));
                let before = word.load(Relaxed);
                let mut status = before | cell::TOUCHED;
                let verdict = match status >= cell::ONE_STASHED {
                    true => Err(Verdict::Blocked),
                    false => runner.take_turn(
                        call.tags,
                        address,
                        handler,
                        (key, argument),
                        state,
                        &mut status,
                    ),
                };
                match verdict {
                    Ok(()) => {
                        table.note_change(record.grain, before, status);
                        let reply = runner.reply_cells();
                        match (header.cells, reply) {
                            (1, [reply, ..]) => ring.write(position, tags(cell::DONE), reply),
                            _ => {
                                ring.write_message(position, tags(cell::DONE), header.cells, reply)
                            }
                        }
                    }
                    Err(Verdict::Failed(kind)) => {
                        report(Body::Failed { method, message, kind: *kind });
                    }
                    Err(Verdict::Blocked) => {
                        status += cell::ONE_STASHED;
                        report(Body::Stashed { method, message, absent: 0 });
                    }
                }
                word.store(status, Release);
            },
        );
    }
}

#[inline]
fn tags(kind: u32) -> [u32; 2] {
    Header { kind, ..Header::default() }.tags()
}
