//! The subscriptions that turns make and end, which are stored with their changes.
//!
//! Every silo must know of one before anything can follow from its turn. So a new one is first made
//! as a subscription of this silo's, then stored, and then announced as stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::JoinHandle;
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, Topic};

use super::Topics;
use super::subscriber::Chosen;
use crate::directory::{ANY_TYPES, Change, Id, Interest, Owner, Reach, Subscriber, Types};
use crate::durable::outbox::subscription_record;
use crate::envelope::Kind;
use crate::host::{HostGrain, HostMethod};
use crate::key::Key;
use crate::store::Commit;

/// A subscription, and whether it is to exist.
pub(crate) type Wish = (Interest, bool);

/// A turn's changes of subscriptions, while their commit is under way. A drop says that it
/// was not applied.
pub(crate) struct Lasting {
    topics: Arc<Topics>,
    changes: Vec<(Id, Option<Arc<Interest>>)>,
    /// This silo's subscriptions that stand in for the new ones meanwhile.
    stand_ins: Vec<Id>,
}

impl Topics {
    /// A host grain's own subscription. A name's takes any types, since it outlives the program that
    /// has made it.
    pub(crate) fn lasting<G: HostGrain, M: 'static, K: 'static, R: DeviceData, X: 'static>(
        &self,
        topic: &Topic<M, K, R>,
        (method, key): (HostMethod<G, M, X>, &G::Key),
    ) -> Result<Interest, TopicError> {
        let chosen = Chosen::host(method, Reach::One(key.encode().into()));
        let grains = chosen.find::<R>(self.router.receivers(), topic.name())?;
        let types = self.directory.admit(topic.name(), &Types::of::<M, K, R>())?;
        let types = if topic.name().ends_with('*') { types.0 } else { ANY_TYPES };
        Ok(self.lasting_of(topic.name(), types, Subscriber::Grains(grains)))
    }

    pub(super) fn lasting_of(&self, pattern: &str, types: u64, subscriber: Subscriber) -> Interest {
        Interest::lasting(pattern.into(), types, subscriber, self.directory.next_number())
    }

    /// What a grain's turns have subscribed it to.
    pub(crate) fn lasting_for<G: HostGrain>(&self, key: &G::Key) -> Vec<Arc<Interest>> {
        let host = self.router.receivers().host(std::any::TypeId::of::<G>());
        host.map(|host| self.directory.stored_for(Kind::Host, host.name, &key.encode()))
            .unwrap_or_default()
    }

    /// For a volatile grain, whose change stays whatever the store does. So do its subscriptions, which
    /// are stored later if that fails now.
    pub(crate) async fn grant(self: &Arc<Self>, wishes: Vec<Wish>) {
        let Some((lasting, _)) = self.prepare(wishes).await else { return };
        lasting
            .changes
            .iter()
            .for_each(|(id, it)| self.outbox().remember_subscription(*id, it.clone()));
        if let Err(error) = self.outbox().store_memory().await {
            warpgrain_bridge::throttled!(warn, "a subscription is not stored yet: {error}");
        }
        lasting.stored().await;
    }

    /// Makes the new subscriptions known, and gives whether every node has confirmed them. None if the
    /// wishes change nothing.
    pub(crate) async fn prepare(self: &Arc<Self>, wishes: Vec<Wish>) -> Option<(Lasting, bool)> {
        let wish = |(it, exists): Wish| {
            (it.record_id().expect("a turn's has a record"), exists.then(|| Arc::new(it)))
        };
        let mut changes = Vec::from_iter(BTreeMap::from_iter(wishes.into_iter().map(wish)));
        let terms = |interest: &Arc<Interest>| interest.queue;
        changes.retain(|(id, it)| {
            self.directory.get(Owner::Store, *id).as_ref().map(terms) != it.as_ref().map(terms)
        });
        if changes.is_empty() {
            return None;
        }
        let new = changes.iter().filter_map(|(_, interest)| interest.clone());
        let new = Vec::from_iter(new.map(|interest| ([1, self.directory.next_number()], interest)));
        let mut lasting = Lasting {
            topics: self.clone(),
            changes: Vec::new(),
            stand_ins: new.iter().map(|it| it.0).collect(),
        };
        let is_heard = changes.iter().any(|(id, new)| {
            new.clone()
                .or_else(|| self.directory.get(Owner::Store, *id))
                .is_some_and(|it| self.is_heard_from_turns(&it))
        });
        let is_known =
            self.change(new.into_iter().map(|(id, it)| Change::Own(id, Some(it))).collect());
        if is_heard {
            if let Err(error) = self.open_exits() {
                warpgrain_bridge::throttled!(
                    error,
                    "resident turns cannot reach a subscriber: {error}"
                );
            }
            self.runtime().routing_applied().await;
            self.outbox().take_outputs();
        }
        let is_known = lasting.stand_ins.is_empty() || is_known.await;
        lasting.changes = changes;
        Some((lasting, is_known))
    }
}

impl Lasting {
    pub fn add_to(&self, commit: Commit) -> Commit {
        self.changes
            .iter()
            .fold(commit, |commit, (id, it)| subscription_record(commit, *id, it.as_deref()))
    }

    /// The commit is stored. Ends once every silo knows that, or cannot be told.
    pub async fn stored(mut self) {
        self.conclude().await;
    }

    /// Reads what became of the commit, once `settled` has seen to it that it cannot be applied later.
    pub fn unsure(mut self, settled: Option<JoinHandle<Option<()>>>) -> JoinHandle<Option<()>> {
        let outbox = self.topics.outbox().clone();
        outbox.clone().spawn(async move {
            futures::future::OptionFuture::from(settled).await;
            for (id, interest) in &mut self.changes {
                *interest = outbox.read_subscription(*id).await.map(Arc::new);
            }
            self.stored().await;
        })
    }

    fn conclude(&mut self) -> impl Future<Output = ()> + Send + use<> {
        let stored = self.changes.drain(..).map(|(id, interest)| Change::Stored(id, interest));
        let changes =
            stored.chain(self.stand_ins.drain(..).map(|id| Change::Own(id, None))).collect();
        let (is_known, exits) = (self.topics.change(changes), self.topics.take_unused_exits());
        let ends = exits.into_iter().map(warpgrain_bridge::resident::Subscription::unsubscribe);
        ends.for_each(|end| drop(self.topics.outbox().spawn(end)));
        async { _ = is_known.await }
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        self.changes.clear();
        if !self.stand_ins.is_empty() {
            drop(self.conclude());
        }
    }
}
