//! The loop that stores a silo's resident grains, on a thread of its own.
//!
//! It takes one snapshot at a time, and writes it before it takes the next. So the durable turns that
//! run during one commit share the next, and the store always holds the state of one snapshot.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, sleep_until};
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Runtime;

use super::archive::Archive;
use super::limits::{CHECKPOINT_PERIOD, EAGER_WAIT, RETRY_PAUSE};
use super::steps::{CurrentName, StepRecords};
use super::{Checkpoints, Saves, transfer};
use crate::durable::outbox::{Outbox, Sealed};
use crate::envelope::Kind;
use crate::error::CheckpointError;
use crate::store::StoreError;
use crate::time::{Alarm, Time, to_nanos};

pub type Reply = oneshot::Sender<Result<(), CheckpointError>>;

pub enum Request {
    Save {
        tag: Option<Vec<u8>>,
        reply: Reply,
    },
    /// Saves what may be saved without a tag, lets go of the store, and ends.
    Stop(Reply),
    #[cfg(feature = "cluster")]
    Move(super::shards::Move, Reply),
}

/// What the checkpointer and the silo's handles both see.
#[derive(Default)]
pub struct Status {
    pub tag: Option<Vec<u8>>,
    /// Why the last write failed, if it did.
    pub unsaved: Option<CallErrorKind>,
    /// Why the device failed, if it did, and whether the grains run on the CPU by now.
    pub lost: Option<(CallErrorKind, bool)>,
    /// Whether the user wants the grains paused.
    pub paused: bool,
    /// How many of the silo's own tasks need them so.
    pub holds: usize,
    pub saves: Saves,
    /// That of a lone silo, once it has taken the store's resident grains over.
    pub epoch: Option<crate::store::Epoch>,
    /// For a step of several nodes, until its snapshot is taken.
    #[cfg(feature = "cluster")]
    pub joint: Option<super::joint::Joint>,
}

impl Status {
    /// Lets turns run, unless anybody needs the grains paused.
    pub fn resume(&self, runtime: &Runtime) {
        // A runtime that is being restored on the CPU resumes when it has all its grains.
        if !self.paused && self.holds == 0 && self.down().is_none() {
            runtime.resume();
        }
    }

    /// Why the runtime lacks its grains, if it does.
    pub fn down(&self) -> Option<CallErrorKind> {
        self.lost.clone().and_then(|(kind, on_cpu)| (!on_cpu).then_some(kind))
    }
}

pub struct Checkpointer {
    pub runtime: Runtime,
    #[cfg(feature = "cluster")]
    pub in_cluster: bool,
    /// The shards that the device serves.
    #[cfg(feature = "cluster")]
    pub owned: [bool; crate::format::SHARDS],
    /// Whether the grains have a step of several nodes that may not be stored. Then nothing is, until they are forgotten.
    #[cfg(feature = "cluster")]
    pub has_unsure_step: bool,
    pub outbox: Arc<Outbox>,
    /// The outbox's parts of the snapshots that the archive has noted, and the store has not confirmed.
    pub sealed: Vec<Sealed>,
    /// None if every type is volatile.
    pub archive: Option<Archive>,
    steps: StepRecords,
    time: Time,
    period: Option<Duration>,
    fall_back: bool,
    /// Whether the runtime has its CPU executor, which it gets only once.
    on_cpu: bool,
    pub status: Arc<Mutex<Status>>,
    last_snapshot: Instant,
    /// For the next search for expired grains.
    alarm: Option<Alarm>,
    /// For the next checkpoint, if time is virtual.
    pace: Option<Alarm>,
}

impl Checkpointer {
    pub fn new(checkpoints: &Checkpoints, outbox: &Arc<Outbox>, current_name: CurrentName) -> Self {
        let Checkpoints { policy, status, .. } = checkpoints;
        Self {
            runtime: checkpoints.runtime.clone(),
            #[cfg(feature = "cluster")]
            in_cluster: policy.in_cluster,
            #[cfg(feature = "cluster")]
            owned: [false; crate::format::SHARDS],
            #[cfg(feature = "cluster")]
            has_unsure_step: false,
            outbox: outbox.clone(),
            steps: StepRecords::new(outbox.receivers.clone(), current_name),
            sealed: Vec::new(),
            archive: None,
            time: outbox.time.clone(),
            period: policy.period,
            fall_back: policy.fall_back,
            on_cpu: false,
            status: status.clone(),
            last_snapshot: Instant::now(),
            alarm: None,
            pace: None,
        }
    }

