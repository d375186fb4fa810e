//! Runs a node's share of a job.
//!
//! A partition belongs to a resident shard, and is read by that shard's owner. Each step is a commit of its own, with
//! its messages in the outbox. It needs the shard's epoch, and the partition's record as it was read. The nodes learn
//! of each other's partitions from those records, and the owner of the job's own shard moves event time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use tokio::time::sleep;

use super::intake::{Intake, Step};
use super::limits::{BYTES_IN_OUTBOX, CROWDED, RETRY_PAUSE, SHARING_PERIOD};
use super::progress::{self, key_of};
use super::{Counts, JobError};
use crate::cluster::Services;
use crate::envelope::Kind;
use crate::store::{Commit, Epoch, Expect, StoreError, Timed};

struct Spread<R> {
    intake: Intake<R>,
    services: Arc<Services>,
    store: Timed,
    /// For each partition, the epoch in which this node has taken it.
    held: Vec<Option<Epoch>>,
    /// The bytes of messages that it has stored since the outbox was last seen to have none of them.
    sent: usize,
    /// The keys of their records.
    records: HashSet<Vec<u8>>,
    /// The partitions in the store that the source did not have when it was asked.
    former: HashSet<String>,
}

/// The job on all nodes.
struct Outlook {
    /// The highest share of their budget that a node's waiting events take.
    waiting: f64,
    /// Whether events before the watermark have yet to run.
    is_behind: bool,
    has_ended: bool,
    failure: Option<String>,
}

/// Goes on after it has `finished`, since a node that starts later waits to see each partition's end again.
pub(super) async fn run<R: Send + 'static>(
    intake: Intake<R>,
    services: Arc<Services>,
    finished: impl Fn(Option<Result<Counts, JobError>>),
) -> JobError {
    let store = intake.silo.hosts().store().expect("a node has a store");
    let mut own = Spread {
        held: vec![None; intake.parts.len()],
        intake,
        services,
        store,
        sent: 0,
        records: HashSet::new(),
        former: HashSet::new(),
    };
    let mut has_finished = false;
    loop {
        let went_on = async {
            let outlook = own.look().await?;
            if !has_finished {
                finished(outlook.failure.map(|why| Err(JobError::OnAnotherNode(why))));
            }
            if outlook.has_ended {
                if !has_finished && own.is_all_stored().await {
                    has_finished = true;
                    finished(Some(Ok(own.intake.count())));
                }
                sleep(RETRY_PAUSE).await;
            } else if outlook.waiting > CROWDED && outlook.is_behind {
                sleep(SHARING_PERIOD).await;
            } else {
                own.read(outlook.waiting).await?;
            }
            Ok(())
        };
        match went_on.await {
            Ok(()) => {}
            Err(JobError::Store(error))
                if error.may_pass() || matches!(error, StoreError::Uncertain(_)) =>
            {
                if !matches!(error, StoreError::Conflict { .. } | StoreError::Fenced { .. }) {
                    warpgrain_bridge::throttled!(warn, "a job has to wait: {error}");
                }
                sleep(SHARING_PERIOD).await;
            }
            // Its late records could not be published.
            Err(JobError::Stopped(kind)) => {
                warpgrain_bridge::throttled!(warn, "a job has to wait: {kind}");
                (0..own.held.len()).for_each(|partition| own.give_up(partition));
                sleep(RETRY_PAUSE).await;
            }
            Err(error) => return error,
        }
    }
}

