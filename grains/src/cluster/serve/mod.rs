//! Runs the messages that only a node knows. The router has admitted them with the rest of their
//! batch, while the routes cannot change.
//!
//! A call is then in its grain's lane or mailbox, where it runs before its shard moves, or goes with it.
//! Anything else is an *errand*, a task that keeps its shards busy until it ends.

mod chores;
mod errands;
mod hosts;

use std::sync::Arc;

use warpgrain_bridge::CallError;

use super::Services;
use crate::router::{Admission, Run, Served, Verb};

pub fn run_errand(
    services: &Arc<Services>,
    run: &Run<'_>,
    admission: &Admission<'_>,
) -> Result<Served, CallError> {
    let node = &services.node;
    match run.callee.verb {
        Verb::Chore(_, chore) => Ok(chores::do_chore(services, chore, run, admission)),
        Verb::Remind => Ok(errands::change_reminders(node, run, admission)),
        Verb::Urge | Verb::CallerGone => hosts::take_remark(node, run),
        Verb::Claim => hosts::answer_claim(node, run, admission),
        _ => errands::edit_states(node, run, admission),
    }
}
