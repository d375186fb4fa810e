//! Hands calls to this node's grains.

use std::time::Instant;

use futures::FutureExt;
use warpgrain_bridge::resident::{Cause, Sender};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Served;
use crate::cluster::Node;
use crate::cluster::wire::{Kind, Outcomes, Run};
use crate::host::{Deadline, Origin, RequestContext, Waits};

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

    fn call_hosts(
        &self,
        run: &Run<'_>,
        deadline: Deadline,
        cause: Option<&Cause>,
    ) -> Result<Served, CallError> {
        let (callee, terms) = (run.callee.clone(), &run.batch.terms);
        let (host, method) = self.catalog.find_host(&callee)?;
        let mut request = RequestContext::default();
        terms.request.iter().for_each(|(name, value)| request.insert(name, value));
        let waits = Waits { deadline, one_way: callee.one_way };
        let post = |(key, argument)| {
            let argument = method.argument.ok().and_then(|codec| (codec.decode)(argument));
            let argument =
                argument.ok_or_else(|| callee.mismatch("cannot read the argument as its type"))?;
            let (cause, request) = (cause.cloned(), request.clone());
            let origin = Origin { cause, request, filtered: terms.filtered, ..Origin::default() };
            let call = (host.post)(&self.hosts, method.info, key, argument, waits, origin);
            call.ok_or_else(|| callee.mismatch("cannot read the key as its type"))
        };
        let calls: Vec<_> = run.iter().map(post).collect();
        let codec = method.reply.ok().filter(|_| callee.reply.is_some() && !callee.one_way);
        Ok(Box::pin(async move {
            let mut outcomes = Outcomes::default();
            for call in calls {
                let reply = async { call?.payload().await }.await;
                let encode = |reply: crate::host::Payload| match codec {
                    Some(codec) => codec.to_bytes(&*reply, "reply"),
                    None => Ok::<_, CallErrorKind>(Vec::new()),
                };
                let bytes = reply
                    .and_then(|it| encode(it).map_err(|kind| callee.error(kind, Outcome::Ran)));
                outcomes.push(bytes.as_deref().map_err(Clone::clone));
            }
            outcomes
        }))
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
