//! The places of [holds](crate::resident::Hold) in their grains' lines.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::line::Waiting;
use super::{Grain, Stash};
use crate::CallErrorKind;
use crate::resident::hub::Hub;

/// What has become of a hold's claim on each of its grains.
pub(crate) struct Claims {
    pub grains: Vec<Grain>,
    state: Mutex<State>,
    pub decided: Notify,
}

struct State {
    /// Those of its places in the lines, once it has them.
    numbers: Vec<u64>,
    verdicts: Vec<Option<Result<(), CallErrorKind>>>,
    open: usize,
}

impl Claims {
    /// The grains must all differ.
    pub(crate) fn new(grains: Vec<Grain>) -> Arc<Self> {
        let state =
            State { numbers: Vec::new(), verdicts: vec![None; grains.len()], open: grains.len() };
        Arc::new(Self { grains, state: Mutex::new(state), decided: Notify::new() })
    }

    pub(super) fn decide(&self, place: usize, verdict: Result<(), CallErrorKind>) {
        let mut state = self.state.lock();
        state.verdicts[place] = Some(verdict);
        state.open -= 1;
        if state.open == 0 {
            self.decided.notify_waiters();
        }
    }

    pub(crate) fn are_decided(&self) -> bool {
        self.state.lock().open == 0
    }

    /// For each grain, whether the hold has it or never will, if that is known.
    pub(crate) fn verdicts(&self) -> Vec<Option<Result<(), CallErrorKind>>> {
        self.state.lock().verdicts.clone()
    }
}

impl Stash {
    /// For a pause in which the device has counted one more message for each grain that `is_here`. A grain for
    /// which nothing waits is held at once.
    pub(crate) fn add_hold(
        &self,
        hub: &Arc<Hub>,
        claims: &Arc<Claims>,
        is_here: impl Fn(usize) -> bool,
    ) {
        let grains = &mut *self.grains.lock();
        let mut numbers = Vec::with_capacity(claims.grains.len());
        for (place, grain) in claims.grains.iter().enumerate() {
            let number = grains.next_number(&hub.program, 1);
            numbers.push(number);
            if is_here(place) && !grains.lines.contains_key(grain) {
                grains.lines.entry(grain.clone()).or_default().holder = Some(number);
                claims.decide(place, Ok(()));
                continue;
            }
            let waiting = Waiting::Hold(number, claims.clone(), place);
            if grains.join(grain.clone(), (1, waiting), (!is_here(place)).then_some(number), true) {
                hub.state.wanted.notify_one();
            }
        }
        claims.state.lock().numbers = numbers;
        self.replay_due(hub, grains);
    }

    /// Lets the grains of a hold go on.
    pub(crate) fn end_hold(&self, hub: &Arc<Hub>, claims: &Claims) {
        let numbers = std::mem::take(&mut claims.state.lock().numbers);
        let grains = &mut *self.grains.lock();
        for (grain, number) in claims.grains.iter().zip(numbers) {
            let Some(line) = grains.lines.get_mut(grain) else { continue };
            match line.holder.take_if(|holder| *holder == number) {
                Some(_) => line.forgotten += 1,
                None => line.withdraw(1, number),
            }
            grains.wake(grain.clone());
        }
        self.replay_due(hub, grains);
    }
}
