//! The queries of the `nexmark` sample, with a checkpoint each second on a `DiskStore`.
//!
//! The source gives events for five seconds. The time runs from the job's start until its last checkpoint is stored,
//! and all rows are read from a stream. They must be those of the plain loop.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use warpgrain::job::{Chunk, ConnectorError, Job, Partition, Source, async_trait};
use warpgrain::store::DiskStore;
use warpgrain::{DeviceData, QueueOptions};
use warpgrain_samples::nexmark::{LAG, Query, Record};

use crate::baselines::nexmark::{Checksum, Loop};
use crate::harness::{Row, Setup};
use crate::load::auctions::Auctions;

#[derive(Clone)]
struct Memory {
    events: Auctions,
    next: u64,
    chunk: usize,
    end: Instant,
}

#[async_trait]
impl Source<Record> for Memory {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok(vec!["memory".to_owned()])
    }

    async fn open(
        &self,
        _: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<Record>>, ConnectorError> {
        Ok(Box::new(Self { next: position.map_or(0, u64::load), ..self.clone() }))
    }
}

#[async_trait]
impl Partition<Record> for Memory {
    async fn read(&mut self) -> Result<Option<Chunk<Record>>, ConnectorError> {
        if self.next > 0 && Instant::now() > self.end {
            return Ok(None);
        }
        let mut records = Vec::with_capacity(self.chunk);
        self.events.from(self.next).take(self.chunk).for_each(|record| records.push(record));
        self.next += self.chunk as u64;
        Ok(Some(Chunk::new(records, self.next.to_le_bytes().into())))
    }
}

pub async fn run<R: DeviceData>(
    setup: &Setup,
    name: &str,
    query: Query<R>,
    plain: Loop,
) -> Result<Vec<Row>> {
    let (events, directory) = (Auctions::generate(setup.size(10_000, 10))?, tempfile::tempdir()?);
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
    let source = Memory { events: events.clone(), next: 0, chunk: setup.size(1 << 14, 1000), end };
    let job = Job::new(name, source, query.route).event_time(Record::time, LAG);
    let count = silo.start_job(job).await?.finished().await?.records;
    silo.shutdown().await?;
    let (checksum, ours) = (read.await?, count as f64 / start.elapsed().as_secs_f64());

    let start = Instant::now();
    let expected = plain(&events, count as usize);
    let baseline = count as f64 / start.elapsed().as_secs_f64();
    ensure!(checksum == expected, "the rows are {checksum:?}, and should be {expected:?}");
    Ok(vec![Row::rate(name, ours, baseline, "a plain loop on one thread")])
}
