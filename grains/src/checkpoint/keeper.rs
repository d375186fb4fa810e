//! The loop that stores a silo's resident grains, on a thread of its own.
//!
//! It takes one cut at a time, and writes it before it takes the next. So the durable turns that
//! run during one commit share the next, and the store always holds the state of one cut.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, sleep_until};
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Runtime;

use super::archive::Archive;
use super::limits::{CHECKPOINT_PERIOD, RETRY_PAUSE};
use super::{CheckpointError, Checkpoints, transfer};
use crate::host::Site;
use crate::observe::Saves;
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

/// What the keeper and the silo's handles both see.
#[derive(Default)]
pub struct Status {
    pub tag: Option<Vec<u8>>,
    /// Why the last write failed, if it did.
    pub unsaved: Option<CallErrorKind>,
    /// Why the device failed, if it did, and whether the grains run on the CPU by now.
    pub lost: Option<(CallErrorKind, bool)>,
    /// Whether the user wants the grains paused.
    pub paused: bool,
    pub saves: Saves,
}

impl Status {
    /// Why the runtime lacks its grains, if it does.
    pub fn down(&self) -> Option<CallErrorKind> {
        self.lost.clone().and_then(|(kind, on_cpu)| (!on_cpu).then_some(kind))
    }
}

pub struct Keeper {
    pub runtime: Runtime,
    #[cfg(feature = "cluster")]
    pub in_cluster: bool,
    #[cfg(feature = "cluster")]
    pub post: Arc<super::Post>,
    /// None if every type is volatile.
    pub archive: Option<Archive>,
    time: Time,
    period: Option<Duration>,
    fall_back: bool,
    /// Whether the runtime has its CPU executor, which it gets only once.
    on_cpu: bool,
    status: Arc<Mutex<Status>>,
    last_cut: Instant,
    /// For the next search for expired grains.
    alarm: Option<Alarm>,
    /// For the next checkpoint, if time is virtual.
    pace: Option<Alarm>,
}

impl Keeper {
    pub fn new(checkpoints: &Checkpoints, site: &Site) -> Self {
        let Checkpoints { policy, status, .. } = checkpoints;
        Self {
            runtime: site.runtime.clone(),
            #[cfg(feature = "cluster")]
            in_cluster: policy.in_cluster,
            #[cfg(feature = "cluster")]
            post: checkpoints.post.clone(),
            archive: None,
            time: site.time.clone(),
            period: policy.period,
            fall_back: policy.fall_back,
            on_cpu: false,
            status: status.clone(),
            last_cut: Instant::now(),
            alarm: None,
            pace: None,
        }
    }

    pub async fn restore(&mut self) -> Result<(), CheckpointError> {
        let now = self.now();
        if let Some(archive) = &mut self.archive {
            let messages = transfer::restore(archive, &self.runtime, now).await?;
            #[cfg(feature = "cluster")]
            let messages = self.post.inherit(archive.store(), &self.runtime, messages).await?;
            self.runtime.redeliver(messages).await?;
        }
        self.begin_period();
        self.conclude(&Ok(()));
        Ok(())
    }

    pub async fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        let reply = loop {
            let (unsaved, lost, down) = {
                let status = self.status.lock();
                (status.unsaved.is_some(), status.lost.is_some(), status.down().is_some())
            };
            let storing = self.archive.is_some() && !down;
            let wait = self.period.map(|it| if unsaved { it.min(CHECKPOINT_PERIOD) } else { it });
            let (runtime, next) = (&self.runtime, wait.map(|wait| self.last_cut + wait));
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
                () = runtime.cut_wanted(), if storing => {}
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
        drop(self);
        drop(reply.send(saved));
    }

    /// Takes a cut and stores it. A caller that has `given_up` by then may have sent more than its
    /// tag stands for, so that cut waits for the next tag.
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
        let expired = transfer::expire(archive, &self.runtime, now).await;
        #[cfg(feature = "cluster")]
        let delivered = self.post.delivered.lock().await;
        let mut cut = self.runtime.cut().await?;
        #[cfg(feature = "cluster")]
        let delivered = std::mem::take(&mut *{ delivered });
        transfer::note(archive, &mut cut, millis(self.time.now()));
        #[cfg(feature = "cluster")]
        {
            archive.note_post(self.post.pack(std::mem::take(&mut cut.post)), delivered);
            if self.in_cluster {
                archive.forget_others();
            }
        }
        if tag.is_some() && given_up() {
            return Ok(());
        }
        let written = archive.write(tag).await.map_err(CheckpointError::from);
        self.status.lock().saves.note(written.is_ok(), self.last_cut.elapsed());
        #[cfg(feature = "cluster")]
        if written.is_ok() {
            self.post.conclude();
        }
        // Before the callers hear of it, since they may ask for the silo's health next.
        self.conclude(&written.clone().and(expired));
        match &written {
            Ok(()) => cut.stored(),
            Err(error) => cut.failed(error.kind()),
        }
        written
    }

    fn begin_period(&mut self) {
        self.last_cut = Instant::now();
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
        if self.fall_back {
            self.go_on_with_cpu().await;
        }
    }

    /// Can be tried again after any failure: the runtime stays paused until it has everything.
    async fn go_on_with_cpu(&mut self) {
        let restored = async {
            // Whatever was noted is a whole cut, and later than what the store has.
            if let Some(archive) = &mut self.archive {
                archive.write(None).await?;
            }
            if !self.on_cpu {
                self.runtime.go_on_with_cpu().await?;
                self.on_cpu = true;
            }
            self.restore().await
        };
        let restored = restored.await;
        self.conclude(&restored);
        if restored.is_ok() {
            let mut status = self.status.lock();
            status.lost = status.lost.take().map(|(kind, _)| (kind, true));
            if !status.paused {
                self.runtime.resume();
            }
            tracing::warn!("the resident grains go on from the store, on the CPU device");
        }
    }

    pub fn now(&self) -> u64 {
        millis(self.time.now())
    }
}

fn millis(date: SystemTime) -> u64 {
    to_nanos(date) / 1_000_000
}
