//! What the samples that form a cluster share: how a node meets the others.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use warpgrain::cluster::{Cluster, Tls};
use warpgrain::store::PostgresStore;

/// A node's place among the others.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Peers {
    /// Where to listen for the other nodes, such as 10.0.0.1:7001
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Option<SocketAddr>,
    /// Where the other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "HOST:PORT", requires = "listen")]
    pub advertise: Option<String>,
    /// A label for this node [default: its address]
    #[arg(long, requires = "listen")]
    pub name: Option<String>,
    /// The PEM certificate of the authority that signs the nodes' certificates
    #[arg(long, value_name = "FILE", requires_all = ["cert", "key", "listen"])]
    pub ca: Option<PathBuf>,
    /// This node's PEM certificate, for the name `warpgrain`
    #[arg(long, value_name = "FILE", requires = "ca")]
    pub cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "ca")]
    pub key: Option<PathBuf>,
    /// Do without TLS between nodes: whoever reaches this one can call its grains
    #[arg(long, conflicts_with = "ca", requires = "listen")]
    pub insecure: bool,
    /// How long a silent node keeps its grains [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "listen")]
    pub lease: Option<Duration>,
    /// Take resident grains on the CPU device even while other nodes have GPUs
    #[arg(long, requires = "listen")]
    pub residents_on_cpu: bool,
    /// Also stop at the end of standard input, so as not to outlive a parent
    #[arg(long, hide = true)]
    pub until_eof: bool,
}

impl Peers {
    /// Checks the settings, and gives what makes a cluster of a store.
    pub(crate) fn cluster(self) -> Result<impl FnOnce(PostgresStore) -> Cluster> {
        let tls = match (&self.ca, &self.cert, &self.key) {
            (Some(ca), Some(certificate), Some(key)) => {
                Some(Tls::from_files(ca, certificate, key)?)
            }
            _ if self.insecure => None,
            _ => {
                bail!("nodes talk over mutual TLS: give --ca, --cert and --key, or else --insecure")
            }
        };
        Ok(move |store| {
            let mut cluster = match tls {
                Some(tls) => Cluster::new(store).tls(tls),
                None => Cluster::new(store).insecure(),
            };
            cluster = self.listen.into_iter().fold(cluster, Cluster::listen);
            cluster = self.advertise.into_iter().fold(cluster, Cluster::advertise);
            cluster = self.name.into_iter().fold(cluster, Cluster::name);
            cluster = self.lease.into_iter().fold(cluster, Cluster::lease);
            if self.residents_on_cpu { cluster.residents_on_cpu() } else { cluster }
        })
    }
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let mut found = text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
