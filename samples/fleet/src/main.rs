//! What `cargo run` starts. It is a package of its own, so that a first run builds no cluster, broker or dashboard.

use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};
use warpgrain::Silo;
use warpgrain_fleet::{Alarm, Detector, Site};

#[tokio::main]
async fn watch() -> Result<()> {
    let silo = Silo::builder().grain::<Site>().grain::<Alarm>().resident::<Detector>();
    let silo = silo.start().await?;
    eprintln!("device: {}", silo.bridge());
    let _subscriptions = warpgrain_fleet::connect(&silo).await?;
    warpgrain_fleet::watch(&silo, warpgrain_fleet::size_for(silo.bridge()), io::stdout()).await?;
    Ok(silo.shutdown().await?)
}

/// Has cargo build all samples, and gives them this program's arguments.
fn run_samples() -> Result<()> {
    let cargo = env::var_os("CARGO").context("only `warpgrain-samples` takes arguments")?;
    let mut command = Command::new(cargo);
    command.arg("run").args((!cfg!(debug_assertions)).then_some("--release"));
    command.args(["--manifest-path", concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.toml"), "--"]);
    command.args(env::args_os().skip(1));
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command).into());
    #[cfg(not(unix))]
    std::process::exit(command.status()?.code().unwrap_or(1));
}

fn main() -> Result<()> {
    if env::args_os().len() > 1 { run_samples() } else { watch() }
}
