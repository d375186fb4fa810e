//! Puts a message into its grain's mailbox, and activates the grain if there is none.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::Duration;

use dashmap::Entry;
#[cfg(feature = "cluster")]
use futures::FutureExt;
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::activation::Activation;
use super::call::{HostCall, HostSend, Pending};
use super::current;
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::{Mailbox, Message, Owner};
use super::method::HostMethod;
use super::outgoing::{self, Route};
use super::terms::Terms;
use super::ticket::{Ticket, Wants};
use crate::durable::outbox::{HostMessage, MethodInfo, Origin, Rider};
use crate::envelope::Envelope;
use crate::key::Key;
use crate::time::Deadline;
use crate::transactions::{Behind, behind_transactions, ids, may_be_behind};
use crate::value::Payload;

/// A message on its way into a mailbox, which takes its argument and its origin.
pub(super) struct Sending<'a> {
    pub method: MethodInfo,
    pub wants: Wants,
    pub argument: &'a mut Option<Payload>,
    pub origin: &'a mut Origin,
}

impl Hosts {
    /// Sends a call. Within a turn, it ends no later than that turn's own deadline.
    pub fn call<G: HostGrain, A: Send + 'static, R>(
        self: &Arc<Self>,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostCall<R> {
        if outgoing::would_pass(|| route::<G>(key)) {
            return HostCall::new(Err(refusal::<G>(
                CallErrorKind::BehindUnsaved,
                key,
                method.info,
            )));
        }
        if let Some(behind) = self.behind::<G>(key, terms) {
            let (hosts, own, terms) = (self.clone(), key.clone(), terms.clone());
            let send = move |timeout| {
                hosts.call_now::<G, ()>(
                    method.info,
                    &own,
                    Box::new(argument),
                    &Terms { timeout, ..terms },
                )
            };
            return later::<G, R>(behind, method.info, key, send);
        }
        self.call_now::<G, R>(method.info, key, Box::new(argument), terms)
    }

