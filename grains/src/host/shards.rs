//! Host grains as a cluster sees them: by shard.

use std::any::{Any, TypeId};
use std::sync::Arc;

use warpgrain_bridge::CallErrorKind;

use super::call::HostCall;
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::Mailbox;
use super::post::refusal;
use super::ticket::Wants;
use super::{Cluster, Waits};
use crate::durable::outbox::{HostType, MethodInfo, Origin, Passage};
use crate::envelope::Kind;
use crate::error::StartError;
use crate::host::Term;
use crate::key::Key;
use crate::store::Timed;
use crate::value::Payload;

impl HostType {
    /// Refuses a type whose grains would lose their state whenever a node joins or leaves.
    pub fn check_movable(&self) -> Result<(), StartError> {
        if self.state.is_some() || self.may_reset {
            return Ok(());
        }
        Err(StartError::Cluster(format!(
            "the volatile grains of {} would lose their state when they move to another node; derive \
             serde's `Serialize` and `Deserialize` for the type, or allow that with \
             `#[grain(resettable)]`",
            self.name
        )))
    }
}

/// A grain's place in a cluster.
#[derive(Default)]
pub(super) struct Seat(Option<Box<Place>>);

struct Place {
    node: Arc<dyn Cluster>,
    term: Arc<Term>,
    mailbox: Arc<Mailbox>,
    key: Vec<u8>,
}

impl Place {
    fn host(&self) -> Option<&HostType> {
        self.mailbox.site.outbox.receivers.host(self.mailbox.grain)
    }
}

impl Seat {
    /// None if the node has lost the grain's shard since its first message came.
    pub fn of<G: HostGrain>(hosts: &Hosts, key: &G::Key, mailbox: &Arc<Mailbox>) -> Option<Self> {
        let Some(node) = hosts.cluster().filter(|_| !G::options().stateless) else {
            return Some(Self(None));
        };
        let key = key.encode();
        let term = node.places().term(Kind::Host.shard_of(&key))?.clone();
        mailbox.term.get_or_init(|| term.clone());
        Some(Self(Some(Box::new(Place { node, term, mailbox: mailbox.clone(), key }))))
    }

    /// Whether the grain may take a turn here.
    pub async fn holds(&self) -> bool {
        match self.0.as_deref() {
            Some(Place { term, .. }) if !term.has_lease() => Box::pin(term.holds()).await,
            _ => true,
        }
    }

    /// The store that ties the grain's writes to its shard's epoch.
    pub fn store(&self) -> Option<Timed> {
        self.0.as_ref().map(|place| place.term.store.clone())
    }

    /// Takes the volatile grain that came with its shard.
    pub fn unpack(&self) -> Option<Payload> {
        let place @ Place { term, key, .. } = self.0.as_deref()?;
        term.unpack(place.host()?, key.clone())
    }

    /// Keeps a volatile grain for the next node, if it deactivates because its shard moves.
    pub fn pack(&self, state: &dyn Any) {
        if let Some(place @ Place { term, mailbox, key, .. }) = self.0.as_deref()
            && (term.is_paused() || mailbox.is_moving() || term.keeps_all())
            && let Some(host) = place.host()
        {
            term.pack(host, key.clone(), state);
        }
    }

    /// Calls the shard's move off if the grain could not be [packed](Self::pack), and the node stays.
    /// Returns whether it has.
    pub fn keeps_shard(&self) -> bool {
        let Some(place @ Place { node, term, mailbox, key, .. }) = self.0.as_deref() else {
            return false;
        };
        let host = place.host().filter(|_| !node.places().is_leaving());
        let Some(why) = host.and_then(|host| term.call_off(host, key.clone())) else {
            return false;
        };
        let grain = &mailbox.owner;
        warpgrain_bridge::throttled!(
            error,
            "{grain} cannot move, so its shard stays on this node: {why}"
        );
        true
    }
}

impl Hosts {
    fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        self.node.get()?.upgrade()
    }

    /// The keys of the volatile grains that have come with their shards, and are not in memory yet.
    pub fn carried_keys(&self, host: &HostType) -> Vec<Vec<u8>> {
        let Some(node) = self.cluster() else { return Vec::new() };
        let places = node.places();
        let terms =
            Vec::from_iter(Kind::Host.shards().filter_map(|shard| places.term(shard).cloned()));
        drop(places);
        terms.iter().flat_map(|term| term.carried_keys(host)).collect()
    }

    /// The term of the turn that is running now, if that is this silo's and in this shard.
    pub fn term_of_turn(&self, shard: usize) -> Option<Arc<Term>> {
        self.caller()?.0.term.get().filter(|term| term.shard() == shard).cloned()
    }

    /// Posts a message here if its grain is, and else hands it to the cluster.
    pub(super) fn post_in_cluster<G: HostGrain, R>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        wants: Wants,
        origin: &mut Origin,
    ) -> HostCall<R> {
        let refusal = |kind| HostCall::new(Err(refusal::<G>(kind, key, method)));
        let Some(node) = self.cluster() else {
            return refusal(CallErrorKind::ShutDown);
        };
        let (Some(host), Wants::Reply(deadline) | Wants::Room(deadline)) =
            (self.site.outbox.receivers.host(TypeId::of::<G>()), wants)
        else {
            return HostCall::new(self.post::<G>(method, key, argument, wants, origin));
        };
        let (caller, one_way) = (self.caller(), matches!(wants, Wants::Room(_)));
        let call = if host.is_stateless {
            HostCall::new(self.post::<G>(method, key, argument, wants, origin))
        } else {
            let bytes = key.encode();
            let (routes, shard) = (node.places(), Kind::Host.shard_of(&bytes));
            if !routes.is_here(shard) {
                drop(routes);
                let (waits, origin) = (Waits { deadline, one_way }, std::mem::take(origin));
                let reply = node.call_host((host, method, bytes), &argument, waits, origin);
                return reply.map_or_else(refusal, HostCall::elsewhere);
            }
            if routes.has_forgotten(shard) && !one_way && !host.may_reset {
                return refusal(CallErrorKind::ShutDown);
            }
            let call = caller.is_some().into();
            let passage = Passage { call, has_reply: !one_way, was_decoded: false, claims: false };
            origin.passage = Some(passage);
            // What cannot go with a shard that is on its way out runs here only for a turn that the
            // shard waits for. Else the shard might never go.
            let paused = routes.term(shard).map(|term| &**term).filter(|term| term.is_paused());
            let stuck =
                paused.and_then(|_| node.check_carriage(host, method, passage, &argument).err());
            let bound_to = match stuck {
                None => None,
                Some(_) if caller.as_ref().is_some_and(|it| it.0.is_waited_for()) => paused,
                Some(why) => return refusal(why),
            };
            let call = HostCall::new(self.post::<G>(method, key, argument, wants, origin));
            if let Some(ticket) = call.ticket().filter(|_| bound_to.is_some()) {
                ticket.mailbox.urge(ticket.clone(), bound_to);
            }
            call
        };
        if let Some((caller, message)) = caller.zip(call.awaited()) {
            caller.has_sent(message);
        }
        call
    }
}
