//! The weight of the messages that have been accepted and have not run.
//!
//! Past half of the limit the silo is *congested*, and those who can wait do: callers, and the
//! turns that they call on the device. Turns that accepted messages cause cannot wait without risking
//! a deadlock, so they go on up to the limit, and fail past it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::watch;
use warpgrain_bridge::resident::Runtime;

pub struct Backlog {
    limit: usize,
    /// In this silo's memory.
    bytes: AtomicUsize,
    /// In a cluster's store, for all nodes together.
    stored: AtomicUsize,
    has_too_many_dead: AtomicBool,
    /// What `congested` holds, to be read without its lock.
    is_congested: AtomicBool,
    congested: watch::Sender<bool>,
    runtime: Runtime,
}

/// A part of the backlog, until it is dropped.
pub struct Weight(Arc<Backlog>, usize);

impl Backlog {
    pub fn new(limit: usize, runtime: Runtime) -> Arc<Self> {
        let (bytes, stored, has_too_many_dead, is_congested) = Default::default();
        let congested = watch::Sender::new(false);
        Arc::new(Self { limit, bytes, stored, has_too_many_dead, is_congested, congested, runtime })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Adds a message, or a record, of so many bytes.
    pub fn add(self: &Arc<Self>, bytes: usize) -> Weight {
        let weight = bytes + super::limits::RECORD_WEIGHT;
        self.bytes.fetch_add(weight, SeqCst);
        self.update();
        Weight(self.clone(), weight)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst).max(self.stored.load(SeqCst))
    }

    #[cfg(feature = "cluster")]
    pub fn set_stored(&self, records: usize, bytes: usize) {
        self.stored.store(records * super::limits::RECORD_WEIGHT + bytes, SeqCst);
        self.update();
    }

    /// Whether a cluster's store holds as much as it may.
    pub fn is_store_full(&self) -> bool {
        self.stored.load(SeqCst) > self.limit
    }

    #[inline]
    pub fn has_too_many_dead(&self) -> bool {
        self.has_too_many_dead.load(SeqCst)
    }

    pub fn set_too_many_dead(&self, has_too_many: bool) {
        self.has_too_many_dead.store(has_too_many, SeqCst);
        self.congested.send_modify(|congested| self.tell_device(*congested));
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.is_congested.load(SeqCst)
    }

    pub async fn until_too_many_dead(&self) {
        _ = self.congested.subscribe().wait_for(|_| self.has_too_many_dead()).await;
    }

    /// Ends once the silo is not congested.
    pub fn room(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut congested = self.congested.subscribe();
        async move { drop(congested.wait_for(|congested| !congested).await) }
    }

    fn update(&self) {
        let now = || self.bytes() > self.limit / 2;
        // Again, since a change that came while the flag was being set has not seen it.
        while now() != self.is_congested() {
            self.congested.send_modify(|congested| {
                *congested = now();
                self.is_congested.store(*congested, SeqCst);
                self.tell_device(*congested);
            });
        }
    }

    fn tell_device(&self, is_congested: bool) {
        self.runtime.congest(is_congested || self.has_too_many_dead());
    }
}

impl Weight {
    pub fn bytes(&self) -> usize {
        self.1
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        self.0.bytes.fetch_sub(self.1, SeqCst);
        self.0.update();
    }
}
