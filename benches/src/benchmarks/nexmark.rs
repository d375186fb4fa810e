//! The queries of the `nexmark` sample, with a checkpoint each second on a `DiskStore`.
//!
//! The source gives events for five seconds, from a partition for each two cores. The time runs from the job's start
//! until its last checkpoint is stored, and all rows are read from a stream. They must be those of the plain loop.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::OnceCell;
use warpgrain::job::{Chunk, ConnectorError, Job, Partition, Source, async_trait};
use warpgrain::store::DiskStore;
use warpgrain::{DeviceData, QueueOptions};
use warpgrain_samples::nexmark::{LAG, Query, Record};

use crate::baselines::nexmark::{Checksum, Loop};
use crate::harness::{Row, Setup};
use crate::load::auctions::{A_MILLISECOND, Auctions};

/// Deals the events out to its partitions in chunks of whole milliseconds, which keeps the order of those of one time.
#[derive(Clone)]
struct Memory {
    events: Auctions,
    partitions: u64,
    chunk: u64,
    /// How many rounds of chunks have been begun. No more are after `end`.
    rounds: Arc<Mutex<u64>>,
    end: Instant,
    /// The number of a partition's next chunk.
    next: u64,
}

#[async_trait]
impl Source<Record> for Memory {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok((0..self.partitions).map(|number| number.to_string()).collect())
    }

    async fn open(
        &self,
        name: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<Record>>, ConnectorError> {
        let first = name.parse().expect("it is one of those numbers");
        Ok(Box::new(Self { next: position.map_or(first, u64::load), ..self.clone() }))
    }
}

#[async_trait]
impl Partition<Record> for Memory {
    async fn read(&mut self) -> Result<Option<Chunk<Record>>, ConnectorError> {
        let (round, mut rounds) =
            (self.next / self.partitions, self.rounds.lock().expect("none panics"));
        if round >= *rounds && Instant::now() > self.end {
            return Ok(None);
        }
        *rounds = rounds.max(round + 1);
        drop(rounds);
        let mut records = Vec::with_capacity(self.chunk as usize);
        let events = self.events.from(self.next * self.chunk);
        events.take(self.chunk as usize).for_each(|record| records.push(record));
        self.next += self.partitions;
        Ok(Some(Chunk::new(records, self.next.to_le_bytes().into())))
    }
}

pub async fn run<R: DeviceData>(
    setup: &Setup,
    name: &str,
    query: Query<R>,
    plain: Loop,
) -> Result<Vec<Row>> {
    static EVENTS: OnceCell<Auctions> = OnceCell::const_new();
    let events =
        EVENTS.get_or_try_init(async || Auctions::generate(setup.size(10_000, 10))).await?;
    let directory = tempfile::tempdir()?;
    let silo = (query.grains)(setup.silo(), true)
        .store(DiskStore::open(&directory)?)
        .timeout(Duration::from_secs(120));
    let silo = silo.start().await?;
    let mut stream =
        silo.topic(query.rows).stream_with(QueueOptions::new().capacity(1 << 20)).await?;
    let read = tokio::spawn(async move {
        let (mut rows, mut checksum) = (Vec::new(), Checksum::default());
        while stream.recv_many(&mut rows, 1 << 14).await > 0 {
            rows.drain(..).for_each(|((), row)| checksum.add(&row));
        }
        checksum
    });

    let start = Instant::now();
    let end = start + setup.size(Duration::from_secs(5), Duration::ZERO);
    let (partitions, chunk) = (setup.threads.div_ceil(2) as u64, A_MILLISECOND * setup.size(50, 5));
    let source = Memory {
        events: events.clone(),
        partitions,
        chunk,
        rounds: Arc::new(1.into()),
        end,
        next: 0,
    };
    let job = Job::new(name, source, query.route).event_time(Record::time, LAG);
    let count = silo.start_job(job).await?.finished().await?.records;
    silo.shutdown().await?;
    let (checksum, ours) = (read.await?, count as f64 / start.elapsed().as_secs_f64());

    let start = Instant::now();
    let expected = plain(events, count as usize);
    let baseline = count as f64 / start.elapsed().as_secs_f64();
    ensure!(checksum == expected, "the rows are {checksum:?}, and should be {expected:?}");
    Ok(vec![Row::rate(name, ours, baseline, "a plain loop on one thread")])
}
