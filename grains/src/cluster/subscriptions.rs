//! Tells the other nodes and the clients of this node's subscriptions, and takes in theirs.
//!
//! Each node has the whole directory, so a publisher works out the subscribers by itself. A change
//! counts as made once all who listen have confirmed it.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::Node;
use super::frame::Answer;
use super::limits::CONNECT_TIMEOUT;
use super::membership::NodeId;
use crate::directory::{Change, Id, Owner};
use crate::durable::host_state::portable;
use crate::host::Deadline;
use crate::router::Chore;

#[derive(Default)]
pub struct Announcements(watch::Sender<Listeners>);

#[derive(Default)]
struct Listeners {
    /// Rises with each change.
    version: u64,
    /// The links to this node, by numbers of their own.
    all: HashMap<u64, Listener>,
    links_so_far: u64,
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
        self.0.0.send_modify(|it| _ = it.all.entry(self.1).and_modify(|it| it.noted = version));
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|it| drop(it.all.remove(&self.1)));
    }
}

impl Listeners {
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

impl Node {
    fn with_listeners(&self, change: impl FnOnce(&mut Listeners) -> u64) -> u64 {
        let mut number = 0;
        self.announcements.0.send_modify(|listeners| number = change(listeners));
        number
    }

    /// Tells a new link of this node's subscriptions, and from then on of each change.
    pub fn welcome(
        &self,
        (from, dialler): (Option<NodeId>, u64),
        say: impl Fn(Vec<u8>) + Send + Sync + 'static,
    ) -> Listening<'_> {
        let number = self.with_listeners(|listeners| {
            let own = self.topics.directory.all_of(|owner| owner == Owner::ThisSilo).into_iter();
            let own = own.filter(|(_, it)| it.grains().is_some() || !listeners.has_withdrawn);
            let mut changes =
                Vec::from_iter(own.map(|(id, interest)| Change::Own(id, Some(interest))));
            let outdated = self.topics.directory.outdated().into_iter();
            changes.extend(
                outdated.flat_map(|id| [Change::Outdated(id, true), Change::Stored(id, None)]),
            );
            say(portable::to_bytes(&Answer::Subscriptions { version: listeners.version, changes }));
            listeners.links_so_far += 1;
            listeners.all.insert(
                listeners.links_so_far,
                Listener { from, dialler, say: Box::new(say), noted: 0 },
            );
            listeners.links_so_far
        });
        Listening(&self.announcements, number)
    }

    /// Tells this node's clients that another has joined, and gives their numbers.
    pub fn call_clients(&self) -> Vec<u64> {
        let (listeners, frame) =
            (self.announcements.0.borrow(), portable::to_bytes(&Answer::Joined));
        let clients = listeners.all.values().filter(|listener| listener.from.is_none());
        clients.inspect(|client| (client.say)(frame.clone())).map(|client| client.dialler).collect()
    }

    /// For a new node: waits until the other nodes' clients listen to it too, so that their publishes
    /// reach its subscribers.
    pub(super) async fn meet_clients(self: &Arc<Self>) {
        let told = self.tell(&self.peers(), Chore::Clients, Deadline::after(CONNECT_TIMEOUT)).await;
        let known =
            told.in_order().into_iter().filter_map(|it| portable::from_bytes::<Vec<u64>>(it.ok()?));
        let (clients, mut listeners) =
            (Vec::from_iter(known.flatten()), self.announcements.0.subscribe());
        let has_all = |it: &Listeners| {
            clients.iter().all(|&client| it.all.values().any(|it| it.dialler == client))
        };
        _ = tokio::time::timeout(CONNECT_TIMEOUT, listeners.wait_for(has_all)).await;
    }

    /// Makes changes of this node's. Returns the version that has them.
    pub fn announce(&self, changes: Vec<Change>) -> u64 {
        self.with_listeners(|listeners| {
            self.topics.apply(Owner::ThisSilo, &changes);
            listeners.announce(changes)
        })
    }

    /// The same for changes that the directory has already. It says how they stand now, so the order of
    /// such calls does not matter.
    pub fn announce_present(&self, ids: &[Id]) -> u64 {
        let directory = &self.topics.directory;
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
            let own = self.topics.directory.all_of(|owner| owner == Owner::ThisSilo).into_iter();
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
            (self.announcements.0.subscribe(), self.followed.subscribe());
        async move {
            let mut late = None;
            loop {
                let mut peers = self.peers();
                peers.retain(|&peer| !self.is_excused(peer));
                let is_known = {
                    let all = &listeners.borrow_and_update().all;
                    let listens = |&node: &NodeId| all.values().any(|it| it.from == Some(node));
                    all.values().all(|it| it.noted >= version) && peers.iter().all(listens)
                };
                if is_known {
                    return true;
                }
                let sleep = || {
                    self.hosts
                        .site
                        .clock
                        .sleep_until(crate::host::after(self.hosts.settings.timeout))
                };
                tokio::select! {
                    _ = listeners.changed() => {}
                    _ = followed.changed() => {}
                    () = late.get_or_insert_with(sleep) => return false,
                }
            }
        }
    }

    /// Takes all that a peer has now in the place of what it had. Its turns may have changed stored
    /// subscriptions unnoticed.
    pub fn replace_subscriptions(&self, peer: NodeId, all: Vec<Change>) {
        let (mut own, mut rest) = (foldhash::HashMap::default(), Vec::new());
        for change in all {
            match change {
                Change::Own(id, Some(interest)) => drop(own.insert(id, interest)),
                other => rest.push(other),
            }
        }
        self.topics.directory.replace(Owner::Node(peer), own);
        self.topics.apply(Owner::Node(peer), &rest);
        self.outbox().doubt_subscriptions();
    }
}
