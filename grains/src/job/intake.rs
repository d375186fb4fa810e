//! Takes the routed chunks of a job's partitions in turn, and keeps their positions and watermarks.

use std::collections::HashSet;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::timeout;
use warpgrain_bridge::resident::{Batch, Durability, To};

use super::definition::Late;
use super::limits::*;
use super::partitions::{Listing, Read, Reader, Threads, partitions_of};
use super::progress::{Progress, Reached, key_of, next_rank};
use super::route::{Routed, Router};
use super::{Counts, Job, JobError, Unreadable};
use crate::directory::HandlersTopic;
use crate::durable::outbox::Dead;
use crate::envelope::{Address, Envelope, Kind};
use crate::silo::Silo;

pub(super) struct Intake<R> {
    pub silo: Silo,
    pub job: Job<R>,
    pub parts: Vec<Part<R>>,
    /// The progress of the partitions that the source no longer has.
    earlier: Progress,
    listing: Listing,
    /// What a volatile grain among the job's receivers would come to after a restart, if it does harm.
    harm_of_volatile: Option<&'static str>,
    counts: watch::Sender<Counts>,
    /// The one that is asked first.
    next: usize,
    threads: Threads,
}

/// One partition.
pub(super) struct Part<R> {
    pub name: String,
    /// That of its record.
    pub key: Vec<u8>,
    pub reached: Reached,
    /// While this silo reads it.
    pub reader: Option<Reader<R>>,
}

/// What is to be stored as one: messages, dead letters, and the progress of some partitions.
#[derive(Default)]
pub(super) struct Step {
    pub batches: Vec<Batch>,
    pub dead: Vec<Dead>,
    pub changed: Vec<usize>,
}

