//! How a silo takes part in a cluster.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::{Bridge, Device};

use super::membership::Profile;
use super::{Tls, transport};
use crate::durable::outbox::Receivers;
use crate::error::StartError;
use crate::store::{PostgresStore, Store};

/// A silo's part in a cluster, for [`SiloBuilder::cluster`](crate::SiloBuilder::cluster).
///
/// The silos that use one database and one cluster name are one cluster. Each needs an address to
/// [`listen`](Self::listen) on, or is a [`client`](Self::client), and each needs either
/// [`tls`](Self::tls) or [`insecure`](Self::insecure).
///
/// ```no_run
/// use warpgrain::Silo;
/// use warpgrain::cluster::{Cluster, Tls};
/// use warpgrain::store::PostgresStore;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = PostgresStore::connect("postgres://app@db.internal/app?cluster=shop").await?;
/// let tls = Tls::from_files("authority.pem", "node.pem", "node.key")?;
/// let cluster = Cluster::new(store).listen("10.0.0.7:7100".parse()?).tls(tls);
/// let silo = Silo::builder().cluster(cluster).start().await?;
/// # Ok(silo.shutdown().await?)
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "hand it to `SiloBuilder::cluster`"]
pub struct Cluster {
    pub(super) store: PostgresStore,
    pub(super) role: Option<Role>,
    pub(super) advertise: Option<String>,
    /// `Some(None)` once the user has chosen to go without.
    pub(super) tls: Option<Option<Tls>>,
    pub(super) name: Option<String>,
    pub(super) weight: u32,
    pub(super) resident_weight: Option<u32>,
    pub(super) residents_on_cpu: bool,
    pub(super) lease: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Node(SocketAddr),
    Client,
}

impl Cluster {
    /// The cluster whose members, state and reminders are in `store`, which is the silo's store too.
    pub fn new(store: PostgresStore) -> Self {
        Self {
            store,
            role: None,
            advertise: None,
            tls: None,
            name: None,
            weight: 1,
            resident_weight: None,
            residents_on_cpu: false,
            lease: None,
        }
    }

    /// Makes the silo a node, which hosts grains and takes calls on this address. Port 0 picks one.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { role: Some(Role::Node(address)), ..self }
    }

    /// Makes the silo a client, which calls grains, publishes and reads streams, but cannot host or
    /// subscribe grains. Its builder needs the grain types that it calls.
    pub fn client(self) -> Self {
        Self { role: Some(Role::Client), ..self }
    }

    /// The `host:port` at which the others reach this node, if that is not where it listens.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Encrypts all traffic between nodes, and refuses a peer without a valid certificate.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(Some(tls)), ..self }
    }

    /// Goes without TLS. Whoever reaches a node's port can then read and change every grain.
    pub fn insecure(self) -> Self {
        Self { tls: Some(None), ..self }
    }

    /// What people call this node: by default its address.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// This node's share of the host grains, against the other nodes' weights: 1. With 0 it has none.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// This node's share of the resident grains: its GPU's memory in GiB, or 1 on the CPU device.
    /// With 0 it has none.
    pub fn resident_weight(self, weight: u32) -> Self {
        Self { resident_weight: Some(weight), ..self }
    }

    /// Lets a node on the CPU device have resident grains beside nodes with a GPU. Without this, it
    /// has them only while there is no such node.
    pub fn residents_on_cpu(self) -> Self {
        Self { residents_on_cpu: true, ..self }
    }

    /// How long a node keeps its grains without a word from it: 10 seconds. A shorter lease brings a
    /// dead node's grains back sooner, and a longer one rides out longer pauses of the database.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Some(lease), ..self }
    }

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

    pub(super) fn profile(&self, bridge: &Bridge, catalog: &Receivers, bound: String) -> Profile {
        let address = self.advertise.clone().unwrap_or(bound);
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

/// For a [`Config`](crate::Config), which can also take back what the program has chosen.
impl Cluster {
    pub(crate) fn set_store(self, store: PostgresStore) -> Self {
        Self { store, ..self }
    }

    pub(crate) fn set_client(self, on: bool) -> Self {
        let role = self.role.filter(|role| matches!(role, Role::Node(_)));
        if on { self.client() } else { Self { role, ..self } }
    }

    pub(crate) fn set_insecure(self, on: bool) -> Self {
        if on { self.insecure() } else { Self { tls: self.tls.filter(Option::is_some), ..self } }
    }

    pub(crate) fn set_residents_on_cpu(self, residents_on_cpu: bool) -> Self {
        Self { residents_on_cpu, ..self }
    }
}
