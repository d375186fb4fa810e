//! The threads that sort and merge waiting events. They are a pool of their own, since the hub waits for them.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Fewer bytes are not worth other threads.
const SHARED_FROM: usize = 64 << 10;

pub(super) struct Workers {
    threads: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub(super) fn new(lanes: usize) -> Self {
        Self { threads: crate::device::cpu::threads().min(lanes), pool: OnceLock::new() }
    }

    /// Does some work for each item, on so many bytes together.
    pub(super) fn share<T: Send, R: Send>(
        &self,
        items: &mut [T],
        bytes: usize,
        work: impl Fn(usize, &mut T) -> R + Sync,
    ) -> Vec<R> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads);
            builder.thread_name(|_| "warpgrain-events".into()).build().ok()
        };
        let work = |(number, own)| work(number, own);
        // A thread of another pool would serve that one while it waits, and could come back for the caller's lock.
        let shares = bytes >= SHARED_FROM && rayon::current_thread_index().is_none();
        match shares.then(|| self.pool.get_or_init(start).as_ref()).flatten() {
            Some(pool) => pool.install(|| items.par_iter_mut().enumerate().map(work).collect()),
            None => items.iter_mut().enumerate().map(work).collect(),
        }
    }
}
