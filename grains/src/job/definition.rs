//! Describing a job, starting it, and waiting for it.

use std::collections::HashSet;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use warpgrain_bridge::CallErrorKind;

use super::intake::Intake;
use super::limits::{IDLE_AFTER, LONGEST_NAME};
use super::progress::{self, Progress};
use super::route::{Routes, TimeOf};
use super::{Counts, JobError, Route, Source};
use crate::silo::Silo;
use crate::topics::Publisher;

/// Reads a [`Source`], and sends its records to resident grains; see [`Silo::start_job`].
///
/// Its positions are part of each checkpoint, so after a crash it goes on where the stored grains are. In a
/// lone silo that stores no resident type, it reads from the start in each run. It refuses to send to a
/// volatile type if it has stored positions, or if a named stream keeps what resident turns publish.
#[must_use = "hand it to `Silo::start_job`"]
pub struct Job<R> {
    pub(super) name: String,
    pub(super) source: Arc<dyn Source<R>>,
    pub(super) route: Arc<Routes<R>>,
    /// Each record's time, and how far the watermark stays behind.
    pub(super) time: Option<(Arc<TimeOf<R>>, u64)>,
    pub(super) late: Late<R>,
    pub(super) idle_after: Duration,
}

/// What becomes of a record that is before its partition's watermark.
pub(super) enum Late<R> {
    EndsJob,
    Published(Publisher<R>),
    Dropped,
}

impl<R> Job<R> {
    /// A job whose positions are stored under `name`. `route` says where each record goes. It runs for several
    /// partitions at once, and again for the records after the last checkpoint, so it should depend on the record alone.
    pub fn new(
        name: impl Into<String>,
        source: impl Source<R>,
        route: impl Fn(R, &mut Route) + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            source: Arc::new(source),
            route: Arc::new(route),
            time: None,
            late: Late::EndsJob,
            idle_after: IDLE_AFTER,
        }
    }

    /// Makes the job move the silo's event time. A partition's watermark is the highest `time` of its records so
    /// far, less `lag`; or what its chunks say, if that is later. The silo's is the least of all partitions'.
    pub fn event_time(self, time: impl Fn(&R) -> u64 + Send + Sync + 'static, lag: u64) -> Self {
        Self { time: Some((Arc::new(time), lag)), ..self }
    }

    /// Publishes the records that are before their partition's watermark, at least once each. Without this or
    /// [`drop_late`](Self::drop_late), such a record ends the job with [`JobError::Late`].
    pub fn late(self, topic: Publisher<R>) -> Self {
        Self { late: Late::Published(topic), ..self }
    }

    /// Only counts those records.
    pub fn drop_late(self) -> Self {
        Self { late: Late::Dropped, ..self }
    }

    /// After so long without a record, a partition's watermark follows the others': one minute.
    pub fn idle_after(self, idle_after: Duration) -> Self {
        Self { idle_after, ..self }
    }
}

impl<R> fmt::Debug for Job<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A job that has started. It runs until its source ends or the silo shuts down, also after this is dropped.
#[derive(Clone, Debug)]
pub struct Running {
    counts: watch::Receiver<Counts>,
    end: watch::Receiver<Option<Result<Counts, JobError>>>,
}

impl Running {
    /// What it has read so far, on all nodes.
    pub fn counts(&self) -> Counts {
        *self.counts.borrow()
    }

    /// Waits until the source has ended, all that its records cause has run, and that is stored. The end of a
    /// source with event time makes every event timer due. In a cluster it fails while the job has failed on any node.
    pub async fn finished(&self) -> Result<Counts, JobError> {
        let mut end = self.end.clone();
        end.wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|end| end.clone())
            .unwrap_or(Err(JobError::Panicked))
    }
}

/// The jobs that a silo has started. None starts twice, since the stored positions lag behind the grains.
#[derive(Default)]
pub(crate) struct Jobs {
    /// Their names, and that of the one with event time.
    started: Mutex<(HashSet<String>, Option<String>)>,
    /// The names of those that have failed, with the causes.
    pub failed: Mutex<Vec<(String, String)>>,
}

