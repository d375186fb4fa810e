//! Hands calls to this node's grains.

use std::time::Instant;

use futures::FutureExt;
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Cause, Sender};

use super::Served;
use crate::cluster::Node;
use crate::cluster::wire::{Kind, Outcomes, Run};
use crate::host::{Deadline, Origin};
use crate::outbox::HostMessage;
use warpgrain_bridge::Outcome;
use warpgrain_bridge::resident::{self, Durability, Injection, To};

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

    /// Takes over messages that have been accepted on another node.
    pub(super) fn accept_here(
        &self,
        run: &Run<'_>,
        cause: Option<&Cause>,
    ) -> Result<Served, CallError> {
        let (outbox, runtime, count) =
            (self.outbox(), &self.hosts.site.runtime, run.messages.len());
        let cause = cause.cloned().unwrap_or_else(|| runtime.cause());
        let through = move || (0..count).map(|_| Ok([])).collect();
        if run.callee.kind == Kind::Resident {
            let (number, (key_size, argument_size)) = self.resident_method(run)?;
            let bytes = run
                .iter()
                .flat_map(|(key, argument)| key.iter().chain(argument))
                .copied()
                .collect();
            let batches = vec![resident::Batch {
                to: To::Method(number),
                count,
                key_size,
                argument_size,
                bytes,
            }];
            let injection = Injection {
                batches,
                receipt: None,
                recovered: false,
                from: Durability::Volatile,
                cause,
            };
            let (taken, callee) = (runtime.inject(injection).taken, run.callee.clone());
            let lost = move |kind| Outcomes::failed(count, callee.error(kind, Outcome::MayHaveRun));
            return Ok(taken.map(move |taken| taken.map_or_else(lost, |()| through())).boxed());
        }
        let (host, method) = self.catalog.find_host(run.callee)?;
        let method = outbox
            .receivers
            .method(host.id, method.info.index)
            .ok_or_else(|| run.callee.mismatch("lacks this method"))?;
        let message = |(key, argument): (&[u8], &[u8])| {
            let passage = Some(crate::host::Passage {
                call: 0,
                has_reply: false,
                was_decoded: true,
                claims: false,
            });
            let origin = Origin {
                cause: Some(cause.clone()),
                is_accepted: true,
                passage,
                ..Origin::default()
            };
            let argument = method.decode(argument).filter(|_| method.knows_key(key))?;
            Some(HostMessage { method: method.clone(), key: key.to_vec(), argument, origin })
        };
        let messages: Option<Vec<_>> = run.iter().map(message).collect();
        let messages =
            messages.ok_or_else(|| run.callee.mismatch("cannot read the key or the argument"))?;
        let rooms: Vec<_> =
            messages.into_iter().filter_map(|message| outbox.accept(message)).collect();
        Ok(futures::future::join_all(rooms).map(move |_| through()).boxed())
    }

    /// The number of a run's resident method, and the sizes of its key and argument.
    fn resident_method(&self, run: &Run<'_>) -> Result<(usize, (usize, usize)), CallError> {
        let (number, program) = (self.catalog.find_resident(run.callee)?, &self.catalog.program);
        let sizes = (
            program.grain_of(number).grain.key.size,
            program.methods[number].handler.argument.size,
        );
        if run.iter().any(|(key, argument)| (key.len(), argument.len()) != sizes) {
            return Err(run.callee.mismatch("has other sizes for the key or the argument"));
        }
        Ok((number, sizes))
    }

    fn call_residents(&self, run: &Run<'_>, sender: &Sender) -> Result<Served, CallError> {
        let (number, _) = self.resident_method(run)?;
        let handler = &self.catalog.program.methods[number].handler;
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
