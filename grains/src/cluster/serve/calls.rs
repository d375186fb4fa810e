//! Hands calls to this node's grains.

use std::time::Instant;

use futures::FutureExt;
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Cause, Sender};

use super::Served;
use crate::cluster::Node;
use crate::cluster::wire::{Kind, Run};
use crate::host::Deadline;

impl Node {
    pub(super) fn call_here(
        &self,
        run: &Run<'_>,
        deadline: Deadline,
        sender: &Sender,
        cause: Option<&Cause>,
    ) -> Result<Served, CallError> {
        match run.callee.kind {
            Kind::Resident => self.call_residents(run, &within(sender, deadline, cause)),
            Kind::Host => self.call_hosts(run, deadline, cause),
        }
    }

    fn call_residents(&self, run: &Run<'_>, sender: &Sender) -> Result<Served, CallError> {
        let (number, program) = (self.catalog.find_resident(run.callee)?, &self.catalog.program);
        let handler = &program.methods[number].handler;
        let sizes = (program.grain_of(number).grain.key.size, handler.argument.size);
        if run.iter().any(|(key, argument)| (key.len(), argument.len()) != sizes) {
            return Err(run.callee.mismatch("has other sizes for the key or the argument"));
        }
        let (first, count, one_way) = (run.messages.start, run.messages.len(), run.callee.one_way);
        let sent =
            sender.call_with_bytes(number, one_way, count, |at| run.batch.message(first + at));
        let size = if one_way { 0 } else { handler.reply.size };
        let kept = if run.callee.reply.is_some() { size } else { 0 };
        let gather = move |replies: warpgrain_bridge::resident::Replies<()>| {
            (0..count).map(|at| replies.bytes(at, size).map(|reply| &reply[..kept])).collect()
        };
        Ok(sent.map(gather).boxed())
    }
}

/// The same sender, for the time that is left.
pub fn within(sender: &Sender, deadline: Deadline, cause: Option<&Cause>) -> Sender {
    let sender = sender.clone().with_timeout(deadline.at.saturating_duration_since(Instant::now()));
    match cause {
        Some(cause) => sender.with_cause(cause),
        None => sender,
    }
}
