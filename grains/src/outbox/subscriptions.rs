//! The grains that subscribe to topics, for publishes that are stored.
//!
//! The store also *remembers* the subscriptions of the last run. They serve stored messages, ticks and
//! what those cause, which may all run before the program has subscribed again.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::Durability;
use warpgrain_kernels::key::KeyParts;

use super::limits::PAGE_RECORDS;
use super::{Method, Outbox};
use crate::envelope::{Address, Envelope, Kind};
use crate::state::portable;
use crate::store::{Commit, Etag, Expect, StoreError};

pub const SUBSCRIPTIONS: &str = "warpgrain.subscriptions";
const FORMAT: u8 = 1;

/// Grains that get a topic's messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subscribed {
    pub address: Address,
    #[serde(with = "durability")]
    pub durability: Durability,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reach {
    /// The grain that has the message's key.
    Keyed,
    /// The same, for a host grain whose key has other bytes than it has on a device.
    KeyedByParts(KeyParts),
    One(Vec<u8>),
    All,
    /// The host grain whose key the program makes from the message's. It cannot be remembered.
    #[serde(skip)]
    Converted(Conversion),
}

type Convert = dyn Fn(&[u8]) -> Vec<u8> + Send + Sync;

/// A function from a topic's key to a grain's. A method has at most one for each type of key.
#[derive(Clone)]
pub struct Conversion(pub Arc<Convert>);

impl PartialEq for Conversion {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Conversion {}

impl Hash for Conversion {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl std::fmt::Debug for Conversion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Conversion")
    }
}

mod durability {
    use serde::{Deserialize, Deserializer, Serializer};
    use warpgrain_bridge::resident::Durability::{self, Checkpointed, Durable, Volatile};

    pub fn serialize<S: Serializer>(it: &Durability, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(u8::from(*it > Volatile) + u8::from(*it > Checkpointed))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Durability, D::Error> {
        Ok([Volatile, Checkpointed, Durable][usize::from(u8::deserialize(deserializer)?.min(2))])
    }
}

impl Reach {
    pub fn converted(convert: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::Converted(Conversion(Arc::new(convert)))
    }
}

impl Subscribed {
    pub fn new(method: &Method, reach: Reach) -> Self {
        Self { address: (*method.address).clone(), durability: method.durability, reach }
    }

    /// The subscriber's messages for some publishes, each of which is a key and a value.
    pub fn envelopes<'a>(
        &self,
        published: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> impl Iterator<Item = Envelope> {
        let (address, mut all) = (Arc::new(self.address.clone()), Vec::<Envelope>::new());
        for (key, value) in published {
            let converted;
            let key = match &self.reach {
                Reach::Keyed => Some(key),
                Reach::KeyedByParts(parts) => {
                    converted = parts.encode(key);
                    Some(&converted[..])
                }
                Reach::One(own) => Some(&own[..]),
                Reach::All => None,
                Reach::Converted(convert) => {
                    converted = (convert.0)(key);
                    Some(&converted[..])
                }
            };
            match all.last_mut().filter(|last| last.key_size == key.map_or(0, <[u8]>::len)) {
                Some(last) => {
                    last.count += 1;
                    last.bytes.extend_from_slice(key.unwrap_or_default());
                    last.bytes.extend_from_slice(value);
                }
                None => all.push(Envelope::one(address.clone(), key, value)),
            }
        }
        all.into_iter()
    }
}

/// Whether a topic's name, or a wildcard, stands for `topic`.
pub fn matches(pattern: &str, topic: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => topic.len() > prefix.len() && topic.starts_with(prefix),
        None => topic == pattern,
    }
}

/// The signature of a topic's types, and a subscriber.
type Subscription = (u64, Subscribed);

/// Values by the pattern and then the rest of their subscriptions.
struct ByPattern<T>(HashMap<String, HashMap<Subscription, T>>);

