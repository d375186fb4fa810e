//! Host grains as a cluster sees them: by the bytes of their keys, and by shard.

use std::any::{Any, TypeId, type_name};
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::CallErrorKind;

use super::call::HostCall;
use super::clock::Deadline;
use super::grain::{HostGrain, Payload};
use super::guest::{MailboxOf, Passage};
use super::hosts::Hosts;
use super::mailbox::Mailbox;
use super::method::{HostMethod, MethodInfo};
use super::post::refusal;
use super::ticket::{Origin, Wants};
use crate::cluster::{Kind, Node, Term};
use crate::envelope::{Codec, Crossing};
use crate::grain::Key;
use crate::silo::{Silo, StartError};
use crate::store::Timed;

/// A host grain type, for code that is not generic over it.
pub(crate) struct HostType {
    pub id: TypeId,
    pub name: &'static str,
    pub path: &'static str,
    /// The fingerprint of its key's type.
    pub key: u64,
    pub show_key: fn(&[u8]) -> String,
    /// A stateless worker runs where it is called.
    pub is_stateless: bool,
    /// How a volatile grain moves with its shard, if it can.
    pub state: Option<Codec>,
    /// Whether nothing is lost, or the type says so, if a grain starts anew on its next node.
    pub may_reset: bool,
    pub methods: Vec<Crossing>,
    /// Posts a message here, unless the bytes are no key of the type.
    pub post: Post,
    /// The keys of the grains that are in this silo's memory or in the store.
    pub keys: fn(&Hosts) -> BoxFuture<'_, Result<Keys, crate::store::StoreError>>,
    /// The mailbox of the grain with this key, if that is in memory.
    pub mailbox: fn(&Hosts, &[u8]) -> Option<MailboxOf>,
    pub encode_key: fn(&dyn Any) -> Vec<u8>,
}

type Post = fn(&Hosts, MethodInfo, &[u8], Payload, Waits, Origin) -> Option<HostCall<()>>;
type Keys = BTreeSet<Vec<u8>>;

/// Until when a sender waits, and whether only for room in the mailbox.
#[derive(Clone, Copy)]
pub(crate) struct Waits {
    pub deadline: Deadline,
    pub one_way: bool,
}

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

    pub fn of<G: HostGrain>() -> Self {
        let mut crossings = G::crossings();
        let nothing = Ok(Codec::of_data::<()>());
        crossings.add(HostMethod::<G, _, _>::DELETE, nothing, nothing);
        crossings.add(HostMethod::<G, _, _>::LOAD, Ok(Codec::of_serde::<Vec<u8>>()), nothing);
        let key = crate::catalog::Layout::of_key::<G::Key>().describe();
        let (options, is_durable) = (G::options(), G::durable().is_some());
        let may_forget = options.resettable || options.idle.is_some() || options.stateless;
        Self {
            id: TypeId::of::<G>(),
            name: G::NAME,
            path: type_name::<G>(),
            key: crc32fast::hash(key.as_bytes()).into(),
            show_key: |key| G::Key::decode(key).map(|it| format!("{it:?}")).unwrap_or_default(),
            is_stateless: options.stateless,
            state: crossings.state.ok().filter(|_| !is_durable),
            may_reset: may_forget || is_durable || size_of::<G>() == 0,
            methods: crossings.methods,
            post: |hosts, method, key, argument, Waits { deadline, one_way }, mut origin| {
                let wants = if one_way { Wants::Room(deadline) } else { Wants::Reply(deadline) };
                let key = G::Key::decode(key)?;
                Some(HostCall::new(hosts.post::<G>(method, &key, argument, wants, &mut origin)))
            },
            keys: |hosts| Box::pin(super::receiver::keys::<G>(hosts)),
            mailbox: |hosts, key| {
                let listed = hosts.directory::<G>()?.1.workers[0].get(&G::Key::decode(key)?)?;
                Some(MailboxOf(listed.clone()))
            },
            encode_key: |key| key.downcast_ref::<G::Key>().expect("it is the type's key").encode(),
        }
    }
}

/// A grain's place in a cluster.
#[derive(Default)]
pub(super) struct Seat(Option<Box<Place>>);

struct Place {
    node: Arc<Node>,
    term: Arc<Term>,
    mailbox: Arc<Mailbox>,
    grain: TypeId,
    key: Vec<u8>,
}

impl Seat {
    /// None if the node has lost the grain's shard since its first message came.
    pub fn of<G: HostGrain>(silo: &Silo, key: &G::Key, mailbox: &Arc<Mailbox>) -> Option<Self> {
        let Some(node) = silo.node().filter(|_| !G::options().stateless) else {
            return Some(Self(None));
        };
        let key = key.encode();
        let term = node.term(Kind::Host.shard_of(&key))?;
        mailbox.term.get_or_init(|| term.clone());
        Some(Self(Some(Box::new(Place {
            node: node.clone(),
            term,
            mailbox: mailbox.clone(),
            grain: TypeId::of::<G>(),
            key,
        }))))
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
        let Place { node, term, grain, key, .. } = self.0.as_deref()?;
        term.unpack(node.catalog.host(*grain)?, key.clone())
    }

    /// Keeps a volatile grain for the next node, if it deactivates because its shard moves.
    pub fn pack(&self, state: &dyn Any) {
        if let Some(Place { node, term, mailbox, grain, key }) = self.0.as_deref()
            && (term.is_paused() || mailbox.is_moving() || term.keeps_all())
            && let Some(host) = node.catalog.host(*grain)
        {
            term.pack(host, key.clone(), state);
        }
    }
}

impl Hosts {
    /// The term of the turn that is running now, if that is this silo's and in this shard.
    pub fn term_of_turn(&self, shard: usize) -> Option<Arc<Term>> {
        self.caller()?.0.term.get().filter(|term| term.shard() == shard).cloned()
    }

    pub fn types(&self) -> Vec<HostType> {
        self.directories.iter().map(|(_, directory)| directory.host_type()).collect()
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
        let Some(node) = self.node.get().and_then(std::sync::Weak::upgrade) else {
            return refusal(CallErrorKind::ShutDown);
        };
        let (Some(host), Wants::Reply(deadline) | Wants::Room(deadline)) =
            (node.catalog.host(TypeId::of::<G>()), wants)
        else {
            return HostCall::new(self.post::<G>(method, key, argument, wants, origin));
        };
        let (caller, one_way) = (self.caller(), matches!(wants, Wants::Room(_)));
        let call = if host.is_stateless {
            HostCall::new(self.post::<G>(method, key, argument, wants, origin))
        } else {
            let bytes = key.encode();
            let (routes, shard) = (node.routes.read(), Kind::Host.shard_of(&bytes));
            if !routes.is_here(shard) {
                drop(routes);
                let (waits, origin) = (Waits { deadline, one_way }, std::mem::take(origin));
                let reply = node.call_host(host, method, bytes, &argument, waits, origin);
                return reply.map_or_else(refusal, HostCall::elsewhere);
            }
            let call = caller.is_some().into();
            let passage = Passage { call, has_reply: !one_way, was_decoded: false, claims: false };
            origin.passage = Some(passage);
            // What cannot go with a shard that is on its way out runs here only for a turn that the
            // shard waits for. Else the shard might never go.
            let paused = routes.terms[shard].as_deref().filter(|term| term.is_paused());
            let stuck = paused.and_then(|_| host.check_carriage(method, passage, &argument).err());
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
            caller.has_sent(&node, message);
        }
        call
    }
}
