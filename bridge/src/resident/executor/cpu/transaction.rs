//! Running a transaction, by the rules of `transaction.cuh`.

use std::sync::atomic::Ordering::{Relaxed, Release};

use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell::{self, Header, words_for};
use warpgrain_kernels::runtime::limits::MAX_PARTICIPANTS;
use warpgrain_kernels::runtime::{Participant, TransactionEntry};

use super::grains::{Address, Locked};
use super::run::{Runner, Scratch, Verdict};
use super::sends::Staging;
use super::tile::Item;
use crate::CallErrorKind;
use crate::resident::executor::event::Body;
use crate::resident::routing::version::SharedTables;

/// One grain, while a transaction has it.
struct Taken<'a> {
    address: Address,
    locked: Locked<'a>,
    before: u32,
    status: u32,
    noted: [u64; 2],
}

type Addresses = SmallVec<[Address; MAX_PARTICIPANTS]>;

impl<'a> Runner<'a> {
    pub(super) fn transact(&mut self, item: &Item) {
        let (tile, program) = (self.tile, &*self.tile.hub.program);
        tile.prefetch_transactions(item.message as usize);
        let (header, words) = tile.message(item);
        let (method, replay) = (header.target as usize, header.kind == cell::REPLAY);
        let (entry, handler) =
            (program.transaction(method).expect("it is one"), &program.methods[method].handler);
        let message = &words[..entry.participants[0].key_words + words_for(handler.argument.size)];
        if entry.repeats_grain(message) {
            return tile
                .report(item, Body::Failed { method, message, kind: CallErrorKind::SameGrain });
        } else if !tile.hub.owns(method, message) {
            return tile.report(item, Body::Stashed { method, message, absent: u32::MAX });
        }

        let (mut addresses, mut absent) = (Addresses::new(), 0);
        for (place, participant) in entry.participants.iter().enumerate() {
            let (table, key) = (&tile.grains[participant.grain], participant.key(message));
            match table.receiver(key, table.hash(key)) {
                Some(record) => addresses.push((participant.grain, record.grain)),
                None => absent |= 1 << place,
            }
        }
        let mut in_order = addresses.clone();
        in_order.sort_unstable();
        in_order.dedup();
        let mut taken: SmallVec<[Taken<'a>; MAX_PARTICIPANTS]> =
            in_order.into_iter().map(|it| self.take(it)).collect();

        let must_wait = |it: &Taken<'_>| {
            if replay {
                it.status & (cell::STUCK | cell::GONE) != 0
            } else {
                it.status >= cell::GONE
            }
        };
        let verdict = match absent != 0 || taken.iter().any(must_wait) {
            true => Err(Verdict::Blocked),
            false => self.run_function(header, (entry, message), &addresses, &mut taken),
        };
        let is_blocked = matches!(verdict, Err(Verdict::Blocked));
        match verdict {
            Ok(()) => tile.reply(
                item.message as usize,
                &self.reply_cells().as_flattened()[..words_for(handler.reply.size)],
            ),
            Err(Verdict::Failed(kind)) => {
                tile.report(item, Body::Failed { method, message, kind: *kind })
            }
            Err(Verdict::Blocked) if replay => {
                tile.answering[item.message as usize].late.store(cell::BLOCKED, Relaxed)
            }
            Err(Verdict::Blocked) => tile.report(item, Body::Stashed { method, message, absent }),
        }
        for Taken { address, locked, before, status, noted } in &mut taken {
            let table = &tile.grains[address.0];
            let status = match (is_blocked, replay) {
                (true, true) => *status | cell::STUCK,
                (true, false) => *status + cell::ONE_STASHED,
                (false, true) => *status - cell::ONE_STASHED,
                (false, false) => *status,
            };
            if !table.is_plain {
                self.note_dues(
                    *address,
                    self.dues(address.0, locked.state(), status),
                    *noted,
                    None,
                );
            }
            table.status(address.1).store(status, Release);
            table.note_change(address.1, *before, status);
            if !is_blocked {
                self.count_turn(address.0);
            }
        }
    }

    fn take(&self, address: Address) -> Taken<'a> {
        let (tile, table) = (self.tile, &self.tile.grains[address.0]);
        let mut locked = table.record(address.1).lock();
        let before = table.status(address.1).load(Relaxed);
        let ended =
            if tile.hub.program.grains[address.0].restarts_in_place { cell::GONE } else { 0 };
        let is_noted = !table.is_plain && before & cell::FRESH == 0;
        let noted =
            if is_noted { self.dues(address.0, locked.state(), before) } else { [u64::MAX; 2] };
        Taken { address, locked, before, status: (before | cell::TOUCHED) & !ended, noted }
    }

    /// Runs the function on copies of the states, and keeps those once its messages are sent.
    fn run_function(
        &mut self,
        header: Header,
        (entry, message): (&TransactionEntry, &[u32]),
        addresses: &[Address],
        taken: &mut [Taken<'_>],
    ) -> Result<(), Verdict> {
        let (tile, program) = (self.tile, &*self.tile.hub.program);
        self.prepare_for(addresses[0].0);
        let Scratch { stage, reply, backup: copies } = &mut *self.scratch;
        let find = |taken: &[Taken<'_>], place: usize| {
            taken.iter().position(|it| it.address == addresses[place]).expect("all are taken")
        };
        copies.resize(entry.transaction.states.size, 0);
        for (place, Participant { state_at, .. }) in entry.participants.iter().enumerate() {
            let state = taken[find(taken, place)].locked.state();
            copies[*state_at..][..state.len()].copy_from_slice(state);
        }

        let (key, argument) = message.split_at(entry.participants[0].key_words);
        let (mut world, reply) = (
            Staging::new(tile, (addresses[0].0, key), header.tags(), stage),
            bytemuck::cast_slice_mut(reply),
        );
        let tables = SharedTables { program, tables: &self.routing.tables, boards: &[] };
        let run = program.methods[header.target as usize].handler.run;
        let ran = run(copies, bytemuck::cast_slice(argument), reply, &mut world, &tables);
        ran.map_err(|fault| Verdict::Failed(Box::new(CallErrorKind::Failed(fault))))?;
        if entry.refuses(reply) {
            return Ok(());
        }
        if !world.is_empty() {
            world.commit(&self.routing).map_err(Verdict::of)?;
        }
        for (place, participant) in
            entry.participants.iter().enumerate().filter(|(_, it)| it.writes)
        {
            let Taken { locked, status, .. } = &mut taken[find(taken, place)];
            let state = locked.state();
            let copy = &copies[participant.state_at..][..state.len()];
            if *status & cell::FRESH != 0 || state != copy {
                *status = *status & !cell::FRESH | cell::DIRTY;
                state.copy_from_slice(copy);
            }
        }
        Ok(())
    }
}
