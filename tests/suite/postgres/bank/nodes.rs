//! Node processes, with mutual TLS, each behind a proxy and reaching its database through another.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use clap::Parser;
use tempfile::TempDir;
use warpgrain::{Bridge, Device};
use warpgrain_samples::bank;
use warpgrain_tests::postgres::Certificates;
use warpgrain_tests::process;
use warpgrain_tests::proxy::{Proxy, reserved_address};

use super::client::{eventually, get};

/// In a node's process, its command line, an argument on each line.
const ARGUMENTS: &str = "WARPGRAIN_TEST_BANK";

#[derive(Parser)]
struct Cli {
    #[arg(long)]
    device: Device,
    #[command(subcommand)]
    args: bank::Args,
}

/// Runs a test. Its nodes are the same test in other processes, where this runs the sample.
pub fn with_nodes<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    let Ok(arguments) = std::env::var(ARGUMENTS) else {
        return warpgrain_tests::within(180, test);
    };
    let log = tracing_subscriber::fmt().with_writer(io::stderr);
    log.with_max_level(tracing::Level::WARN).init();
    let Cli { device, args } = Cli::parse_from(arguments.lines());
    let node = bank::run(args, Bridge::new(device).unwrap(), io::stdout());
    tokio::runtime::Runtime::new().unwrap().block_on(node).unwrap();
}

/// What the nodes of one bank share.
pub struct Bank {
    url: String,
    lease: Option<&'static str>,
    tls: Certificates,
    folder: TempDir,
}

pub struct Node {
    pub name: &'static str,
    pub http: SocketAddr,
    /// The other nodes' way to this one.
    pub inbound: Proxy,
    /// This node's way to the first host of the database's URL.
    pub database: Proxy,
    process: Child,
}

impl Bank {
    /// `lease` is in seconds.
    pub fn new(url: String, lease: Option<&'static str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url, lease, tls: Certificates::create(folder.path(), "warpgrain").unwrap(), folder }
    }

    /// Three nodes that have shared the shards out.
    pub async fn trio(&self) -> [Node; 3] {
        let start = |name| self.start(name, Device::Cpu);
        let nodes: [Node; 3] = tokio::join!(start("a"), start("b"), start("c")).into();
        nodes[0].sees_shards_on(&["a", "b", "c"]).await;
        nodes
    }

    pub async fn start(&self, name: &'static str, device: Device) -> Node {
        let listen = reserved_address();
        let server = self.url.split(['@', '/']).nth(3).unwrap();
        let server = server.split(',').next().unwrap();
        let (inbound, database) =
            (Proxy::to(listen).await, Proxy::to(server.parse().unwrap()).await);
        let mut arguments = vec![
            format!("bank\n--device={device}\nnode\n--name={name}\n--until-eof"),
            format!("--http=127.0.0.1:0\n--listen={listen}\n--advertise={}", inbound.address),
            format!("--store={}", self.url.replace(server, &database.address.to_string())),
            format!("--ca={}\n--cert={}", self.tls.ca.display(), self.tls.certificate.display()),
            format!("--key={}", self.tls.key.display()),
        ];
        arguments.extend(self.lease.map(|lease| format!("--lease={lease}")));
        let mut command = process::again(self.folder.path(), "");
        command.env(ARGUMENTS, arguments.join("\n")).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();

        let errors = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || errors.for_each(|line| eprintln!("{name}: {line}")));
        let output = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (found, mut url) = tokio::sync::mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let urls = output.filter_map(|line| line.split_once("http://")?.1.parse().ok());
            urls.for_each(|http: SocketAddr| _ = found.send(http));
        });
        let mut node = Node { name, http: listen, inbound, database, process };
        node.http = url.recv().await.unwrap_or_else(|| panic!("node {name} did not start"));
        node
    }
}

impl Node {
    pub fn signal(&self, signal: &str) {
        println!("SIG{signal} to {}", self.name);
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Sends SIGTERM, and expects the node to end well.
    pub async fn stop(&mut self) {
        self.signal("TERM");
        let status = eventually(async || self.process.try_wait().unwrap()).await;
        assert!(status.success(), "node {} ended with {status}", self.name);
    }

    /// Waits until this node sees just these nodes, with equal shares of the transfers, and all
    /// accounts on them. Gives each one's number of account shards.
    pub async fn sees_shards_on(&self, names: &[&str]) -> Vec<u64> {
        eventually(async || {
            let (_, nodes) = get(self.http, "/nodes").await;
            let nodes = nodes.as_array().filter(|nodes| nodes.len() == names.len())?;
            let mut accounts = Vec::new();
            for name in names {
                let node = nodes.iter().find(|node| node["name"] == *name)?;
                node["transfer_shards"].as_u64().filter(|&n| n >= 256 / names.len() as u64)?;
                accounts.push(node["account_shards"].as_u64()?);
            }
            (accounts.iter().sum::<u64>() == 256).then_some(accounts)
        })
        .await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
