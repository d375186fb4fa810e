//! Running items in order, by the rules that `run.cuh` explains.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use warpgrain_kernels::grain::{Clock, Handler};
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Cell, Header, words_for};
use warpgrain_kernels::runtime::limits::MAX_MESSAGE_BYTES;

use super::grains::Address;
use super::sends::{Stage, Staging};
use super::tile::{Item, Tile, To};
use super::timers::time_of_tick;
use crate::CallErrorKind;
use crate::resident::batch::Run;
use crate::resident::executor::event::{self, Body};
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::routing::version::{SharedTables, Version};

/// Memory that turns use one after the other.
pub(super) struct Scratch {
    pub stage: Stage,
    pub reply: [Cell; words_for(MAX_MESSAGE_BYTES).div_ceil(CELL_WORDS)],
    pub backup: Vec<u8>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { stage: Stage::default(), reply: [Cell::default(); _], backup: Vec::new() }
    }
}

impl Scratch {
    /// For one thread's part in one phase of a step.
    pub(super) fn for_step() -> Self {
        Self { stage: Stage::with_reserves(), ..Self::default() }
    }
}

pub(super) struct Runner<'a> {
    pub tile: &'a Tile<'a>,
    pub scratch: &'a mut Scratch,
    /// What turns see, which may be newer than what the tile was routed by.
    pub routing: Cow<'a, Version>,
    /// A grain type, and its turns that the machine has not been told of.
    turns: (usize, u64),
}

/// Why a turn did not commit.
pub(super) enum Verdict {
    Blocked,
    Failed(Box<CallErrorKind>),
}

impl Verdict {
    /// One of the runtime's own.
    pub(super) fn of(verdict: u32) -> Self {
        match verdict {
            cell::BLOCKED => Self::Blocked,
            _ => Self::Failed(Box::new(event::refusal(verdict))),
        }
    }
}

/// The present routing, if `own` is older. Building one on the CPU cannot fail.
#[inline]
pub(super) fn newer_routing(hub: &Arc<Hub>, own: &Version) -> Option<Version> {
    (hub.routing.version() != own.version).then(|| hub.routing.current(hub.bridge()).ok())?
}

impl<'a> Runner<'a> {
    #[inline]
    pub(super) fn new(tile: &'a Tile<'a>, scratch: &'a mut Scratch) -> Self {
        Self { tile, scratch, routing: Cow::Borrowed(tile.routing), turns: (0, 0) }
    }

