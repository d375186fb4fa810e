//! Starting nodes, and waiting for them to agree.

use std::net::SocketAddr;
use std::time::Duration;

use warpgrain::cluster::{Cluster, Member};
use warpgrain::store::PostgresStore;
use warpgrain::{Device, Silo, SiloBuilder};
use warpgrain_tests::postgres;
use warpgrain_tests::proxy::{Proxy, reserved_address};

use super::grains::with_grains;

/// One cluster's place in the database.
#[derive(Clone)]
pub struct Site(pub String);

impl Site {
    pub fn new() -> Self {
        Self(postgres::url())
    }

    /// With neither a role nor a choice about TLS.
    pub async fn bare(&self) -> Cluster {
        Cluster::new(PostgresStore::connect(&self.0).await.unwrap())
    }

    /// Its lease outlasts any pause of a loaded machine.
    pub async fn cluster(&self) -> Cluster {
        let cluster = self.bare().await.insecure().lease(Duration::from_secs(20));
        cluster.listen(any_port()).residents_on_cpu().resident_weight(1)
    }

    pub async fn node(&self, device: Device) -> Silo {
        start(device, self.cluster().await).await
    }

    /// Nodes that have shared out the shards. The first is on `device`, and the others on the CPU.
    pub async fn nodes<const N: usize>(&self, device: Device) -> [Silo; N] {
        let mut nodes = vec![self.node(device).await];
        while nodes.len() < N {
            nodes.push(self.node(Device::Cpu).await);
        }
        balanced(&nodes).await;
        nodes.try_into().unwrap()
    }

    pub async fn client(&self) -> Silo {
        start(Device::Cpu, self.cluster().await.client()).await
    }

    /// The settings of a node that the others reach through a proxy.
    pub async fn behind_proxy(&self) -> (Cluster, Proxy) {
        let address = reserved_address();
        let proxy = Proxy::to(address).await;
        (self.cluster().await.listen(address).advertise(proxy.address.to_string()), proxy)
    }

    /// The same cluster, whose database is reached through a proxy.
    pub async fn through_proxy(&self) -> (Self, Proxy) {
        let address = self.0.split(['@', '/']).find_map(|part| part.parse::<SocketAddr>().ok());
        let (address, proxy) = (address.unwrap().to_string(), Proxy::to(address.unwrap()).await);
        (Self(self.0.replace(&address, &proxy.address.to_string())), proxy)
    }
}

pub fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub fn builder(device: Device) -> SiloBuilder {
    Silo::builder().device(device).threads(2).queue_bytes(1 << 20).timeout(Duration::from_secs(90))
}

pub async fn start(device: Device, cluster: Cluster) -> Silo {
    with_grains(builder(device)).cluster(cluster).start().await.unwrap()
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Waits until these are all the nodes, and each knows that all have an even share.
pub async fn balanced(nodes: &[Silo]) {
    let is_even = |members: Vec<Member>| {
        let is_even = |shards: fn(&Member) -> usize| {
            let each = || members.iter().map(shards);
            each().sum::<usize>() == 256 && each().all(|count| count >= 256 / nodes.len())
        };
        members.len() == nodes.len()
            && is_even(|it| it.host_shards)
            && is_even(|it| it.resident_shards)
    };
    until(|| nodes.iter().all(|node| is_even(node.members()))).await;
}

pub fn own(silo: &Silo) -> Member {
    silo.members().into_iter().find(|member| member.is_self).unwrap()
}
