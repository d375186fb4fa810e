//! Calls from one node to the grains of another, over loopback with mutual TLS.
//!
//! Both nodes are in this process. The caller's has no resident shard, so every message crosses.

use anyhow::Result;
use warpgrain::{Device, Silo};

use super::site::Site;
use crate::baselines::grpc::Echo;
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Keys, Load};

pub async fn bulk(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("remote-bulk").await? else { return Ok(Vec::new()) };
    let baseline = Echo::start(setup, &site.certificates).await?.rate(setup).await?;
    let (owner, load) = nodes(&site, setup).await?;
    let rate = load.bulk().await?;
    owner.shutdown().await?;
    Ok(vec![Row::rate("remote-bulk", rate, baseline, "the same bytes echoed by tonic alone")])
}

pub async fn call(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("remote-call").await? else { return Ok(Vec::new()) };
    let baseline = Echo::start(setup, &site.certificates).await?.latencies(setup).await?;
    let (owner, load) = nodes(&site, setup).await?;
    let ours = super::call::latencies(load).await?;
    owner.shutdown().await?;
    Ok(vec![Row::latency("remote-call", ours, baseline, "a unary call on tonic alone")])
}

/// The node that has the grains, and the load from the other.
async fn nodes(site: &Site, setup: &Setup) -> Result<(Silo, Load<Accounts>)> {
    let cluster = site.node_of("remote").await?;
    let owner = setup.silo().resident::<Account>().cluster(cluster.clone()).start().await?;
    let caller = Silo::builder().device(Device::Cpu).resident::<Account>();
    let caller = caller.cluster(cluster.resident_weight(0));
    Ok((owner, Load::start_on(caller, setup, Accounts, Keys::uniform(setup.grains())).await?))
}
