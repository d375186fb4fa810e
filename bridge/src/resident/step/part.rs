//! One runtime's part in a step that several run together, each for its own shards.
//!
//! The host gets all envelopes, and the silo [takes](super::exchange) each to the part that has its receiver. There
//! they are ordered and merged as a lone runtime's are. All parts get all offers, and so make the same boards.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use warpgrain_kernels::runtime::cell;

use super::batch::{Batch, origin};
use super::exchange::{self, Hearer, Parts};
use super::spills::{Spill, SpillTarget};
use super::{StepOutcome, Wanted, boards, memory};
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;
use crate::resident::pause::paused;
use crate::resident::{Cause, Runtime, To};
use crate::{CallError, CallErrorKind, Outcome};

/// While it lives, the runtime takes no snapshot and runs no other step. A drop before [`end`](Self::end) leaves the step half done.
///
/// Its futures must be polled to their ends.
pub struct StepPart {
    hub: Arc<Hub>,
    wanted: Wanted,
    parts: Parts,
    number: u64,
    batch: Batch,
    /// Whether the step's number is used up.
    counts: bool,
    cause: Cause,
    _alone: OwnedMutexGuard<()>,
}

#[doc(hidden)]
impl Runtime {
    /// Waits until a step could begin.
    pub async fn prepare_step(&self) -> Result<(), CallErrorKind> {
        let hub = self.hub().clone();
        self.hub().run(async move { super::prepare(&hub).await }).await.flatten()
    }

    /// For a step that has been prepared. `argument` is the method's, and starts with room for the step's number
    /// unless it is empty. It needs a tokio runtime with timers.
    pub async fn begin_step_part(
        &self,
        (method, argument): (usize, &[u8]),
        parts: Parts,
        patience: Duration,
    ) -> Result<StepPart, CallErrorKind> {
        let (hub, cause) = (self.hub().clone(), self.cause());
        let words = crate::resident::memory::words::padded(argument);
        let _alone = super::begin(&hub, patience).await?;
        let number = hub.steps.types.lock()[hub.program.methods[method].grain].count.steps;
        Ok(StepPart {
            wanted: Wanted { method, argument: words, most: None },
            batch: Batch::new(&hub, cause.generation()),
            hub,
            parts,
            number,
            counts: false,
            cause,
            _alone,
        })
    }
}

impl StepPart {
    /// The step's number.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How many of this part's grains the sweep has visited.
    pub fn grains(&self) -> usize {
        self.batch.grains
    }

    fn grain(&self) -> usize {
        self.hub.program.methods[self.wanted.method].grain
    }

    /// This part's share of the type's [origin](super::StepCount::origin), if it needs one.
    pub async fn origin(&self) -> Result<Option<[u64; 2]>, CallErrorKind> {
        if !self.hub.steps.needs_origin(&self.hub.program, self.grain()) {
            return Ok(None);
        }
        paused(&self.hub, |hub, device| Ok(Some(origin(hub, device)?.0))).await
    }

