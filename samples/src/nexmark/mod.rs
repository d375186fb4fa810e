//! `nexmark`: five queries of the NEXMark benchmark, over a stream of people, auctions and bids.
//!
//! Each query is a few resident grain types that get their events in the order of event time, close
//! their windows with a timer, and then delete themselves.

mod generator;
mod places;
pub mod q11;
pub mod q17;
pub mod q4;
pub mod q5;
pub mod q8;
mod records;
mod rows;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use generator::Generator;
use places::Place;
pub use records::{Name, Record};
use serde::Serialize;
use warpgrain::job::{Job, Route};
use warpgrain::store::{DiskStore, MemoryStore, PostgresStore};
use warpgrain::{Bridge, DeviceData, Resident, ResidentOptions, Silo, SiloBuilder, Topic};

/// How far the watermark stays behind the highest time, in milliseconds.
pub const LAG: u64 = 4000;

const JOB: &str = "nexmark";

/// What to compute, and over what.
#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Which query
    pub query: Which,
    /// A file of JSON Lines, nats://HOST:PORT/SUBJECT or kafka://HOST:PORT/TOPIC [default: generated events, with a
    /// summary in the place of the rows]
    #[arg(long, value_name = "SOURCE")]
    pub from: Option<PathBuf>,
    /// Such a place for the rows [default: standard output]
    #[arg(long, value_name = "SINK")]
    pub to: Option<PathBuf>,
    /// End once a broker has no more events, as at the end of a file
    #[arg(long, requires = "from")]
    pub bounded: bool,
    /// Keep the run in this directory or at this postgres:// URL, so that it goes on after a crash, and --to
    /// gets each row once
    #[arg(long, value_name = "DIR|URL")]
    pub store: Option<PathBuf>,
    /// How many events to generate
    #[arg(long, conflicts_with = "from", default_value_t = 10_000_000)]
    pub events: u64,
}

/// The queries.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The winning prices of each category
    Q4,
    /// The auctions with the most bids in the last 10 s
    Q5,
    /// New people who open an auction
    Q8,
    /// Each bidder's sessions
    Q11,
    /// Each auction's bids of the day
    Q17,
}

/// One query.
pub struct Query<Row> {
    /// Where its grains publish.
    pub rows: Topic<Row>,
    /// Sends a record to its grains.
    pub route: fn(Record, &mut Route),
    /// Adds its grain types, as checkpointed or as volatile.
    pub grains: fn(SiloBuilder, bool) -> SiloBuilder,
}

fn options<G: Resident>(is_stored: bool) -> ResidentOptions<G> {
    if is_stored { ResidentOptions::checkpointed() } else { ResidentOptions::volatile() }
}

/// Writes the query's rows, or a summary.
pub async fn run(args: Args, bridge: Bridge, out: impl Write) -> Result<()> {
    if let (Some(from), Some(to)) = (&args.from, &args.to) {
        ensure!(
            from != to
                && from.canonicalize().ok().is_none_or(|from| to.canonicalize().ok() != Some(from)),
            "--from and --to are the same"
        );
    }
    match args.query {
        Which::Q4 => run_query(q4::QUERY, args, bridge, out).await,
        Which::Q5 => run_query(q5::QUERY, args, bridge, out).await,
        Which::Q8 => run_query(q8::QUERY, args, bridge, out).await,
        Which::Q11 => run_query(q11::QUERY, args, bridge, out).await,
        Which::Q17 => run_query(q17::QUERY, args, bridge, out).await,
    }
}

async fn run_query<Row: DeviceData + Serialize>(
    query: Query<Row>,
    args: Args,
    bridge: Bridge,
    mut out: impl Write,
) -> Result<()> {
    let job = match &args.from {
        Some(from) => Place::open(from).await?.job(query.route, args.bounded),
        None => Job::new(JOB, Generator(0..args.events), query.route),
    };
    let to = futures::future::OptionFuture::from(args.to.as_deref().map(Place::open))
        .await
        .transpose()?;
    let has_sink = !matches!(to, None | Some(Place::File(_)));
    let silo = (query.grains)(
        Silo::builder().bridge(bridge).timeout(Duration::from_secs(600)),
        args.store.is_some() || has_sink,
    );
    let silo = match &args.store {
        None if !has_sink => silo,
        None => silo.store(MemoryStore::new()).named_streams(),
        Some(place) => match place.to_str().filter(|place| place.contains("://")) {
            Some(url) => silo.store(PostgresStore::connect(url).await?).named_streams(),
            None => silo.store(DiskStore::open(place)?).named_streams(),
        },
    };
    let (silo, start) = (silo.start().await?, Instant::now());
    let job = async {
        Ok(silo.start_job(job.event_time(Record::time, LAG).drop_late()).await?.finished().await?)
    };

    let counts = match (to, &args.store, &args.from) {
        (Some(Place::File(path)), None, _) => {
            rows::as_they_come(&silo, query.rows, Some(rows::create(&path)?), job).await?.0
        }
        (Some(to), ..) => rows::to_sink(&silo, query.rows, to, job).await?,
        (None, _, Some(_)) => rows::as_they_come(&silo, query.rows, Some(out), job).await?.0,
        (None, _, None) => {
            let (counts, rows) =
                rows::as_they_come(&silo, query.rows, None::<Vec<u8>>, job).await?;
            let rate = counts.records as f64 / start.elapsed().as_secs_f64() / 1e6;
            writeln!(
                out,
                "{} events gave {rows} rows, at {rate:.1} million events a second",
                counts.records
            )?;
            counts
        }
    };
    eprintln!("{} events, {} late, {} unreadable", counts.records, counts.late, counts.unreadable);
    Ok(silo.shutdown().await?)
}
