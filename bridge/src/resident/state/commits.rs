//! Waiting until a change is stored.
//!
//! Cuts are numbered. Whatever has happened is in the next cut to start, so all that happened between
//! two cuts shares one commit, however late its callers ask.

use std::collections::BTreeMap;
use std::ops::Range;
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
    /// The last cut that is stored, and the last that has come to any end.
    stored: u64,
    ended: u64,
    /// What happened after these cuts, and before the next, went with a GPU that failed.
    lost: Option<(Range<u64>, CallErrorKind)>,
    commits: BTreeMap<u64, (oneshot::Sender<Verdict>, Commit)>,
}

impl Commits {
    pub(in crate::resident) fn new() -> Self {
        Self { state: Mutex::default(), wanted: watch::Sender::new(false) }
    }

    /// Asks for a cut of all that has happened.
    pub(in crate::resident) fn request(&self, hub: &Arc<Hub>) -> Commit {
        let started = self.state.lock().started;
        self.request_after(hub, started)
    }

    /// Asks for a cut of what had happened before the one after `cut` started.
    pub(in crate::resident) fn request_after(&self, hub: &Arc<Hub>, cut: u64) -> Commit {
        let mut state = self.state.lock();
        let verdict = match &state.lost {
            Some((cuts, kind)) if cuts.contains(&cut) => Some(Err(kind.clone())),
            _ if cut < state.stored => Some(Ok(())),
            _ => hub.failure().map(Err),
        };
        let number = cut.max(state.ended) + 1;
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
        if number > state.started {
            self.wanted.send_replace(true);
        }
        let (own, ended, timeout) = (hub.clone(), commit.clone(), hub.limits.call_timeout);
        hub.tasks.spawn(async move {
            if tokio::time::timeout(timeout, ended).await.is_err() {
                own.commits.end(number, &Err(CallErrorKind::Timeout(timeout)));
            }
        });
        commit
    }

    /// Asks for the next cut to start.
    pub(super) fn want(&self) {
        self.wanted.send_if_modified(|wanted| !std::mem::replace(wanted, true));
    }

    /// Asks for the next cut to start, and gives its number.
    pub(super) fn want_next(&self) -> u64 {
        let state = self.state.lock();
        self.wanted.send_replace(true);
        state.started + 1
    }

    /// Returns the number of a cut that starts now. No turn may be running.
    pub(super) fn start(&self, hub: &Arc<Hub>) -> u64 {
        let mut state = self.state.lock();
        self.wanted.send_replace(false);
        state.started += 1;
        let number = state.started;
        drop(state);
        hub.lanes.iter().for_each(|lane| lane.note_cut(hub, number));
        number
    }

    /// Notes that all that is not stored has gone with the device, so no later cut has it.
    pub(in crate::resident) fn lose(&self, hub: &Arc<Hub>, kind: CallErrorKind) {
        let number = self.start(hub);
        let mut state = self.state.lock();
        // A caller that has yet to ask about an earlier loss must still hear of it.
        let first = state.lost.as_ref().map_or(state.stored, |(cuts, _)| cuts.start);
        state.lost = Some((first..number, kind));
    }

    /// Ends the waits for all cuts up to this one.
    pub(in crate::resident) fn end(&self, number: u64, verdict: &Verdict) {
        let mut state = self.state.lock();
        state.ended = state.ended.max(number.min(state.started));
        if verdict.is_ok() {
            state.stored = state.stored.max(number);
        }
        let ended: Vec<_> = state.commits.extract_if(..=number, |_, _| true).collect();
        drop(state);
        for (_, (done, _)) in ended {
            done.send(verdict.clone()).ok();
        }
    }
}
