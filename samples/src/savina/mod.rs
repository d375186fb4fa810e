//! `savina`: three programs from the Savina actor benchmarks, as messages between resident grains.
//!
//! The host sends one message, waits for all that it causes, and reads the result.

mod counting;
mod nqueens;
mod ring;
mod tally;

use std::io::Write;
use std::time::{Duration, Instant};

use clap::value_parser;
use counting::Producer;
use nqueens::{Board, Solver};
use ring::Link;
use tally::Tally;
use warpgrain::{Bridge, Silo};

/// Long enough for any size that someone would wait for.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// Which program to run.
#[derive(clap::Subcommand, Clone, Copy, Debug)]
pub enum Args {
    /// One grain sends N increments to another; prints the count
    Counting {
        /// How many increments
        n: u64,
    },
    /// Grains pass a token round a ring; prints who holds it in the end
    Ring {
        /// How many grains
        #[arg(value_parser = value_parser!(u64).range(1..))]
        actors: u64,
        /// How many times the token is passed on
        hops: u64,
    },
    /// Grains share the search for N queens on an N by N board; prints the number of solutions
    Nqueens {
        /// The board's side
        #[arg(value_parser = value_parser!(u8).range(..=nqueens::LARGEST as i64))]
        n: u8,
    },
}

/// Writes the program's result.
pub async fn run(args: Args, bridge: Bridge, mut out: impl Write) -> anyhow::Result<()> {
    let builder = Silo::builder().bridge(bridge).timeout(PATIENCE).resident::<Tally>();
    let silo = match args {
        Args::Counting { .. } => builder.resident::<Producer>(),
        Args::Ring { .. } => builder.resident::<Link>(),
        Args::Nqueens { .. } => builder.resident::<Solver>(),
    };
    let (silo, start) = (silo.start().await?, Instant::now());
    match args {
        Args::Counting { n } => silo.grain::<Producer>(0).produce(n).await?,
        Args::Ring { actors, hops } => silo.grain::<Link>(0).pass(actors, hops).await?,
        Args::Nqueens { n } => silo.grain::<Solver>(0).split(Board::empty(n)).await?,
    }
    silo.settle().await?;
    let result = silo.grain::<Tally>(0).total().await?;
    eprintln!("took {:.3} s", start.elapsed().as_secs_f64());
    writeln!(out, "{result}")?;
    Ok(silo.shutdown().await?)
}
