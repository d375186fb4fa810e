//! Measures warpgrain through its public API, each figure beside a baseline from the same run.

mod baselines;
mod benchmarks;
mod harness;
mod load;
mod sweeps;

use std::fs::{self, File};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use benchmarks::{ALL, PLOTTED, Run, SOAK, TOPICS};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use harness::{Report, Row, Setup};
use warpgrain::{Bridge, Device};

/// A benchmark that takes this long has stalled.
const DEADLINE: Duration = Duration::from_secs(60);

/// Measures warpgrain, each figure beside a baseline from the same run.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The device to measure: auto, cuda, cuda:N or cpu
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also run the sweeps, and draw each as an SVG file in this folder
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
    /// The host threads that send [default: all cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The messages in one bulk call
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// The bulk calls that each thread has in flight
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    batches: u16,
    /// The single calls that each thread has in flight
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u16).range(1..))]
    calls: u16,
    /// How long `soak` runs, which it does only by name
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    duration: u32,
    /// Use tiny sizes, to check that the benchmarks work; the figures mean nothing
    #[arg(long)]
    smoke: bool,
    /// Be the process that `start-up` times
    #[arg(long, hide = true)]
    start_once: bool,
    /// The benchmarks to run [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(ALL.iter().map(|b| b.0)))]
    names: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    if cli.start_once {
        return sweeps::start_up::once(cli.device);
    }
    if let Some(folder) = &cli.plots {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder:?}"))?;
    }
    let create = |path| File::create(path).with_context(|| format!("cannot write {path:?}"));
    let json = cli.json.as_ref().map(create).transpose()?;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cli.threads.map_or(cores, usize::from);
    let [batch, batches, calls] = [cli.batch, cli.batches, cli.calls].map(usize::from);
    let bridge = Bridge::new(cli.device)?;
    let soak = Duration::from_secs(cli.duration.into());
    let setup =
        Setup { soak, bridge, threads, batch, batches, calls, smoke: cli.smoke, is_brief: false };
    let machine = format!("{}; host: {}, {cores} cores", setup.bridge, processor());
    eprintln!("device: {machine}");
    if cfg!(debug_assertions) || cli.smoke {
        eprintln!("this is a debug build or a smoke run, so its figures mean nothing");
    }

    let mut report = Report { commit: env!("WARPGRAIN_COMMIT"), machine, results: Vec::new() };
    let mut failed = Vec::new();
    println!("{}", Row::HEADER);
    for &(name, run) in ALL {
        let deadline = match name {
            SOAK => DEADLINE + soak,
            TOPICS => 10 * DEADLINE,
            _ => DEADLINE,
        };
        let is_usual = deadline == DEADLINE && (cli.plots.is_some() || !PLOTTED.contains(&name));
        let by_default = cli.names.is_empty() && (is_usual || cli.smoke);
        if by_default || cli.names.iter().any(|chosen| chosen == name) {
            match measure(run, &setup, deadline) {
                Ok(rows) => report.results.extend(rows.into_iter().inspect(|r| println!("{r}"))),
                Err(error) => {
                    eprintln!("{name} failed: {error:#}");
                    failed.push(name);
                }
            }
        }
    }
    if let Some(file) = json {
        serde_json::to_writer_pretty(file, &report).context("cannot write the JSON file")?;
    }
    if let Some(folder) = &cli.plots {
        harness::draw(&report.results, folder)?;
    }
    ensure!(failed.is_empty(), "these benchmarks failed: {}", failed.join(", "));
    Ok(())
}

/// Runs a benchmark on a runtime of its own, so that it leaves no task to the next.
fn measure(run: Run, setup: &Setup, deadline: Duration) -> anyhow::Result<Vec<Row>> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(setup.threads).enable_all().build()?.block_on(async {
        let outcome = tokio::time::timeout(deadline, run(setup)).await;
        outcome.map_err(|_| anyhow!("it did not end within {deadline:?}"))?
    })
}

fn processor() -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    line.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}
