//! Finds turns that wait for each other, so that a call cycle fails at once.
//!
//! A running turn waits for the messages whose futures it has polled; a queued message waits for
//! the running turns of its grain. A cycle is closed when a turn begins to wait, so that is when
//! we search. Each turn records its wait before it looks, so of two that close a cycle together at
//! least one sees it. This also finds two grains that call each other for different callers.

use std::collections::HashSet;
use std::sync::Arc;

use warpgrain_bridge::CallErrorKind;

use super::ticket::{Stage, Ticket};
use crate::limits::CYCLE_SEARCH;

/// A ticket on the way, and whether its turn was running when we looked.
struct Step {
    ticket: Arc<Ticket>,
    running: bool,
    from: Option<usize>,
}

/// Notes that `turn` waits for `message`. If that closes a cycle, fails one message in it.
pub(super) fn wait(turn: &Arc<Ticket>, message: &Arc<Ticket>) {
    if !turn.wait_for(message) {
        return;
    }
    let Some(cycle) = find(turn, message) else { return };
    // We saw the tickets at different times. They only move forward, so if none has moved since,
    // there was a moment when all of them waited.
    let unchanged = cycle.iter().enumerate().all(|(i, step)| {
        let awaited = cycle[(i + cycle.len() - 1) % cycle.len()].running;
        let stage = step.ticket.stage();
        stage != Stage::Over
            && step.running == (stage == Stage::Running)
            && (!awaited || step.ticket.holds_sender())
    });
    let Some(victim) = cycle.iter().position(|step| !step.running).filter(|_| unchanged) else {
        return;
    };
    // A one-way message needs only a place, and gets one beyond its mailbox's limit.
    if cycle.iter().any(|step| !step.running && step.ticket.spill()) {
        return;
    }
    let in_order = cycle[victim + 1..].iter().chain(&cycle[..=victim]);
    let path: Vec<_> = in_order.map(|step| step.ticket.to_string()).collect();
    cycle[victim].ticket.refuse(CallErrorKind::Cycle(path.join(" -> ")));
}

/// The tickets of a cycle, from `message` round to `turn`.
fn find(turn: &Arc<Ticket>, message: &Arc<Ticket>) -> Option<Vec<Step>> {
    let step = |ticket: Arc<Ticket>, from| {
        let running = ticket.stage() == Stage::Running;
        Step { ticket, running, from }
    };
    let mut steps = vec![step(message.clone(), None)];
    let mut seen = HashSet::new();
    let mut callers = None;
    let mut at = 0;
    while at < steps.len() {
        let Step { ticket, running, .. } = &steps[at];
        let room = CYCLE_SEARCH.saturating_sub(steps.len());
        let next = match running {
            true => ticket.awaits(room),
            false => ticket.mailbox.blockers(ticket, room),
        };
        for ticket in next {
            // Meeting any caller of `turn` is enough, however many other calls that one awaits.
            let callers = callers.get_or_insert_with(|| callers_of(turn));
            if let Some(met) = callers.iter().position(|caller| Arc::ptr_eq(caller, &ticket)) {
                let mut cycle = Vec::new();
                let mut back = Some(at);
                while let Some(index) = back {
                    back = steps[index].from;
                    cycle.push(steps.swap_remove(index));
                }
                cycle.reverse();
                let chain = callers.drain(..=met).rev();
                cycle.extend(chain.map(|ticket| Step { ticket, running: true, from: None }));
                return Some(cycle);
            }
            if seen.insert(Arc::as_ptr(&ticket)) {
                steps.push(step(ticket, Some(at)));
            }
        }
        at += 1;
    }
    None
}

/// `turn`, the turn that waits for it, and so on up the chain.
pub(super) fn callers_of(turn: &Arc<Ticket>) -> Vec<Arc<Ticket>> {
    std::iter::successors(Some(turn.clone()), |turn| turn.waiter()).take(CYCLE_SEARCH).collect()
}

/// The turn at the top of the chain of calls that `turn` is part of.
pub(super) fn entrance_of(turn: &Arc<Ticket>) -> Arc<Ticket> {
    callers_of(turn).pop().expect("the chain begins with the turn itself")
}
