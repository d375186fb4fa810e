//! Calls from one node to the grains of another, over loopback with mutual TLS.
//!
//! Both nodes are in this process. The caller's has no resident shard, so every message crosses.

use anyhow::Result;
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use warpgrain::cluster::{Cluster, Tls};
use warpgrain::store::PostgresStore;
use warpgrain::{Device, Silo};
use warpgrain_samples::local::{Certificates, Postgres};

use crate::baselines::grpc::Echo;
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Keys, Load};

pub async fn bulk(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("remote-bulk").await? else { return Ok(Vec::new()) };
    let baseline = Echo::start(setup, &site.certificates).await?.rate(setup).await?;
    let (owner, load) = site.nodes(setup).await?;
    let rate = load.bulk().await?;
    owner.shutdown().await?;
    Ok(vec![Row::rate("remote-bulk", rate, baseline, "the same bytes echoed by tonic alone")])
}

pub async fn call(setup: &Setup) -> Result<Vec<Row>> {
    let Some(site) = Site::new("remote-call").await? else { return Ok(Vec::new()) };
    let baseline = Echo::start(setup, &site.certificates).await?.latencies(setup).await?;
    let (owner, load) = site.nodes(setup).await?;
    let ours = super::call::latencies(load).await?;
    owner.shutdown().await?;
    Ok(vec![Row::latency("remote-call", ours, baseline, "a unary call on tonic alone")])
}

/// A throw-away database and certificates.
struct Site {
    database: Postgres,
    certificates: Certificates,
    _folder: TempDir,
}

impl Site {
    /// None, with a line in the place of the benchmark's row, if PostgreSQL does not start here.
    async fn new(benchmark: &str) -> Result<Option<Self>> {
        let database = match spawn_blocking(Postgres::start).await? {
            Ok(database) => database,
            Err(error) => {
                println!("{benchmark:<20} SKIPPED, since it needs PostgreSQL: {error:#}");
                return Ok(None);
            }
        };
        let folder = tempfile::tempdir()?;
        let certificates = Certificates::create(folder.path(), "warpgrain")?;
        Ok(Some(Self { database, certificates, _folder: folder }))
    }

    /// The node that has the grains, and the load from the other.
    async fn nodes(&self, setup: &Setup) -> Result<(Silo, Load<Accounts>)> {
        let Certificates { ca, certificate, key } = &self.certificates;
        let cluster = Cluster::new(PostgresStore::connect(&self.database.url()).await?)
            .listen(([127, 0, 0, 1], 0).into())
            .tls(Tls::from_files(ca, certificate, key)?);
        let owner = setup.silo().resident::<Account>().cluster(cluster.clone()).start().await?;
        let caller = Silo::builder().device(Device::Cpu).resident::<Account>();
        let caller = caller.cluster(cluster.resident_weight(0));
        Ok((owner, Load::start_on(caller, setup, Accounts, Keys::uniform(setup.grains())).await?))
    }
}
