//! Host grains as a cluster sees them: by the bytes of their keys, and by shard.

use std::any::{TypeId, type_name};
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::CallErrorKind;

use super::call::HostCall;
use super::clock::Deadline;
use super::grain::{HostGrain, Payload};
use super::hosts::Hosts;
use super::mailbox::Mailbox;
use super::method::{HostMethod, MethodInfo};
use super::post::refusal;
use super::ticket::{Origin, Wants};
use crate::cluster::crossing::{Codec, Crossing};
use crate::cluster::{Kind, Node, Term};
use crate::grain::Key;
use crate::silo::Silo;
use crate::state::{StateError, stored_keys};
use crate::store::Timed;

/// A host grain type, for code that is not generic over it.
pub(crate) struct HostType {
    pub id: TypeId,
    pub name: &'static str,
    pub path: &'static str,
    /// The fingerprint of its key's type.
    pub key: u64,
    /// A stateless worker runs where it is called.
    pub is_stateless: bool,
    /// How a volatile grain moves with its shard, if it can.
    pub state: Option<Codec>,
    pub methods: Vec<Crossing>,
    /// Posts a message here, unless the bytes are no key of the type.
    pub post: Post,
    /// The keys of the grains that are in this silo's memory or in the store.
    pub keys: fn(&Hosts) -> BoxFuture<'_, Result<Keys, StateError>>,
    /// Adds each grain in memory to the list of its shard, if that has one.
    pub find: fn(&Hosts, &mut [Option<Vec<Guest>>]),
}

type Post = fn(&Hosts, MethodInfo, &[u8], Payload, Waits, Origin) -> Option<HostCall<()>>;
type Keys = BTreeSet<Vec<u8>>;

/// Until when a sender waits, and whether only for room in the mailbox.
#[derive(Clone, Copy)]
pub(crate) struct Waits {
    pub deadline: Deadline,
    pub one_way: bool,
}

/// A grain in memory.
pub(crate) struct Guest {
    mailbox: Arc<Mailbox>,
    is_listed: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Guest {
    fn new<G: HostGrain>(hosts: &Hosts, key: G::Key, mailbox: Arc<Mailbox>) -> Option<Self> {
        let (erased, own) = (hosts.directory::<G>()?.0.clone(), mailbox.clone());
        let is_listed = move || {
            let directory = (&*erased as &dyn std::any::Any).downcast_ref::<super::Directory<G>>();
            let listed = directory.and_then(|it| it.workers[0].get(&key));
            listed.is_some_and(|listed| Arc::ptr_eq(&listed, &own))
        };
        Some(Self { mailbox, is_listed: Box::new(is_listed) })
    }

    /// The same for all that stand for one activation.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.mailbox).addr()
    }

    /// Whether it has no turn to take.
    pub fn is_quiet(&self) -> bool {
        self.mailbox.load() == 0
    }

    /// Has it deactivate.
    pub fn dismiss(&self) {
        self.mailbox.close();
    }

    /// Fails its messages, and has it dropped as it is.
    pub fn expel(&self, why: &CallErrorKind) {
        self.mailbox.fail_all(why);
    }

    pub fn is_gone(&self) -> bool {
        !(self.is_listed)()
    }
}

impl HostType {
    pub fn of<G: HostGrain>() -> Self {
        let mut crossings = G::crossings();
        let nothing = Ok(Codec::of_data::<()>());
        crossings.add(HostMethod::<G, _, _>::DELETE, nothing, nothing);
        crossings.add(HostMethod::<G, _, _>::LOAD, Ok(Codec::of_serde::<Vec<u8>>()), nothing);
        let key = type_name::<G::Key>().rsplit("::").next().unwrap_or_default();
        Self {
            id: TypeId::of::<G>(),
            name: G::NAME,
            path: type_name::<G>(),
            key: crc32fast::hash(key.as_bytes()).into(),
            is_stateless: G::options().stateless,
            state: crossings.state.ok().filter(|_| G::durable().is_none()),
            methods: crossings.methods,
            post: |hosts, method, key, argument, Waits { deadline, one_way }, mut origin| {
                let wants = if one_way { Wants::Room(deadline) } else { Wants::Reply(deadline) };
                let key = G::Key::decode(key)?;
                Some(HostCall::new(hosts.post::<G>(method, &key, argument, wants, &mut origin)))
            },
            keys: |hosts| Box::pin(keys::<G>(hosts)),
            find: find::<G>,
        }
    }
}

