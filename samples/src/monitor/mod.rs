//! `monitor`: anomaly scores for many series of readings, with a resident grain for each.
//!
//! The grains are those of [`warpgrain_fleet`]. This adds files, a store, a cluster and the dashboard.

mod files;
mod keys;
mod parallel;
mod saved;
mod sheet;
mod spread;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use keys::Keys;
use saved::Saved;
pub use sheet::Decimal;
use warpgrain::{Bridge, Silo};
use warpgrain_fleet::{self as fleet, Alarm, Detector, Site};

use crate::peers::Peers;
use crate::stop::stop_signal;

/// What to watch.
#[derive(clap::Args, Debug, Default)]
#[command(mut_arg("listen", |listen| listen.conflicts_with("files")))]
pub struct Args {
    /// CSV with the columns timestamp, value and optionally series; - is standard input
    /// [default: a generated fleet]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Go on from the detectors in this directory or at this postgres:// URL, and keep them there if
    /// the run ends well
    #[arg(long, value_name = "DIR|URL")]
    pub store: Option<PathBuf>,
    /// The files' decimal mark, where their values leave it open
    #[arg(long, requires = "files")]
    pub decimal: Option<Decimal>,
    /// How many series the generated fleet has [default: to suit the device]
    #[arg(long, conflicts_with = "files", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub fleet: Option<u32>,
    /// After the summary, go on feeding the generated fleet until Ctrl-C, to watch the dashboard
    #[arg(long, conflicts_with = "files")]
    pub forever: bool,
    /// Where to show it all
    #[command(flatten)]
    pub dashboard: crate::dashboard::Args,
    /// Wait until the cluster has this many nodes, and then feed the fleet [default: 1]
    #[arg(long, value_name = "N", requires = "listen", help_heading = "Cluster")]
    pub nodes: Option<usize>,
    /// Feed nothing, and only host a share of the fleet, until SIGTERM
    #[arg(long, requires = "listen", help_heading = "Cluster")]
    #[arg(conflicts_with_all = ["fleet", "forever", "nodes"])]
    pub serve: bool,
    /// The other nodes that the generated fleet is spread over
    #[command(flatten)]
    pub peers: Peers,
}

/// Writes the files' scores, or a summary of the generated fleet.
pub async fn run(args: Args, bridge: Bridge, out: impl Write) -> anyhow::Result<()> {
    let silo = Silo::builder().bridge(bridge.clone()).grain::<Site>().grain::<Alarm>();
    let is_node = args.peers.listen.is_some();
    let stop = args.serve.then(|| stop_signal(args.peers.until_eof)).transpose()?;
    let (silo, saved, keys) = match &args.store {
        url if is_node => {
            let url = url.as_deref().and_then(Path::to_str);
            (
                spread::join(silo.resident::<Detector>(), url, args.peers).await?,
                None,
                Keys::default(),
            )
        }
        None => (silo.resident::<Detector>(), None, Keys::default()),
        Some(place) => {
            let (saved, keys) = Saved::open(place).await?;
            (saved.detectors(silo, !args.files.is_empty()), Some(saved), keys)
        }
    };
    let silo = args.dashboard.start(silo).await?;
    if let Some(stop) = stop {
        stop.await;
        return Ok(silo.shutdown().await?);
    }
    if is_node {
        spread::gather(&silo, args.nodes.unwrap_or(1)).await?;
    }
    let _subscriptions = fleet::connect(&silo).await?;

    if args.files.is_empty() {
        let series = args.fleet.unwrap_or(fleet::size_for(&bridge));
        fleet::watch(&silo, series, out).await?;
        if args.forever {
            fleet::go_on(&silo, series).await?;
        }
    } else {
        files::score(&silo, args.files, args.decimal, keys.clone(), out).await?;
    }
    if let Some(saved) = saved {
        saved.save(&silo, keys).await.context("the run is not stored")?;
    }
    Ok(silo.shutdown().await?)
}