    #[inline]
    pub(super) fn run<'i>(mut self, items: impl Iterator<Item = &'i Item>) {
        let (tile, grains) = (self.tile, self.tile.grains);
        for item in items {
            let (header, words) = tile.message(item);
            match item.to {
                To::Grain { method, argument, grain } => {
                    let (method, argument) = (usize::from(method), &words[argument.into()..]);
                    let address = (tile.hub.program.methods[method].grain, grain);
                    grains[address.0].with_state(grain, |state| {
                        self.offer(item, header, address, method, state, argument);
                    });
                }
                To::Absent { .. } => tile.report_absent(item),
                To::Transaction => self.transact(item),
                To::Release(grain) => {
                    let table = &grains[header.target as usize];
                    let forgotten = words[table.shape.key_words] * cell::ONE_STASHED;
                    table.with_state(grain, |_| {
                        let status = table.status(grain);
                        status.store((status.load(Relaxed) & !cell::STUCK) - forgotten, Release);
                    });
                }
                To::Timers(grain) => {
                    let address = (header.target as usize, grain);
                    grains[address.0].with_state(grain, |state| {
                        self.tick(header, address, time_of_tick(words), state)
                    });
                }
                To::Host { subscriber } => {
                    tile.report(
                        item,
                        Body::Delivered {
                            topic: header.target,
                            subscriber,
                            message: words,
                            asked: header.kind == cell::ASK,
                        },
                    );
                }

                To::Key { .. } | To::Nobody => {}
            }
        }
    }

    /// Fires a grain's timers that are due, unless it is stashed.
    fn tick(&mut self, header: Header, address: Address, time: (Clock, u64), state: &mut [u8]) {
        let table = &self.tile.grains[address.0];
        let before = table.status(address.1).load(Relaxed);
        let (mut status, noted) = (before, self.dues(address.0, state, before));
        if status < cell::GONE {
            self.fire_timers(header, address, time, state, &mut status);
        }
        self.note_dues(address, self.dues(address.0, state, status), noted, Some(time.0));
        table.status(address.1).store(status, Release);
        table.note_change(address.1, before, status);
    }

    /// Readies a grain that is not plain for a message: starts it anew if it has gone, and fires the timers
    /// that come before an event. Returns whether the message can run.
    fn prepare(
        &mut self,
        header: Header,
        address: Address,
        (method, argument): (usize, &[u32]),
        state: &mut [u8],
        status: &mut u32,
    ) -> bool {
        let hub = self.tile.hub;
        let ended = if hub.program.grains[address.0].restarts_in_place { cell::GONE } else { 0 };
        *status &= !ended;
        let time = hub.program.methods[method].takes_event.then(|| words::load::<u64>(argument));
        let time = time.filter(|&time| time < hub.agenda.horizon(address.0));
        let is_ready = time.is_none_or(|time| {
            self.fire_timers(header, address, (Clock::Event, time), state, status)
        });
        *status &= !ended;
        is_ready && *status & cell::GONE == 0
    }

    /// Runs a message's turn, or hands the message to the host if its grain is stashed.
    #[inline]
    fn offer(
        &mut self,
        item: &Item,
        header: Header,
        address: Address,
        method: usize,
        state: &mut [u8],
        argument: &[u32],
    ) {
        let (tile, table) = (self.tile, &self.tile.grains[address.0]);
        if header.kind == cell::SWEEP && table.status(address.1).load(Relaxed) & cell::GONE != 0 {
            return;
        }
        let (key, handler) = (table.key(address.1), &tile.hub.program.methods[method].handler);
        let argument = &argument[..words_for(handler.argument.size)];
        match self.visit(header, address, (method, argument), state, true) {
            Ok(()) => self.answer(item, header, key, words_for(handler.reply.size)),
            Err(Verdict::Failed(kind)) => tile.report(
                item,
                Body::Failed { method, message: &[key, argument].concat(), kind: *kind },
            ),
            Err(Verdict::Blocked) if header.kind == cell::REPLAY => {
                tile.answering[item.message as usize].late.store(cell::BLOCKED, Relaxed);
            }
            Err(Verdict::Blocked) => tile.report(
                item,
                Body::Stashed { method, message: &[key, argument].concat(), absent: 0 },
            ),
        }
    }

    /// Runs a message's turn unless it has to wait, and then counts it as stashed if the caller `stashes` it.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        header: Header,
        address: Address,
        (method, argument): (usize, &[u32]),
        state: &mut [u8],
        stashes: bool,
    ) -> Result<(), Verdict> {
        let (tile, table) = (self.tile, &self.tile.grains[address.0]);
        let (key, before) = (table.key(address.1), table.status(address.1).load(Relaxed));
        let (mut status, replay) = (before | cell::TOUCHED, header.kind == cell::REPLAY);
        let mut waits =
            if replay { status & cell::STUCK != 0 } else { status >= cell::ONE_STASHED };
        let mut noted = [u64::MAX; 2];
        if !table.is_plain {
            if before & cell::FRESH == 0 {
                noted = self.dues(address.0, state, before);
            }
            waits = waits || !self.prepare(header, address, (method, argument), state, &mut status);
        }
        let handler = &tile.hub.program.methods[method].handler;
        let verdict = match waits {
            true => Err(Verdict::Blocked),
            false => {
                self.take_turn(header.tags(), address, handler, (key, argument), state, &mut status)
            }
        };
        match (replay, matches!(verdict, Err(Verdict::Blocked))) {
            (true, true) => status |= cell::STUCK,
            (true, false) => status -= cell::ONE_STASHED,
            (false, true) if stashes => status += cell::ONE_STASHED,
            (false, _) => {}
        }
        if !table.is_plain {
            self.note_dues(address, self.dues(address.0, state, status), noted, None);
        }
        if status != before {
            table.status(address.1).store(status, Release);
            table.note_change(address.1, before, status);
        }
        verdict
    }

    /// Leaves the reply in [`Self::reply_cells`]. A change makes `status` dirty.
    #[inline(always)]
    pub(super) fn take_turn(
        &mut self,
        tags: [u32; 2],
        address: Address,
        handler: &Handler,
        (key, argument): (&[u32], &[u32]),
        state: &mut [u8],
        status: &mut u32,
    ) -> Result<(), Verdict> {
        let (tile, program) = (self.tile, &*self.tile.hub.program);
        self.prepare_for(address.0);
        let Scratch { stage, reply, backup } = &mut *self.scratch;
        let watched = !handler.read_only && *status & cell::DIRTY == 0;
        if program.sends || watched {
            state.clone_into(backup);
        }
        let mut world = Staging::new(tile, (address.0, key), tags, stage);
        let tables = SharedTables { program, tables: &self.routing.tables, boards: tile.boards };
        let (argument, reply) = (bytemuck::cast_slice(argument), bytemuck::cast_slice_mut(reply));
        let ran = (handler.run)(state, argument, reply, &mut world, &tables);
        self.turns.1 += 1;
        ran.map_err(|fault| Verdict::Failed(Box::new(CallErrorKind::Failed(fault))))?;
        world.offer_reply(reply);
        let mut after = *status;
        if watched && (after & cell::FRESH != 0 || state != &backup[..]) {
            after = after & !cell::FRESH | cell::DIRTY;
        }
        let deletes = world.deletes;
        if world.is_empty() && !deletes {
            *status = after;
            return Ok(());
        }

        let header = Header::from_tags(tags);
        let sent = if world.is_empty() { Ok(()) } else { world.commit(&self.routing) };
        sent.map_err(|verdict| {
            self.turns.1 -= 1;
            if program.sends {
                state.copy_from_slice(backup);
            }
            Verdict::of(verdict)
        })?;
        if deletes {
            state.copy_from_slice(&tile.grains[address.0].default_state);
            after = after & !cell::FRESH | cell::GONE | cell::DIRTY;
            tile.hub.deletions.add(tile.hub, address.0, Run::one(header.generation, 0, key));
        }
        *status = after;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn prepare_for(&mut self, grain: usize) {
        if self.tile.hub.routing.version() != self.routing.version || self.turns.0 != grain {
            self.catch_up(grain);
        }
    }

    /// Counts a turn that a transaction has taken.
    pub(super) fn count_turn(&mut self, grain: usize) {
        self.prepare_for(grain);
        self.turns.1 += 1;
    }

    /// Takes the present routing, and goes on counting the turns of this type.
    #[inline(never)]
    fn catch_up(&mut self, grain: usize) {
        if let Some(newer) = newer_routing(self.tile.hub, &self.routing) {
            self.routing = Cow::Owned(newer);
        }
        self.tile.machine.turns.add(std::mem::replace(&mut self.turns, (grain, 0)));
    }

    /// The last turn's reply, followed by words of no meaning.
    #[inline]
    pub(super) fn reply_cells(&self) -> &[Cell] {
        &self.scratch.reply
    }

    /// Gives a turn's reply, of so many words, to whoever waits for it.
    #[inline]
    fn answer(&self, item: &Item, header: Header, key: &[u32], words: usize) {
        let (tile, message) = (self.tile, item.message as usize);
        let reply = &self.reply_cells().as_flattened()[..words];
        match header.kind {
            cell::CALL | cell::REPLAY => tile.reply(message, reply),
            cell::ASK if tile.answering[message].items == 1 => tile.reply(message, reply),
            cell::ASK => tile.report(item, Body::Replied { reply }),
            cell::SWEEP if header.flags & cell::GATHER != 0 => {
                let request = tile.message(item).1;
                let units = (key.len() + reply.len()).div_ceil(3).max(1);
                let entry = (request[cell::SWEEP_WINDOW as usize] + item.number) as usize;
                let mut words = key.iter().chain(reply).map(|&word| u64::from(word));
                let mut next = || words.next().unwrap_or(0);
                for [low, high] in &tile.machine.window().as_chunks().0[entry * units..][..units] {
                    low.store(
                        u64::from(request[cell::SWEEP_STAMP as usize]) | next() << 32,
                        Relaxed,
                    );
                    high.store(next() | next() << 32, Relaxed);
                }
            }
            _ => {}
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.tile.machine.turns.add(self.turns);
    }
}
