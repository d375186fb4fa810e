//! Serving a tile: reading its messages, finding their receivers, and answering them.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use warpgrain_kernels::grain::Offers;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Cell, Header, words_for};

use super::Machine;
use super::calls::Call;
use super::grains::{Grain, GrainTable};
use super::pace::{Pace, TIMED_FROM};
use super::run::{Runner, Scratch};
use super::step::Boards;
use super::timers::time_of_tick;
use crate::resident::answer::Origin;
use crate::resident::executor::event::{self, Body, Event};
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::routing::version::Version;

/// How many lookups ahead memory is fetched.
const AHEAD: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Queue {
    Lane(usize),
    Ring(usize),
}

#[derive(Default)]
pub(super) struct Messages {
    /// Each message's header and first cell.
    pub headers: Vec<(Header, usize)>,
    pub cells: Vec<Cell>,
}

/// What a message of a lane is answered with.
#[derive(Default)]
pub(super) struct Answering {
    pub items: u32,
    /// How many events the host must wait for, or `BLOCKED`.
    pub late: AtomicU32,
}

/// One turn, or one delivery, that a message asks for.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub message: u32,
    /// Which of the message's items this is.
    pub number: u32,
    pub to: To,
}

#[derive(Clone, Copy)]
pub(super) enum To {
    /// A grain that is still to be found. Its key is the message's, or else at `route_key`.
    Key {
        method: u16,
        argument: u16,
        route_key: Option<u32>,
        hash: u64,
    },
    /// `argument` is the word of the message where that starts.
    Grain {
        method: u16,
        argument: u16,
        grain: Grain,
    },
    /// A grain that is not on the device, or a message that is `early`. Its key is as for `Key`.
    Absent {
        method: u16,
        argument: u16,
        route_key: Option<u32>,
        early: bool,
    },
    /// The grains of a transaction, which are found when it runs.
    Transaction,
    /// A grain that is to forget stashed messages.
    Release(Grain),
    /// A grain whose timers may be due.
    Timers(Grain),
    Host {
        subscriber: u32,
    },

    Nobody,
}

/// A tile while its items run.
pub(super) struct Tile<'a> {
    pub machine: &'a Arc<Machine>,
    pub hub: &'a Arc<Hub>,
    pub grains: &'a [Arc<GrainTable>],
    pub boards: &'a [Option<Arc<Offers>>],
    pub routing: &'a Version,
    pub messages: &'a Messages,
    /// For a lane: which, the position of the first cell, and what each message is answered with.
    pub lane: Option<(usize, u32)>,
    pub answering: &'a [Answering],
    pub replies: &'a [[AtomicU32; CELL_WORDS]],
}

