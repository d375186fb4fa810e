//! What a sender does for its calls while host shards move.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Op, Slice};
use crate::cluster::Node;
use crate::envelope::Kind;
use crate::router::Batch;
use crate::router::Callee;
use crate::router::Outcomes;
use crate::router::Run;
use crate::router::Source;
use crate::router::Verb;

impl Node {
    /// A number for a call or a claim. It is not 0, and no other node gives the same but by chance.
    pub fn new_number(&self) -> u64 {
        self.next_number.fetch_add(2, Relaxed) | 1
    }

    /// Tells the host grains of a batch that a paused shard waits for its messages. That takes the
    /// same ways as the messages, and so arrives after them.
    pub fn urge(self: &Arc<Self>, op: &Op) {
        let mut batch = Batch::default();
        batch.terms.call = op.batch.terms.call;
        let nothing = batch.add_argument(&[]);
        for run in op.batch.runs().filter(is_for_host_grains) {
            batch.callees.push(Callee { verb: Verb::Urge, ..run.callee.clone() });
            run.iter().for_each(|(key, _)| batch.add(batch.callees.len() - 1, key, nothing));
        }
        drop(self.send(batch, Source::aside(op.deadline)));
    }

    /// Gets the outcome of a batch's one call, which has gone with its shard, from the next owner.
    pub(super) fn follow(self: &Arc<Self>, slice: Slice, claim: u64) {
        let (batch, deadline) = (&slice.op.batch, slice.op.deadline);
        let claimed = self.claim(&batch.callees[0], batch.message(0).0.to_vec(), claim, deadline);
        self.tasks.spawn(async move { slice.end(Outcomes::from_iter([claimed.await.only()])) });
    }
}

pub(super) fn is_for_host_grains(run: &Run<'_>) -> bool {
    (run.callee.address.kind, run.callee.verb) == (Kind::Host, Verb::Call)
}
