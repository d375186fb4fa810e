//! A database of schema 1, opened by a lone silo and by a cluster.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpListener;
use warpgrain::cluster::Cluster;
use warpgrain::store::PostgresStore;
use warpgrain::{Device, Silo};
use warpgrain_tests::postgres::{session, url};
use warpgrain_tests::within;

use super::contents::{all, check};
use super::grains::*;

/// The rows of the table that the cluster `nodes` has.
const STORED_RATES: [u64; 3] = [19, 7, u64::MAX];

/// Loads the dump into a new database, and gives the URL of one of its two clusters.
async fn restore(cluster: &str) -> String {
    static DATABASES: AtomicU32 = AtomicU32::new(0);
    let (server, name) = (url(), format!("schema_1_{}", DATABASES.fetch_add(1, Ordering::Relaxed)));
    session(&server).await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    let url = format!("{}/{name}?cluster={cluster}", server.rsplit_once('/').unwrap().0);
    let database = session(&url).await;
    database.batch_execute(include_str!("schema_1.sql")).await.unwrap();

    // The dead nodes' leases have ended whatever today's date is, and their port hangs up.
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = port.local_addr().unwrap().to_string();
    tokio::spawn(async move { while port.accept().await.is_ok() {} });
    let expire = "UPDATE warpgrain.nodes SET expires = now() - interval '1 hour', address = $1";
    assert_eq!(database.execute(expire, &[&address]).await.unwrap(), 2);
    url
}

async fn lone_silo(url: &str) -> Silo {
    builder(Device::Cpu).store(PostgresStore::connect(url).await.unwrap()).start().await.unwrap()
}

/// Three nodes that start at once, and so race to open the store. They have shared out the shards.
async fn nodes(url: &str) -> Vec<Silo> {
    let node = async |_| {
        let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
        let cluster = cluster.listen(([127, 0, 0, 1], 0).into()).lease(Duration::from_secs(20));
        builder(Device::Cpu).cluster(cluster).start().await.unwrap()
    };
    let nodes = join_all((0..3).map(node)).await;
    let has_even_shares = |node: &Silo| {
        let shares = node.members().into_iter().flat_map(|it| [it.host_shards, it.resident_shards]);
        let shares = Vec::from_iter(shares);
        shares.len() == 6
            && shares.iter().sum::<usize>() == 512
            && shares.iter().all(|&it| it >= 85)
    };
    while !nodes.iter().all(has_even_shares) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    nodes
}

/// Also checks a second run, which reads what the first has made of the store.
async fn check_alone(url: &str) {
    for _ in 0..2 {
        let silo = lone_silo(url).await;
        check(&silo).await;
        silo.shutdown().await.unwrap();
    }
}

/// Also checks that no message is left to run again.
async fn check_nodes(url: &str, nodes: Vec<Silo>) {
    check(&nodes[0]).await;
    for node in nodes {
        node.shutdown().await.unwrap();
    }
    let silo = lone_silo(url).await;
    check(&silo).await;
    silo.shutdown().await.unwrap();
}

async fn check_that_messages_saw_the_table(silo: &Silo) {
    silo.settle().await.unwrap();
    let rates = Vec::from_iter(all::<Meter>(silo).await.into_values().map(|it| it.rate));
    assert_eq!(rates, [Some(STORED_RATES[0]); KEYS as usize]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lone_silo_opens_a_lone_silos_store() {
    within(180, || async { check_alone(&restore("alone").await).await });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cluster_opens_a_lone_silos_store() {
    within(180, || async {
        let url = restore("alone").await;
        check_nodes(&url, nodes(&url).await).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lone_silo_opens_a_clusters_store() {
    within(180, || async { check_alone(&restore("nodes").await).await });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cluster_opens_a_clusters_store() {
    within(180, || async {
        let url = restore("nodes").await;
        let nodes = nodes(&url).await;
        check_that_messages_saw_the_table(&nodes[0]).await;
        for key in 0..KEYS {
            for row in 0..=STORED_RATES.len() {
                let rate = nodes[0].grain::<Meter>(key).rate_at(row).await.unwrap();
                assert_eq!(rate, STORED_RATES.get(row).copied());
            }
        }
        check_nodes(&url, nodes).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_clusters_messages_see_its_table_in_a_lone_silo() {
    within(180, || async {
        let silo = lone_silo(&restore("nodes").await).await;
        check_that_messages_saw_the_table(&silo).await;
        silo.shutdown().await.unwrap();
    });
}
