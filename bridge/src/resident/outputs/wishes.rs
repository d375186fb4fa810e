//! Holds the replies of turns that may have subscribed or deleted their grains, until the silo has put that in force.
//!
//! A [wish](warpgrain_kernels::runtime::Wish) leaves as an output, and is granted when the silo drops
//! that output's credit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::resident::until;

#[derive(Default)]
pub(crate) struct Wishes {
    /// The next output's number, and since when those that are not granted have waited.
    open: Mutex<(u64, BTreeMap<u64, Instant>)>,
    has_open: AtomicBool,
    granted: Notify,
    /// Tells that something waits for them.
    pub awaited: Notify,
    /// Whether a grain type that subscribes itself has been given a route too.
    pub has_subscribers: AtomicBool,
}

/// An output of wishes that is not granted.
pub(crate) struct Ungranted(Arc<Wishes>, u64);

impl Drop for Ungranted {
    fn drop(&mut self) {
        let mut open = self.0.open.lock();
        open.1.remove(&self.1);
        self.0.has_open.store(!open.1.is_empty(), SeqCst);
        drop(open);
        self.0.granted.notify_waiters();
    }
}

impl Wishes {
    pub(crate) fn begin(self: &Arc<Self>) -> Ungranted {
        let (next, open) = &mut *self.open.lock();
        *next += 1;
        open.insert(*next - 1, Instant::now());
        self.has_open.store(true, SeqCst);
        Ungranted(self.clone(), *next - 1)
    }

    #[inline]
    pub(crate) fn has_open(&self) -> bool {
        self.has_open.load(SeqCst)
    }

    /// Waits for those that have reached the host so far.
    pub(crate) async fn granted(&self) {
        if self.has_open() {
            let end = self.open.lock().0;
            self.awaited.notify_one();
            until(&self.granted, || self.open.lock().1.range(..end).next().is_none()).await;
        }
    }

    /// The same, unless the oldest has taken longer than `patience`.
    pub(crate) async fn granted_within(&self, patience: Duration) {
        let oldest = self.has_open().then(|| self.open.lock().1.values().next().copied());
        if let Some(oldest) = oldest.flatten() {
            _ = tokio::time::timeout_at((oldest + patience).into(), self.granted()).await;
        }
    }
}
