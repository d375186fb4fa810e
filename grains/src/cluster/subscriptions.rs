//! Tells the other nodes and the clients of this node's subscriptions, and takes in theirs.
//!
//! Each node has the whole directory, so a publisher works out the subscribers by itself. A change
//! counts as made once all who listen have confirmed it, over their links or by the
//! [detour](super::detour) through the store.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Node;
use super::frame::Answer;
use super::limits::CONNECT_TIMEOUT;
use super::membership::NodeId;
use crate::directory::{Change, Id, Owner};
use crate::router::Chore;
use crate::time::Deadline;
use crate::value::portable;

pub struct Announcements {
    node: Arc<Node>,
    listeners: watch::Sender<Listeners>,
    /// The version of each peer's subscriptions that the directory has. It is held while they change.
    heard: Mutex<HashMap<NodeId, u64>>,
}

#[derive(Default)]
struct Listeners {
    /// Rises with each change.
    version: u64,
    /// The links to this node, by numbers of their own.
    all: HashMap<u64, Listener>,
    links_so_far: u64,
    /// The versions that peers have confirmed through the store.
    by_detour: HashMap<NodeId, u64>,
    /// Whether the node is leaving, and has taken its streams back.
    has_withdrawn: bool,
}

struct Listener {
    from: Option<NodeId>,
    /// The number that its silo has drawn.
    dialler: u64,
    say: Box<dyn Fn(Vec<u8>) + Send + Sync>,
    noted: u64,
}

/// A link's place among the listeners.
pub struct Listening<'a>(&'a Announcements, u64);

impl Listening<'_> {
    pub fn noted(&self, version: u64) {
        self.0
            .listeners
            .send_modify(|it| _ = it.all.entry(self.1).and_modify(|it| it.noted = version));
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.listeners.send_modify(|it| drop(it.all.remove(&self.1)));
    }
}

impl Listeners {
    fn has_confirmed(&self, node: NodeId, version: u64) -> bool {
        self.by_detour.get(&node).is_some_and(|&noted| noted >= version)
            || self.all.values().any(|it| it.from == Some(node) && it.noted >= version)
    }

    fn announce(&mut self, changes: Vec<Change>) -> u64 {
        self.version += 1;
        if !self.all.is_empty() {
            let frame =
                portable::to_bytes(&Answer::Subscriptions { version: self.version, changes });
            self.all.values().for_each(|listener| (listener.say)(frame.clone()));
        }
        self.version
    }
}

