//! Waiting for room in a queue or a named stream, and for a named stream's next message.
//!
//! No `settle` waits for this: the messages that make a sender wait are with their subscriber already.

use std::sync::Arc;
use std::time::Duration;

use super::Topics;
use crate::directory::Interest;
use crate::envelope::Kind;
use crate::router::{Batch, Callee, Source, Verb};
use crate::time::Deadline;

impl Topics {
    /// Waits until these named streams are within their capacity, but no longer than one may stall. Past
    /// that, a stream refuses callers by itself. Returns whether they are.
    pub(super) async fn until_named_have_room(
        &self,
        streams: &[Arc<Interest>],
        most: Duration,
    ) -> bool {
        let all =
            Vec::from_iter(streams.iter().filter_map(|it| Some((Verb::Watch, it.named_stream()?))));
        self.watch(&all, 0, most.min(self.runtime().stall_timeout())).await
    }

    /// Waits until the queues of these [`Verb::Room`]s are within their capacity, or cannot be asked.
    pub(super) async fn until_queues_have_room(&self, queues: &[Verb]) {
        let all = Vec::from_iter(queues.iter().map(|&verb| (verb, &[][..])));
        while !self.watch(&all, 0, self.router.hosts.settings.timeout).await {}
    }

    /// Sends each verb with its key. Gives false if `patience` runs out first.
    pub(super) async fn watch(
        &self,
        all: &[(Verb, &[u8])],
        position: u64,
        patience: Duration,
    ) -> bool {
        if all.is_empty() {
            return true;
        }
        let mut batch = Batch::default();
        let position = batch.add_argument(&position.to_le_bytes());
        for &(verb, key) in all {
            if batch.callees.last().is_none_or(|last| last.verb != verb) {
                batch.callees.push(Callee::new(verb, Kind::Host, "a stream"));
            }
            batch.add(batch.callees.len() - 1, key, position);
        }
        let watched = self.router.send(batch, Source::aside(Deadline::after(patience))).await;
        watched.in_order().iter().all(|said| !matches!(said, Ok([_])))
    }
}
