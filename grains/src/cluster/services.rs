//! The jobs of a node, each a service with what it uses, and how the node joins and starts them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::client_publishes::HeldPublishes;
use super::client_streams::{KeptStreams, OwnStreams};
use super::detour::Detour;
use super::event_time::EventTime;
use super::limits::{CONNECT_TIMEOUT, COURTESY, PROTOCOL};
use super::membership::Membership;
use super::node::{Node, Threads};
use super::outbox::SharedOutbox;
use super::scans::Scans;
use super::settings::Role;
use super::settle::Settler;
use super::shards::Shards;
use super::steps::Steps;
use super::subscriptions::Announcements;
use super::tables::Tables;
use super::transport::{self, Links, Listener};
use super::{Cluster, until};
use crate::envelope::Kind;
use crate::error::StartError;
use crate::silo::Silo;
use crate::store::{Commit, Expect, Timed};

/// Each service is built on the [`Node`], and on services that stand above it in this list.
pub(crate) struct Services {
    pub node: Arc<Node>,
    pub announcements: Arc<Announcements>,
    pub outbox: Arc<SharedOutbox>,
    pub tables: Arc<Tables>,
    pub(super) links: Arc<Links>,
    pub settler: Arc<Settler>,
    pub event_time: Arc<EventTime>,
    pub steps: Arc<Steps>,
    pub(super) shards: Arc<Shards>,
    pub(super) scans: Arc<Scans>,
    pub(super) kept_streams: Arc<KeptStreams>,
    pub own_streams: Arc<OwnStreams>,
    pub held_publishes: HeldPublishes,
    /// Whether a task loads and gives up shards.
    pub(super) keeps_shards: AtomicBool,
}

impl Services {
    /// Makes `silo` a member. Its lease may get shards at once, but it loads none before [`start`](Self::start).
    pub async fn join(silo: &Silo, cluster: Cluster) -> Result<Arc<Self>, StartError> {
        let threads = Threads::start().map_err(StartError::Threads)?;
        let (hosts, tls) = (silo.hosts(), cluster.tls.clone().flatten());
        let catalog = silo.outbox().receivers.clone();
        let listener = match cluster.role {
            Some(Role::Node(address)) => {
                catalog.hosts.iter().try_for_each(|host| host.check_movable())?;
                let _runtime = threads.handle().enter();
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
                Membership::join(
                    store,
                    cluster.profile(silo.bridge(), &catalog, address.to_string()),
                    lease,
                )
                .await?
            }
            None => Membership::watch(store, lease).await?,
        };
        let node = Node::new(silo, membership, timed, threads);
        let announcements = Announcements::new(&node);
        let outbox = SharedOutbox::open(&node, cluster.store.clone(), &announcements);
        let tables = Tables::new(&node);
        let name = cluster.store.cluster_name().to_owned();
        let links = Links::new(&node, &announcements, &outbox, &tables, name, tls);
        let settler = Settler::new(&node, &outbox);
        let event_time = EventTime::new(&node, &settler);
        let steps = Steps::new(&node);
        Detour::open(&node, &announcements);
        node.tasks.spawn(node.clone().follow_leases());
        node.tasks.spawn(node.clone().keep_time());
        let services = Arc::new(Self {
            keeps_shards: AtomicBool::new(false),
            shards: Shards::new(&node, &tables, &steps, &event_time),
            scans: Scans::new(&node),
            kept_streams: KeptStreams::new(&node),
            own_streams: OwnStreams::new(&node),
            held_publishes: HeldPublishes::new(&node),
            node,
            announcements,
            outbox,
            tables,
            links,
            settler,
            event_time,
            steps,
        });
        silo.set_node(&services);
        if let Some(listener) = listener {
            services.node.tasks.spawn(listener.serve(services.links.clone()));
        }
        Ok(services)
    }

    /// Dials the other nodes.
    pub async fn connect(&self) {
        let tried = Arc::new(());
        self.node.tasks.spawn(transport::keep_links(self.links.clone(), tried.clone()));
        let (node, announcements) = (self.node.clone(), self.announcements.clone());
        let connected = async move {
            until(CONNECT_TIMEOUT, || Arc::strong_count(&tried) == 1).await;
            if node.is_node() {
                announcements.meet_clients().await;
            }
        };
        _ = self.node.tasks.spawn(connected).await;
    }

    pub fn has_always_been_alone(&self) -> bool {
        !self.links.has_had_peers.load(Relaxed)
    }

    /// Takes the first shards.
    pub async fn start(self: &Arc<Self>) {
        self.keeps_shards.store(true, Relaxed);
        let services = self.clone();
        let started = self.node.tasks.spawn(async move {
            let Self { node, tables, shards, .. } = &*services;
            if !node.is_node() {
                return;
            }

            tokio::spawn(tables.clone().keep_tables());
            for kind in [Kind::Host, Kind::Resident] {
                tokio::spawn(shards.clone().keep_shards(kind));
            }
            let (shards, site) = (shards.clone(), node.hosts.site.clone());
            tokio::spawn(async move { shards.renounce_residents(&site.runtime.failed().await) });
            // So that a lone node has all its grains at hand.
            until(COURTESY, || !node.peers().is_empty() || services.has_all_shards()).await;
        });
        _ = started.await;
    }

    fn has_all_shards(&self) -> bool {
        let routes = self.node.routes.read();
        let Some(me) = routes.view.nodes.first().map(|node| &node.profile) else { return false };
        let has_all = |kind: Kind| routes.open[kind.shards()].iter().all(|&open| open);
        (me.host_weight == 0 || has_all(Kind::Host))
            && (me.resident_weight == 0 || has_all(Kind::Resident))
    }
}

/// Has one record, without a key: the protocol of the nodes that have served the store.
const PROTOCOLS: &str = "warpgrain.protocol";

/// Refuses to join nodes of the first release, which know no outbox and have left no record.
async fn refuse_old_nodes(store: &Timed, live: usize) -> Result<(), StartError> {
    if live > 0 && store.read(PROTOCOLS, &[]).await?.is_none() {
        let why = "nodes of an earlier release serve it, and keep their messages in another form; stop \
                   them all, and then start this one";
        return Err(StartError::Cluster(why.to_owned()));
    }
    let mark = Commit::new().put(PROTOCOLS, &[], PROTOCOL.to_le_bytes(), Expect::Any);
    Ok(store.commit(mark).await.map(drop)?)
}
