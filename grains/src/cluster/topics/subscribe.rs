//! Making a subscription, and making it known.

use std::any::TypeId;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use warpgrain_bridge::resident::{Deliveries, Sender, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, DeviceData, DeviceKey, Method, Resident, Topic, TypeInfo};
use warpgrain_kernels::key::KeyParts;

use super::interests::{Deliver, Own};
use super::{Interest, Reach, Subscriber};
use crate::cluster::front::residents::name_of;
use crate::cluster::serve::Served;
use crate::cluster::wire::{Callee, Chore, Kind, Outcomes, Run, Verb};
use crate::cluster::{Node, until};
use crate::grain::bytes_of;
use crate::host::{HostGrain, HostMethod};
use crate::outbox::Subscribed;
use crate::state::portable;
use crate::time::to_nanos;

/// A subscriber as the user has named it.
pub(crate) enum Wish {
    Grains {
        kind: Kind,
        /// The grain's type, its name, and the method's number.
        method: (TypeId, &'static str, u16),
        whom: Whom,
    },
    Stream(Box<dyn Fn() -> bool + Send + Sync>, Deliver),
}

pub(crate) enum Whom {
    /// With the type of the grain's key.
    Keyed(TypeId),
    One(Vec<u8>),
    All,
}

impl Wish {
    /// The grain whose key a message carries.
    pub fn resident<G: Resident, A: DeviceData, R: DeviceData>(method: Method<G, A, R>) -> Self {
        let whom = Whom::Keyed(TypeId::of::<G::Key>());
        Self::Grains { kind: Kind::Resident, method: name_of(method), whom }
    }

    /// The same for a host grain.
    pub fn host<G: HostGrain, A, R>(method: HostMethod<G, A, R>) -> Self {
        let method = (TypeId::of::<G>(), G::NAME, method.index());
        Self::Grains { kind: Kind::Host, method, whom: Whom::Keyed(TypeId::of::<G::Key>()) }
    }

    /// For a topic whose key `K` encodes as the grain's does.
    pub fn keyed_by<K: 'static>(self) -> Self {
        self.to(Whom::Keyed(TypeId::of::<K>()))
    }

    pub fn one(self, key: Vec<u8>) -> Self {
        self.to(Whom::One(key))
    }

    pub fn all(self) -> Self {
        self.to(Whom::All)
    }

    fn to(self, whom: Whom) -> Self {
        match self {
            Self::Grains { kind, method, .. } => Self::Grains { kind, method, whom },
            stream => stream,
        }
    }

    pub fn stream<M: DeviceData, K: DeviceKey, R: DeviceData>(
        stream: &Deliveries<M, K, R>,
    ) -> Self {
        Self::Stream(Box::new(stream.presence()), deliver::<M, K, R>)
    }
}

/// The parts of a subscription that do not depend on the topic's types.
pub(crate) struct Subscribing<'a> {
    pattern: &'a str,
    types: [TypeInfo; 3],
    high_priority: bool,
    stored: Option<Subscribed>,
}

/// The number of a subscription for which the user has no handle yet. A drop removes it.
struct Unconfirmed<'a>(&'a Node, u64);

impl Drop for Unconfirmed<'_> {
    fn drop(&mut self) {
        self.0.interests.remove(self.1);
    }
}

impl Node {
    /// Subscribes, and with `patience` waits until every node knows. Without, it is only for what
    /// this node publishes. A stream has its `own` subscription to the runtime already.
    pub async fn subscribe<M: DeviceData, K: DeviceKey, R: DeviceData>(
        self: &Arc<Self>,
        topic: &Topic<M, K, R>,
        (wish, stored, high_priority): (Wish, Option<Subscribed>, bool),
        own: Option<Subscription>,
        patience: Option<Duration>,
    ) -> Result<Subscription, TopicError> {
        let types = [TypeInfo::of::<M>(), TypeInfo::of::<K>(), TypeInfo::of::<R>()];
        let added = self.hosts.site.runtime.admit_topic(topic, true).and_then(|()| {
            let subscribing = Subscribing { pattern: topic.name(), types, high_priority, stored };
            self.add_interest(subscribing, wish, patience.is_some())
        });
        self.make_known(added, own, patience).await
    }

    fn add_interest(
        &self,
        it: Subscribing<'_>,
        wish: Wish,
        is_public: bool,
    ) -> Result<u64, TopicError> {
        let types = crate::envelope::topic_types(it.types);
        let (subscriber, stream) = match (wish, self.view().me) {
            (Wish::Stream(presence, deliver), Some(me)) => {
                let callee = Callee::new(Verb::Chore(me, Chore::Streams), Kind::Host, "");
                let callee = Callee { types, ..callee };
                (
                    Subscriber { callee, reach: Reach::Streams, stored: None },
                    Some((presence, deliver)),
                )
            }
            (Wish::Grains { kind, method, whom }, me) if me.is_some() || !is_public => {
                (self.grains(&it, kind, method, whom)?, None)
            }
            _ => {
                return Err(TopicError::Cluster(
                    "a client cannot subscribe; do it on a node".into(),
                ));
            }
        };
        let Subscribing { pattern, high_priority, .. } = it;
        let (pattern, since) = (pattern.to_owned(), to_nanos(SystemTime::now()));
        let interest = Interest { pattern, types, high_priority, since, subscriber };
        self.interests.add(Own { interest, is_public, stream })
    }

