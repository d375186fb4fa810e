//! Asking for steps, on any node or client.

use std::any::TypeId;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Step, StepOutcome};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Resident};

use super::Steps;
use super::orders::{Led, Order, Request};
use crate::cluster::limits::{DRAIN_TIMES, RETRY_PAUSES};
use crate::envelope::Blobs;
use crate::router::{Batch, Callee, Chore, Source, Verb, garbled, unregistered};
use crate::time::Deadline;
use crate::value::portable;

impl Steps {
    /// Runs one step, or up to `most`. One that has begun runs to its end, even if this is dropped.
    pub async fn run_steps<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: Vec<u8>,
        mut most: Option<u64>,
    ) -> Result<Step<G::Key, R>, CallError> {
        let method = self.node.catalog.method(TypeId::of::<G>(), method.index());
        let callee = Callee::of(method.ok_or_else(|| unregistered(G::NAME))?);
        let mut last = None::<StepOutcome>;
        loop {
            let request =
                Request { argument: argument.clone(), most, patience: *DRAIN_TIMES.start() };
            let next =
                self.one_step(&callee, request).await.map_err(|error| match error.outcome() {
                    Outcome::DidNotRun if last.is_some() => {
                        CallError::new(error.kind().clone(), Outcome::MayHaveRun, error.target())
                    }
                    _ => error,
                })?;
            most = most.filter(|_| next.steps > 0).map(|most| most - 1).filter(|&most| most > 0);
            let so_far = match last {
                Some(last) if next.steps == 0 => last,
                _ => StepOutcome { steps: last.map_or(0, |it| it.steps) + next.steps, ..next },
            };
            if most.is_none() {
                return so_far.typed().ok_or_else(garbled);
            }
            last = Some(so_far);
        }
    }

    /// Tries until all shards are served.
    fn one_step<'a>(&'a self, callee: &'a Callee, mut request: Request) -> BoxFuture<'a, Led> {
        Box::pin(async move {
            let (deadline, mut pause) =
                (Deadline::after(self.node.hosts.settings.timeout), *RETRY_PAUSES.start());
            loop {
                let error = match self.ask_leader(callee, &request).await {
                    Ok(led) => return led,
                    Err(error) if error.outcome() != Outcome::DidNotRun => return Err(error),
                    Err(error) => error,
                };
                let why = match error.kind() {
                    CallErrorKind::Unreachable(why)
                    | CallErrorKind::MaybeStored(why)
                    | CallErrorKind::DeviceLost(why) => why,
                    CallErrorKind::ShutDown if !self.node.routes.read().stopped => {
                        "a node has left"
                    }
                    _ => return Err(error),
                };
                self.node.pause_for(pause.min(deadline.left())).await;
                if deadline.has_passed() {
                    let why = format!("no step could begin within {:?}: {why}", deadline.allowed);
                    return Err(callee.error(CallErrorKind::Unreachable(why), Outcome::DidNotRun));
                }
                pause = (2 * pause).min(*RETRY_PAUSES.end());
                request.patience = (2 * request.patience).min(*DRAIN_TIMES.end());
            }
        })
    }

    async fn ask_leader(&self, callee: &Callee, request: &Request) -> Result<Led, CallError> {
        let owners =
            self.resident_owners().map_err(|kind| callee.error(kind, Outcome::DidNotRun))?;
        let callee = Callee { verb: Verb::Chore(owners[0], Chore::Step), ..callee.clone() };
        let order = Blobs::one(portable::to_bytes(&Order::Lead(request.clone())));
        // It waits for earlier steps, runs its rounds until the deadline, and is stored.
        let deadline = Deadline::after(self.order_time().saturating_mul(3));
        let batch = Batch::of(callee, Blobs::one(Vec::new()), order);
        let told = self.node.send(batch, Source::aside(deadline)).await;
        portable::from_bytes(told.only()?).ok_or_else(garbled)
    }
}
