//! Puts a message into its grain's mailbox, and activates the grain if there is none.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::Duration;

use dashmap::Entry;
use futures::FutureExt;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::activation::Activation;
use super::call::{HostCall, HostSend, Pending};
use super::clock::Deadline;
use super::current;
use super::grain::{HostGrain, Payload};
use super::hosts::Hosts;
use super::mailbox::{Letter, Mailbox, Owner};
use super::method::{HostMethod, MethodInfo};
use super::request::Terms;
use super::ticket::{Origin, Ticket, Wants};
use super::unsaved::{self, Route};
use crate::grain::Key;

impl Hosts {
    /// Sends a call. Within a turn, it ends no later than that turn's own deadline.
    pub fn call<G: HostGrain, A: Send + 'static, R>(
        &self,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostCall<R> {
        if unsaved::would_pass(|| route::<G>(key)) {
            return HostCall::new(Err(refusal::<G>(
                CallErrorKind::BehindUnsaved,
                key,
                method.info,
            )));
        }
        let own = Deadline::after(terms.timeout);
        let inherited = current::turn().and_then(|turn| turn.deadline());
        let wants = Wants::Reply(inherited.map_or(own, |inherited| inherited.min(own)));
        let origin = &mut self.origin(terms);
        #[cfg(feature = "cluster")]
        if self.node.get().is_some() {
            return self.post_in_cluster::<G, R>(
                method.info,
                key,
                Box::new(argument),
                wants,
                origin,
            );
        }
        HostCall::new(self.post::<G>(method.info, key, Box::new(argument), wants, origin))
    }

    /// Sends a one-way message, at once or after the save of the turn that is running.
    pub fn send<G: HostGrain, A: Send + 'static, R>(
        self: &Arc<Self>,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostSend {
        let (method, argument, origin) = (method.info, Box::new(argument), self.origin(terms));
        // What will be refused anyway is refused while the turn can still hear of it.
        let holds = unsaved::holds_sends()
            && self.has(TypeId::of::<G>())
            && self.takes(true)
            && origin.request.check().is_ok();
        if !holds {
            return self.send_now::<G>(method, key, argument, terms.timeout, origin);
        }
        let (hosts, own, timeout) = (self.clone(), key.clone(), terms.timeout);
        let send = move || hosts.send_now::<G>(method, &own, argument, timeout, origin);
        let held = unsaved::hold(route::<G>(key), 1, || send().map(Result::err));
        HostSend::held(held.map_err(|kind| refusal::<G>(kind, key, method)))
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

    /// Hands on a topic's message, which waits for room as long as it takes.
    pub fn deliver<G: HostGrain, A: Send + 'static, R>(
        &self,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        mut origin: Origin,
    ) -> HostSend {
        let wants = Wants::Room(Deadline::after(Duration::MAX));
        let posted = self.post::<G>(method.info, key, Box::new(argument), wants, &mut origin);
        if let (Err(refusal), Some(listener)) = (&posted, origin.listener) {
            listener(Err(refusal.clone()));
        }
        HostCall::new(posted)
    }

    fn origin(&self, terms: &Terms) -> Origin {
        let (cause, request) = (self.site.cause_of_turn(), terms.whole_request());
        Origin { cause, request, filtered: terms.filtered, ..Origin::default() }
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
        let refusal = |kind| refusal::<G>(kind, key, method);
        origin.request.check().map_err(refusal)?;
        let (erased, directory) =
            self.directory::<G>().ok_or_else(|| refusal(CallErrorKind::Unregistered))?;
        let caused = origin.cause.is_some();
        // Before the phase is read: a shutdown that we do not see must wait for this message.
        origin.cause.get_or_insert_with(|| self.site.runtime.cause());
        let open =
            || self.takes(caused).then_some(()).ok_or_else(|| refusal(CallErrorKind::ShutDown));
        open()?;
        let deliver = |mailbox: &Arc<Mailbox>| {
            let ticket = Ticket::new(mailbox.clone(), method, wants, std::mem::take(origin));
            (mailbox.post(Letter::new(ticket.clone(), argument)), ticket)
        };
        let worker = directory.choose(key);
        let mailboxes = &directory.workers[worker];
        let (posted, ticket) = if let Some(mailbox) = mailboxes.get(key) {
            deliver(&mailbox)
        } else {
            match mailboxes.entry(key.clone()) {
                Entry::Occupied(mailbox) => deliver(mailbox.get()),
                Entry::Vacant(entry) => {
                    // Again under the key's lock: either `close` sees this entry, or we see it.
                    open()?;
                    let permit = self.permit().map_err(refusal)?;
                    let mailbox = Mailbox::new(
                        Owner { grain: G::NAME, key: Box::new(key.clone()) },
                        directory.options.mailbox.unwrap_or(self.settings.mailbox),
                        self.site.clone(),
                    );
                    #[cfg(feature = "cluster")]
                    self.enrol::<G>(key, &mailbox);
                    let delivered = deliver(&entry.insert(mailbox.clone()));
                    let erased: Arc<dyn Any + Send + Sync> = erased.clone();
                    let shared = erased.downcast().expect("`directory` checked the type");
                    let activation =
                        Activation::<G>::new(shared, worker, key.clone(), mailbox, permit);
                    let hash = directory.workers[0].hash_usize(key).wrapping_add(worker);
                    self.arbiters.activate(hash, Box::new(|silo| Box::pin(activation.live(silo))));
                    delivered
                }
            }
        };
        // A letter that came back is dropped here, outside the locks, and that fails its ticket.
        Ok(Pending::new(ticket, posted.unwrap_or(None)))
    }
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
