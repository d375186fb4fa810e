//! What keeps holds, walks, snapshots and the user's pause apart.
//!
//! Lock order: `holds`, `halted`, `walks`, `transfers`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{
    Mutex, OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, watch,
};

#[derive(Default)]
pub(crate) struct Pauses {
    /// Read by each [hold](crate::resident::Hold), and written by whatever must not see half a transaction.
    holds: Arc<RwLock<()>>,
    /// Each hold has a clone, which it takes under `walks`.
    admitted: Arc<()>,
    /// Has the guards of the next two locks while the user has paused the runtime.
    pub halted: Mutex<Option<AtRest>>,
    /// Locked through a walk, which is a sweep or a step, and by whatever must not see half of one.
    pub walks: Arc<Mutex<()>>,
    /// Read while a message passes between the host's hands and the device's, and written by a
    /// snapshot.
    pub transfers: Arc<RwLock<()>>,
    /// How many wait for a walk to end.
    walk_waiters: AtomicUsize,
    /// Whether the user has paused the runtime.
    pub is_halted: watch::Sender<bool>,
}

/// While this lives, no walk is half done, and no message is between the host and the device.
pub(crate) type AtRest = (OwnedMutexGuard<()>, OwnedRwLockWriteGuard<()>);

/// What a hold has while it lasts.
pub(crate) type Admitted = (Arc<()>, OwnedRwLockReadGuard<()>);

impl Pauses {
    /// Waits until no walk is half done, and keeps the next off. A walk that waits for room in a
    /// queue overfills it meanwhile, since that room may come only with a snapshot.
    pub(crate) async fn between_walks(&self) -> OwnedMutexGuard<()> {
        self.walk_waiters.fetch_add(1, Relaxed);
        let guard = self.walks.clone().lock_owned().await;
        self.walk_waiters.fetch_sub(1, Relaxed);
        guard
    }

    /// Waits until no grain is held, and keeps new holds off.
    pub(crate) async fn without_holds(&self) -> OwnedRwLockWriteGuard<()> {
        self.holds.clone().write_owned().await
    }

    /// Waits until a walk can begin. It would wait for held grains, and they for a snapshot.
    pub(crate) async fn begin_walk(&self) -> OwnedMutexGuard<()> {
        loop {
            // A paused runtime keeps `walks`, and its edits must not wait behind this.
            let alone = self.walks.clone().lock_owned().await;
            if Arc::strong_count(&self.admitted) == 1 {
                return alone;
            }
            drop(alone);
            drop(self.without_holds().await);
        }
    }

    /// Waits until a hold can begin: not in a walk, and not while the user has paused the runtime.
    pub(crate) async fn admit_hold(&self) -> Admitted {
        loop {
            self.until_halted(false).await;
            let guard = self.holds.clone().read_owned().await;
            if !*self.is_halted.borrow() {
                let _between = self.walks.lock().await;
                return (self.admitted.clone(), guard);
            }
        }
    }

    pub(crate) fn is_walk_awaited(&self) -> bool {
        self.walk_waiters.load(Relaxed) > 0
    }

    pub(crate) async fn come_to_rest(&self) -> AtRest {
        (self.between_walks().await, self.transfers.clone().write_owned().await)
    }

    /// Waits until the user has paused the runtime, or has not.
    pub(crate) async fn until_halted(&self, halted: bool) {
        let mut is_halted = self.is_halted.subscribe();
        is_halted.wait_for(|&it| it == halted).await.expect("the sender is here");
    }
}