    /// The same with an id, which the grain's turn finds in the request context.
    pub fn call_once<G: HostGrain, A: Send + 'static, R>(
        self: &Arc<Self>,
        id: &str,
        (method, key, argument): (HostMethod<G, A, R>, &G::Key, A),
        terms: &Terms,
    ) -> HostCall<R> {
        let is_volatile = self.directory::<G>().is_some_and(|(_, it)| it.durable.is_none());
        let why = "this call cannot have an id: its id is stored with the turn, so make its grain durable";
        if let Err(kind) = ids::check(id).and(if is_volatile {
            Err(CallErrorKind::Unsupported(why.to_owned()))
        } else {
            Ok(())
        }) {
            return HostCall::new(Err(refusal::<G>(kind, key, method.info)));
        }
        let mut terms = terms.clone();
        terms.request.insert(ids::IN_REQUEST, id);
        self.call(method, key, argument, &terms)
    }

    #[inline]
    fn behind<G: HostGrain>(&self, key: &G::Key, terms: &Terms) -> Option<Behind> {
        let grain = std::iter::once_with(|| (TypeId::of::<G>(), key.encode()));
        may_be_behind(&self.site, terms).then(|| behind_transactions(&self.site, terms, grain))?
    }

    #[inline]
    fn call_now<G: HostGrain, R>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        terms: &Terms,
    ) -> HostCall<R> {
        let own = Deadline::after(terms.timeout);
        let inherited = current::turn().and_then(|turn| turn.deadline());
        let wants = Wants::Reply(inherited.map_or(own, |inherited| inherited.min(own)));
        let origin = &mut self.origin(terms);
        #[cfg(feature = "cluster")]
        if self.node.get().is_some() {
            return self.post_in_cluster::<G, R>(method, key, argument, wants, origin);
        }
        HostCall::new(self.post::<G>(method, key, argument, wants, origin))
    }

    /// Calls a grain of this silo for a reminder.
    pub fn tick<G: HostGrain>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        rider: Option<Rider>,
    ) -> HostCall<()> {
        let wants = Wants::Reply(Deadline::after(self.settings.tick_timeout()));
        let origin =
            &mut Origin { recovered: true, rider: rider.map(Box::new), ..Origin::default() };
        HostCall::new(self.post::<G>(method, key, argument, wants, origin))
    }

    /// Sends a one-way message, at once or with the commit of the turn that is running.
    pub fn send<G: HostGrain, A: Send + 'static, R>(
        self: &Arc<Self>,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostSend {
        let (method, argument, origin) = (method.info, Box::new(argument), self.origin(terms));
        let refusal = |kind| refusal::<G>(kind, key, method);
        if outgoing::holds_sends() {
            let held = self.hold::<G>(method, key, (argument, std::any::type_name::<A>()), origin);
            return HostSend::held(held.map_err(refusal));
        }
        if origin.cause.is_none() && self.site.outbox.backlog.has_too_many_dead() {
            return HostSend::held(Err(refusal(CallErrorKind::Overloaded(Overload::DeadLetters))));
        }
        if let Some(behind) = self.behind::<G>(key, terms) {
            let (hosts, own) = (self.clone(), key.clone());
            return later::<G, ()>(behind, method, key, move |left| {
                hosts.send_now::<G>(method, &own, argument, left, origin)
            });
        }
        self.send_now::<G>(method, key, argument, terms.timeout, origin)
    }

    /// What will be refused anyway is refused while the turn can still hear of it.
    fn hold<G: HostGrain>(
        self: &Arc<Self>,
        info: MethodInfo,
        key: &G::Key,
        (argument, type_name): (Payload, &str),
        mut origin: Origin,
    ) -> Result<(), CallErrorKind> {
        origin.request.check()?;
        let outbox = &self.site.outbox;
        let method = outbox
            .receivers
            .method(TypeId::of::<G>(), info.index)
            .ok_or(CallErrorKind::Unregistered)?;
        let (bytes, is_own) = (key.encode(), outgoing::holds_sends_for(outbox));
        match method.encode(&*argument) {
            Ok(encoded) if is_own => {
                let envelope = Envelope::one(method.address.clone(), Some(&bytes), &encoded);
                let envelope = Envelope { request: origin.stored_request(), ..envelope };
                outgoing::hold(route::<G>(key), |packing| packing.add_value(envelope, argument))
            }
            Err(why) if is_own && method.durability > Durability::Volatile => {
                Err(CallErrorKind::Unstorable(format!(
                    "a one-way message between durable grains is stored, and its `{type_name}` cannot be: {why}"
                )))
            }
            _ => {
                let (hosts, method) = (self.clone(), method.clone());
                #[cfg(feature = "cluster")]
                let own = key.clone();
                let release = move || {
                    (origin.is_accepted, origin.weight) =
                        (true, Some(hosts.site.outbox.backlog.add(0)));
                    #[cfg(feature = "cluster")]
                    if hosts.node.get().is_some() {
                        let sent = hosts.send_now::<G>(info, &own, argument, Duration::MAX, origin);
                        return sent
                            .map(move |sent| {
                                sent.err().into_iter().for_each(|it| hosts.site.report(it))
                            })
                            .boxed();
                    }
                    let room = hosts.site.outbox.accept(HostMessage {
                        method,
                        key: bytes,
                        argument,
                        origin,
                    });
                    room.unwrap_or_else(|| Box::pin(async {}))
                };
                outgoing::hold(route::<G>(key), |packing| {
                    packing.add_unstored(0, Box::new(release))
                })
            }
        }
    }

    fn send_now<G: HostGrain>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        timeout: Duration,
        mut origin: Origin,
    ) -> HostSend {
        let wants = Wants::Room(Deadline::after(timeout));
        #[cfg(feature = "cluster")]
        if self.node.get().is_some() {
            return self.post_in_cluster::<G, ()>(method, key, argument, wants, &mut origin);
        }
        HostCall::new(self.post::<G>(method, key, argument, wants, &mut origin))
    }

    fn origin(&self, terms: &Terms) -> Origin {
        let (cause, request) = (self.site.cause_of_turn(), terms.whole_request());
        let recovered = current::in_recovered_turn();
        Origin { cause, request, filtered: terms.filtered, recovered, ..Origin::default() }
    }

    /// Takes `origin`, unless the message is refused.
    pub(super) fn post<G: HostGrain>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        wants: Wants,
        origin: &mut Origin,
    ) -> Result<Pending, CallError> {
        let is_entrance = origin.cause.is_none() && matches!(wants, Wants::Room(_));
        let (outbox, argument) = (&self.site.outbox, &mut Some(argument));
        let posted =
            match self.enqueue::<G>(key, Sending { method, wants, argument, origin }, false)? {
                Some(posted) => posted,
                None => {
                    let _order = outbox.make_way(self, (TypeId::of::<G>(), key.encode()));
                    let sending = Sending { method, wants, argument, origin };
                    self.enqueue::<G>(key, sending, true)?.expect("nothing is held back")
                }
            };
        if is_entrance && outbox.backlog.is_congested() {
            posted.owe(Box::pin(outbox.backlog.room()));
        }
        Ok(posted)
    }

    /// Gives none, and takes nothing, if the outbox may hold messages back that this one must follow, and
    /// it is not known to be `in_order` with them.
    pub(super) fn enqueue<G: HostGrain>(
        &self,
        key: &G::Key,
        sending: Sending<'_>,
        in_order: bool,
    ) -> Result<Option<Pending>, CallError> {
        let Sending { method, wants, argument, origin } = sending;
        // Under the key's lock, so that either the outbox finds this message or we find the outbox.
        let must_wait = || !in_order && self.site.outbox.holds_back();
        let refusal = |kind| refusal::<G>(kind, key, method);
        origin.request.check().map_err(refusal)?;
        let (erased, directory) =
            self.directory::<G>().ok_or_else(|| refusal(CallErrorKind::Unregistered))?;
        let caused = origin.cause.is_some();
        // Before the phase is read: a shutdown that we do not see must wait for this message.
        let cause = origin.cause.is_none().then(|| self.site.runtime.cause());
        let open =
            || self.takes(caused).then_some(()).ok_or_else(|| refusal(CallErrorKind::ShutDown));
        open()?;
        let deliver = |mailbox: &Arc<Mailbox>| {
            super::executor::prefetch(&**mailbox);
            origin.cause = origin.cause.take().or(cause);
            let ticket = Ticket::new(mailbox.clone(), method, wants, std::mem::take(origin));
            let argument = argument.take().expect("a message is posted once");
            (mailbox.post(Message::new(ticket.clone(), argument)), ticket)
        };
        let worker = directory.choose(key);
        let mailboxes = &directory.workers[worker];
        let (posted, ticket) = if let Some(mailbox) = mailboxes.get(key) {
            if must_wait() {
                return Ok(None);
            }
            deliver(&mailbox)
        } else {
            match mailboxes.entry(key.clone()) {
                _ if must_wait() => return Ok(None),
                Entry::Occupied(mailbox) => deliver(mailbox.get()),
                Entry::Vacant(entry) => {
                    // Again under the key's lock: either `close` sees this entry, or we see it.
                    open()?;
                    let permit = self.permit().map_err(refusal)?;
                    let hash = directory.workers[0].hash_usize(key).wrapping_add(worker);
                    let arbiter = self.arbiters.choose(hash);
                    let mailbox = Mailbox::new(
                        Owner { grain: G::NAME, key: Box::new(key.clone()) },
                        TypeId::of::<G>(),
                        directory.options.mailbox.unwrap_or(self.settings.mailbox),
                        self.site.clone(),
                        arbiter.queue.clone(),
                    );
                    #[cfg(feature = "cluster")]
                    self.enrol::<G>(key, &mailbox);
                    let delivered = deliver(&entry.insert(mailbox.clone()));
                    let erased: Arc<dyn Any + Send + Sync> = erased.clone();
                    let shared = erased.downcast().expect("`directory` checked the type");
                    let activation =
                        Activation::<G>::new(shared, worker, key.clone(), mailbox.clone(), permit);
                    arbiter.activate(mailbox, Box::new(|silo| Box::pin(activation.live(silo))));
                    delivered
                }
            }
        };
        // A message that came back is dropped here, outside the locks, and that fails its ticket.
        Ok(Some(Pending::new(ticket, posted.unwrap_or(None))))
    }
}

#[cold]
fn later<G: HostGrain, R>(
    behind: Behind,
    method: MethodInfo,
    key: &G::Key,
    send: impl FnOnce(Duration) -> HostCall<()> + Send + 'static,
) -> HostCall<R> {
    let target = format!("{}({key:?}).{}", G::NAME, method.name);
    let refuse = move |kind, outcome| Err(CallError::new(kind, outcome, &*target));
    HostCall::elsewhere(behind.then(None, |left| send(left).payload(), (refuse, Result::err)))
}

fn route<G: HostGrain>(key: &G::Key) -> Route {
    Route::Grain(TypeId::of::<G>(), key.encode())
}

pub(super) fn refusal<G: HostGrain>(
    kind: CallErrorKind,
    key: &G::Key,
    method: MethodInfo,
) -> CallError {
    CallError::new(kind, Outcome::DidNotRun, format!("{}({key:?}).{}", G::NAME, method.name))
}