impl Tile<'_> {
    #[inline]
    pub(super) fn message(&self, item: &Item) -> (Header, &[u32]) {
        let (header, at) = self.messages.headers[item.message as usize];
        (header, self.messages.cells[at..][..header.cells].as_flattened())
    }

    /// Hands the host an event about an item. The reply to its message will say to wait for it.
    pub(super) fn report(&self, item: &Item, body: Body<'_>) {
        let (header, at) = self.messages.headers[item.message as usize];
        let origin = self.lane.map(|(lane, start)| {
            self.answering[item.message as usize].late.fetch_add(1, Relaxed);
            Origin { lane, position: start.wrapping_add(at as u32), item: item.number }
        });
        event::handle(
            self.hub,
            Event { generation: header.generation, flags: header.flags, origin, body },
        );
    }

    /// Puts a reply in the cells of its message, if it fits.
    #[inline]
    pub(super) fn reply(&self, message: usize, words: &[u32]) {
        let (header, at) = self.messages.headers[message];
        if let Some(cells) = self.replies.get(at..at + header.cells) {
            cells
                .as_flattened()
                .iter()
                .zip(words)
                .for_each(|(own, &word)| own.store(word, Relaxed));
        }
    }

    /// Starts to fetch the grains of the transactions that follow the item at `at`.
    #[inline]
    pub(super) fn prefetch_transactions(&self, at: usize) {
        for (ahead, prefetch) in [
            (2 * AHEAD, GrainTable::prefetch_entry as fn(&_, _)),
            (AHEAD, GrainTable::prefetch_record),
        ] {
            let Some(&(header, first)) = self.messages.headers.get(at + ahead) else { continue };
            let entry = self
                .hub
                .program
                .transaction(header.target as usize)
                .filter(|_| header.kind == cell::CALL);
            for participant in entry.iter().flat_map(|entry| &entry.participants) {
                let table = &*self.grains[participant.grain];
                prefetch(
                    table,
                    table.hash(participant.key(self.messages.cells[first..].as_flattened())),
                );
            }
        }
    }

    /// Whether an item is an event that must wait on the host for its time.
    #[inline]
    fn is_early(&self, item: &Item, method: usize, argument: usize) -> bool {
        let entry = &self.hub.program.methods[method];
        entry.takes_event && {
            let (header, words) = self.message(item);
            matches!(header.kind, cell::CALL | cell::PUBLISH | cell::ASK)
                && header.flags & (cell::STEP | cell::SWEPT) == 0
                && words::load::<u64>(&words[argument..]) >= self.hub.agenda.horizon(entry.grain)
        }
    }

    /// Finds or activates the grains of the items, with several cache misses in flight.
    fn find_grains(&self, items: &mut [Item]) {
        let table = |method: u16| &self.grains[self.hub.program.methods[usize::from(method)].grain];
        for at in 0..items.len() {
            if let Some(&Item { to: To::Key { method, hash, .. }, .. }) = items.get(at + 2 * AHEAD)
            {
                table(method).prefetch_entry(hash);
            }
            if let Some(&Item { to: To::Key { method, hash, .. }, .. }) = items.get(at + AHEAD) {
                table(method).prefetch_record(hash);
            }
            let item = &mut items[at];
            let To::Key { method, argument, route_key, hash } = item.to else { continue };
            let key = self.key_of(item, route_key);
            let early = self.is_early(item, method.into(), argument.into());
            let is_here = !early && self.hub.owns(method.into(), key);
            item.to = match is_here.then(|| table(method).receiver(key, hash)).flatten() {
                Some(record) => To::Grain { method, argument, grain: record.grain },
                None => To::Absent { method, argument, route_key, early },
            };
        }
    }

    #[inline]
    fn key_of(&self, item: &Item, route_key: Option<u32>) -> &[u32] {
        route_key.map_or_else(|| self.message(item).1, |at| self.routing.routes.key_at(at))
    }

    /// Hands the host an item that is [`To::Absent`].
    pub(super) fn report_absent(&self, item: &Item) {
        let To::Absent { method, argument, route_key, early } = item.to else {
            unreachable!("it is absent")
        };
        let (program, method) = (&self.hub.program, usize::from(method));
        let key = &self.key_of(item, route_key)[..program.grain_of(method).key_words];
        let words = words_for(program.methods[method].handler.argument.size);
        let message = &[key, &self.message(item).1[argument.into()..][..words]].concat();
        match early {
            true => self.report(item, Body::Early { method, message }),
            false => self.report(item, Body::Stashed { method, message, absent: 1 }),
        }
    }
}

/// What serving one queue keeps from tile to tile.
#[derive(Default)]
pub(super) struct Worker {
    pub messages: Messages,
    /// Empty after a pause.
    pub grains: Arc<[Arc<GrainTable>]>,
    pub boards: Boards,
    pub routing: Version,
    pub calls: Vec<Call>,
    items: Vec<Item>,
    answering: Vec<Answering>,
    replies: Vec<[AtomicU32; CELL_WORDS]>,
    pub scratch: Scratch,
    pub pace: Pace,
}

