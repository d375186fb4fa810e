//! Topics of any types, subscriptions that turns make, and named streams: alone and in a cluster.

mod changed_types;
mod chat;
mod clients;
mod lasting;
mod lasting_resident;
mod lifetimes;
mod messages;
mod model;
mod named;
mod policies;

use warpgrain::cluster::{Cluster, Member};
use warpgrain::store::PostgresStore;
use warpgrain::{Device, Silo, SiloBuilder};

fn builder(device: Device) -> SiloBuilder {
    Silo::builder()
        .device(device)
        .threads(2)
        .queue_bytes(1 << 20)
        .timeout(std::time::Duration::from_secs(90))
}

async fn cluster(url: &str) -> Cluster {
    let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
    cluster
        .listen(([127, 0, 0, 1], 0).into())
        .lease(std::time::Duration::from_secs(20))
        .residents_on_cpu()
        .resident_weight(1)
}

/// Waits until these are all the nodes, and each knows that they share the host shards evenly.
async fn shared_out(nodes: &[Silo]) {
    let is_even = |members: Vec<Member>| {
        let shares = Vec::from_iter(members.iter().map(|member| member.host_shards));
        shares.len() == nodes.len()
            && shares.iter().sum::<usize>() == 256
            && shares.iter().all(|&it| it >= 256 / nodes.len())
    };
    while !nodes.iter().all(|node| is_even(node.members())) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

/// Two nodes and a client of a new cluster.
async fn pair_and_client(setup: fn(SiloBuilder) -> SiloBuilder) -> [Silo; 3] {
    let url = warpgrain_tests::postgres::url();
    let start = async |cluster| setup(builder(Device::Cpu)).cluster(cluster).start().await.unwrap();
    let nodes = [start(cluster(&url).await).await, start(cluster(&url).await).await];
    shared_out(&nodes).await;
    let [a, b] = nodes;
    [a, b, start(cluster(&url).await.client()).await]
}
