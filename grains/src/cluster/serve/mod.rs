//! Runs messages on this node, whether they are its own or another's.
//!
//! All of a batch is admitted at once, in order, while the routes cannot change. A call is then in
//! its grain's lane or mailbox, where it runs before its shard moves, or goes with it. Anything else
//! is an *errand*, a task that keeps its shards busy until it ends.

mod calls;
mod errands;
mod everyone;
mod hosts;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Cause, Sender};

pub use errands::append_grain;
pub use hosts::Posted;

use super::Node;
use super::route::Routes;
use super::wire::{Batch, Outcomes, Run, Verb};
use crate::host::Deadline;

/// The terms on which a batch is admitted.
pub struct Admission<'a> {
    pub routes: &'a Routes,
    pub deadline: Deadline,
    /// The one that all earlier messages from the same node went through.
    pub sender: &'a Sender,
    pub cause: Option<Cause>,
}

/// An outcome for each message.
pub type Served = BoxFuture<'static, Outcomes>;

impl Node {
    /// Every shard of the batch must be served here.
    pub fn serve(self: &Arc<Self>, batch: &Batch, admission: &Admission<'_>) -> Served {
        let serve = |run: Run<'_>| {
            let refuse = |error| ready(Outcomes::failed(run.messages.len(), error)).boxed();
            self.serve_run(&run, admission).unwrap_or_else(refuse)
        };
        let mut runs: Vec<_> = batch.runs().map(serve).collect();
        if runs.len() == 1 {
            return runs.remove(0);
        }
        Box::pin(async move {
            let mut outcomes = Outcomes::default();
            for run in runs {
                outcomes.append(run.await);
            }
            outcomes
        })
    }

    fn serve_run(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let Admission { deadline, sender, cause, .. } = admission;
        match run.callee.verb {
            Verb::Call => self.call_here(run, *deadline, sender, cause.as_ref()),
            Verb::Accept => self.accept_here(run, cause.as_ref()),
            Verb::CallAll => Ok(self.call_everyone(run, admission)),
            Verb::Chore(_, chore) => self.do_chore(chore, run, admission),
            Verb::Remind => Ok(self.change_reminders(run, admission)),
            Verb::Urge => self.urge_here(run),
            Verb::Claim => self.answer_claim(run, admission),
            _ => self.edit_states(run, admission),
        }
    }
}
