//! Firing a grain's timers, by the rules of `take_turn.cuh`.

use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::cell::{self, Header, words_for};
use warpgrain_kernels::runtime::timers::earliest;

use super::grains::Address;
use super::run::{Runner, Verdict};
use crate::resident::executor::event::{self, Body, Event};
use crate::resident::memory::words;
use crate::resident::sending::sent_flags;

/// The clock and the time of a `TICK`.
pub(super) fn time_of_tick(words: &[u32]) -> (Clock, u64) {
    let clock = words[cell::TICK_MODE as usize] & cell::EVENT_CLOCK;
    (Clock::ALL[clock as usize], words::load(&words[cell::TICK_TIME as usize..]))
}

impl Runner<'_> {
    /// When a grain's first timer of each clock is due.
    #[inline]
    pub(super) fn dues(&self, grain: usize, state: &[u8], status: u32) -> [u64; 2] {
        let timers = &self.tile.hub.program.grains[grain].timers;
        Clock::ALL.map(|clock| {
            if status & cell::GONE == 0 { earliest(timers, clock, state) } else { u64::MAX }
        })
    }

    /// Notes those that are earlier than `noted`, and that of a clock that has `ticked`.
    #[inline]
    pub(super) fn note_dues(
        &self,
        address: Address,
        dues: [u64; 2],
        noted: [u64; 2],
        ticked: Option<Clock>,
    ) {
        for (clock, due) in Clock::ALL.into_iter().zip(dues) {
            if (ticked == Some(clock) || due < noted[clock as usize])
                && let Some(group) =
                    self.tile.grains[address.0].dues[clock as usize].note(address.1.0, due)
            {
                self.tile.hub.agenda.note(address.0, clock, group, due);
            }
        }
    }

    /// Runs a clock's timers that are due by `time`, in order. Returns whether none is left.
    pub(super) fn fire_timers(
        &mut self,
        header: Header,
        address: Address,
        (clock, time): (Clock, u64),
        state: &mut [u8],
        status: &mut u32,
    ) -> bool {
        let (hub, key) = (self.tile.hub, self.tile.grains[address.0].key(address.1));
        let tags = Header { flags: header.flags | cell::ONE_WAY, ..header }.tags();
        for _ in 0..=cell::FIRED_AT_ONCE {
            let timers = hub.program.grains[address.0].timers.iter().filter(|it| it.clock == clock);
            let first = timers.map(|timer| (timer.due(state), timer)).min_by_key(|(due, _)| *due);
            let is_due = |due: u64| due <= time && due < u64::MAX && *status & cell::GONE == 0;
            let Some((due, timer)) = first.filter(|(due, _)| is_due(*due)) else { return true };
            let (method, handler) = (timer.method, &hub.program.methods[timer.method].handler);
            let argument = &[due as u32, (due >> 32) as u32][..words_for(handler.argument.size)];
            timer.set(state, u64::MAX);
            match self.take_turn(tags, address, handler, (key, argument), state, status) {
                Ok(()) => {}
                Err(Verdict::Blocked) => {
                    timer.set(state, due);
                    return false;
                }
                Err(Verdict::Failed(kind)) => {
                    let body =
                        Body::Failed { method, message: &[key, argument].concat(), kind: *kind };
                    let flags = sent_flags(&hub.plan, address.0, header.flags);
                    event::handle(
                        hub,
                        Event { generation: header.generation, flags, origin: None, body },
                    );
                }
            }
            *status = *status & !cell::FRESH | cell::DIRTY | cell::TOUCHED;
        }
        false
    }
}