    /// Runs the step's own turns, given all parts' shares of the origin. Gives what they have sent, for each part.
    pub async fn sweep(
        &mut self,
        shares: &[[u64; 2]],
        hearers: &[Vec<Hearer>],
    ) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        let add = |a: [u64; 2], b: [u64; 2]| [0, 1].map(|half| a[half].wrapping_add(b[half]));
        (self.counts, self.batch) = (true, Batch::new(&self.hub, self.cause.generation()));
        self.batch.origin = shares.iter().copied().reduce(add);
        self.batch.sweep(&self.wanted, self.number, true).await?;
        self.finish_round(Vec::new(), hearers).await
    }

    /// Runs a round of what all parts have sent to this one. Gives what that sends, for each part.
    pub async fn deliver(
        &mut self,
        sent: Vec<Vec<u8>>,
        hearers: &[Vec<Hearer>],
    ) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        let due = exchange::join(&self.hub.plan, sent, false)?;
        self.batch.order(cell::ORDER_DELIVER, &self.wanted).await?;
        self.finish_round(due, hearers).await
    }

    async fn finish_round(
        &mut self,
        due: Vec<Spill>,
        hearers: &[Vec<Hearer>],
    ) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        let mut spills = self.batch.finish_round(&self.wanted, self.number, due).await?;
        let hub = &self.hub;
        if let Some(wishes) = &hub.program.wishes {
            // A grain's subscriptions are its own runtime's to store, and hold for the next round's publishes.
            let to = SpillTarget::Output { topic: hub.plan.topic_ids[wishes.topic] };
            let mut own = Vec::from_iter(spills.extract_if(.., |spill| spill.to == to));
            own.sort_unstable();
            for wish in own {
                let run = wish.run(hub, self.cause.generation(), wish.message.len());
                hub.outputs.send(To::Topic(wishes.topic), run);
            }
            _ = tokio::time::timeout(hub.plan.limits.call_timeout, hub.outputs.wishes.granted())
                .await;
        }
        exchange::split(&hub.plan, spills, &self.parts, hearers)
    }

    /// After the last round, gives what this part's turns have offered, for each part.
    pub async fn offers(&mut self) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        let offers = paused(&self.hub, |hub, device| Ok(device.take_offers(hub)?)).await?;
        exchange::split(&self.hub.plan, offers, &self.parts, &[])
    }

    /// Ends a step whose sweep has found all grains at rest, and which does not count.
    pub fn end_at_rest(mut self) {
        self.counts = false;
    }

    /// Makes boards of all parts' offers, and empties the others of those that the step `replaces`. Gives this part's
    /// outcome, and the first failure of its turns or else that of the total.
    pub async fn end(
        &mut self,
        offers: Vec<Vec<u8>>,
        replaces: u32,
    ) -> Result<(StepOutcome, Option<CallError>), CallErrorKind> {
        let (hub, method) = (&self.hub.clone(), self.wanted.method);
        let mut offers = exchange::join(&hub.plan, offers, true)?;
        offers.sort_unstable();
        let (mut made, mut fault) = (Vec::new(), None);
        for board in 0..hub.program.boards.len() {
            let own = offers.iter().filter(|offer| offer.to == SpillTarget::Board { board });
            let own = Vec::from_iter(own.map(|offer| &offer.message[..]));
            if !own.is_empty() {
                let built = boards::build(&hub.program, board, own);
                made.push((board, built.map_err(|it| fault = Some(it)).ok()));
            } else if replaces >> board & 1 != 0 {
                made.push((board, None));
            }
        }
        let set = move |_: &Arc<Hub>, device: &mut dyn Paused| {
            Ok(made.into_iter().try_for_each(|(board, offers)| device.set_board(board, offers))?)
        };
        paused(hub, set).await?;
        let ended = self.batch.end_by_host(method).await?;
        _ = tokio::time::timeout(hub.plan.limits.call_timeout, hub.outputs.wishes.granted()).await;

        let is_first = self.parts.own == self.parts.first;
        if is_first {
            memory::note_change(hub, self.grain());
        }
        let total = ended.total.ok().flatten();
        let outcome = StepOutcome {
            number: self.number,
            steps: 1,
            grains: ended.grains,
            entries: ended.entries,
            total: hub.program.methods[method].total.map(|_| total),
        };
        let failed =
            |fault| hub.plan.error(CallErrorKind::Failed(fault), Outcome::Ran, method, None);
        let failure = hub.steps.left.lock().failure.take();
        Ok((outcome, failure.or(fault.filter(|_| is_first).map(failed))))
    }
}

impl Drop for StepPart {
    fn drop(&mut self) {
        if let Some(failure) =
            self.hub.steps.end(&self.hub, self.grain(), self.counts.into(), &self.batch)
        {
            self.cause.fail(failure);
        }
    }
}

impl std::fmt::Debug for StepPart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StepPart").field("number", &self.number).finish_non_exhaustive()
    }
}
