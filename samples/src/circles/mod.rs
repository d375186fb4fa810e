//! `circles`: FLAME GPU's benchmark model, in which agents that see only their neighbours form hollow spheres.

mod agent;
mod file;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use agent::{Agent, RADIUS, place, positions, scattered};
use anyhow::{Context, Result};
use clap::value_parser;
use indicatif::ProgressBar;
use warpgrain::{Bridge, Silo};

/// The pixels along each edge of the picture, and the most units of length that it shows.
const PIXELS: usize = 1000;
const WIDEST: f32 = 40.0;

/// The agents, and how long they move.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A CSV file of x,y,z; without one, agents are placed at random and drawn
    pub file: Option<PathBuf>,
    /// How many steps to take
    #[arg(long, default_value_t = 200)]
    pub steps: u64,
    /// How many agents to place
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=20_000_000), conflicts_with = "file")]
    pub agents: u32,
    /// The PNG file to write
    #[arg(long, default_value = "circles.png", conflicts_with = "file")]
    pub picture: PathBuf,
}

/// Writes the agents' last positions to `out`, or else their picture.
pub async fn run(args: Args, bridge: Bridge, out: impl Write) -> Result<()> {
    let Some(path) = &args.file else {
        let file = File::create(&args.picture).with_context(|| cannot_write(&args.picture))?;
        let moved = simulate(bridge, &scattered(args.agents, 1), args.steps).await?;
        draw(file, &moved).with_context(|| cannot_write(&args.picture))?;
        eprintln!("wrote {}", args.picture.display());
        return Ok(());
    };
    let (first, has_header) =
        file::parse(&crate::text::read(path)?).with_context(|| path.display().to_string())?;
    let mut out = BufWriter::new(out);
    let moved = simulate(bridge, &first, args.steps).await?;
    if has_header {
        writeln!(out, "x,y,z")?;
    }
    moved.iter().try_for_each(|[x, y, z]| writeln!(out, "{x:?},{y:?},{z:?}"))?;
    Ok(out.flush()?)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

async fn simulate(bridge: Bridge, first: &[[f32; 3]], steps: u64) -> Result<Vec<[f32; 3]>> {
    // An offer takes 48 bytes, with its sender's key.
    let silo = Silo::builder()
        .bridge(bridge)
        .resident::<Agent>()
        .step_bytes(64 * first.len().max(1 << 14));
    let silo = silo.start().await?;
    place(&silo, first).await?;
    let (start, progress) = (Instant::now(), ProgressBar::new(steps));
    while progress.position() < steps {
        let some = (steps - progress.position()).min(10);
        silo.steps(Agent::TICK, some).await?;
        progress.inc(some);
    }
    progress.finish_and_clear();
    eprintln!(
        "{steps} steps of {} agents took {:.2} s",
        first.len(),
        start.elapsed().as_secs_f64()
    );
    let moved = positions(&silo).await?;
    silo.shutdown().await?;
    Ok(moved)
}

/// Draws a thin slice through the middle of the cube, in which the spheres are circles.
fn draw(file: File, positions: &[[f32; 3]]) -> Result<(), png::EncodingError> {
    let side = (positions.len() as f32).cbrt();
    let (shown, mut pixels) = (side.min(WIDEST), vec![0; PIXELS * PIXELS]);
    for [x, y, _] in positions.iter().filter(|[.., z]| (z - side / 2.0).abs() < RADIUS) {
        let [x, y] = [x, y].map(|at| ((at - side / 2.0) / shown + 0.5) * PIXELS as f32);
        if [x, y].iter().all(|at| (0.0..(PIXELS - 3) as f32).contains(at)) {
            (0..3).for_each(|row| pixels[(y as usize + row) * PIXELS + x as usize..][..3].fill(1));
        }
    }
    crate::picture::write(file, PIXELS as u32, &pixels)
}
