//! `ising`: a sheet of magnets, a grain for each, that is cold on the left and hot on the right.
//!
//! In each step the magnets tell their neighbours which way they point, under `physics.*` topics.
//! The picture shows large domains in the cold, which melt into noise towards the heat.

mod spin;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::value_parser;
use indicatif::ProgressIterator;
use spin::{PHYSICS, Sheet, Spin};
use warpgrain::{Bridge, Silo, Subscriber};

/// The simulation's size, and where its picture goes.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The PNG file to write
    #[arg(default_value = "ising.png")]
    pub picture: PathBuf,
    /// Magnets along each edge
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1024))]
    pub side: u32,
    /// How many steps to take
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(2..))]
    pub steps: u32,
    /// The same seed gives the same picture, on every device
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// Writes the picture, and to `out` the sum of the magnets' directions.
pub async fn run(args: Args, bridge: Bridge, mut out: impl Write) -> Result<()> {
    let Args { picture, side, steps, seed } = args;
    let cannot_write = || format!("cannot write {}", picture.display());
    let file = File::create(&picture).with_context(cannot_write)?;
    let silo = Silo::builder().bridge(bridge).resident::<Spin>().start().await?;
    let _all = silo.subscribe(&PHYSICS, Subscriber::keyed(Spin::FEEL)).await?;

    // A step reaches the grains that exist, and a first message makes them.
    let everyone: Vec<_> = (0..u64::from(side).pow(2)).map(|key| (key, ())).collect();
    silo.call_many(Spin::DIRECTION, &everyone).await.into_result()?;

    let (start, mut sum) = (Instant::now(), 0);
    for _ in (0..steps).progress() {
        sum = silo.step_with(Spin::TICK, Sheet { side: side.into(), seed }).await?.sum();
    }
    let seconds = start.elapsed().as_secs_f64();
    eprintln!("{steps} steps of {} grains took {seconds:.2} s", everyone.len());

    let directions = silo.call_many(Spin::DIRECTION, &everyone).await.into_result()?;
    draw(file, side, &directions).with_context(cannot_write)?;
    writeln!(out, "magnetisation: {sum}")?;
    Ok(silo.shutdown().await?)
}

fn draw(file: File, side: u32, directions: &[i32]) -> Result<(), png::EncodingError> {
    crate::picture::write(
        file,
        side,
        &Vec::from_iter(directions.iter().map(|&up| u8::from(up > 0))),
    )
}
