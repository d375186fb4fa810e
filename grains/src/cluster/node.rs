//! A silo's part in a cluster, and how it joins.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::{Mutex, RwLock};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, oneshot, watch};
use warpgrain_bridge::Device;

use super::client_publishes::HeldPublishes;
use super::client_streams::ClientStreams;
use super::leave::Losses;
use super::limits::{CONNECT_TIMEOUT, COURTESY, MOST_THREADS};
use super::membership::{Membership, Profile, Slot, View};
use super::outbox::{Hints, refuse_old_nodes};
use super::route::{Routes, Slice};
use super::settings::Role;
use super::subscriptions::Announcements;
use super::tables::Tables;
use super::transport::{self, Lines, Listener};
use super::{Cluster, Term, Tls, until};
use crate::durable::outbox::Receivers;
use crate::envelope::Kind;
use crate::host::{Hosts, Roster};
use crate::router::Router;
use crate::silo::{Silo, StartError, WeakSilo};
use crate::store::{Epoch, PostgresStore, Store, Timed};
use crate::topics::Topics;

/// A node, or a client: that is a node without an id, which owns nothing and which nobody dials.
pub(crate) struct Node {
    pub routes: RwLock<Routes>,
    pub catalog: Arc<Receivers>,
    pub client_streams: ClientStreams,
    pub(super) held_publishes: HeldPublishes,
    pub roster: Roster,
    pub(super) losses: Mutex<Losses>,
    /// How many host shards it has handed over.
    pub(super) hosts_given: AtomicU64,
    /// The cluster's.
    pub(super) name: String,
    pub(super) tls: Option<Tls>,
    pub(super) membership: Membership,
    pub(super) store: Timed,
    pub(super) database: PostgresStore,
    pub(super) silo: WeakSilo,
    pub(super) hosts: Arc<Hosts>,
    pub(super) topics: Arc<Topics>,
    pub(super) tasks: Handle,
    pub(super) threads: Mutex<Option<Threads>>,
    /// By the numbers of their ops. It is locked after the routes.
    pub(super) held: Mutex<BTreeMap<u64, Slice>>,
    /// The number by which it dials.
    pub(super) dialler: u64,
    pub(super) next_op: AtomicU64,
    pub(super) next_number: AtomicU64,
    /// The weight of the batches that have no outcome yet.
    pub(super) in_flight: Arc<AtomicUsize>,
    /// How many batches of turns have not gone straight to this node's grains.
    pub(super) sent_by_turns: AtomicU64,
    /// How many commits have had records for other nodes.
    pub(super) stored_for_others: AtomicU64,
    pub(super) cut: super::front::HeldCut,
    pub(super) scans: super::front::Scans,
    pub(super) steps: super::steps::Steps,
    /// Held while it moves resident shards, or runs a round of event time.
    pub(super) event_time: super::Holds,
    /// Whether the node has only just begun to leave.
    pub(super) is_giving_paused: AtomicBool,
    /// Set once the silo admits nothing from outside.
    pub(super) winding_down: watch::Sender<bool>,
    /// Whether the task that keeps time waits for `wake`.
    pub(super) is_dozing: AtomicBool,
    pub(super) wake: Notify,
    /// Changes after the routes have taken a view.
    pub(super) followed: watch::Sender<()>,
    /// Tells the links to this node to end.
    pub(super) closing: watch::Sender<bool>,
    pub(super) has_renounced: AtomicBool,
    pub(super) announcements: Announcements,
    pub(super) lines: Lines,

    pub(super) hints: Hints,
    /// Whether any other node has been a member beside it.
    has_had_peers: AtomicBool,
    pub(super) tables: Tables,
}