    fn grains(
        &self,
        it: &Subscribing<'_>,
        kind: Kind,
        (grain, name, index): (TypeId, &'static str, u16),
        whom: Whom,
    ) -> Result<Subscriber, TopicError> {
        let [_, key, reply] = it.types;
        let refuse = |why: &str| {
            TopicError::Cluster(format!("in a cluster, {name} cannot subscribe so: {why}"))
        };
        let callee = if kind == Kind::Host {
            let host = self.catalog.host(grain).ok_or(TopicError::Unregistered(name))?;
            let method = host.methods.iter().find(|method| method.info.index == index);
            let callee = method.and_then(|method| host.callee(method).ok());
            callee.ok_or_else(|| refuse("its `impl` must bound the argument by `DeviceData`"))?
        } else {
            let number = self.catalog.number(grain, index).ok_or(TopicError::Unregistered(name))?;
            let found = self.catalog.program.methods[number].handler.reply;
            if reply != found && reply != TypeInfo::of::<()>() {
                let (topic, expected, found) = (it.pattern.to_owned(), reply.name, found.name);
                return Err(TopicError::TypeMismatch { topic, part: "reply", expected, found });
            }
            self.catalog.methods[number].clone()
        };
        let parts = KeyParts::unless_plain(&(key.layout)()).filter(|_| kind == Kind::Host);
        let (verb, reach) = match whom {
            Whom::Keyed(own) if own != key.id => {
                return Err(refuse("the topic's key must be the grain's own"));
            }
            Whom::Keyed(_) => (Verb::Call, parts.map_or(Reach::Keyed, Reach::KeyedByParts)),
            Whom::One(key) => (Verb::Call, Reach::One(key)),
            Whom::All => (Verb::CallAll, Reach::All),
        };
        Ok(Subscriber { callee: Callee { verb, ..callee }, reach, stored: it.stored.clone() })
    }

    async fn make_known(
        self: &Arc<Self>,
        added: Result<u64, TopicError>,
        own: Option<Subscription>,
        patience: Option<Duration>,
    ) -> Result<Subscription, TopicError> {
        let refusal = match added.map(|number| Unconfirmed(self, number)) {
            Ok(added) if self.until_known(added.1, patience).await => {
                let (node, number) = (Arc::downgrade(self), ManuallyDrop::new(added).1);
                let end = move || async move {
                    let Some(node) = node.upgrade() else { return };
                    node.until_known(node.interests.remove(number), patience).await;
                };
                return Ok(Subscription::of_cluster(own, Box::new(move || end().boxed())));
            }
            Ok(_) => {
                let why = "not every node has confirmed the subscription in time; try again";
                TopicError::Cluster(why.to_owned())
            }
            Err(refusal) => refusal,
        };
        if let Some(own) = own {
            own.unsubscribe().await;
        }
        Err(refusal)
    }

    /// Waits until every node that stays has this version of the subscriptions.
    pub async fn until_known(self: &Arc<Self>, version: u64, patience: Option<Duration>) -> bool {
        let Some(patience) = patience else { return true };
        let node = self.clone();
        let is_known = move || {
            let mut peers = node.peers();
            peers.retain(|&peer| !node.is_excused(peer));
            node.interests.is_known(version, &peers)
        };
        self.tasks.spawn(until(patience, is_known)).await.unwrap_or(false)
    }
}

fn deliver<M: DeviceData, K: DeviceKey, R: DeviceData>(
    sender: &Sender,
    run: &Run<'_>,
) -> Result<Served, CallError> {
    if run.iter().any(|(key, message)| (key.len(), message.len()) != (K::SIZE, M::SIZE)) {
        return Err(run.callee.mismatch("has other sizes for this topic"));
    }
    let topic = Topic::<M, K, R>::named(run.callee.grain.to_string());
    let messages: Vec<_> = run.iter().map(|(key, it)| (K::load(key), M::load(it))).collect();
    let nest = |each: Outcomes| portable::to_bytes(&each);
    if run.callee.one_way {
        let each = move |count: u32| nest((0..count).map(|_| Ok([])).collect());
        let published = sender.publish_many(&topic, &messages);
        return Ok(published.map(move |all| all.iter().map(|it| it.map(each)).collect()).boxed());
    }
    let each = move |answers: Vec<Result<R, CallError>>| {
        nest(answers.into_iter().map(|answer| answer.map(|it| bytes_of(&it))).collect())
    };
    let asked = sender.ask_many(&topic, &messages);
    Ok(asked.map(move |all| all.iter().map(|it| it.map(each)).collect()).boxed())
}
