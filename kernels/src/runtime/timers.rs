//! Where a grain type has its timers, and which methods take events. `timers.cuh` says how a device
//! finds the timers that are due.

use std::any::type_name;

use super::cell::TIMER_GROUP;
use super::program::{GrainEntry, Program, ProgramError};
use crate::grain::{Clock, Event, EventTimer, WallTimer};
use crate::ir::Type;

/// One timer of a grain type.
#[derive(Clone, Copy, Debug)]
pub struct TimerEntry {
    /// The number of its method.
    pub method: usize,
    /// Where it is in the state: the due time, with every bit flipped.
    pub at: usize,
    /// What it goes by.
    pub clock: Clock,
}

impl TimerEntry {
    /// When it is due in this state, or `u64::MAX`.
    #[inline]
    pub fn due(&self, state: &[u8]) -> u64 {
        !bytemuck::pod_read_unaligned::<u64>(&state[self.at..][..8])
    }

    /// Makes it due then, or never with `u64::MAX`.
    #[inline]
    pub fn set(&self, state: &mut [u8], due: u64) {
        state[self.at..][..8].copy_from_slice(bytemuck::bytes_of(&!due));
    }
}

impl GrainEntry {
    /// Whether it has a timer that goes by this clock.
    #[inline]
    pub fn has_clock(&self, clock: Clock) -> bool {
        self.timers.iter().any(|timer| timer.clock == clock)
    }

    /// Whether it has event timers, or takes events.
    pub fn has_event_time(&self) -> bool {
        self.takes_events || self.has_clock(Clock::Event)
    }

    /// How many clocks its timers go by.
    pub(super) fn clocks(&self) -> usize {
        Clock::ALL.into_iter().filter(|&clock| self.has_clock(clock)).count()
    }

    /// The words of 64 bits in which a table of so many grains keeps their due times.
    pub fn due_words(&self, capacity: usize) -> usize {
        self.clocks() * (capacity + capacity.div_ceil(TIMER_GROUP as usize))
    }
}

/// When the first of the timers that go by a clock is due in this state, or `u64::MAX`.
#[inline]
pub fn earliest(timers: &[TimerEntry], clock: Clock, state: &[u8]) -> u64 {
    timers.iter().filter(|it| it.clock == clock).map(|it| it.due(state)).min().unwrap_or(u64::MAX)
}

impl Program {
    /// Whether any type has timers, or takes events.
    pub fn keeps_time(&self) -> bool {
        self.grains.iter().any(|entry| entry.takes_events || !entry.timers.is_empty())
    }

    pub(super) fn find_timers(&mut self) -> Result<(), ProgramError> {
        let event = type_name::<Event<()>>().strip_suffix("()>").expect("that is the parameter");
        for method in 0..self.methods.len() {
            let (handler, grain) =
                (self.methods[method].handler.clone(), self.methods[method].grain);
            let has_event =
                || count(&(handler.argument.layout)(), &|path| path.starts_with(event)) > 0;
            if self.transaction(method).is_some() && has_event() {
                return Err(self.misuse(method, "is a transaction, which cannot wait for an `Event`'s time; send the event to a grain, which starts the transaction"));
            } else if handler.argument.name.starts_with(event) {
                if handler.reply.size > 0 {
                    return Err(self.misuse(method, "takes an `Event`, which waits for its time, so it cannot reply; publish the result"));
                }
                (self.methods[method].takes_event, self.grains[grain].takes_events) = (true, true);
            } else if has_event() {
                return Err(self.misuse(method, "takes more than its `Event`, which would then not wait for its time; put the rest into the event's value"));
            }
            let Some((name, clock)) = handler.timer else { continue };
            let state = (self.grains[grain].grain.state.layout)();
            let field = state.fields().iter().find(|field| field.name == name);
            let at = field.expect("the macro has checked the field").offset;
            if self.grains[grain].timers.iter().any(|other| other.at == at) {
                return Err(self.misuse(
                    method,
                    "is the second method of its timer; give it a field of its own",
                ));
            }
            self.grains[grain].timers.push(TimerEntry { method, at, clock });
        }
        for GrainEntry { grain, timers, .. } in &mut self.grains {
            timers.sort_by_key(|timer| timer.at);
            let is_timer =
                |path: &str| [type_name::<WallTimer>(), type_name::<EventTimer>()].contains(&path);
            if count(&(grain.state.layout)(), &is_timer) > timers.len() {
                let problem = "has a timer that would never fire; make each a field of the state itself, and mark its method `#[timer(field)]`";
                return Err(ProgramError::Misuse { what: grain.name.to_owned(), problem });
            }
        }
        Ok(())
    }
}

/// How many times a type names one whose path is chosen, at any depth.
fn count(ty: &Type, is_chosen: &dyn Fn(&str) -> bool) -> usize {
    match ty {
        _ if is_chosen(ty.path()) => 1,
        Type::Array(element, _) => count(element, is_chosen),
        Type::Enum(of) => of.variants.iter().map(|variant| count(&variant.fields, is_chosen)).sum(),
        _ => ty.fields().iter().map(|field| count(&field.ty, is_chosen)).sum(),
    }
}