    /// Gives a runtime that is paused its stored grains, and the messages that wait for them.
    pub async fn restore(&mut self) -> Result<(), CheckpointError> {
        let now = self.now();
        if let Some(archive) = &mut self.archive {
            self.status.lock().epoch = Some(archive.epoch());
            transfer::restore(archive, &self.runtime, now).await?;
        }
        self.restore_steps().await?;
        self.outbox.open_all(Kind::Resident).await?;
        self.begin_period();
        self.conclude(&Ok(()));
        Ok(())
    }

    /// Gives the runtime the numbers, offers and totals that the stored grains' last steps have left.
    pub async fn restore_steps(&mut self) -> Result<(), CheckpointError> {
        let Some(archive) = &mut self.archive else { return Ok(()) };
        if archive.stored_types().is_empty() {
            return Ok(());
        }
        let memory = self.steps.read(archive.store()).await?;
        self.runtime.set_step_memory(true, memory).await.map_err(CheckpointError::of_runtime)
    }

    pub async fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        let reply = loop {
            let (unsaved, lost, down) = {
                let status = self.status.lock();
                (status.unsaved.is_some(), status.lost.is_some(), status.down().is_some())
            };
            let storing =
                self.archive.as_mut().is_some_and(|it| !it.stored_types().is_empty()) && !down;
            let wait = self.period.map(|it| if unsaved { it.min(CHECKPOINT_PERIOD) } else { it });
            let (runtime, next) = (&self.runtime, wait.map(|wait| self.last_snapshot + wait));
            let is_real = self.pace.is_none();
            let due = async {
                if !unsaved {
                    runtime.changed().await;
                }
                let Some(next) = next else { return pending().await };
                sleep_until(next.into()).await;
            };
            let alarm = async { self.alarm.as_mut()?.await.into() };
            let pace = async { self.pace.as_mut()?.await.into() };
            let mut _ringing = None;
            tokio::select! {
                request = requests.recv() => match request {
                    Some(Request::Save { tag, reply }) => {
                        let saved = self.save(tag.as_deref(), || reply.is_closed()).await;
                        drop(reply.send(saved));
                        continue;
                    }
                    #[cfg(feature = "cluster")]
                    Some(Request::Move(step, reply)) => {
                        drop(reply.send(self.make(step).await));
                        continue;
                    }
                    Some(Request::Stop(reply)) => break reply,
                    None => return,
                },
                kind = runtime.failed(), if !lost => {
                    self.lose_device(kind).await;
                    continue;
                }
                () = sleep(RETRY_PAUSE), if down && self.fall_back => {
                    self.go_on_with_cpu().await;
                    continue;
                }
                () = eagerly(runtime.snapshot_wanted()), if storing && self.period.is_some() => {}
                () = due, if storing && (is_real || unsaved) => {}
                // These ring even if nothing can be stored, or a virtual clock would wait for ever.
                Some(ringing) = alarm => (_ringing, self.alarm) = (Some(ringing), None),
                Some(ringing) = pace => _ringing = Some(ringing),
            }
            if self.save(None, || false).await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
        };
        let saved = if self.period.is_some() { self.save(None, || false).await } else { Ok(()) };
        self.sealed.drain(..).for_each(Sealed::abandon);
        drop(self);
        drop(reply.send(saved));
    }

    /// Takes a snapshot and stores it. A caller that has `given_up` by then may have sent more than its
    /// tag stands for, so that snapshot waits for the next tag.
    pub async fn save(
        &mut self,
        tag: Option<&[u8]>,
        given_up: impl Fn() -> bool,
    ) -> Result<(), CheckpointError> {
        let now = self.now();
        self.begin_period();
        let Some(archive) = &mut self.archive else { return Ok(()) };
        if let Some(kind) = self.status.lock().down() {
            return Err(CheckpointError::of_runtime(kind));
        }
        #[cfg(feature = "cluster")]
        if self.has_unsure_step {
            return Err(StoreError::Fenced { shard: archive.epoch().shard }.into());
        }
        let expired = transfer::expire(archive, &self.runtime, now).await;
        let mut snapshot = eagerly(self.runtime.snapshot()).await?;
        transfer::note(archive, &mut snapshot, millis(self.time.now()));
        let (writes, sealed) = self.outbox.seal(&mut snapshot);
        archive.note_writes(writes);
        if let Some(memory) = snapshot.steps.take() {
            archive.note_writes(self.steps.write(&memory));
        }
        self.sealed.push(sealed);
        #[cfg(feature = "cluster")]
        if self.in_cluster {
            archive.forget_others();
        }
        if tag.is_some() && given_up() {
            return Ok(());
        }
        let written = async {
            #[cfg(feature = "cluster")]
            if let Some(joint) = self.joint_of(snapshot.number) {
                return self.write_jointly(joint).await;
            }
            self.write(tag).await
        };
        let written = written.await.map_err(CheckpointError::from);
        self.status.lock().saves.note(written.is_ok(), self.last_snapshot.elapsed());

        // Before the callers hear of it, since they may ask for the silo's health next.
        self.conclude(&written.clone().and(expired));
        match &written {
            Ok(()) => snapshot.stored(),
            Err(error) => snapshot.failed(error.kind()),
        }
        written
    }

    /// Stores all that the archive has noted, and then lets its messages go on.
    async fn write(&mut self, tag: Option<&[u8]>) -> Result<(), StoreError> {
        self.write_by(async |archive| archive.write(tag).await).await
    }

    pub async fn write_by(
        &mut self,
        write: impl AsyncFnOnce(&mut Archive) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let Some(archive) = &mut self.archive else { return Ok(()) };
        // Nothing may follow from a turn before all silos know of its subscriptions.
        let known = self.outbox.until_wishes_known();
        tokio::time::timeout(crate::limits::CONFIRMATION_PATIENCE, known).await.map_err(|_| {
            StoreError::Unavailable(
                "not every node has confirmed a subscription in time".to_owned(),
            )
        })?;
        self.outbox.store_memory().await?;
        write(archive).await?;
        // Of several snapshots, some may be in an earlier commit.
        let etag = archive.etag().filter(|_| self.sealed.len() == 1);
        self.sealed.drain(..).for_each(|sealed| sealed.stored(etag));
        Ok(())
    }

    fn begin_period(&mut self) {
        self.last_snapshot = Instant::now();
        self.pace = self.period.and_then(|period| self.time.dozing_alarm(self.time.after(period)));
    }

    /// Makes the outcome of a write known, and sets the alarm.
    pub fn conclude(&mut self, outcome: &Result<(), CheckpointError>) {
        let mut status = self.status.lock();
        match (outcome, &status.unsaved) {
            (Err(error), None) => tracing::error!("resident grains cannot be stored: {error}"),
            (Ok(()), Some(_)) => tracing::info!("resident grains are stored again"),
            _ => {}
        }
        status.unsaved = outcome.as_ref().err().map(CheckpointError::kind);
        self.alarm = None;
        if let (Ok(()), Some(archive)) = (outcome, &self.archive) {
            status.tag = archive.tag().map(<[u8]>::to_vec);
            let date = |at| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(at));
            let sweep = archive.next_sweep().filter(|_| self.period.is_some());
            self.alarm = sweep.and_then(date).map(|date| self.time.alarm_by(date));
        }
    }

    async fn lose_device(&mut self, kind: CallErrorKind) {
        self.status.lock().lost = Some((kind, false));
        self.outbox.close(&Kind::Resident.mask());
        if self.fall_back {
            self.go_on_with_cpu().await;
        }
    }

    /// Can be tried again after any failure: the runtime stays paused until it has everything.
    async fn go_on_with_cpu(&mut self) {
        let restored = async {
            // Whatever was noted is a whole snapshot, and later than what the store has.
            self.write(None).await?;
            if !self.on_cpu {
                self.runtime.go_on_with_cpu().await?;
                self.outbox.forget_residents();
                self.on_cpu = true;
            }
            self.outbox.recall_undone().await?;
            self.restore().await
        };
        let restored = restored.await;
        self.conclude(&restored);
        if restored.is_ok() {
            let mut status = self.status.lock();
            status.lost = status.lost.take().map(|(kind, _)| (kind, true));
            status.resume(&self.runtime);
            tracing::warn!("the resident grains go on from the store, on the CPU device");
        }
    }

    pub fn now(&self) -> u64 {
        millis(self.time.now())
    }
}

/// Keeps the thread awake at first, since waking it would be a good part of a durable call.
async fn eagerly<T>(future: impl Future<Output = T>) -> T {
    let (mut future, began) = (pin!(future), Instant::now());
    poll_fn(|cx| {
        let polled = future.as_mut().poll(cx);
        if polled.is_pending() && began.elapsed() < EAGER_WAIT {
            std::thread::yield_now();
            cx.waker().wake_by_ref();
        }
        polled
    })
    .await
}

fn millis(date: SystemTime) -> u64 {
    to_nanos(date) / 1_000_000
}