impl Worker {
    /// Serves the tile at `head`, and returns where it ends.
    pub(super) fn serve_lane(
        &mut self,
        machine: &Arc<Machine>,
        hub: &Arc<Hub>,
        lane: usize,
        head: u32,
    ) -> u32 {
        let rings = hub.lanes[lane].rings();
        let available = self.pace.tile_cells().min(rings.tail().wrapping_sub(head) as usize);
        self.refresh(machine, hub);
        if let unsplit @ 1.. = self.pace.unsplit(available)
            && let served @ 1.. = self.serve_calls(machine, hub, (lane, head), unsplit)
        {
            return head.wrapping_add(served as u32);
        }

        let Messages { headers, cells } = &mut self.messages;
        headers.clear();
        cells.clear();
        while cells.len() < available {
            let at = cells.len();
            let position = head.wrapping_add(at as u32);
            let Some(header) = rings.requests.read_message(position, cells) else { break };
            headers.push((header, at));
        }
        let length = cells.len();
        if self.replies.len() < length {
            self.replies.resize_with(length, Default::default);
        }
        self.run(machine, hub, Some((lane, head)));

        let replies = rings.replies.view();
        for (&(header, at), answering) in self.messages.headers.iter().zip(&self.answering) {
            let (late, items) = (answering.late.load(Relaxed), answering.items);
            let is_late = late > 0 || header.kind == cell::ASK && items != 1;
            let kind = match late {
                cell::BLOCKED => cell::REFUSED,
                _ if is_late => cell::LATE,
                _ => cell::DONE,
            };
            let mut tags = Header { kind, ..Header::default() }.tags();
            for offset in at..at + header.cells {
                let mut words = self.replies[offset].each_ref().map(|word| word.load(Relaxed));
                if offset == at && (is_late || header.kind == cell::PUBLISH) {
                    (words[0], words[1]) = (items, late);
                }
                replies.write(head.wrapping_add(offset as u32), std::mem::take(&mut tags), &words);
            }
        }
        head.wrapping_add(length as u32)
    }

    pub(super) fn serve_ring(&mut self, machine: &Arc<Machine>, hub: &Arc<Hub>) {
        self.refresh(machine, hub);
        if self.messages.headers.len() > 1 && machine.combines {
            super::combining::combine(&hub.program, &mut self.messages);
        }
        self.run(machine, hub, None);
    }

    /// Takes the present routing and tables, for the messages that have been seen to wait.
    fn refresh(&mut self, machine: &Machine, hub: &Arc<Hub>) {
        if let Some(newer) = super::run::newer_routing(hub, &self.routing) {
            self.routing = newer;
        }
        if self.grains.is_empty() {
            self.grains = machine.grains.lock().clone();
            self.boards = machine.steps.boards.lock().clone();
        }
    }

    fn run(&mut self, machine: &Arc<Machine>, hub: &Arc<Hub>, lane: Option<(usize, u32)>) {
        self.items.clear();
        self.answering.clear();
        for message in 0..self.messages.headers.len() {
            let items = self.expand(machine, hub, message, lane.is_some());
            self.answering.push(Answering { items, late: AtomicU32::new(0) });
        }
        let Self {
            messages,
            grains,
            boards,
            routing,
            items,
            answering,
            replies,
            scratch,
            pace,
            ..
        } = self;
        let tile =
            Tile { machine, hub, grains, boards, routing, messages, lane, answering, replies };
        tile.find_grains(items);
        if items.len() < TIMED_FROM {
            return Runner::new(&tile, scratch).run(items.iter());
        }

        let is_whole = items.iter().any(|item| matches!(item.to, To::Transaction));
        let parts = if is_whole { 1 } else { machine.threads.min(pace.parts(items.len())) };
        let run_part = |part: usize, scratch: &mut Scratch| {
            let began = Instant::now();
            let own = items.iter().filter(|item| parts == 1 || item.to.spread() % parts == part);
            Runner::new(&tile, scratch).run(own);
            began.elapsed()
        };
        let took = match parts {
            // Outside the pool, splitting would start another one.
            _ if parts > 1 && rayon::current_thread_index().is_some() => {
                (0..parts).into_par_iter().map(|part| run_part(part, &mut Scratch::default())).sum()
            }
            _ => (0..parts).map(|part| run_part(part, scratch)).sum::<Duration>(),
        };
        pace.note(took, items.len());
    }

