//! Sharing a GPU's multiprocessors among the runtimes of this process.
//!
//! A block fills a multiprocessor, and stays for a whole time slice. So the launches of all runtimes
//! that have work must fit the GPU together, or a call waits until another runtime's slice ends.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Desk;

/// The runtimes that have work, each with the ordinal of its GPU.
static BUSY: Mutex<Vec<(usize, Arc<Desk>)>> = Mutex::new(Vec::new());

/// A runtime's place among those that have work on its GPU. A parked runtime has none.
pub(super) struct Share {
    gpu: usize,
    desk: Arc<Desk>,
}

impl Share {
    /// Takes a place, and wakes the others' launchers, which then make room.
    pub(super) fn take(gpu: usize, desk: &Arc<Desk>) -> Self {
        let mut busy = BUSY.lock();
        busy.push((gpu, desk.clone()));
        for (_, other) in busy.iter().filter(|(other, _)| *other == gpu) {
            other.launcher.notify_one();
        }
        Self { gpu, desk: desk.clone() }
    }

    /// This runtime's part of so many blocks.
    pub(super) fn of(&self, blocks: u32) -> u32 {
        blocks / BUSY.lock().iter().filter(|(gpu, _)| *gpu == self.gpu).count() as u32
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        BUSY.lock().retain(|(_, desk)| !Arc::ptr_eq(desk, &self.desk));
    }
}
