//! Holds the replies of turns that may have subscribed or deleted their grains, until the silo has put that in force.
//!
//! A [wish](warpgrain_kernels::grain::Wish) leaves as an output, and is granted when the silo drops
//! that output's credit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::commits::Commit;
use crate::CallErrorKind;
use crate::resident::hub::Hub;
use crate::resident::{Runtime, until};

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
}

impl Hub {
    /// Ends once the wishes of all turns so far are granted, and then `commit` has ended.
    #[cold]
    pub(crate) fn after_wishes(self: &Arc<Self>, commit: Option<Commit>) -> Commit {
        let ((done, verdict), hub) = (oneshot::channel(), self.clone());
        self.tasks.spawn(async move {
            let granted = async {
                // A GPU's reply may come before the turn's events are read.
                hub.all_events_handled().await?;
                hub.outputs.wishes.granted().await;
                match commit {
                    Some(commit) => commit.await.unwrap_or_else(|_| Err(hub.why_closed())),
                    None => Ok(()),
                }
            };
            let timeout = hub.limits.call_timeout;
            let granted = tokio::time::timeout(timeout, granted).await;
            done.send(granted.unwrap_or(Err(CallErrorKind::Timeout(timeout)))).ok();
        });
        verdict.shared()
    }
}

#[doc(hidden)]
impl Runtime {
    /// Whether turns have changed subscriptions, and that is not yet in force everywhere.
    #[inline]
    pub fn has_wishes(&self) -> bool {
        self.hub().outputs.wishes.has_open()
    }

    /// Waits until all such changes so far are, or the oldest has taken longer than `patience`.
    pub async fn wishes_granted(&self, patience: Duration) {
        let wishes = &self.hub().outputs.wishes;
        let oldest = wishes.has_open().then(|| wishes.open.lock().1.values().next().copied());
        if let Some(oldest) = oldest.flatten() {
            _ = tokio::time::timeout_at((oldest + patience).into(), wishes.granted()).await;
        }
    }

    /// The number of the first snapshot that will have what happens now.
    pub fn next_snapshot(&self) -> u64 {
        self.hub().commits.next()
    }
}
