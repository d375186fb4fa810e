//! Resident grains in clusters of one node and of three, all in this process and on one device.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use warpgrain::{ResidentOptions, Silo, SiloBuilder};

use super::device_to_device::{self, Relay};
use super::site::Site;
use super::transact;
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Keys, Load, Payer, Payers};

const SHARDS: usize = 256;

/// The payments in one run of `outbox-nodes`. Replies come sooner than the payments arrive, so a run
/// of a fixed time would leave a long backlog.
const PAYMENTS: usize = 1 << 20;

/// The transfers that `transact-nodes` has in flight.
const TRANSFERS: usize = 1 << 16;

pub async fn bulk(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("node-bulk").await? else { return Ok(Vec::new()) };
    let baseline = super::bulk::rate(setup).await?;
    let node = start(&site, 1, || setup.silo().resident::<Account>()).await?.remove(0);
    let rate = Load::on(node, setup, Accounts, Keys::uniform(setup.grains())).await?.bulk().await?;
    Ok(vec![Row::rate("node-bulk", rate, baseline, "bulk, on a lone silo")])
}

pub async fn sends(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("node-sends").await? else { return Ok(Vec::new()) };
    let silo = || setup.silo().resident::<Relay>();
    let baseline = device_to_device::rate(setup, silo().start().await?).await?;
    let rate = device_to_device::rate(setup, start(&site, 1, silo).await?.remove(0)).await?;
    Ok(vec![Row::rate("node-sends", rate, baseline, "device-to-device, on a lone silo")])
}

/// All calls enter at one node.
pub async fn outbox(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("outbox-nodes").await? else { return Ok(Vec::new()) };
    let (setup, grains) = (&setup.with_in_flight(PAYMENTS), setup.grains());
    let rate = async |nodes| {
        let silo = || setup.silo().resident_with::<Payer>(ResidentOptions::durable());
        let nodes = start(&site, nodes, silo).await?;
        let mut load =
            Load::on(nodes[0].clone(), setup, Payers(grains), Keys::uniform(grains)).await?;
        load.most_each = setup.size(PAYMENTS / setup.threads, 256) as u64;
        let rate = load.bulk().await?;
        try_join_all(nodes[1..].iter().map(Silo::shutdown)).await?;
        anyhow::Ok(rate)
    };
    let baseline = rate(1).await?;
    Ok(vec![Row::rate("outbox-nodes", rate(3).await?, baseline, "the same on one node")])
}

/// Transfers enter at all nodes, and two in three have their accounts on different ones.
pub async fn transact(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("transact-nodes").await? else { return Ok(Vec::new()) };
    let setup = &setup.with_in_flight(TRANSFERS);
    let rate = async |nodes| {
        let silo = || transact::with_traders(setup.silo(), ResidentOptions::durable());
        transact::rate(setup, &start(&site, nodes, silo).await?, Keys::uniform(setup.grains()))
            .await
    };
    let baseline = rate(1).await?;
    Ok(vec![Row::rate("transact-nodes", rate(3).await?, baseline, "the same on one node")])
}

/// Starts a cluster, and waits until each node sees that the shards are spread evenly.
async fn start(site: &Site, count: usize, silo: impl Fn() -> SiloBuilder) -> Result<Vec<Silo>> {
    let mut nodes = Vec::new();
    for _ in 0..count {
        nodes.push(silo().cluster(site.node_of(&format!("of{count}")).await?).start().await?);
    }
    let is_even = |node: &Silo| {
        let shards: Vec<_> = node.members().iter().map(|member| member.resident_shards).collect();
        let has_share = |&own: &usize| own.abs_diff(SHARDS / count) <= 1;
        shards.iter().sum::<usize>() == SHARDS && shards.iter().all(has_share)
    };
    while !nodes.iter().all(is_even) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(nodes)
}
