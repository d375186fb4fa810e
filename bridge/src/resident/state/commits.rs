//! Waiting until a change is stored.
//!
//! Cuts are numbered. Whatever has happened is in the next cut to start, so all who wait for it at
//! one time share one commit.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::CallErrorKind;
use crate::resident::hub::Hub;

type Verdict = Result<(), CallErrorKind>;

/// Ends when a cut is stored, or is not.
pub(in crate::resident) type Commit = Shared<oneshot::Receiver<Verdict>>;

pub(in crate::resident) struct Commits {
    state: Mutex<Waiting>,
    /// Whether something waits for a cut that has not started.
    pub wanted: watch::Sender<bool>,
}

#[derive(Default)]
struct Waiting {
    /// How many cuts have started.
    started: u64,
    commits: VecDeque<(u64, oneshot::Sender<Verdict>, Commit)>,
}

impl Commits {
    pub(in crate::resident) fn new() -> Self {
        Self { state: Mutex::default(), wanted: watch::Sender::new(false) }
    }

    /// Asks for a cut of all that has happened.
    pub(in crate::resident) fn request(&self, hub: &Arc<Hub>) -> Commit {
        let mut state = self.state.lock();
        let number = state.started + 1;
        if let Some((.., commit)) = state.commits.back().filter(|last| last.0 == number) {
            return commit.clone();
        }
        let (done, commit) = oneshot::channel();
        let commit = commit.shared();
        if let Some(kind) = hub.failure() {
            done.send(Err(kind)).ok();
            return commit;
        }
        state.commits.push_back((number, done, commit.clone()));
        self.wanted.send_replace(true);
        let (own, ended, timeout) = (hub.clone(), commit.clone(), hub.limits.call_timeout);
        hub.tasks.spawn(async move {
            if tokio::time::timeout(timeout, ended).await.is_err() {
                own.commits.end(number, &Err(CallErrorKind::Timeout(timeout)));
            }
        });
        commit
    }

    /// Returns the number of a cut that starts now.
    pub(super) fn start(&self) -> u64 {
        let mut state = self.state.lock();
        self.wanted.send_replace(false);
        state.started += 1;
        state.started
    }

    /// Ends the waits for all cuts up to this one.
    pub(in crate::resident) fn end(&self, number: u64, verdict: &Verdict) {
        let mut state = self.state.lock();
        let count = state.commits.partition_point(|commit| commit.0 <= number);
        let ended: Vec<_> = state.commits.drain(..count).collect();
        drop(state);
        for (_, done, _) in ended {
            done.send(verdict.clone()).ok();
        }
    }
}
