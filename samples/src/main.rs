//! The command line of the samples: results go to stdout, and all else to stderr.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use warpgrain::{Bridge, Device};
use warpgrain_samples::{
    bank, chat, circles, doctor, ising, monitor, nexmark, pagerank, savina, search, translate,
    vector_add,
};

/// Sample programs for warpgrain. Without a command, `monitor` watches a generated fleet.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Where grains and kernels run: auto, cuda, cuda:N or cpu
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    #[command(subcommand)]
    sample: Option<Sample>,
}

#[derive(Subcommand)]
enum Sample {
    /// Score series of readings for anomalies, with a resident grain for each
    Monitor(Box<monitor::Args>),
    /// Keep accounts and transfers on a cluster, behind HTTP
    #[command(subcommand)]
    Bank(bank::Args),
    /// Serve chat rooms over HTTP, with server-sent events, on one node or several
    Chat(Box<chat::Args>),
    /// Run a NEXMark query over a stream of auctions and bids, exactly once
    Nexmark(nexmark::Args),
    /// Run a classic actor benchmark as messages between resident grains
    #[command(subcommand)]
    Savina(savina::Args),
    /// Simulate a million magnets in steps, and draw them
    Ising(ising::Args),
    /// Move agents among their neighbours in space, and draw them
    Circles(circles::Args),
    /// Rank the vertices of a directed graph
    Pagerank(pagerank::Args),
    VectorAdd(vector_add::Args),
    Search(search::Args),
    Translate(translate::Args),
    /// Look for the driver, NVRTC and GPUs, and test a round trip
    Doctor,
}

async fn run(Cli { device, sample }: Cli) -> anyhow::Result<()> {
    let open = || Bridge::new(device).inspect(|bridge| eprintln!("device: {bridge}"));
    let out = io::stdout();
    match sample.unwrap_or_else(|| Sample::Monitor(Box::default())) {
        Sample::Monitor(args) => monitor::run(*args, open()?, out).await,
        Sample::Bank(args) => bank::run(args, open()?, out).await,
        Sample::Chat(args) => chat::run(*args, open()?, out).await,
        Sample::Nexmark(args) => nexmark::run(args, open()?, out).await,
        Sample::Savina(args) => savina::run(args, open()?, out).await,
        Sample::Ising(args) => ising::run(args, open()?, out).await,
        Sample::Circles(args) => circles::run(args, open()?, out).await,
        Sample::Pagerank(args) => pagerank::run(args, open()?, out).await,
        Sample::VectorAdd(args) => vector_add::run(args, open()?, out).await,
        Sample::Search(args) => search::run(args, open()?, out).await,
        Sample::Translate(args) => {
            open().map_err(Into::into).and_then(|_| translate::run(args, out))
        }
        Sample::Doctor => doctor::run(device, out).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_max_level(tracing::Level::WARN).init();
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` has.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
