//! The subscriptions of all nodes, as this one knows them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use warpgrain_bridge::resident::Sender;
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::{Interest, Reach, Subscriber};
use crate::cluster::limits::MOST_SUBSCRIPTIONS;
use crate::cluster::membership::NodeId;
use crate::cluster::serve::Served;
use crate::cluster::wire::{Answer, Run};
use crate::outbox::matches;
use crate::state::portable;

#[derive(Default)]
pub struct Interests(Mutex<Known>);

#[derive(Default)]
struct Known {
    own: BTreeMap<u64, Own>,
    /// Rises with each change to those, and gives a new one its number.
    version: u64,
    peers: HashMap<NodeId, BTreeMap<u64, Interest>>,
    /// The links to this node, by numbers of their own.
    listeners: HashMap<u64, Listener>,
    links_so_far: u64,
    /// By the topic's name, whose types a silo never changes.
    subscribers: HashMap<String, Result<Arc<[Subscriber]>, CallErrorKind>>,
    /// By the types and then the pattern of each stream that there has been.
    deliveries: HashMap<u64, HashMap<String, Deliver>>,
}

/// Publishes or asks on this node's runtime, where only streams subscribe.
pub type Deliver = fn(&Sender, &Run<'_>) -> Result<Served, CallError>;

pub struct Own {
    pub interest: Interest,
    /// Whether the other nodes hear of it.
    pub is_public: bool,
    /// For a stream: whether it is still there.
    pub stream: Option<(Box<dyn Fn() -> bool + Send + Sync>, Deliver)>,
}

struct Listener {
    from: Option<NodeId>,
    say: Box<dyn Fn(Vec<u8>) + Send>,
    noted: u64,
}

/// A link's place among the listeners.
pub struct Audience<'a>(&'a Interests, u64);

impl Audience<'_> {
    pub fn noted(&self, version: u64) {
        self.0.0.lock().listeners.entry(self.1).and_modify(|it| it.noted = version);
    }
}

impl Drop for Audience<'_> {
    fn drop(&mut self) {
        self.0.0.lock().listeners.remove(&self.1);
    }
}

