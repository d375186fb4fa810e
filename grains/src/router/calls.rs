//! Hands calls and one-way messages to this silo's grains.

use futures::FutureExt;
use warpgrain_bridge::resident::{self, Cause, Durability, Injection, Replies, Sender, To};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Callee, Outcomes, Router, Run, Served, Terms};
use crate::durable::outbox::{Claim, HostMessage, Origin, Passage, Place};
use crate::envelope::{Kind, RequestContext};
use crate::host::{Posted, Waits};
use crate::limits::LARGEST_VALUE;
use crate::time::Deadline;
use crate::value::Codec;

impl Router {
    pub(super) fn call(
        &self,
        run: &Run<'_>,
        deadline: Deadline,
        sender: &Sender,
        cause: Option<&Cause>,
    ) -> Result<Served, CallError> {
        if run.callee.address.kind == Kind::Host {
            // The outcomes of a batch have room for one claim.
            let claims = run.batch.terms.claims && run.batch.len() == 1;
            let terms = Terms { claims, ..run.batch.terms.clone() };
            let calls = self.post(run.callee, &terms, deadline, cause, run.iter())?;
            return self.gather_replies(run.callee, calls);
        }
        let mut sender = sender.clone().with_timeout(deadline.left());
        if let Some(cause) = cause {
            sender = sender.with_cause(cause);
        }
        if run.batch.terms.recovered {
            sender = sender.recovered();
        }
        let (number, _) = self.resident_method(run)?;
        let (first, count, one_way) = (run.messages.start, run.messages.len(), run.callee.one_way);
        let sent =
            sender.call_with_bytes(number, one_way, count, |at| run.batch.message(first + at));
        let size =
            if one_way { 0 } else { self.receivers().program.methods[number].handler.reply.size };
        let kept = if run.callee.reply.is_some() { size } else { 0 };
        let gather = move |replies: Replies<()>| {
            (0..count).map(|at| replies.bytes(at, size).map(|reply| &reply[..kept])).collect()
        };
        Ok(sent.map(gather).boxed())
    }

    /// Takes over messages that have been accepted.
    pub(super) fn accept(&self, run: &Run<'_>, cause: Option<&Cause>) -> Result<Served, CallError> {
        let (site, count, terms) = (&self.hosts.site, run.messages.len(), &run.batch.terms);
        let (cause, recovered) =
            (cause.cloned().unwrap_or_else(|| site.runtime.cause()), terms.recovered);
        let through = move || (0..count).map(|_| Ok([])).collect();
        if run.callee.address.kind == Kind::Resident {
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
            let injection =
                Injection { batches, receipt: None, recovered, from: Durability::Volatile, cause };
            let (taken, callee) = (site.runtime.inject(injection).taken, run.callee.clone());
            let lost = move |kind| Outcomes::failed(count, callee.error(kind, Outcome::MayHaveRun));
            return Ok(taken.map(move |taken| taken.map_or_else(lost, |()| through())).boxed());
        }
        let method = self.receivers().find(run.callee)?;
        let message = |(key, argument): (&[u8], &[u8])| {
            let origin = Origin {
                cause: Some(cause.clone()),
                is_accepted: true,
                published: terms.published.then_some(argument.len()),
                recovered,
                passage: Some(Passage {
                    call: 0,
                    has_reply: false,
                    was_decoded: true,
                    claims: false,
                }),
                ..Origin::default()
            };
            let argument = method.decode(argument).filter(|_| method.knows_key(key))?;
            Some(HostMessage { method: method.clone(), key: key.to_vec(), argument, origin })
        };
        let messages: Option<Vec<_>> = run.iter().map(message).collect();
        let messages =
            messages.ok_or_else(|| run.callee.mismatch("cannot read the key or the argument"))?;
        let rooms: Vec<_> =
            messages.into_iter().filter_map(|message| site.outbox.accept(message)).collect();
        Ok(futures::future::join_all(rooms).map(move |_| through()).boxed())
    }

    /// The number of a run's resident method, and the sizes of its key and argument.
    fn resident_method(&self, run: &Run<'_>) -> Result<(usize, (usize, usize)), CallError> {
        let Place::Resident { grain, number, argument_size } =
            self.receivers().find(run.callee)?.place
        else {
            unreachable!("an address says its kind")
        };
        let sizes = (grain.key.size, argument_size);
        if run.iter().any(|(key, argument)| (key.len(), argument.len()) != sizes) {
            return Err(run.callee.mismatch("has other sizes for the key or the argument"));
        }
        Ok((number, sizes))
    }

    /// Posts each key's argument to its host grain.
    pub fn post<'a>(
        &self,
        callee: &Callee,
        terms: &Terms,
        deadline: Deadline,
        cause: Option<&Cause>,
        messages: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Vec<Posted>, CallError> {
        let method = self.receivers().find(callee)?;
        let Place::Host { grain, info, .. } = &method.place else {
            return Err(callee.mismatch("lacks this method"));
        };
        let mut request = RequestContext::default();
        terms.request.iter().for_each(|(name, value)| request.insert(name, value));
        let waits = Waits { deadline, one_way: callee.one_way };
        let has_reply = callee.reply.is_some() && !callee.one_way;
        let passage =
            Passage { call: terms.call, has_reply, was_decoded: true, claims: terms.claims };
        let operations = self.hosts.operations(grain);
        let post = |(key, argument): (&[u8], &[u8])| {
            let origin = Origin {
                cause: cause.cloned(),
                request: request.clone(),
                filtered: terms.filtered,
                published: terms.published.then_some(argument.len()),
                recovered: terms.recovered,
                passage: Some(passage),
                ..Origin::default()
            };
            let argument = method
                .decode(argument)
                .ok_or_else(|| callee.mismatch("cannot read the argument as its type"))?;
            let call = (operations.post)(&self.hosts, *info, key, argument, waits, origin);
            call.ok_or_else(|| callee.mismatch("cannot read the key as its type"))
        };
        Ok(messages.into_iter().map(post).collect())
    }

    pub fn gather_replies(&self, callee: &Callee, calls: Vec<Posted>) -> Result<Served, CallError> {
        let codec = match self.receivers().find(callee)?.place {
            Place::Host { reply, .. } if callee.reply.is_some() && !callee.one_way => reply,
            _ => None,
        };
        let callee = callee.clone();
        Ok(Box::pin(async move {
            let mut outcomes = Outcomes::default();
            for call in calls {
                let reply = async { call?.payload().await }.await;
                let bytes = reply.and_then(|reply| match (reply.downcast_ref(), codec) {
                    (Some(&Claim(claim)), _) => {
                        outcomes.claim = Some(claim);
                        Ok(Vec::new())
                    }
                    (None, Some(codec)) => codec
                        .to_bytes(&*reply, "reply")
                        .map_err(|kind| callee.error(kind, Outcome::Ran)),
                    (None, None) => Ok(Vec::new()),
                });
                outcomes.push(bytes.as_deref().map_err(Clone::clone));
            }
            outcomes
        }))
    }
}

impl Codec {
    /// The bytes of a call's `part`.
    pub(crate) fn to_bytes(
        self,
        value: &dyn std::any::Any,
        part: &str,
    ) -> Result<Vec<u8>, CallErrorKind> {
        let why = match (self.encode)(value) {
            Ok(bytes) if bytes.len() <= LARGEST_VALUE => return Ok(bytes),
            Ok(bytes) => format!("it has {} bytes, and the limit is {LARGEST_VALUE}", bytes.len()),
            Err(why) => why,
        };
        Err(CallErrorKind::CannotCross(format!("the {part} cannot go to another node: {why}")))
    }
}