impl<R: Send + 'static> Intake<R> {
    pub async fn new(
        silo: Silo,
        job: Job<R>,
        counts: watch::Sender<Counts>,
    ) -> Result<Self, JobError> {
        let threads = Threads::start()?;
        let mut own = Self {
            listing: threads.list_later(job.source.clone()),
            harm_of_volatile: harm_of_volatile(&silo),
            silo,
            job,
            parts: Vec::new(),
            earlier: Progress::new(),
            counts,
            next: 0,
            threads,
        };
        own.list().await.map(|()| own)
    }

    /// Adds the source's partitions that it lacks.
    pub async fn list(&mut self) -> Result<(), JobError> {
        let names = partitions_of(&*self.job.source).await?;
        self.add(names).map(drop)
    }

    /// The partitions that the source has listed since the last call, if it has. It does not wait.
    pub fn listed(&mut self) -> Result<Vec<String>, JobError> {
        let is_due = self.listing.is_finished();
        let Some(names) = is_due.then(|| (&mut self.listing).now_or_never()).flatten() else {
            return Ok(Vec::new());
        };
        self.listing = self.threads.list_later(self.job.source.clone());
        names.unwrap_or(Err(JobError::Panicked))
    }

    /// Adds those of these partitions that it lacks, and gives their numbers.
    pub fn add(&mut self, mut names: Vec<String>) -> Result<Range<usize>, JobError> {
        let first = self.parts.len();
        if !names.is_empty() {
            let known = HashSet::<&String>::from_iter(self.parts.iter().map(|part| &part.name));
            names.retain(|name| !known.contains(name));
        }
        if first + names.len() > MOST_PARTITIONS {
            let why =
                format!("its source has had more than {MOST_PARTITIONS} partitions in this run");
            return Err(JobError::Refused(why));
        }
        let all = self.parts.iter().map(|part| &part.reached).chain(self.earlier.values());
        let mut rank = next_rank(all);
        for name in names {
            let reached =
                self.earlier.remove(&name).unwrap_or(Reached { rank, ..Reached::default() });
            rank = rank.max(reached.rank + 1);
            self.parts.push(Part {
                key: key_of(&self.job.name, &name),
                reached,
                name,
                reader: None,
            });
        }
        Ok(first..self.parts.len())
    }

    /// Takes the stored progress of the partitions that this silo does not read. Gives those that have none.
    pub fn adopt(&mut self, mut stored: Progress) -> Vec<usize> {
        // A new partition starts where event time may have come to.
        let known = self.parts.iter().filter_map(|part| Some(stored.get(&part.name)?.watermark));
        let watermark = known.min().unwrap_or(0).max(self.silo.device_timers().watermark());
        let (mut new, first_rank) = (Vec::new(), next_rank(stored.values()));
        for (number, part) in self.parts.iter_mut().enumerate() {
            match stored.remove(&part.name) {
                Some(_) if part.reader.is_some() => {}
                Some(reached) => part.reached = reached,
                None => {
                    let rank = first_rank + new.len() as u64;
                    part.reached = Reached { rank, watermark, ..Reached::default() };
                    new.push(number);
                }
            }
        }
        self.earlier = stored;
        new
    }

    pub fn open(&mut self, partition: usize) {
        let Part { name, reached, reader, .. } = &mut self.parts[partition];
        reached.watermark = reached.watermark.max(self.silo.device_timers().watermark());
        let (Job { source, route, time, .. }, program) =
            (&self.job, self.silo.runtime().program().clone());
        let router =
            Router { program, route: route.clone(), time: time.clone(), rank: reached.rank };
        let from = (reached.position.clone(), reached.watermark);
        *reader = Some(Reader::start(&self.threads, (source.clone(), name.clone()), router, from));
    }

    pub fn watermark(&self) -> u64 {
        self.parts.iter().map(|part| part.reached.watermark).min().unwrap_or(u64::MAX)
    }

    /// Makes the counts known.
    pub fn count(&self) -> Counts {
        let all = self.parts.iter().map(|part| &part.reached).chain(self.earlier.values());
        let counts = all.map(|reached| reached.counts).sum();
        self.counts.send_replace(counts);
        counts
    }

    /// Waits for a chunk, for at most `patience`. `waiting` is the share of their budget that events ahead of the
    /// watermark take: if that is much, it reads only the partitions that hold event time back.
    pub async fn step(&mut self, waiting: f64, patience: Duration) -> Result<Step, JobError> {
        if waiting > 0.5 {
            return Err(JobError::Refused("the events ahead of the watermark take half of `spill_bytes`; raise that, or lower the lag".to_owned()));
        }
        let can_idle = self.job.time.is_some() && self.parts.len() > 1;
        let glance = (self.job.idle_after / 4).max(Duration::from_millis(10));
        let latest =
            if self.job.time.is_some() && waiting > ALIGNED { self.watermark() } else { u64::MAX };
        let mut step = match timeout(
            if can_idle { glance.min(patience) } else { patience },
            self.read(latest),
        )
        .await
        {
            Ok((partition, read)) => self.take(partition, read?).await?,
            Err(_) => Step::default(),
        };
        if can_idle {
            step.changed.extend(self.pass_idle());
            step.changed.sort_unstable();
            step.changed.dedup();
        }
        Ok(step)
    }

    async fn read(&mut self, latest: u64) -> (usize, Read<R>) {
        let count = self.parts.len();
        poll_fn(|cx| {
            for partition in (0..count).map(|step| (self.next + step) % count) {
                let Part { reached, reader, .. } = &mut self.parts[partition];
                if let Some(reader) = reader.as_mut().filter(|_| reached.watermark <= latest)
                    && let Poll::Ready(read) = reader.poll_read(cx)
                {
                    return Poll::Ready((partition, read));
                }
            }
            Poll::Pending
        })
        .await
    }

    async fn take(&mut self, partition: usize, chunk: Option<Routed<R>>) -> Result<Step, JobError> {
        let (Part { name, reached, reader, .. }, changed) =
            (&mut self.parts[partition], vec![partition]);
        self.next = partition + 1;
        let Some(Routed { batches, records, late, first_late, unreadable, position, watermark }) =
            chunk
        else {
            *reader = None;
            if self.job.time.is_some() {
                reached.watermark = u64::MAX;
            }
            return Ok(Step { changed, ..Step::default() });
        };
        if position.len() > LONGEST_POSITION {
            return Err(JobError::Refused(format!(
                "a position has {} bytes, and the limit is {LONGEST_POSITION}",
                position.len()
            )));
        }
        if let Some(harm) = self.harm_of_volatile
            && let Some(grain) = first_volatile(&self.silo, &batches)
        {
            return Err(JobError::Refused(format!(
                "it sends to `{grain}`, which is volatile, so {harm}; make that type checkpointed"
            )));
        }

        match (&self.job.late, first_late) {
            (Late::EndsJob, Some((time, watermark))) => {
                return Err(JobError::Late { partition: name.clone(), time, watermark });
            }
            (Late::Published(topic), Some(_)) => {
                let published = topic.0(&late).await.into_result();
                published.map_err(|error| JobError::Stopped(error.kind().clone()))?;
            }
            (Late::Dropped, _) | (_, None) => {}
        }

        (reached.position, reached.watermark) = (Some(position), watermark.max(reached.watermark));
        reached.counts.records += records as u64;
        reached.counts.late += late.len() as u64;
        reached.counts.unreadable += unreadable.len() as u64;
        let dead =
            unreadable.into_iter().map(|record| self.dead_letter(partition, record)).collect();
        Ok(Step { batches, dead, changed })
    }

    /// It stands as a message for the job, with the partition in the place of a method.
    fn dead_letter(&self, partition: usize, Unreadable { cause, bytes }: Unreadable) -> Dead {
        let (grain, method) =
            (format!("the job {}", self.job.name), self.parts[partition].name.clone());
        let address = Arc::new(Address { kind: Kind::Host, grain, method, key: 0, argument: 0 });
        let envelope = Envelope::one(address, None, &bytes[..bytes.len().min(LONGEST_LINE)]);
        warpgrain_bridge::throttled!(warn, "a record is left out: {cause}");
        self.silo.outbox().dead_letter_for(envelope, &cause)
    }

    /// Raises the watermarks of this silo's idle partitions to the least of the busy ones', or else to the highest of
    /// all. Gives the partitions that have changed.
    fn pass_idle(&mut self) -> Vec<usize> {
        let mut changed = Vec::new();
        for (number, Part { reached, reader, .. }) in self.parts.iter_mut().enumerate() {
            let is_idle = reader
                .as_ref()
                .map_or(reached.is_idle, |reader| reader.is_idle(self.job.idle_after));
            changed.extend(
                (std::mem::replace(&mut reached.is_idle, is_idle) != is_idle).then_some(number),
            );
        }
        let open = self.parts.iter().map(|part| &part.reached).filter(|it| it.watermark < u64::MAX);
        let busy = open.clone().filter(|it| !it.is_idle).map(|it| it.watermark).min();
        let target = busy.or(open.map(|it| it.watermark).max()).unwrap_or(0);
        for (number, Part { reached, reader, .. }) in self.parts.iter_mut().enumerate() {
            if reached.is_idle
                && reached.watermark < target
                && reader.as_ref().is_some_and(|it| it.pass(target))
            {
                reached.watermark = target;
                changed.push(number);
            }
        }
        changed
    }
}

fn harm_of_volatile(silo: &Silo) -> Option<&'static str> {
    let directory = &silo.outbox().directory;
    let has_named_stream = |topic: &HandlersTopic| {
        let audience = directory.audience(&topic.name, &topic.types);
        audience.is_ok_and(|it| it.members.iter().any(|member| member.named_stream().is_some()))
    };
    if silo.checkpoints().stores() || !silo.topics().router.is_alone() {
        Some("a restart would go on from the stored positions without what the earlier records did")
    } else if directory.handlers_topics.iter().any(has_named_stream) {
        Some("a restart would read from the start, and a named stream would get the results again")
    } else {
        None
    }
}

/// The name of a volatile type that some of these messages are for.
fn first_volatile<'a>(silo: &'a Silo, batches: &[Batch]) -> Option<&'a str> {
    batches.iter().find_map(|batch| {
        let To::Method(number) = batch.to else { return None };
        let method = silo.outbox().receivers.resident(number);
        (method.durability == Durability::Volatile).then_some(&*method.address.grain)
    })
}
