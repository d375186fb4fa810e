//! `bank node`: one silo of the cluster, and its HTTP server.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::net::TcpListener;
use warpgrain::store::PostgresStore;
use warpgrain::{Bridge, ResidentOptions, Silo};

use super::account::{Account, BALANCES};
use super::transfer::{PAY, PAY_ITSELF, Transfer};
use super::{http, version_1};
use crate::peers::Peers;
use crate::stop::stop_signal;

/// How to run a node.
#[derive(clap::Args, Debug)]
#[command(mut_arg("listen", |listen| listen.required(true)))]
pub struct NodeArgs {
    /// Where to serve HTTP, such as 127.0.0.1:8001
    #[arg(long, value_name = "ADDR", value_parser = crate::peers::address)]
    http: SocketAddr,
    /// The cluster's database: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL")]
    store: String,
    #[command(flatten)]
    dashboard: crate::dashboard::Args,
    #[command(flatten)]
    peers: Peers,
}

/// Writes its URL once it serves, and leaves the cluster when it is told to stop.
pub async fn serve(args: NodeArgs, bridge: Bridge, out: impl Write) -> Result<()> {
    let stop = stop_signal(args.peers.until_eof)?.shared();
    let join = args.peers.cluster()?;
    let listener = TcpListener::bind(args.http).await;
    let listener = listener.with_context(|| format!("cannot serve HTTP on {}", args.http))?;
    let silo = Silo::builder()
        .bridge(bridge)
        .resident_with::<Account>(
            ResidentOptions::durable().version(2).migrate(1, version_1::account),
        )
        .grain::<Transfer>()
        .transaction(PAY)
        .transaction(PAY_ITSELF)
        .transaction(BALANCES)
        .cluster(join(PostgresStore::connect(&args.store).await?));
    let silo = args.dashboard.start(silo).await?;
    crate::http::serve(listener, http::routes(silo.clone()), stop, out).await?;
    Ok(silo.shutdown().await?)
}