impl<T> Default for ByPattern<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ByPattern<T> {
    /// The subscribers of a topic, each once.
    fn of(&self, topic: &str, types: u64) -> HashSet<&Subscribed> {
        let prefixes = topic.match_indices('.').map(|(at, _)| &topic[..=at]).chain([""]);
        let wildcards = prefixes.map(|prefix| format!("{prefix}*")).filter(|it| matches(it, topic));
        let patterns = wildcards.chain([topic.to_owned()]);
        let all = patterns.filter_map(|pattern| self.0.get(&pattern)).flat_map(HashMap::keys);
        all.filter(|(own, _)| *own == types).map(|(_, subscriber)| subscriber).collect()
    }

    fn remove(&mut self, pattern: &str, subscription: &Subscription) -> Option<T> {
        let all = self.0.get_mut(pattern)?;
        let removed = all.remove(subscription);
        if all.is_empty() {
            self.0.remove(pattern);
        }
        removed
    }
}

#[derive(Default)]
pub struct Subscriptions {
    /// How often each has been made in this run.
    own: ByPattern<usize>,
    /// For each subscriber of this run: how many subscriptions it has, and whether its queue may drop
    /// or refuse. The outbox leaves such a subscriber to its queue.
    queues: HashMap<Subscription, (usize, bool)>,
    /// Each with its record's tag.
    remembered: ByPattern<Etag>,
    /// Whether anything has run that they serve.
    pub has_recovered_traffic: bool,
}

/// The key and the value of a subscription's record. None for one that cannot be remembered.
pub(super) fn record_of(
    pattern: &str,
    (types, subscriber): &Subscription,
) -> Option<(Vec<u8>, Vec<u8>)> {
    if let Reach::Converted(_) = subscriber.reach {
        return None;
    }
    let value = portable::to_bytes(&(FORMAT, pattern, types, subscriber));
    // A pattern and a key together may be longer than a record's key.
    let hash = value.chunks(8).fold(0, |hash, word| {
        crate::envelope::signature([
            hash,
            word.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)),
        ])
    });
    Some(([&hash.to_be_bytes()[..], &crc32fast::hash(&value).to_be_bytes()].concat(), value))
}

/// The pattern and the rest.
pub(super) fn decode_subscription(value: &[u8]) -> Result<(String, Subscription), StoreError> {
    match portable::from_bytes::<(u8, String, u64, Subscribed)>(value) {
        Some((FORMAT, pattern, types, subscriber)) => Ok((pattern, (types, subscriber))),
        _ => Err(StoreError::Damaged("a remembered subscription cannot be read".into())),
    }
}

impl Outbox {
    /// The grains that get a topic's stored messages.
    pub fn subscribers(&self, topic: &str, types: u64) -> Vec<Subscribed> {
        if let Some(peers) = self.peers() {
            return peers.subscribers(topic, types);
        }
        let all = self.subscriptions.lock();
        let may_lose = |it: &&Subscribed| all.queues[&(types, (*it).clone())].1;
        all.own.of(topic, types).into_iter().filter(|it| !may_lose(it)).cloned().collect()
    }

    /// Those of the last run that have not subscribed again, and that this program still has.
    pub fn remembered_subscribers(&self, topic: &str, types: u64) -> Vec<Subscribed> {
        let all = self.subscriptions.lock();
        let (remembered, own) = (all.remembered.of(topic, types), all.own.of(topic, types));
        let mut remembered: Vec<_> = remembered.difference(&own).map(|&it| it.clone()).collect();
        drop(all);
        if let Some(peers) = self.peers().filter(|_| !remembered.is_empty()) {
            let live = peers.subscribers(topic, types);
            remembered.retain(|subscriber| !live.contains(subscriber));
        }
        remembered
    }

    /// Whether a subscription would take over from a remembered one that the device may be using.
    pub fn takes_over(&self, pattern: &str) -> bool {
        let all = self.subscriptions.lock();
        all.has_recovered_traffic && all.remembered.0.contains_key(pattern)
    }

    pub fn note_tick(&self) {
        self.subscriptions.lock().has_recovered_traffic = true;
    }

