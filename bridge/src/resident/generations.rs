//! Counts the work on the host in each of the two generations that [`settle`](super::settle) keeps apart.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use tokio::sync::Notify;

use super::failures::Failures;
use super::memory::home::home;
use super::until;
use crate::CallError;

const TALLIES: usize = 32;

/// How much work has started and finished in each generation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub started: [u64; 2],
    pub finished: [u64; 2],
}

#[repr(align(128))]
struct Tally {
    started: [AtomicU64; 2],
    finished: [AtomicU64; 2],
    /// Whether `settle` waits for this tally to have no work of each generation.
    is_watched: [AtomicBool; 2],
    emptied: Notify,
    failures: Arc<Failures>,
}

impl Tally {
    /// How much work of the generation has started, if all of it has finished.
    fn started_if_idle(&self, generation: usize) -> Option<u64> {
        let finished = self.finished[generation].load(SeqCst);
        Some(self.started[generation].load(SeqCst)).filter(|&started| started == finished)
    }
}

/// Work on the host that `settle` waits for, as long as this value or a clone of it lives.
///
/// Messages from a [`Sender::with_cause`](super::Sender::with_cause) count as caused by it.
pub struct Cause {
    tally: Arc<Tally>,
    generation: usize,
}

impl Cause {
    fn new(tally: &Arc<Tally>, generation: usize) -> Self {
        tally.started[generation].fetch_add(1, SeqCst);
        Self { tally: tally.clone(), generation }
    }

    /// Reports a failure that has no caller, for `settle` to return.
    pub fn fail(&self, error: CallError) {
        self.tally.failures.record(error);
    }

    /// Which of two generations it belongs to. Causes of one generation can stand for each other.
    pub fn generation(&self) -> usize {
        self.generation
    }
}

impl Clone for Cause {
    fn clone(&self) -> Self {
        Self::new(&self.tally, self.generation)
    }
}

impl Drop for Cause {
    fn drop(&mut self) {
        let Self { tally, generation } = self;
        tally.finished[*generation].fetch_add(1, SeqCst);
        if tally.is_watched[*generation].load(SeqCst)
            && tally.started_if_idle(*generation).is_some()
        {
            tally.is_watched[*generation].store(false, SeqCst);
            tally.emptied.notify_waiters();
        }
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cause").finish_non_exhaustive()
    }
}

pub(crate) struct Generations {
    current: AtomicUsize,
    tallies: Vec<Arc<Tally>>,
    /// Locked by the one `settle` that keeps the generations apart.
    pub settling: Arc<tokio::sync::Mutex<()>>,
}

impl Generations {
    pub(crate) fn new(failures: &Arc<Failures>) -> Self {
        let tally = |_| {
            let (started, finished, is_watched, emptied) = Default::default();
            Arc::new(Tally { started, finished, is_watched, emptied, failures: failures.clone() })
        };
        Self {
            current: AtomicUsize::new(0),
            tallies: (0..TALLIES).map(tally).collect(),
            settling: Arc::default(),
        }
    }

    #[inline]
    pub(crate) fn current(&self) -> usize {
        self.current.load(SeqCst)
    }

    #[inline]
    pub(crate) fn cause_in(&self, generation: usize) -> Cause {
        Cause::new(&self.tallies[home() % TALLIES], generation)
    }

    /// For the holder of `settling`.
    pub(crate) fn make_current(&self, generation: usize) {
        self.current.store(generation, SeqCst);
    }

    /// Waits until each tally has been without work of the generation, one after the other.
    pub(crate) async fn until_idle(&self, generation: usize) {
        for tally in &self.tallies {
            let is_idle = || {
                tally.is_watched[generation].store(true, SeqCst);
                tally.started_if_idle(generation).is_some()
            };
            until(&tally.emptied, is_idle).await;
            tally.is_watched[generation].store(false, SeqCst);
        }
    }

    /// How much work of the generation has started, if each tally shows all of it finished.
    pub(crate) fn started_if_idle(&self, generation: usize) -> Option<u64> {
        self.tallies.iter().map(|tally| tally.started_if_idle(generation)).sum()
    }
}
