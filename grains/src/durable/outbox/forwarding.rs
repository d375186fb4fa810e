//! The line of resident grains' outputs that need not be stored, until their receivers have them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::Sent;

pub struct Forwarding {
    /// Bounded by the credits that the outputs hold.
    queue: mpsc::UnboundedSender<(u64, Sent)>,
    waiting: Mutex<Option<mpsc::UnboundedReceiver<(u64, Sent)>>>,
    /// The next output's number, and the numbers of those that have not arrived.
    open: watch::Sender<(u64, BTreeSet<u64>)>,
}

impl Default for Forwarding {
    fn default() -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        Self { queue, waiting: Mutex::new(Some(waiting)), open: watch::Sender::default() }
    }
}

impl Forwarding {
    pub(super) fn push(&self, output: Sent) {
        self.open.send_modify(|(next, open)| {
            open.insert(*next);
            drop(self.queue.send((*next, output)));
            *next += 1;
        });
    }

    /// Gives each output with its number, to the one task that forwards them.
    pub fn take_queue(&self) -> mpsc::UnboundedReceiver<(u64, Sent)> {
        self.waiting.lock().take().expect("one task forwards")
    }

    pub fn note_arrived(&self, number: u64) {
        self.open.send_modify(|(_, open)| _ = open.remove(&number));
    }

    /// Ends once all outputs so far have their places at their receivers.
    #[cfg(feature = "cluster")]
    pub fn flushed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut open = self.open.subscribe();
        let end = open.borrow().0;
        async move { drop(open.wait_for(|(_, open)| open.first().is_none_or(|&it| it >= end)).await) }
    }
}