impl Jobs {
    fn claim(&self, name: &str, has_time: bool) -> Result<(), String> {
        let (names, timekeeper) = &mut *self.started.lock();
        if names.contains(name) {
            return Err(format!(
                "this silo has started {name:?} before; start a new silo to go on with it"
            ));
        }
        if let Some(other) = timekeeper.as_ref().filter(|_| has_time) {
            return Err(format!(
                "{other:?} moves this silo's event time; make the two sources partitions of one"
            ));
        }
        names.insert(name.to_owned());
        *timekeeper = timekeeper.take().or(has_time.then(|| name.to_owned()));
        Ok(())
    }
}

impl Silo {
    /// Starts a job, or lets it go on from its stored positions. Subscribe to what it will cause first.
    ///
    /// A silo starts each name once, and one job with event time. In a cluster, start it on every node: each reads
    /// the partitions of its shards.
    pub async fn start_job<R: Send + 'static>(&self, job: Job<R>) -> Result<Running, JobError> {
        self.check_job(&job.name).map_err(JobError::Refused)?;
        let (silo, name, clock) = (self.own(), job.name.clone(), self.hosts().site.clock.clone());
        let progress = match self.hosts().store().filter(|_| self.checkpoints().stores()) {
            Some(store) => clock.run(async move { progress::read(&store, &name).await }).await?,
            None => Progress::default(),
        };
        self.jobs().claim(&job.name, job.time.is_some()).map_err(JobError::Refused)?;
        let (counts, end) =
            (watch::channel(progress.values().map(|it| it.counts).sum()), watch::channel(None));
        let run = async move || {
            let name = job.name.clone();
            let read = async {
                let intake = Intake::new(silo.same_sender(), job, counts.0).await?;
                #[cfg(feature = "cluster")]
                if let Some(services) = silo.services() {
                    let finished = |ended| _ = end.0.send_replace(ended);
                    return Err(super::spread::run(intake, services.clone(), finished).await);
                }
                super::alone::run(intake, progress).await
            };
            let intake = async {
                tokio::select! {
                    ended = read => ended,
                    () = silo.outbox().backlog.until_too_many_dead() => {
                        Err(JobError::Refused("dead letters fill `dead_letter_bytes`; discard some, and start it again".to_owned()))
                    }
                }
            };
            let intake = AssertUnwindSafe(intake).catch_unwind();
            let ended = match silo.device_timers().until_stopped(intake).await {
                Some(ended) => ended.unwrap_or(Err(JobError::Panicked)).inspect_err(|error| {
                    tracing::error!("{name}: {error}");
                    silo.jobs().failed.lock().push((name, error.to_string()));
                }),
                None => Err(JobError::Stopped(CallErrorKind::ShutDown)),
            };
            end.0.send_modify(|end| {
                if !matches!(end, Some(Ok(_))) {
                    *end = Some(ended);
                }
            });
        };
        // A busy job must hold up neither grains nor deadlines.
        let thread = std::thread::Builder::new().name("warpgrain-job".into());
        let started = thread.spawn(move || clock.runtime().block_on(run()));
        started.map_err(|error| JobError::Refused(format!("it got no thread: {error}")))?;
        Ok(Running { counts: counts.1, end: end.1 })
    }

    fn check_job(&self, name: &str) -> Result<(), String> {
        #[cfg(feature = "cluster")]
        if self.node().is_some_and(|node| !node.is_node()) {
            return Err("a client reads no partition; start it on each node".to_owned());
        }
        if self.checkpoints().is_tagged() {
            return Err(
                "it stores its own positions with each checkpoint; leave out `tagged_checkpoints`"
                    .to_owned(),
            );
        }
        if self.checkpoints().falls_back() {
            return Err("`fall_back_to_cpu` would take its grains back, and not its source; start a new silo after a failure".to_owned());
        }
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(format!(
                "its name has {} bytes; keep it between 1 and {LONGEST_NAME}",
                name.len()
            ));
        }
        Ok(())
    }
}
