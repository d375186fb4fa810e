//! The links that one peer has dialled, one after the other.
//!
//! A peer that has given a link up goes on with the next, while frames of the old one may still be
//! under way. They must not run after the new one's.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use warpgrain_bridge::resident::{Runtime, Sender};

/// By the number that each peer has drawn for itself.
#[derive(Default)]
pub struct Lines(Mutex<HashMap<u64, Weak<Line>>>);

/// It lasts as long as one of its links, or a message of theirs.
pub struct Line {
    /// One for all the links, which keeps the peer's messages in order on the device.
    pub sender: Sender,
    latest: Mutex<u64>,
}

impl Lines {
    /// The line of a peer that has dialled for this `attempt`, which ends its earlier links.
    pub fn join(&self, dialler: u64, attempt: u64, runtime: &Runtime) -> Arc<Line> {
        let mut lines = self.0.lock();
        lines.retain(|_, line| line.strong_count() > 0);
        let new = || Arc::new(Line { sender: runtime.sender(), latest: Mutex::new(attempt) });
        let line = lines.get(&dialler).and_then(Weak::upgrade).unwrap_or_else(new);
        lines.insert(dialler, Arc::downgrade(&line));
        drop(lines);
        let mut latest = line.latest.lock();
        *latest = attempt.max(*latest);
        drop(latest);
        line
    }
}

impl Line {
    /// None if a later link has come. None can while the guard lives.
    pub fn hold(&self, attempt: u64) -> Option<MutexGuard<'_, u64>> {
        Some(self.latest.lock()).filter(|latest| **latest == attempt)
    }
}