async fn keys<G: HostGrain>(hosts: &Hosts) -> Result<Keys, StateError> {
    // Those in memory come first: one that leaves meanwhile has stored its state by then.
    let mut keys: Keys = hosts.active_keys::<G>().iter().map(Key::encode).collect();
    let mut from = Vec::new();
    while let Some(stored) = stored_keys::<G>(hosts, &mut from).await? {
        keys.extend(stored.iter().map(Key::encode));
    }
    Ok(keys)
}

fn find<G: HostGrain>(hosts: &Hosts, shards: &mut [Option<Vec<Guest>>]) {
    let Some((_, directory)) = hosts.directory::<G>() else { return };
    for entry in &directory.workers[0] {
        let Some(guests) = &mut shards[Kind::Host.shard_of(&entry.key().encode())] else {
            continue;
        };
        guests.extend(Guest::new::<G>(hosts, entry.key().clone(), entry.value().clone()));
    }
}

/// A grain's place in a cluster.
#[derive(Default)]
pub(super) struct Seat(Option<Box<Place>>);

struct Place {
    node: Arc<Node>,
    term: Arc<Term>,
    grain: TypeId,
    key: Vec<u8>,
}

impl Seat {
    /// None if the node has lost the grain's shard since its first message came.
    pub fn of<G: HostGrain>(silo: &Silo, key: &G::Key, mailbox: &Mailbox) -> Option<Self> {
        let Some(node) = silo.node().filter(|_| !G::options().stateless) else {
            return Some(Self(None));
        };
        let key = key.encode();
        let term = node.term(Kind::Host.shard_of(&key))?;
        mailbox.term.get_or_init(|| term.clone());
        Some(Self(Some(Box::new(Place {
            node: node.clone(),
            term,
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
        let Place { node, term, grain, key } = self.0.as_deref()?;
        term.unpack(node.catalog.host(*grain)?, key.clone())
    }

    /// Lets a volatile grain that has deactivated go with its shard.
    pub fn pack(&self, state: &dyn std::any::Any) {
        if let Some(Place { node, term, grain, key }) = self.0.as_deref()
            && let Some(host) = node.catalog.host(*grain)
        {
            term.pack(host, key.clone(), state);
        }
    }
}

impl Hosts {
    /// The term of the turn that is running now, if that is this silo's and in this shard.
    pub fn term_of_turn(&self, shard: usize) -> Option<Arc<Term>> {
        self.own_term().filter(|term| term.shard() == shard)
    }

    fn own_term(&self) -> Option<Arc<Term>> {
        let turn = super::current::turn().filter(|it| Arc::ptr_eq(&it.mailbox.site, &self.site))?;
        turn.mailbox.term.get().cloned()
    }

    /// The grain with this key, if it is in memory.
    fn guest<G: HostGrain>(&self, key: &G::Key) -> Option<Guest> {
        let mailbox = self.directory::<G>()?.1.workers[0].get(key)?.clone();
        Guest::new::<G>(self, key.clone(), mailbox)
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
        let host = node.catalog.host(TypeId::of::<G>()).filter(|host| !host.is_stateless);
        let (Some(host), Wants::Reply(deadline) | Wants::Room(deadline)) = (host, wants) else {
            return HostCall::new(self.post::<G>(method, key, argument, wants, origin));
        };
        let bytes = key.encode();
        let (routes, shard) = (node.routes.read(), Kind::Host.shard_of(&bytes));
        if routes.is_here(shard) {
            return HostCall::new(self.post::<G>(method, key, argument, wants, origin));
        }
        if let Some(term) = self.own_term().and_then(|own| routes.lets_pass(&own, shard)) {
            let call = HostCall::new(self.post::<G>(method, key, argument, wants, origin));
            term.called.lock().extend(self.guest::<G>(key).map(|guest| (guest.id(), guest)));
            return call;
        }
        drop(routes);
        let waits = Waits { deadline, one_way: matches!(wants, Wants::Room(_)) };
        match node.call_host(host, method, bytes, &argument, waits, std::mem::take(origin)) {
            Ok(reply) => HostCall::elsewhere(reply),
            Err(kind) => refusal(kind),
        }
    }
}