    /// Notes a subscription of this run, and with `remembers` stores it for the next. Only a subscriber's
    /// first says whether its queue `may_lose` messages.
    pub fn subscribe(
        self: &Arc<Self>,
        pattern: &str,
        subscription: Subscription,
        may_lose: bool,
        remembers: bool,
    ) {
        let mut all = self.subscriptions.lock();
        all.queues.entry(subscription.clone()).or_insert((0, may_lose)).0 += 1;
        let is_first_of_pattern = !all.own.0.contains_key(pattern);
        all.remembered.remove(pattern, &subscription);
        if let Some((key, value)) = record_of(pattern, &subscription).filter(|_| remembers) {
            self.remember_subscription(key, Some(value));
        }
        *all.own.0.entry(pattern.to_owned()).or_default().entry(subscription).or_default() += 1;
        if is_first_of_pattern && all.remembered.0.contains_key(pattern) {
            self.spawn(self.clone().forget_after_backlog(pattern.to_owned()));
        }
    }

    pub fn unsubscribe(&self, pattern: &str, subscription: &Subscription) {
        let all = &mut *self.subscriptions.lock();
        let (count, _) = all.queues.get_mut(subscription).expect("it was subscribed");
        *count -= 1;
        if *count == 0 {
            all.queues.remove(subscription);
        }
        let count = all.own.0.get_mut(pattern).and_then(|own| own.get_mut(subscription));
        let count = count.expect("it was subscribed");
        *count -= 1;
        if *count == 0 {
            all.own.remove(pattern, subscription);
            if let Some((key, _)) = record_of(pattern, subscription) {
                self.remember_subscription(key, None);
            }
        }
    }

    /// Once the program has subscribed to a pattern, that pattern's other remembered subscriptions serve
    /// only what is under way.
    async fn forget_after_backlog(self: Arc<Self>, pattern: String) {
        while self.runtime.drained(crate::limits::LONGEST_WAIT).await.is_err() {
            tokio::time::sleep(super::RETRY_PAUSE).await;
        }
        let forgotten = self.subscriptions.lock().remembered.0.remove_entry(&pattern);
        self.remove_records(forgotten).await;
    }

    /// For a run that ends well: the next one is to remember only what this one has subscribed.
    pub async fn forget_last_run(&self) {
        let forgotten = std::mem::take(&mut self.subscriptions.lock().remembered.0);
        self.remove_records(forgotten).await;
    }

    async fn remove_records(
        &self,
        forgotten: impl IntoIterator<Item = (String, HashMap<Subscription, Etag>)>,
    ) {
        let Ok(store) = self.store() else { return };
        let mut removals = Vec::new();
        for (pattern, all) in forgotten {
            for (subscription, etag) in all {
                // A record that has been written again is a live subscription's.
                let removal = |(key, _): (Vec<u8>, _)| {
                    Commit::new().remove(SUBSCRIPTIONS, &key, Expect::Etag(etag))
                };
                removals
                    .extend(record_of(&pattern, &subscription).map(|it| store.commit(removal(it))));
            }
        }
        // One that stays serves a run longer, and loses nothing.
        futures::future::join_all(removals).await;
    }

    /// Reads the remembered subscriptions.
    pub async fn recall_subscriptions(&self) -> Result<(), StoreError> {
        let Ok(store) = self.store() else { return Ok(()) };
        let (mut from, mut remembered) = (Vec::new(), ByPattern::default());
        while let Some(page) = store.page(SUBSCRIPTIONS, &mut from, PAGE_RECORDS).await? {
            for record in page {
                let (pattern, (types, subscriber)) = decode_subscription(&record.value)?;
                let is_live =
                    self.peers().is_some_and(|it| it.has_subscription(&pattern, &subscriber));
                let can_run = self.receivers.at(&subscriber.address).is_some()
                    || (self.is_in_cluster() && !self.has_kind(subscriber.address.kind));
                if can_run && !is_live {
                    remembered
                        .0
                        .entry(pattern)
                        .or_default()
                        .insert((types, subscriber), record.etag);
                }
            }
        }
        let all = &mut *self.subscriptions.lock();
        for (pattern, own) in &all.own.0 {
            own.keys().for_each(|subscription| _ = remembered.remove(pattern, subscription));
        }
        all.remembered = remembered;
        Ok(())
    }

    fn has_kind(&self, kind: Kind) -> bool {
        self.receivers.all().any(|method| method.address.kind == kind)
    }
}
