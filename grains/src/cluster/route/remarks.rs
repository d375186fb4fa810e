//! What a sender says of its calls to host grains after it has sent them.

use std::sync::{Arc, Weak};

use super::{Op, Slice};
use crate::cluster::Node;
use crate::envelope::{Blobs, Kind};
use crate::router::{Batch, Callee, Gathered, Outcomes, Run, Source, Verb};
use crate::time::Deadline;

/// Calls whose caller waits. If it goes before they have their outcomes, their turns are told.
pub(super) struct Awaited(pub Weak<Op>);

impl Drop for Awaited {
    fn drop(&mut self) {
        let Some(op) = self.0.upgrade().filter(|op| op.gathering.lock().left > 0) else { return };
        let Some(node) = op.node.upgrade() else { return };
        // The routes may be locked now.
        node.tasks
            .clone()
            .spawn(async move { drop(node.remark_on(&op, Verb::CallerGone, |it| !it.one_way)) });
    }
}

impl Node {
    /// Tells the host grains of a batch that a paused shard waits for its messages.
    pub fn urge(self: &Arc<Self>, op: Arc<Op>) {
        let Some(told) = self.remark_on(&op, Verb::Urge, |_| true) else { return };
        // Their sender need not wait for their turns, or for room, once they are known to have arrived.
        if op.batch.runs().all(|run| is_for_host_grains(&run)) {
            let op = Arc::downgrade(&op);
            self.tasks.spawn(async move {
                if told.await.errors().next().is_none()
                    && let Some(op) = op.upgrade()
                {
                    op.gathering.lock().sender_stays = None;
                }
            });
        }
    }

    /// Sends `verb` after the `chosen` calls. It takes the same ways, and so arrives after them.
    fn remark_on(
        self: &Arc<Self>,
        op: &Op,
        verb: Verb,
        chosen: fn(&Callee) -> bool,
    ) -> Option<impl Future<Output = Gathered> + Send + use<>> {
        let mut batch = Batch::default();
        batch.terms.call = op.batch.terms.call;
        let nothing = batch.add_argument(&[]);
        for run in op.batch.runs().filter(|run| is_for_host_grains(run) && chosen(run.callee)) {
            batch.callees.push(Callee { verb, ..run.callee.clone() });
            run.iter().for_each(|(key, _)| batch.add(batch.callees.len() - 1, key, nothing));
        }
        (batch.len() > 0).then(|| self.send(batch, Source::aside(op.deadline)))
    }

    /// Gets the outcome of a batch's one call, which has gone with its shard, from the next owner.
    pub(super) fn follow(self: &Arc<Self>, slice: Slice, claim: u64) {
        let (batch, deadline) = (&slice.op.batch, slice.op.deadline);
        let claimed = self.claim(&batch.callees[0], batch.message(0).0.to_vec(), claim, deadline);
        self.tasks.spawn(async move { slice.end(Outcomes::from_iter([claimed.await.only()])) });
    }

    /// Asks the owner of a grain's shard for the outcome of a carried call. The claim 0 has none,
    /// and is answered as soon as the shard is open.
    pub(in crate::cluster) fn claim(
        self: &Arc<Self>,
        callee: &Callee,
        key: Vec<u8>,
        claim: u64,
        deadline: Deadline,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        let callee = Callee { verb: Verb::Claim, one_way: false, ..callee.clone() };
        let batch = Batch::of(callee, Blobs::one(key), Blobs::one(claim.to_le_bytes().into()));
        self.send(batch, Source { deadline, cause: None, from_turn: claim == 0, sender: None })
    }
}

pub(super) fn is_for_host_grains(run: &Run<'_>) -> bool {
    (run.callee.address.kind, run.callee.verb) == (Kind::Host, Verb::Call)
}