/// The threads of the links. A drop ends them and their tasks, without waiting.
pub(super) struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Cluster {
    pub(crate) fn store(&self) -> Arc<dyn Store> {
        Arc::new(self.store.clone())
    }

    /// Refuses settings that are missing, or that cannot work.
    pub(crate) fn check(&self) -> Result<(), StartError> {
        let refuse = |why: &str| Err(StartError::Cluster(why.to_owned()));
        let Some(tls) = &self.tls else {
            return refuse("choose `tls(…)` for the links between nodes, or else `insecure()`");
        };
        match (self.role, &self.advertise) {
            (None, _) => return refuse("give it an address to `listen` on, or make it a `client`"),
            (Some(Role::Node(address)), None) if address.ip().is_unspecified() => {
                return refuse("other nodes cannot dial an unspecified address; `advertise` one");
            }
            _ => {}
        }
        let address = self.advertise.as_deref().unwrap_or("localhost:1");
        let unfit =
            |why| StartError::Cluster(format!("the address or the certificates are unfit: {why}"));
        match transport::endpoint(address, tls.as_ref()).map_err(unfit)?.uri().port() {
            Some(_) => Ok(()),
            None => refuse("the address to `advertise` must be `host:port`"),
        }
    }

    fn profile(&self, silo: &Silo, catalog: &Receivers, bound: String) -> Profile {
        let (bridge, address) = (silo.bridge(), self.advertise.clone().unwrap_or(bound));
        let is_cpu = bridge.device() == Device::Cpu;
        let gibibytes = if is_cpu { 1 } else { (bridge.memory_budget() >> 30).max(1) as u32 };
        let has_residents = !catalog.residents.is_empty();
        Profile {
            name: self.name.clone().unwrap_or_else(|| address.clone()),
            address,
            device: bridge.name().to_owned(),
            host_weight: if catalog.hosts.is_empty() { 0 } else { self.weight },
            resident_weight: if has_residents {
                self.resident_weight.unwrap_or(gibibytes)
            } else {
                0
            },
            resident_reserve: is_cpu && !self.residents_on_cpu,
        }
    }
}

impl Node {
    /// Makes `silo` a member. It takes no shard before [`start`](Self::start).
    pub async fn join(silo: &Silo, cluster: Cluster) -> Result<Arc<Self>, StartError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut threads = Builder::new_multi_thread();
        threads.worker_threads(cores.clamp(2, MOST_THREADS)).thread_name("warpgrain-link");
        let threads = threads.enable_all().build().map_err(StartError::Threads)?;
        let (tasks, threads) = (threads.handle().clone(), Threads(Some(threads)));

