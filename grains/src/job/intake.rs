//! The loop of a running job.
//!
//! Each chunk enters the device as one injection, together with the job's new progress. A snapshot has all of an
//! injection or none, so the stored positions are always those of the stored grains. A watermark is used only after
//! the injection that has it, so no snapshot shows its effects without it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::timeout;
use warpgrain_bridge::resident::Batch;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::limits::*;
use super::partitions::{Read, Reader};
use super::progress::{Progress, Reached};
use super::{Chunk, ConnectorError, Counts, Job, JobError, Route, Source, Unreadable};
use crate::durable::outbox::Dead;
use crate::envelope::{Address, Envelope, Kind};
use crate::limits::LONGEST_WAIT;
use crate::silo::Silo;

pub(super) struct Intake<R> {
    silo: Silo,
    job: Job<R>,
    progress: Progress,
    readers: Vec<Reader<R>>,
    /// The one that is asked first.
    next: usize,
    route: Route,
    in_flight: VecDeque<BoxFuture<'static, Result<(), CallErrorKind>>>,
}

impl<R: Send + 'static> Intake<R> {
    pub async fn run(
        silo: Silo,
        job: Job<R>,
        mut progress: Progress,
        counts: watch::Sender<Counts>,
    ) -> Result<Counts, JobError> {
        let names = partitions_of(&*job.source).await?;
        // A new partition starts where event time may have come to.
        let stored = names
            .iter()
            .filter_map(|name| progress.partitions.get(name))
            .map(|it| it.watermark)
            .min();
        let floor = stored.unwrap_or(0).max(silo.device_timers().watermark());
        let start = |name: String| {
            let reached = progress.partitions.entry(name.clone()).or_default();
            reached.watermark = reached.watermark.max(floor);
            Reader::start(job.source.clone(), name, reached.position.clone())
        };
        let (readers, route) =
            (names.into_iter().map(start).collect(), Route::new(silo.runtime().program().clone()));
        let mut own =
            Self { silo, job, progress, readers, next: 0, route, in_flight: VecDeque::new() };
        own.inject(Vec::new(), Vec::new());
        while own.readers.iter().any(|reader| !reader.has_ended) {
            let is_crowded = own.wait_for_room().await?;
            let patience = (own.job.idle_after / 4).clamp(Duration::from_millis(10), LONGEST_WAIT);
            let patience = if own.job.time.is_some() && own.readers.len() > 1 {
                patience
            } else {
                LONGEST_WAIT
            };
            if let Ok((partition, read)) = timeout(patience, own.read(is_crowded)).await {
                own.take(partition, read?).await?;
                counts.send_replace(own.progress.counts);
            }
            own.pass_idle();
        }
        own.finish().await
    }

    fn reached(&mut self, partition: usize) -> &mut Reached {
        self.progress.partitions.get_mut(&self.readers[partition].name).expect("each has an entry")
    }

    fn watermark_of(&self, reader: &Reader<R>) -> u64 {
        self.progress.partitions[&reader.name].watermark
    }

    fn watermark(&self) -> u64 {
        self.readers.iter().map(|reader| self.watermark_of(reader)).min().unwrap_or(u64::MAX)
    }

    /// Returns whether so many events wait that only the partitions which hold event time back may be read.
    async fn wait_for_room(&mut self) -> Result<bool, JobError> {
        while self.in_flight.len() >= CHUNKS_IN_FLIGHT {
            self.in_flight.pop_front().expect("there are some").await.map_err(JobError::Stopped)?;
        }
        let (runtime, timers) = (self.silo.runtime(), self.silo.device_timers());
        runtime.until_relieved().await;
        let watermark = timers.watermark();
        while runtime.waiting_events() > CROWDED && !timers.has_reached(watermark) {
            _ = timeout(Duration::from_millis(10), timers.reached(watermark)).await;
        }
        if runtime.waiting_events() > 0.5 {
            return Err(JobError::Refused("the events ahead of the watermark take half of `spill_bytes`; raise that, or lower the lag".to_owned()));
        }
        Ok(self.job.time.is_some() && runtime.waiting_events() > CROWDED)
    }

    async fn read(&mut self, only_slowest: bool) -> (usize, Read<R>) {
        let (count, latest) =
            (self.readers.len(), if only_slowest { self.watermark() } else { u64::MAX });
        poll_fn(|cx| {
            for partition in (0..count).map(|step| (self.next + step) % count) {
                let reader = &self.readers[partition];
                if !reader.has_ended
                    && self.watermark_of(reader) <= latest
                    && let Poll::Ready(read) = self.readers[partition].poll_read(cx)
                {
                    return Poll::Ready((partition, read));
                }
            }
            Poll::Pending
        })
        .await
    }

    async fn take(&mut self, partition: usize, chunk: Option<Chunk<R>>) -> Result<(), JobError> {
        self.next = partition + 1;
        let Some(Chunk { records, position, unreadable, watermark: given }) = chunk else {
            if self.job.time.is_some() {
                self.reached(partition).watermark = u64::MAX;
                self.inject(Vec::new(), Vec::new());
            }
            return Ok(());
        };
        if position.len() > LONGEST_POSITION {
            return Err(JobError::Refused(format!(
                "a position has {} bytes, and the limit is {LONGEST_POSITION}",
                position.len()
            )));
        }
        let (mut watermark, mut late, count) =
            (self.reached(partition).watermark, Vec::new(), records.len());
        self.route.rank = partition as u64;
        for record in records {
            if let Some((time_of, lag)) = &self.job.time {
                let time = *self.route.time.insert(time_of(&record));
                if time < watermark {
                    late.push(((), record));
                    continue;
                }
                watermark = watermark.max(time.saturating_sub(*lag));
            }
            (self.job.route)(record, &mut self.route);
        }
        let batches = self.route.take()?;
        if let Some(topic) = self.job.late.as_ref().filter(|_| !late.is_empty()) {
            let published = topic.0(&late).await.into_result();
            published.map_err(|error| JobError::Stopped(error.kind().clone()))?;
        }

        *self.reached(partition) =
            Reached { position: Some(position), watermark: watermark.max(given) };
        let counts = &mut self.progress.counts;
        counts.records += (count - late.len()) as u64;
        counts.late += late.len() as u64;
        counts.unreadable += unreadable.len() as u64;
        let dead =
            unreadable.into_iter().map(|record| self.dead_letter(partition, record)).collect();
        self.inject(batches, dead);
        Ok(())
    }

    /// It stands as a message for the job, with the partition in the place of a method.
    fn dead_letter(&self, partition: usize, Unreadable { cause, bytes }: Unreadable) -> Dead {
        let (grain, method) =
            (format!("the job {}", self.job.name), self.readers[partition].name.clone());
        let address = Arc::new(Address { kind: Kind::Host, grain, method, key: 0, argument: 0 });
        let envelope = Envelope::one(address, None, &bytes[..bytes.len().min(LONGEST_LINE)]);
        warpgrain_bridge::throttled!(warn, "a record is left out: {cause}");
        let error =
            CallError::new(CallErrorKind::Mismatch(String::new()), Outcome::DidNotRun, "a record");
        Dead {
            cause: cause.chars().take(4096).collect(),
            ..self.silo.outbox().dead_letter(envelope, &error)
        }
    }

    fn inject(&mut self, batches: Vec<Batch>, dead: Vec<Dead>) {
        let progress =
            self.silo.checkpoints().stores().then(|| self.progress.commit(&self.job.name));
        self.in_flight.push_back(self.silo.outbox().inject_records(batches, progress, dead));
        if self.job.time.is_some() {
            self.silo.device_timers().raise_watermark(self.watermark());
        }
    }

    /// Raises the watermarks of idle partitions to the least of the others', or the highest of their own.
    fn pass_idle(&mut self) {
        let after = self.job.idle_after;
        let is_idle = Vec::from_iter(self.readers.iter_mut().map(|reader| reader.is_idle(after)));
        let open = |idle: bool| {
            let readers = self
                .readers
                .iter()
                .zip(&is_idle)
                .filter(move |(reader, is_idle)| !reader.has_ended && **is_idle == idle);
            readers.map(|(reader, _)| self.watermark_of(reader))
        };
        let target = open(false).min().or(open(true).max());
        let Some(target) =
            target.filter(|&target| self.job.time.is_some() && open(true).any(|own| own < target))
        else {
            return;
        };
        for partition in (0..is_idle.len()).filter(|&partition| is_idle[partition]) {
            let reached = self.reached(partition);
            reached.watermark = reached.watermark.max(target);
        }
        self.inject(Vec::new(), Vec::new());
    }

    async fn finish(self) -> Result<Counts, JobError> {
        let Self { silo, job, progress, in_flight, .. } = self;
        let finished = async {
            futures::future::try_join_all(in_flight).await?;
            if job.time.is_some() {
                tokio::select! {
                    _ = silo.device_timers().reached(u64::MAX) => {}
                    kind = silo.runtime().failed() => return Err(kind),
                }
            }
            silo.runtime().drained(LONGEST_WAIT).await?;
            silo.checkpoints()
                .catch_up(|how, _| how != warpgrain_bridge::resident::Durability::Volatile)
                .await
        };
        finished.await.map(|()| progress.counts).map_err(JobError::Stopped)
    }
}

async fn partitions_of<R: 'static>(source: &dyn Source<R>) -> Result<Vec<String>, JobError> {
    let mut names = loop {
        match source.partitions().await {
            Err(ConnectorError::Unavailable(why)) => {
                warpgrain_bridge::throttled!(warn, "a job's source has to wait: {why}")
            }
            names => break names?,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    };
    // Their numbers are the ranks of their events, which must be the same in each run.
    names.sort();
    if names.len() > MOST_PARTITIONS
        || names.iter().any(|name| name.len() > LONGEST_POSITION)
        || names.windows(2).any(|it| it[0] == it[1])
    {
        let why = format!(
            "a source has up to {MOST_PARTITIONS} partitions, with different names of up to {LONGEST_POSITION} bytes"
        );
        return Err(JobError::Refused(why));
    }
    Ok(names)
}