impl Announcements {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        // So that no version in a copy of another cluster's store is a later one.
        let version = crate::time::to_nanos(std::time::SystemTime::now());
        let listeners = watch::Sender::new(Listeners { version, ..Listeners::default() });
        Arc::new(Self { node: node.clone(), listeners, heard: Mutex::default() })
    }

    fn with_listeners(&self, change: impl FnOnce(&mut Listeners) -> u64) -> u64 {
        let mut number = 0;
        self.listeners.send_modify(|listeners| number = change(listeners));
        number
    }

    /// What a peer needs that has missed any number of changes.
    fn all_subscriptions(&self, listeners: &Listeners) -> Vec<Change> {
        let own = self.node.topics.directory.all_of(|owner| owner == Owner::ThisSilo).into_iter();
        let own = own.filter(|(_, it)| it.grains().is_some() || !listeners.has_withdrawn);
        let outdated = self.node.topics.directory.outdated().into_iter();
        own.map(|(id, interest)| Change::Own(id, Some(interest)))
            .chain(outdated.flat_map(|id| [Change::Outdated(id, true), Change::Stored(id, None)]))
            .collect()
    }

    /// The same, with its version.
    pub(super) fn present_subscriptions(&self) -> (u64, Vec<Change>) {
        let listeners = self.listeners.borrow();
        (listeners.version, self.all_subscriptions(&listeners))
    }

    /// The version of this node's subscriptions.
    pub(super) fn announced(&self) -> u64 {
        self.listeners.borrow().version
    }

    /// The peers that stay, and have not confirmed this version.
    pub(super) fn unaware_of(&self, version: u64) -> Vec<NodeId> {
        let mut peers = self.node.peers();
        peers.retain(|&peer| !self.node.is_excused(peer));
        let listeners = self.listeners.borrow();
        peers.retain(|&peer| !listeners.has_confirmed(peer, version));
        peers
    }

    pub(super) fn note_confirmed(&self, peer: NodeId, version: u64) {
        let peers = self.node.peers();
        self.listeners.send_modify(|listeners| {
            listeners.by_detour.insert(peer, version);
            listeners.by_detour.retain(|peer, _| peers.contains(peer));
        });
    }

    /// Tells a new link of this node's subscriptions, and from then on of each change.
    pub fn welcome(
        &self,
        (from, dialler): (Option<NodeId>, u64),
        say: impl Fn(Vec<u8>) + Send + Sync + 'static,
    ) -> Listening<'_> {
        let number = self.with_listeners(|listeners| {
            let changes = self.all_subscriptions(listeners);
            say(portable::to_bytes(&Answer::Subscriptions { version: listeners.version, changes }));
            listeners.links_so_far += 1;
            listeners.all.insert(
                listeners.links_so_far,
                Listener { from, dialler, say: Box::new(say), noted: 0 },
            );
            listeners.links_so_far
        });
        Listening(self, number)
    }

    /// Tells this node's clients that another has joined, and gives their numbers.
    pub fn call_clients(&self) -> Vec<u64> {
        let (listeners, frame) = (self.listeners.borrow(), portable::to_bytes(&Answer::Joined));
        let clients = listeners.all.values().filter(|listener| listener.from.is_none());
        clients.inspect(|client| (client.say)(frame.clone())).map(|client| client.dialler).collect()
    }

    /// For a new node: waits until the other nodes' clients listen to it too, so that their publishes
    /// reach its subscribers.
    pub(super) async fn meet_clients(&self) {
        let told = self
            .node
            .tell(&self.node.peers(), Chore::Clients, Deadline::after(CONNECT_TIMEOUT))
            .await;
        let known =
            told.in_order().into_iter().filter_map(|it| portable::from_bytes::<Vec<u64>>(it.ok()?));
        let (clients, mut listeners) =
            (Vec::from_iter(known.flatten()), self.listeners.subscribe());
        let has_all = |it: &Listeners| {
            clients.iter().all(|&client| it.all.values().any(|it| it.dialler == client))
        };
        _ = tokio::time::timeout(CONNECT_TIMEOUT, listeners.wait_for(has_all)).await;
    }

    /// Makes changes of this node's. Returns the version that has them.
    pub fn announce(&self, changes: Vec<Change>) -> u64 {
        self.with_listeners(|listeners| {
            self.node.topics.apply(Owner::ThisSilo, &changes);
            listeners.announce(changes)
        })
    }

    /// The same for changes that the directory has already. It says how they stand now, so the order of
    /// such calls does not matter.
    pub fn announce_present(&self, ids: &[Id]) -> u64 {
        let directory = &self.node.topics.directory;
        let present = |&id: &Id| {
            // A stand-in goes only after its record has come, so it is read first and told last.
            let own = Change::Own(id, directory.get(Owner::ThisSilo, id));
            let outdated = Change::Outdated(id, directory.is_outdated(id));
            [Change::Stored(id, directory.get(Owner::Store, id)), own, outdated]
        };
        self.with_listeners(|listeners| listeners.announce(ids.iter().flat_map(present).collect()))
    }

    /// Takes the subscriptions of this node's streams back from the others. Returns that version.
    pub fn withdraw_streams(&self) -> u64 {
        self.with_listeners(|listeners| {
            listeners.has_withdrawn = true;
            let own =
                self.node.topics.directory.all_of(|owner| owner == Owner::ThisSilo).into_iter();
            listeners.announce(
                own.filter(|it| it.1.grains().is_none())
                    .map(|it| Change::Own(it.0, None))
                    .collect(),
            )
        })
    }

    /// Whether all who listen have this version within the silo's timeout, and every node that stays is
    /// among them.
    pub fn until_known(self: Arc<Self>, version: u64) -> impl Future<Output = bool> + Send + use<> {
        let (mut listeners, mut followed) =
            (self.listeners.subscribe(), self.node.followed.subscribe());
        async move {
            let mut late = None;
            loop {
                let do_listeners_know = {
                    let listeners = listeners.borrow_and_update();
                    listeners.all.values().all(|it| match it.from {
                        Some(node) => listeners.has_confirmed(node, version),
                        None => it.noted >= version,
                    })
                };
                if do_listeners_know && self.unaware_of(version).is_empty() {
                    return true;
                }
                let sleep = || {
                    self.node
                        .hosts
                        .site
                        .clock
                        .sleep_until(crate::time::after(self.node.hosts.settings.timeout))
                };
                tokio::select! {
                    _ = listeners.changed() => {}
                    _ = followed.changed() => {}
                    () = late.get_or_insert_with(sleep) => return false,
                }
            }
        }
    }

    /// Takes a peer's changes from its link, unless they have come through the store.
    pub fn hear_changes(&self, peer: NodeId, version: u64, changes: &[Change]) {
        let mut heard = self.heard.lock();
        let heard = heard.entry(peer).or_default();
        if *heard < version {
            *heard = version;
            self.node.topics.apply(Owner::Node(peer), changes);
        }
    }

    /// Takes all that a peer has, unless a later version has come.
    pub fn hear_all(&self, peer: NodeId, version: u64, all: Vec<Change>) {
        let mut heard = self.heard.lock();
        if heard.get(&peer).is_none_or(|&heard| heard <= version) {
            heard.insert(peer, version);
            self.replace_subscriptions(peer, all);
        }
    }

    /// For a peer that has stopped.
    pub fn forget_subscriptions(&self, peer: NodeId) {
        let mut heard = self.heard.lock();
        heard.retain(|&peer, _| self.node.is_member(peer));
        self.replace_subscriptions(peer, Vec::new());
    }

    /// Takes all that a peer has now in the place of what it had. Its turns may have changed stored
    /// subscriptions unnoticed.
    fn replace_subscriptions(&self, peer: NodeId, all: Vec<Change>) {
        let (mut own, mut rest) = (foldhash::HashMap::default(), Vec::new());
        for change in all {
            match change {
                Change::Own(id, Some(interest)) => drop(own.insert(id, interest)),
                other => rest.push(other),
            }
        }
        self.node.topics.directory.replace(Owner::Node(peer), own);
        self.node.topics.apply(Owner::Node(peer), &rest);
        self.node.outbox().doubt_subscriptions();
    }
}