impl<R: Send + 'static> Spread<R> {
    /// Follows the shards, and learns what the other nodes have done.
    async fn look(&mut self) -> Result<Outlook, JobError> {
        let (epochs, silo) = (self.services.node.epochs(), self.intake.silo.same_sender());
        let epoch_of = |key: &[u8]| epochs[Kind::Resident.shard_of(key)];
        let own = |key: &[u8]| Some(epoch_of(key)).filter(|it| it.1).map(|it| it.0);
        for partition in 0..self.held.len() {
            if self.held[partition] != own(&self.intake.parts[partition].key) {
                self.give_up(partition);
            }
        }
        // All at once, so that no partition is taken for a new one while others are being read.
        let stored = progress::read(&self.store, &self.intake.job.name).await?;
        let strange = |intake: &Intake<R>| {
            let own = HashSet::<&String>::from_iter(intake.parts.iter().map(|part| &part.name));
            HashSet::from_iter(stored.keys().filter(|name| !own.contains(name)).cloned())
        };
        // Only the node that moves event time begins a new partition, so that event time cannot pass its start.
        let keeps_time = own(&key_of(&self.intake.job.name, "")).is_some();
        let mut names = self.intake.listed()?;
        names.retain(|name| keeps_time || stored.contains_key(name));
        self.intake.add(names)?;
        self.held.resize(self.intake.parts.len(), None);
        // Another node may have found more partitions.
        if strange(&self.intake) != self.former {
            self.intake.list().await?;
            self.held.resize(self.intake.parts.len(), None);
            self.former = strange(&self.intake);
        }
        let changed = self.intake.adopt(stored);
        self.commit(Step { changed, ..Step::default() }).await?;
        for partition in 0..self.held.len() {
            if self.held[partition].is_none()
                && let Some(epoch) = own(&self.intake.parts[partition].key)
            {
                self.held[partition] = Some(epoch);
                self.intake.open(partition);
            }
        }
        self.intake.count();

        let (timers, has_time) = (silo.device_timers(), self.intake.job.time.is_some());
        let watermark = if has_time { self.intake.watermark() } else { 0 };
        if keeps_time {
            timers.raise_watermark(watermark);
        }
        let looks = self.services.event_time.look_at_all(false, RETRY_PAUSE).await;
        looks.iter().for_each(|(_, look)| timers.note_reached(look.reached));
        let is_behind = !timers.has_reached(watermark);
        let has_ended = self.intake.parts.iter().all(|it| {
            it.reader.is_none()
                && it.reached.ended_in == epoch_of(&it.key).0.number
                && it.reached.ended_in > 0
        });
        Ok(Outlook {
            waiting: looks.iter().map(|(_, look)| look.waiting).fold(0.0, f64::max),
            is_behind,
            has_ended: has_ended && !is_behind,
            failure: looks
                .into_iter()
                .flat_map(|(_, look)| look.failed)
                .find_map(|(job, why)| (job == self.intake.job.name).then_some(why)),
        })
    }

    /// Reads this node's partitions until it is time to look again.
    async fn read(&mut self, waiting: f64) -> Result<(), JobError> {
        let end = Instant::now() + SHARING_PERIOD;
        while self.is_ahead() || self.intake.silo.outbox().backlog.is_congested() {
            self.records = self
                .services
                .outbox
                .undelivered()
                .await?
                .into_iter()
                .filter(|key| self.records.contains(key))
                .collect();
            if self.records.is_empty() {
                self.sent = 0;
            } else {
                self.sent = self.sent.max(BYTES_IN_OUTBOX);
            }
            sleep(SHARING_PERIOD / 10).await;
            if Instant::now() > end {
                return Ok(());
            }
        }
        while !self.is_ahead()
            && let Some(left) = end.checked_duration_since(Instant::now())
        {
            let step = self.intake.step(waiting, left).await?;
            self.commit(step).await?;
        }
        Ok(())
    }

    fn is_ahead(&self) -> bool {
        self.sent >= BYTES_IN_OUTBOX
    }

    /// After an error, the partitions go on from what the store has.
    async fn commit(&mut self, Step { batches, dead, changed }: Step) -> Result<(), StoreError> {
        if changed.is_empty() {
            return Ok(());
        }
        let mut commit = Commit::new();
        for &partition in &changed {
            let part = &mut self.intake.parts[partition];
            if let Some(epoch) = self.held[partition] {
                part.reached.ended_in = if part.reader.is_none() { epoch.number } else { 0 };
                commit = commit.during(epoch);
            }
            commit = part.reached.add_to(
                commit,
                &part.key,
                part.reached.etag.map_or(Expect::Absent, Expect::Etag),
            );
        }
        self.sent += batches.iter().map(|batch| batch.bytes.len()).sum::<usize>();
        let stored = self
            .intake
            .silo
            .outbox()
            .store_records(&self.intake.job.name, batches, commit, dead, &mut self.records)
            .await;
        for partition in changed {
            match stored {
                Ok(etag) => self.intake.parts[partition].reached.etag = Some(etag),
                Err(_) => self.give_up(partition),
            }
        }
        stored.map(drop)
    }

    fn give_up(&mut self, partition: usize) {
        (self.held[partition], self.intake.parts[partition].reader) = (None, None);
    }

    /// A survey settles all nodes, and has them store their grains.
    async fn is_all_stored(&mut self) -> bool {
        self.services.event_time.survey(self.intake.silo.timeout()).await.is_ok()
    }
}
