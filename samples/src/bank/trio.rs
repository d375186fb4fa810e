//! `bank cluster`: three nodes and their database, on this machine.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use warpgrain::{Bridge, Device};

use crate::local::{Certificates, Postgres};
use crate::stop::stop_signal;

const NAMES: [&str; 3] = ["a", "b", "c"];
/// A node that takes longer to leave is frozen. Its data is about to be deleted in any case.
const LEAVING: Duration = Duration::from_secs(15);

/// How to run the local cluster.
#[derive(clap::Args, Debug)]
pub struct TrioArgs {
    /// The first node's HTTP port; the others take the next two. With 0, any free ports
    #[arg(long, default_value_t = 8001, value_parser = clap::value_parser!(u16).range(..=65533))]
    port: u16,
    /// Serve the first node's dashboard on this port of the loopback interface, or on HOST:PORT
    #[arg(long, value_name = "ADDR")]
    dashboard: Option<String>,
}

/// Writes each node's URL and process id, and runs until it is told to stop.
pub async fn run(args: TrioArgs, bridge: Bridge, mut out: impl Write) -> Result<()> {
    let stop = stop_signal(false)?;
    let database = Postgres::start()?;
    let tls = Certificates::create(database.directory(), "warpgrain")?;
    // The password goes in the environment, which other users cannot read.
    let store = database.url().replace(&format!(":{}@", database.password()), "@");
    let device = bridge.context().map_or(Device::Cpu, |gpu| Device::Gpu(gpu.ordinal()));
    let mut nodes: Vec<Child> = Vec::new();
    let served = async {
        for (name, place) in NAMES.into_iter().zip(0..) {
            let http = format!("127.0.0.1:{}", if args.port == 0 { 0 } else { args.port + place });
            let mut node = Command::new(std::env::current_exe()?);
            node.args(["bank", "node", "--listen", "127.0.0.1:0", "--until-eof"])
                .args(["--name", name, "--http", &http, "--store", &store])
                .args(["--device", &device.to_string()])
                .arg("--ca")
                .arg(&tls.ca)
                .arg("--cert")
                .arg(&tls.certificate)
                .arg("--key")
                .arg(&tls.key)
                .env("PGPASSWORD", database.password());
            if let (0, Some(address)) = (place, &args.dashboard) {
                node.args(["--dashboard", address]);
            }
            nodes.push(node.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?);
        }
        let mut urls = Vec::new();
        for (name, node) in NAMES.into_iter().zip(&mut nodes) {
            let mut lines = BufReader::new(node.stdout.take().context("a pipe")?).lines();
            let url =
                lines.next_line().await?.with_context(|| format!("node {name} did not start"))?;
            writeln!(out, "{url} node {name}, process {}", node.id().unwrap_or_default())?;
            urls.push(url);
        }
        eprintln!("try: curl {}/accounts/ada/deposit -d '{{\"amount\": 5}}'", urls[0]);
        eprintln!(
            "then kill -9 a node, and ask another. Ctrl-C ends all, and deletes the database"
        );
        outlive(&mut nodes).await
    };
    let result = tokio::select! {
        result = served => result,
        () = stop => Ok(()),
    };
    // Waiting closes a node's input, at which it leaves.
    for node in &mut nodes {
        if tokio::time::timeout(LEAVING, node.wait()).await.is_err() {
            node.kill().await?;
        }
    }
    result
}

/// Reports each node that ends.
async fn outlive(nodes: &mut [Child]) -> Result<()> {
    let _inputs: Vec<_> = nodes.iter_mut().map(|node| node.stdin.take()).collect();
    let ends = NAMES.into_iter().zip(nodes).map(async |(name, node)| (name, node.wait().await));
    let mut ends: FuturesUnordered<_> = ends.collect();
    while let Some((name, status)) = ends.next().await {
        eprintln!("node {name} has ended: {}", status?);
    }
    bail!("no node is left")
}
