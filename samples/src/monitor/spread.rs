//! The fleet on several nodes. The grains are the same; only the silo's settings differ.

use std::time::Duration;

use anyhow::{Context, Result};
use warpgrain::store::PostgresStore;
use warpgrain::{Silo, SiloBuilder};
use warpgrain_fleet::Alarm;

use crate::peers::Peers;

const GLANCE: Duration = Duration::from_millis(100);

pub async fn join(silo: SiloBuilder, url: Option<&str>, peers: Peers) -> Result<SiloBuilder> {
    let url = url.context("nodes meet in a database; add --store postgres://…")?;
    let cluster = peers.cluster()?;
    Ok(silo.cluster(cluster(PostgresStore::connect(url).await?)))
}

/// Waits for `count` nodes that all have their shards, and says where the detectors are.
pub async fn gather(silo: &Silo, count: usize) -> Result<()> {
    eprintln!("waiting for a cluster of {count}");
    let mut before = Vec::new();
    loop {
        let nodes = silo.members();
        let shares = Vec::from_iter(nodes.iter().map(|it| (it.host_shards, it.resident_shards)));
        if nodes.len() >= count && shares.iter().all(|share| share.0 > 0) && shares == before {
            break;
        }
        before = shares;
        tokio::time::sleep(GLANCE).await;
    }
    for node in silo.members() {
        eprintln!(
            "node {}: {} shards of detectors on {}",
            node.name, node.resident_shards, node.device
        );
    }
    // The nodes that serve have outlived earlier runs, and so has their alarm.
    Ok(silo.delete::<Alarm>(0).await?)
}
