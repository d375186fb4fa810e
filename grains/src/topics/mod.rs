//! Topics: subscribing, publishing and asking, the same alone and in a cluster.
//!
//! The [directory](crate::directory) says who gets a message. `fan_out` makes one batch for them,
//! which the router takes to mailboxes and queues; what a turn stores goes through the outbox
//! instead. The device knows only the topics that resident grains use. A lone silo's resident
//! subscribers are in its registry, so that it fans messages out by itself, and `exits` bring what
//! resident turns publish to the host.

pub(crate) mod census;
mod exits;
mod fan_out;
mod forward;
mod inlet;
mod lasting;
mod named;
#[cfg(feature = "cluster")]
mod peers;
mod pump;
mod reference;
mod sending;
mod subscriber;
mod subscribing;
mod waiting;

use std::any::TypeId;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::HashMap;
pub(crate) use inlet::open_inlets;
pub use inlet::{Inlet, Probe, Reachable, Unreachable};
pub(crate) use lasting::{Lasting, Wish};
pub(crate) use named::Journal;
pub use named::{Entry, NamedStream};
use parking_lot::Mutex;
#[cfg(feature = "cluster")]
pub(crate) use peers::Peers;
pub use reference::{HostTopicRef, Publisher, TopicKey, TopicRef};
pub(crate) use sending::publish_for_handler;
pub use subscriber::{KeyedReceiver, Receiver, Subscriber};
pub(crate) use subscriber::{Open, open_declared};
#[cfg(feature = "cluster")]
pub(crate) use subscribing::Asked;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Runtime;

use crate::directory::{Audience, Change, Directory, Form, Owner, Queued, Types};
use crate::durable::outbox::Outbox;
use crate::router::Router;

pub(crate) struct Topics {
    pub router: Arc<Router>,
    pub directory: Arc<Directory>,
    #[cfg(feature = "cluster")]
    pub peers: std::sync::OnceLock<std::sync::Weak<dyn Peers>>,
    /// Lock order: `own`, `exits`, `pumps`.
    own: Mutex<subscribing::Own>,
    exits: Mutex<Vec<exits::Exit>>,
    pumps: Mutex<HashMap<Queued, pump::Pump>>,
    /// By the type that stands for a topic's types and the way in which they are written.
    forms: DashMap<TypeId, Arc<Form>, foldhash::fast::RandomState>,
    /// How much each topic has got since the last census, if the silo is observed.
    published: Option<Mutex<HashMap<Arc<str>, u64>>>,
}

impl Topics {
    pub fn new(router: Arc<Router>, is_observed: bool) -> Arc<Self> {
        let directory = router.hosts.site.outbox.directory.clone();
        let exits =
            Mutex::new(directory.handlers_topics.iter().map(|_| Default::default()).collect());
        let (own, pumps, forms) = Default::default();
        let published = is_observed.then(Mutex::default);
        let topics = Arc::new(Self {
            router,
            directory,
            own,
            exits,
            pumps,
            forms,
            published,
            #[cfg(feature = "cluster")]
            peers: Default::default(),
        });
        topics.outbox().spawn(topics.clone().keep_forwarding());
        topics
    }

    fn outbox(&self) -> &Arc<Outbox> {
        &self.router.hosts.site.outbox
    }

    #[cfg(feature = "cluster")]
    fn peers(&self) -> Option<Arc<dyn Peers>> {
        self.peers.get()?.upgrade()
    }

    fn runtime(&self) -> &Runtime {
        &self.router.hosts.site.runtime
    }

    /// The subscribers that a publish has now, with those whose resident turns have just subscribed.
    #[inline]
    fn audience(&self, topic: &str, types: &Types) -> Result<Arc<Audience>, CallErrorKind> {
        if self.runtime().has_wishes() {
            self.outbox().take_outputs();
        }
        self.directory.audience(topic, types)
    }

    /// The node that this silo's streams are on.
    fn node_id(&self) -> Option<u64> {
        #[cfg(feature = "cluster")]
        if let Some(peers) = self.peers() {
            return peers.node();
        }
        None
    }

    /// Takes changes into the directory, and ends the queues that they leave without a use.
    pub fn apply(&self, from: Owner, changes: &[Change]) {
        self.directory.apply(from, changes);
        self.end_unused_queues();
    }

    /// Makes changes of this silo's. The future gives whether every node and client has them in time.
    fn change(&self, changes: Vec<Change>) -> impl Future<Output = bool> + Send + use<> {
        #[cfg(feature = "cluster")]
        if let Some(peers) = self.peers() {
            return futures::future::Either::Left(peers.announce(changes));
        }
        self.apply(Owner::ThisSilo, &changes);
        let known = std::future::ready(true);
        #[cfg(feature = "cluster")]
        let known = futures::future::Either::Right(known);
        known
    }
}
