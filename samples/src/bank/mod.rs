//! `bank`: accounts and transfers over HTTP, on a cluster whose nodes may die.
//!
//! An `Account` is a durable resident grain. A `Transfer` is a durable host grain that remembers an id.
//! One transaction changes it and two accounts, on whichever nodes they are.

mod account;
mod http;
mod node;
mod transfer;
#[cfg(unix)]
mod trio;
mod version_1;

use std::io::Write;

use warpgrain::Bridge;

/// What to run.
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Serve as one node of a cluster, until SIGTERM
    Node(Box<node::NodeArgs>),
    /// Start three nodes and a throw-away PostgreSQL on this machine, until Ctrl-C
    #[cfg(unix)]
    Cluster(trio::TrioArgs),
}

/// Writes the URL of each node that it starts.
pub async fn run(args: Args, bridge: Bridge, out: impl Write) -> anyhow::Result<()> {
    match args {
        Args::Node(args) => node::serve(*args, bridge, out).await,
        #[cfg(unix)]
        Args::Cluster(args) => trio::run(args, bridge, out).await,
    }
}