impl Interests {
    /// Tells a new link of this node's subscriptions, and from then on of each change.
    pub fn tell(
        &self,
        from: Option<NodeId>,
        say: impl Fn(Vec<u8>) + Send + 'static,
    ) -> Audience<'_> {
        let known = &mut *self.0.lock();
        let public = known.own.iter().filter(|(_, own)| own.is_public);
        let added = public.map(|(&number, own)| (number, own.interest.clone())).collect();
        say(portable::to_bytes(&Answer::Interests {
            version: known.version,
            added,
            removed: Vec::new(),
        }));
        known.links_so_far += 1;
        known.listeners.insert(known.links_so_far, Listener { from, say: Box::new(say), noted: 0 });
        Audience(self, known.links_so_far)
    }

    /// Returns its number, which is also the version that has it.
    pub fn add(&self, own: Own) -> Result<u64, TopicError> {
        let known = &mut *self.0.lock();
        if known.own.len() >= MOST_SUBSCRIPTIONS {
            return Err(TopicError::TooManySubscriptions);
        }
        let number = known.version + 1;
        known.announce(
            Vec::from_iter(own.is_public.then(|| (number, own.interest.clone()))),
            Vec::new(),
        );
        if let Some((_, deliver)) = own.stream {
            let Interest { pattern, types, .. } = &own.interest;
            known.deliveries.entry(*types).or_default().insert(pattern.clone(), deliver);
        }
        known.own.insert(number, own);
        Ok(number)
    }

    /// Returns the version that lacks it.
    pub fn remove(&self, number: u64) -> u64 {
        let known = &mut *self.0.lock();
        known.own.remove(&number);
        known.announce(Vec::new(), vec![number])
    }

    /// Removes the subscriptions of streams that have been dropped.
    pub fn prune(&self) {
        let known = &mut *self.0.lock();
        let is_gone = |_: &u64, own: &mut Own| own.stream.as_ref().is_some_and(|it| !it.0());
        let gone: Vec<_> = known.own.extract_if(.., is_gone).map(|(number, _)| number).collect();
        if !gone.is_empty() {
            known.announce(Vec::new(), gone);
        }
    }

    /// Takes the subscriptions of this node's streams back from the others. Returns that version.
    pub fn withdraw_streams(&self) -> u64 {
        let known = &mut *self.0.lock();
        let streams = known.own.iter_mut().filter(|(_, own)| own.stream.is_some());
        let withdraw = |(&number, own): (&u64, &mut Own)| {
            own.is_public = false;
            number
        };
        let numbers = streams.map(withdraw).collect();
        known.announce(Vec::new(), numbers)
    }

    /// Whether all who listen have this version, and these nodes are among them.
    pub fn is_known(&self, version: u64, nodes: &[NodeId]) -> bool {
        let known = self.0.lock();
        let listens = |&node: &NodeId| known.listeners.values().any(|it| it.from == Some(node));
        known.listeners.values().all(|it| it.noted >= version) && nodes.iter().all(listens)
    }

    pub fn replace(&self, peer: NodeId, all: Vec<(u64, Interest)>) {
        let known = &mut *self.0.lock();
        known.peers.insert(peer, all.into_iter().collect());
        known.subscribers.clear();
    }

    pub fn change(&self, peer: NodeId, added: Vec<(u64, Interest)>, removed: &[u64]) {
        let known = &mut *self.0.lock();
        let theirs = known.peers.entry(peer).or_default();
        theirs.extend(added);
        removed.iter().for_each(|number| drop(theirs.remove(number)));
        known.subscribers.clear();
    }

    pub fn forget(&self, peer: NodeId) {
        let known = &mut *self.0.lock();
        known.peers.remove(&peer);
        known.subscribers.clear();
    }

    /// Whether any node has subscribed these grains to this pattern.
    pub fn has(&self, pattern: &str, subscriber: &crate::outbox::Subscribed) -> bool {
        let known = self.0.lock();
        let mut all = known
            .own
            .values()
            .map(|own| &own.interest)
            .chain(known.peers.values().flat_map(BTreeMap::values));
        all.any(|it| it.pattern == pattern && it.subscriber.stored.as_ref() == Some(subscriber))
    }

    /// A topic's subscribers, each once: those of high priority first, and then the older first.
    pub fn subscribers(&self, topic: &str, types: u64) -> Result<Arc<[Subscriber]>, CallErrorKind> {
        let known = &mut *self.0.lock();
        if let Some(subscribers) = known.subscribers.get(topic) {
            return subscribers.clone();
        }
        let subscribers = known.find(topic, types);
        known.subscribers.insert(topic.to_owned(), subscribers.clone());
        subscribers
    }

    /// Hands messages to this node's streams. Each one's reply is the outcomes of those.
    pub fn deliver(&self, sender: &Sender, run: &Run<'_>) -> Result<Served, CallError> {
        let topic = &*run.callee.grain;
        let deliver = self.0.lock().deliveries.get(&run.callee.types).and_then(|each| {
            let wildcard = || each.iter().find(|it| matches(it.0, topic)).map(|it| it.1);
            each.get(topic).or_else(wildcard).copied()
        });
        deliver.ok_or_else(|| run.callee.mismatch("has other types for this topic"))?(sender, run)
    }
}

impl Known {
    fn announce(&mut self, added: Vec<(u64, Interest)>, removed: Vec<u64>) -> u64 {
        self.version += 1;
        self.subscribers.clear();
        let frame =
            portable::to_bytes(&Answer::Interests { version: self.version, added, removed });
        self.listeners.values().for_each(|listener| (listener.say)(frame.clone()));
        self.version
    }

    fn find(&self, topic: &str, types: u64) -> Result<Arc<[Subscriber]>, CallErrorKind> {
        let own = self.own.values().map(|own| &own.interest);
        let all = own.chain(self.peers.values().flat_map(BTreeMap::values));
        let mut matching: Vec<_> =
            all.filter(|interest| matches(&interest.pattern, topic)).collect();
        if matching.iter().any(|it| it.types != types && it.pattern == topic) {
            let why = "a node has subscribed to this topic with other types";
            return Err(CallErrorKind::Mismatch(why.to_owned()));
        }
        matching.retain(|interest| interest.types == types);
        matching.sort_by_key(|interest| (!interest.high_priority, interest.since));
        let mut seen = HashSet::new();
        let each = matching.into_iter().map(|it| &it.subscriber).filter(|&it| seen.insert(it));
        let name = |subscriber: &Subscriber| {
            let mut subscriber = subscriber.clone();
            if subscriber.reach == Reach::Streams {
                subscriber.callee.grain = topic.to_owned().into();
            }
            subscriber
        };
        Ok(each.map(name).collect())
    }
}