    /// Adds a message's items, and returns how many its reply counts.
    #[inline]
    fn expand(&mut self, machine: &Machine, hub: &Hub, message: usize, from_lane: bool) -> u32 {
        let (header, at) = self.messages.headers[message];
        let words = self.messages.cells[at..][..header.cells].as_flattened();
        let mut add =
            |number: u32, to| self.items.push(Item { message: message as u32, number, to });
        let by_key = |method: usize, argument: usize, key: &[u32], route_key| {
            let hash = self.grains[hub.program.methods[method].grain].hash(key);
            To::Key { method: method as u16, argument: argument as u16, route_key, hash }
        };
        let (first, count) = (words[cell::RANGE_FIRST as usize], words[cell::RANGE_COUNT as usize]);
        let target = header.target as usize;
        match header.kind {
            cell::PUBLISH | cell::ASK => {
                let routes = &self.routing.routes;
                let subscribers = routes.of(header.target);
                // A recovered turn's publish is an output too.
                if subscribers.len() == 0 && (from_lane || header.flags & cell::RECOVERED == 0) {
                    hub.failures.count_unheard(1);
                }
                let count = subscribers.len() as u32;
                for (number, route) in (0..).zip(subscribers) {
                    let (method, argument) = (route.method, route.key_words);
                    add(
                        number,
                        match route.kind {
                            // A turn that publishes leaves those that it outlasts to the host.
                            cell::ROUTE_KEYED | cell::ROUTE_GRAIN
                                if hub.plan.outlasts_receiver(header.flags, method) =>
                            {
                                To::Nobody
                            }
                            cell::ROUTE_KEYED => by_key(method, argument, words, None),
                            cell::ROUTE_GRAIN => {
                                let key = routes.key_at(route.operand);
                                by_key(method, argument, key, Some(route.operand))
                            }
                            _ if from_lane => To::Host { subscriber: route.operand },
                            // A turn that publishes serves the host's subscribers itself.
                            _ => To::Nobody,
                        },
                    );
                }
                count
            }
            cell::SWEEP => {
                let table = &self.grains[hub.program.methods[target].grain];
                let (method, argument) = (target as u16, cell::SWEEP_WORDS as u16);
                for number in 0..count {
                    let grain = table.numbered(first + number);
                    add(
                        number,
                        grain.map_or(To::Nobody, |grain| To::Grain { method, argument, grain }),
                    );
                }
                count
            }
            // Turns read the hub's own horizon.
            cell::TICK if words[cell::TICK_MODE as usize] == cell::SETS_HORIZON => 0,
            cell::TICK => {
                let (table, (clock, time)) = (&self.grains[target], time_of_tick(words));
                let group = words[cell::TICK_GROUP as usize] as usize;
                let visits_all = words[cell::TICK_MODE as usize] & cell::VISITS_ALL != 0;
                let visit = |number| {
                    table.numbered(number).into_iter().for_each(|grain| add(0, To::Timers(grain)))
                };
                if let Some(due) = table.dues[clock as usize].tick(group, time, visits_all, visit) {
                    hub.agenda.note(target, clock, group, due);
                }
                0
            }
            cell::MORE => 0,
            cell::RELEASE => {
                let table = &self.grains[target];
                add(0, table.find(words, table.hash(words), false).map_or(To::Nobody, To::Release));
                1
            }
            cell::CALL | cell::REPLAY if hub.program.transaction(target).is_some() => {
                add(0, To::Transaction);
                1
            }
            cell::PROBE => {
                let reply = self.replies[at].iter().zip(machine.probe(header, &self.grains));
                reply.for_each(|(own, word)| own.store(word, Relaxed));
                0
            }
            _ => {
                add(0, by_key(target, hub.program.grain_of(target).key_words, words, None));
                1
            }
        }
    }
}

impl To {
    /// A number that all items of one receiver share.
    fn spread(&self) -> usize {
        match *self {
            Self::Grain { grain, .. } | Self::Timers(grain) | Self::Release(grain) => {
                (grain.0.wrapping_mul(0x9E37_79B1) >> 16) as usize
            }
            Self::Host { subscriber } => subscriber as usize,
            Self::Key { .. } | Self::Absent { .. } | Self::Transaction | Self::Nobody => 0,
        }
    }
}