        let (hosts, tls) = (silo.hosts(), cluster.tls.clone().flatten());
        let catalog = silo.outbox().receivers.clone();
        let listener = match cluster.role {
            Some(Role::Node(address)) => {
                catalog.hosts.iter().try_for_each(|host| host.check_movable())?;
                let _runtime = tasks.enter();
                Some(Listener::bind(address, tls.as_ref()).map_err(StartError::Cluster)?)
            }
            _ => None,
        };
        let (store, lease) = (cluster.store.clone(), cluster.lease);
        let timed = Timed::new(cluster.store(), hosts.settings.timeout);
        if listener.is_some() {
            let (live, timed) = (
                Membership::watch(store.clone(), lease).await?.view().borrow().nodes.len(),
                timed.clone(),
            );
            hosts.site.clock.run(async move { refuse_old_nodes(&timed, live).await }).await?;
        }
        let membership = match &listener {
            Some(Listener { address, .. }) => {
                Membership::join(store, cluster.profile(silo, &catalog, address.to_string()), lease)
                    .await?
            }
            None => Membership::watch(store, lease).await?,
        };
        let view = membership.view().borrow().clone();
        let node = Arc::new(Self {
            routes: RwLock::new(Routes::new(view)),
            catalog,
            held_publishes: HeldPublishes::default(),
            roster: Roster::default(),
            losses: Mutex::default(),
            hosts_given: 0.into(),
            name: cluster.store.cluster_name().to_owned(),
            tls,
            membership,
            store: timed,
            database: cluster.store.clone(),
            silo: silo.downgrade(),
            hosts: hosts.clone(),
            topics: silo.topics().clone(),
            tasks,
            threads: Mutex::new(Some(threads)),
            held: Mutex::default(),
            dialler: RandomState::new().hash_one(()),
            next_op: 0.into(),
            next_number: RandomState::new().hash_one(()).into(),
            in_flight: Arc::default(),
            sent_by_turns: 0.into(),
            stored_for_others: 0.into(),
            cut: Default::default(),
            scans: Default::default(),
            steps: Default::default(),
            event_time: Default::default(),
            is_giving_paused: false.into(),
            winding_down: watch::Sender::new(false),
            is_dozing: false.into(),
            wake: Notify::new(),
            followed: watch::Sender::new(()),
            closing: watch::Sender::new(false),
            has_renounced: false.into(),
            announcements: Announcements::default(),
            client_streams: ClientStreams::default(),
            lines: Lines::default(),

            hints: Hints::default(),
            has_had_peers: false.into(),
            tables: Tables::default(),
        });
        node.open_outbox();
        node.open_detour();
        node.tasks.spawn(node.clone().follow_leases());
        node.tasks.spawn(node.clone().keep_time());
        listener.map(|listener| node.tasks.spawn(listener.serve(node.clone())));
        Ok(node)
    }

    /// Dials the other nodes.
    pub async fn connect(self: &Arc<Self>) {
        let tried = Arc::new(());
        self.tasks.spawn(self.clone().keep_links(tried.clone()));
        let node = self.clone();
        let connected = async move {
            until(CONNECT_TIMEOUT, || Arc::strong_count(&tried) == 1).await;
            if node.is_node() {
                node.meet_clients().await;
            }
        };
        _ = self.tasks.spawn(connected).await;
    }

    /// Whether it is no client.
    pub fn is_node(&self) -> bool {
        self.view().me.is_some()
    }

    pub fn has_always_been_alone(&self) -> bool {
        !self.has_had_peers.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Takes the first shards.
    pub async fn start(self: &Arc<Self>) {
        let node = self.clone();
        let started = self.tasks.spawn(async move {
            if node.view().me.is_none() {
                return;
            }

            tokio::spawn(node.clone().keep_tables());
            for kind in [Kind::Host, Kind::Resident] {
                tokio::spawn(node.clone().keep_shards(kind));
            }
            let own = node.clone();
            tokio::spawn(
                async move { own.renounce_residents(&own.hosts.site.runtime.failed().await) },
            );
            // So that a lone node has all its grains at hand.
            until(COURTESY, || !node.peers().is_empty() || node.has_all_shards()).await;
        });
        _ = started.await;
    }

    fn has_all_shards(&self) -> bool {
        let routes = self.routes.read();
        let Some(me) = routes.view.nodes.first().map(|node| &node.profile) else { return false };
        let has_all = |kind: Kind| routes.open[kind.shards()].iter().all(|&open| open);
        (me.host_weight == 0 || has_all(Kind::Host))
            && (me.resident_weight == 0 || has_all(Kind::Resident))
    }

    /// Dials each node for as long as it is a member. Each first try has a clone of `tried`.
    async fn keep_links(self: Arc<Self>, mut tried: Arc<()>) {
        let (mut followed, mut dialling) = (self.followed.subscribe(), HashMap::new());
        loop {
            let view = self.view();
            dialling.retain(|id, _| view.nodes.iter().any(|node| node.id == *id));
            for peer in view.nodes.iter().filter(|node| Some(node.id) != view.me) {
                self.has_had_peers.store(true, std::sync::atomic::Ordering::Relaxed);
                dialling.entry(peer.id).or_insert_with(|| {
                    let (member, gone) = oneshot::channel();
                    let peer = (peer.id, peer.profile.address.clone());
                    tokio::spawn(transport::keep_dialling(self.clone(), peer, gone, tried.clone()));
                    member
                });
            }
            tried = Arc::default();
            _ = followed.changed().await;
        }
    }

    pub(super) fn router(&self) -> &Arc<Router> {
        &self.topics.router
    }

    pub(super) fn view(&self) -> Arc<View> {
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
}
