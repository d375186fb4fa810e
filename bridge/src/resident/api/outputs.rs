//! How a silo takes the runtime's outputs, and waits for the wishes among them.

use std::time::Duration;

use super::runtime::Runtime;
use crate::resident::outputs::Output;

#[doc(hidden)]
impl Runtime {
    /// Waits until there are outputs to take.
    pub async fn has_outputs(&self) {
        self.hub().outputs.until_any().await;
    }

    /// Takes all outputs, in order for each sender and receiver.
    pub fn take_outputs(&self) -> Vec<Output> {
        self.hub().outputs.take(|_| true)
    }

    /// While this is on, turns that the host has called are stashed if they send. A GPU notices a
    /// change after about 50 µs.
    pub fn congest(&self, on: bool) {
        self.hub().budget.congest(on);
    }

    /// Whether turns have changed subscriptions, and that is not yet in force everywhere.
    #[inline]
    pub fn has_wishes(&self) -> bool {
        self.hub().outputs.wishes.has_open()
    }

    /// Waits until all such changes so far are, or the oldest has taken longer than `patience`.
    pub async fn wishes_granted(&self, patience: Duration) {
        self.hub().outputs.wishes.granted_within(patience).await;
    }

    /// The number of the first snapshot that will have what happens now.
    pub fn next_snapshot(&self) -> u64 {
        self.hub().commits.next()
    }
}
