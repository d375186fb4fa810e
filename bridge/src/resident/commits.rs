//! Waiting until a change is stored.
//!
//! Snapshots are numbered. Whatever has happened is in the next snapshot to start, so all that
//! happened between two snapshots shares one commit, however late its callers ask. One rising
//! number, that of the last stored snapshot, releases all that the runtime holds back: the replies
//! of durable grains, and what they publish to queues on the host.
//!
//! A step's envelopes run before its commit, so any grain may have heard of it. From the start of a
//! step until the next snapshot is stored, all grains therefore count as durable.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::CallErrorKind;
use crate::resident::options::Durability;
use crate::resident::status::Status;

type Verdict = Result<(), CallErrorKind>;

/// Ends when a snapshot is stored, or is not.
pub(crate) type Commit = Shared<oneshot::Receiver<Verdict>>;

pub(crate) struct Commits {
    status: Arc<Status>,
    tasks: Handle,
    /// How long anybody waits for one.
    timeout: Duration,
    state: Mutex<Waiting>,
    /// How many snapshots have started, the last that is stored, and the first that has the last
    /// step. Written under the lock.
    started: AtomicU64,
    stored: AtomicU64,
    step: AtomicU64,
    /// Whether a step is not stored, or one never will be. Written under the lock.
    may_hide_step: AtomicBool,
    /// Whether something waits for a snapshot that has not started.
    pub wanted: watch::Sender<bool>,
}

#[derive(Default)]
struct Waiting {
    /// The last snapshot that has come to any end.
    ended: u64,
    /// What happened after these snapshots, and before the next, went with a GPU that failed.
    lost: Option<(Range<u64>, CallErrorKind)>,
    /// Whether a step went with it.
    has_lost_step: bool,
    commits: BTreeMap<u64, (oneshot::Sender<Verdict>, Commit)>,
}

impl Commits {
    pub(crate) fn new(status: Arc<Status>, tasks: Handle, timeout: Duration) -> Arc<Self> {
        let (state, started, stored, step, may_hide_step, wanted) = Default::default();
        Arc::new(Self {
            status,
            tasks,
            timeout,
            state,
            started,
            stored,
            step,
            may_hide_step,
            wanted,
        })
    }

    /// The number of the next snapshot to start.
    #[inline]
    pub(crate) fn next(&self) -> u64 {
        self.started.load(SeqCst) + 1
    }

    /// The number of the last snapshot that is stored.
    #[inline]
    pub(crate) fn stored(&self) -> u64 {
        self.stored.load(SeqCst)
    }

    /// Whether a step has started that is not stored.
    #[inline]
    pub(crate) fn is_in_step(&self) -> bool {
        self.step.load(SeqCst) > self.stored()
    }

    /// Whether [`of_step`](Self::of_step) may give a commit.
    #[inline]
    pub(crate) fn may_hide_step(&self) -> bool {
        self.may_hide_step.load(Acquire)
    }

    /// The snapshot that must be stored before anybody sees what such a grain does now. It may be
    /// stored already.
    #[inline]
    pub(crate) fn needed_by(&self, durability: Durability) -> u64 {
        if durability == Durability::Durable { self.next() } else { self.step.load(SeqCst) }
    }

    /// For a step that is about to start, and holds the `walks` lock.
    pub(crate) fn begin_step(&self) {
        let _state = self.state.lock();
        self.step.store(self.next(), SeqCst);
        self.may_hide_step.store(true, Release);
        self.want();
    }

    /// The commit of a step that a reply may show, if the reply came before the snapshot after
    /// this one.
    #[inline]
    pub(crate) fn of_step(self: &Arc<Self>, after: u64) -> Option<Commit> {
        if !self.may_hide_step() {
            return None;
        }
        let state = self.state.lock();
        let is_lost =
            state.has_lost_step && state.lost.as_ref().is_some_and(|it| it.0.contains(&after));
        let step = self.step.load(SeqCst);
        drop(state);
        let after = if is_lost { Some(after) } else { (step > self.stored()).then(|| step - 1) };
        after.map(|after| self.request_after(after))
    }

    /// Asks for a snapshot of all that has happened.
    pub(crate) fn request(self: &Arc<Self>) -> Commit {
        self.request_after(self.next() - 1)
    }

    /// Asks for a snapshot of what had happened before the one after `snapshot` started.
    pub(crate) fn request_after(self: &Arc<Self>, snapshot: u64) -> Commit {
        let mut state = self.state.lock();
        let verdict = match &state.lost {
            Some((snapshots, kind)) if snapshots.contains(&snapshot) => Some(Err(kind.clone())),
            _ if snapshot < self.stored() => Some(Ok(())),
            _ => self.status.failure().map(Err),
        };
        let number = snapshot.max(state.ended) + 1;
        if let (None, Some((_, commit))) = (&verdict, state.commits.get(&number)) {
            return commit.clone();
        }
        let (done, commit) = oneshot::channel();
        let commit = commit.shared();
        if let Some(verdict) = verdict {
            done.send(verdict).ok();
            return commit;
        }
        state.commits.insert(number, (done, commit.clone()));
        if number >= self.next() {
            self.wanted.send_replace(true);
        }
        let (own, ended, timeout) = (self.clone(), commit.clone(), self.timeout);
        self.tasks.spawn(async move {
            if tokio::time::timeout(timeout, ended).await.is_err() {
                own.end(number, &Err(CallErrorKind::Timeout(timeout)));
            }
        });
        commit
    }

    /// Asks for the next snapshot to start.
    pub(crate) fn want(&self) {
        self.wanted.send_if_modified(|wanted| !std::mem::replace(wanted, true));
    }

    /// Asks for a snapshot, unless it has started.
    pub(crate) fn want_snapshot(&self, number: u64) {
        if number >= self.next() {
            self.want();
        }
    }

    /// Returns the number of a snapshot that starts now. No turn may be running.
    pub(crate) fn start(&self, tell_lanes: impl FnOnce(u64)) -> u64 {
        let state = self.state.lock();
        self.wanted.send_replace(false);
        let number = self.started.fetch_add(1, SeqCst) + 1;
        drop(state);
        tell_lanes(number);
        number
    }

    /// Notes that all that is not stored has gone with the device, so no later snapshot has it.
    pub(crate) fn lose(&self, tell_lanes: impl FnOnce(u64), kind: CallErrorKind) {
        let number = self.start(tell_lanes);
        let mut state = self.state.lock();
        // A caller that has yet to ask about an earlier loss must still hear of it.
        let first = state.lost.as_ref().map_or(self.stored(), |(snapshots, _)| snapshots.start);
        state.lost = Some((first..number, kind));
        state.has_lost_step |= self.step.swap(0, SeqCst) > self.stored();
    }

    /// Releases what waits for this snapshot or an earlier one.
    pub(crate) fn release(&self, number: u64, release_queues: impl FnOnce()) {
        let state = self.state.lock();
        self.stored.fetch_max(number, SeqCst);
        self.may_hide_step.store(self.is_in_step() || state.has_lost_step, Release);
        drop(state);
        release_queues();
        self.end(number, &Ok(()));
    }

    /// Ends the waits for all snapshots up to this one.
    pub(crate) fn end(&self, number: u64, verdict: &Verdict) {
        let mut state = self.state.lock();
        state.ended = state.ended.max(number.min(self.next() - 1));
        let ended: Vec<_> = state.commits.extract_if(..=number, |_, _| true).collect();
        drop(state);
        for (_, (done, _)) in ended {
            done.send(verdict.clone()).ok();
        }
    }
}
