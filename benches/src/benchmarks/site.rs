//! A throw-away database and certificates, for nodes in this process.

use anyhow::Result;
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use warpgrain::cluster::{Cluster, Tls};
use warpgrain::store::PostgresStore;
use warpgrain_samples::local::{Certificates, Postgres};

pub struct Site {
    database: Postgres,
    pub certificates: Certificates,
    _folder: TempDir,
}

impl Site {
    /// None, with a line in the place of the benchmark's row, if PostgreSQL does not start here.
    pub async fn new(benchmark: &str) -> Result<Option<Self>> {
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

    /// The settings of a node of the cluster with this name, on loopback with mutual TLS.
    pub async fn node_of(&self, cluster: &str) -> Result<Cluster> {
        let Certificates { ca, certificate, key } = &self.certificates;
        let url = format!("{}?cluster={cluster}", self.database.url());
        Ok(Cluster::new(PostgresStore::connect(&url).await?)
            .listen(([127, 0, 0, 1], 0).into())
            .tls(Tls::from_files(ca, certificate, key)?))
    }
}
