//! `chat`: durable rooms and users over HTTP, on one node or several.
//!
//! A user's subscriptions are stored with the user, and what it hears waits in a named stream until
//! its browser has seen it. So nothing here subscribes again after a restart, or sends a line twice.

mod grains;
mod http;

use std::io::Write;
use std::net::SocketAddr;

use anyhow::Context;
use futures::FutureExt;
use tokio::net::TcpListener;
use warpgrain::store::{DiskStore, PostgresStore};
use warpgrain::{Bridge, Silo};

use crate::peers::{Peers, address};
use crate::stop::stop_signal;

/// How to run a node.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:8000")]
    http: SocketAddr,
    /// A directory, or with `--listen` the cluster's database: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "DIRECTORY|URL")]
    store: String,
    #[command(flatten)]
    dashboard: crate::dashboard::Args,
    #[command(flatten)]
    peers: Peers,
}

/// Writes its URL once it serves, and serves until it is told to stop.
pub async fn run(args: Args, bridge: Bridge, out: impl Write) -> anyhow::Result<()> {
    let stop = stop_signal(args.peers.until_eof)?.boxed().shared();
    let listener = TcpListener::bind(args.http).await;
    let listener = listener.with_context(|| format!("cannot serve HTTP on {}", args.http))?;
    let silo = Silo::builder()
        .bridge(bridge)
        .grain::<grains::Room>()
        .grain::<grains::User>()
        .named_streams();
    let silo = match args.peers.listen {
        Some(_) => silo.cluster(args.peers.cluster()?(PostgresStore::connect(&args.store).await?)),
        None => silo.store(DiskStore::open(&args.store)?),
    };
    let silo = args.dashboard.start(silo).await?;
    crate::http::serve(listener, http::routes(silo.clone(), stop.clone()), stop, out).await?;
    Ok(silo.shutdown().await?)
}
