//! What all services of a node are built on: its view of the cluster, and its ways to the other nodes.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, watch};

use super::cut::Cuts;
use super::limits::MOST_THREADS;
use super::membership::{Membership, NodeId, Slot, View};
use super::route::{Routes, Slice};
use crate::durable::outbox::{Outbox, Receivers};
use crate::envelope::Kind;
use crate::host::{Hosts, Term};
use crate::router::Router;
use crate::silo::{Silo, WeakSilo};
use crate::store::{Epoch, Timed};
use crate::topics::Topics;

/// A node, or a client: that is a node without an id, which owns nothing and which nobody dials.
pub(crate) struct Node {
    pub routes: RwLock<Routes>,
    pub catalog: Arc<Receivers>,

    pub membership: Membership,
    pub(super) store: Timed,
    pub(super) silo: WeakSilo,
    pub(super) hosts: Arc<Hosts>,
    pub(super) topics: Arc<Topics>,
    pub(super) tasks: Handle,
    pub(super) threads: Mutex<Option<Threads>>,
    /// By the numbers of their ops. It is locked after the routes.
    pub(super) held: Mutex<BTreeMap<u64, Slice>>,
    pub(super) next_op: AtomicU64,
    pub(super) next_number: AtomicU64,
    /// The weight of the batches that have no outcome yet.
    pub(super) in_flight: Arc<AtomicUsize>,
    /// How many batches of turns have not gone straight to this node's grains.
    pub(super) sent_by_turns: AtomicU64,
    /// Rises with each commit that has records for other nodes, and when grains come that may have made
    /// such commits elsewhere.
    pub(super) written: AtomicU64,
    pub(super) cuts: Cuts,
    /// Set once the silo admits nothing from outside.
    pub(super) winding_down: watch::Sender<bool>,
    /// Whether the task that keeps time waits for `wake`.
    pub(super) is_dozing: AtomicBool,
    pub(super) wake: Notify,
    /// Changes after the routes have taken a view.
    pub(super) followed: watch::Sender<()>,
}

/// The threads of the links. A drop ends them and their tasks, without waiting.
pub(super) struct Threads(Option<Runtime>);

impl Threads {
    pub fn start() -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut threads = Builder::new_multi_thread();
        threads.worker_threads(cores.clamp(2, MOST_THREADS)).thread_name("warpgrain-link");
        Ok(Self(Some(threads.enable_all().build()?)))
    }

    pub fn handle(&self) -> &Handle {
        self.0.as_ref().expect("only a drop takes it").handle()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Node {
    pub(super) fn new(
        silo: &Silo,
        membership: Membership,
        store: Timed,
        threads: Threads,
    ) -> Arc<Self> {
        let view = membership.view().borrow().clone();
        let tasks = threads.handle().clone();
        let winding_down = watch::Sender::new(false);
        Arc::new(Self {
            routes: RwLock::new(Routes::new(view)),
            catalog: silo.outbox().receivers.clone(),

            membership,
            store,
            silo: silo.downgrade(),
            hosts: silo.hosts().clone(),
            topics: silo.topics().clone(),
            cuts: Cuts::new(silo.hosts().site.clone(), tasks.clone(), winding_down.subscribe()),
            tasks,
            threads: Mutex::new(Some(threads)),
            held: Mutex::default(),
            next_op: 0.into(),
            next_number: RandomState::new().hash_one(()).into(),
            in_flight: Arc::default(),
            sent_by_turns: 0.into(),
            written: 0.into(),
            winding_down,
            is_dozing: false.into(),
            wake: Notify::new(),
            followed: watch::Sender::new(()),
        })
    }

    /// Whether it is no client.
    pub fn is_node(&self) -> bool {
        self.view().me.is_some()
    }

    pub(super) fn router(&self) -> &Arc<Router> {
        &self.topics.router
    }

    pub fn view(&self) -> Arc<View> {
        self.routes.read().view.clone()
    }

    /// The present epoch of each shard, with whether it takes messages here.
    pub fn epochs(&self) -> Vec<(Epoch, bool)> {
        let routes = self.routes.read();
        let epoch = |(shard, slot): (usize, &Slot)| {
            (Epoch { shard: shard as u32, number: slot.epoch }, routes.serving()(shard))
        };
        routes.view.slots.iter().enumerate().map(epoch).collect()
    }

    /// This node's hold on a shard, if it has one.
    pub fn term(&self, shard: usize) -> Option<Arc<Term>> {
        self.routes.read().terms.get(shard)?.clone()
    }

    /// Whether it has its lease and stays, or is a client that has not stopped.
    pub fn is_serving(&self) -> bool {
        let routes = self.routes.read();
        !routes.leaving && (routes.view.me.is_none() || routes.has_lease())
    }

    /// None for a client.
    pub fn id(&self) -> Option<u64> {
        self.view().me
    }

    pub fn is_member(&self, id: u64) -> bool {
        self.view().nodes.iter().any(|node| node.id == id)
    }

    /// The other nodes.
    pub fn peers(&self) -> Vec<NodeId> {
        let view = self.view();
        view.nodes.iter().map(|node| node.id).filter(|&id| Some(id) != view.me).collect()
    }

    /// Whether a node's failure to do a chore is only that it has left, or is about to.
    pub fn is_excused(&self, node: NodeId) -> bool {
        self.view().nodes.iter().all(|it| it.id != node || it.leaving)
    }

    /// The caller may have no timers.
    pub(super) async fn pause_for(&self, time: Duration) {
        _ = self.tasks.spawn(async move { tokio::time::sleep(time).await }).await;
    }

    pub(super) fn outbox(&self) -> &Arc<Outbox> {
        &self.hosts.site.outbox
    }

    /// Whether it is this node, or one to which a link is up.
    pub fn reaches(&self, node: NodeId) -> bool {
        let routes = self.routes.read();
        routes.view.me == Some(node) || routes.link(node).is_some()
    }

    /// The nodes with resident shards, in the order of their ids, if all can be reached.
    pub(super) fn resident_owners(&self) -> Option<Vec<NodeId>> {
        let owners = self.view().owners(Kind::Resident);
        owners.into_iter().map(|it| it.filter(|&it| self.reaches(it))).collect()
    }

    /// A number that names something to other nodes. It is odd, and no other node gives the same but by chance.
    pub fn new_number(&self) -> u64 {
        self.next_number.fetch_add(2, Relaxed) | 1
    }

    /// Closes all resident shards. Their grains are forgotten, and each shard's next owner loads it from the store.
    pub(super) fn end_resident_terms(&self) {
        let mut routes = self.routes.write();
        for shard in Kind::Resident.shards() {
            routes.terms[shard].iter().for_each(|term| term.end());
            routes.open[shard] = false;
        }
        self.followed.send_replace(());
    }
}
