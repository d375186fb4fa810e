//! A node's part in one step: a task that does what the leader says, and keeps the node's shards meanwhile.
//!
//! It gives up if it loses its lease or its link to the leader, or the leader has given up. If any type is stored and
//! turns may have run by then, the node goes back to what the store has.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use serde::Serialize;
use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};
use tokio::time::timeout;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Durability, Parts, StepPart};

use super::orders::{Begun, Ended, Joined, Order, Parcel, Plan, Ran, Task, read};
use super::{Steps, given_up, unreachable};
use crate::cluster::limits::{COURTESY, LARGEST_PARCEL, STEP_DOUBT};
use crate::cluster::membership::NodeId;
use crate::durable::outbox::insist;
use crate::durable::resident_state::joint::{Share, Writes};
use crate::envelope::Kind;
use crate::host::{Holds, Term};
use crate::router::garbled;
use crate::silo::Silo;
use crate::store::Etag;
use crate::time::after;
use crate::value::portable;

type Answer = Result<Vec<u8>, CallErrorKind>;
type Handed = (Task, oneshot::Sender<Answer>);
pub type Tasks = mpsc::Sender<Handed>;

struct Part {
    steps: Arc<Steps>,
    step: u64,
    leader: NodeId,
    me: NodeId,
    nodes: Vec<NodeId>,
    /// How many times it has made parcels.
    rounds: u64,
    running: Option<StepPart>,
    /// From the sweep until the step is stored.
    share: Option<Share>,
    /// What the version of the volatile memory is to rise by. A step that has ended counts more than one that has not.
    progress: u64,
    terms: Vec<Arc<Term>>,
    _holds: Vec<Holds>,
    _turn: OwnedMutexGuard<()>,
}

fn out_of_order() -> CallErrorKind {
    garbled().kind().clone()
}

fn answer(value: impl Serialize) -> Answer {
    Ok(portable::to_bytes(&value))
}

impl Steps {
    pub(super) async fn prepare_part(&self, silo: &Silo) -> Result<(), CallErrorKind> {
        silo.runtime().prepare_step().await?;
        // A step that fails then takes back nothing that came before it.
        silo.checkpoints().catch_up(|how, _| how != Durability::Volatile).await?;
        self.until_forwarded().await;
        Ok(())
    }

    /// A step's publishes leave from its leader, and must neither pass nor be passed by others of their grains.
    async fn until_forwarded(&self) {
        self.node.outbox().take_outputs();
        _ = timeout(COURTESY, self.node.outbox().forwarding.flushed()).await;
    }

    pub(super) async fn start_part(
        self: &Arc<Self>,
        silo: &Silo,
        step: u64,
        leader: NodeId,
    ) -> Result<Joined, CallErrorKind> {
        let turn = timeout(self.node.hosts.settings.timeout, self.turn.clone().lock_owned()).await;
        let _turn = turn.map_err(|_| unreachable("other steps have run"))?;
        let routes = self.node.routes.read();
        let (serves, me) = (routes.serving(), routes.view.me.ok_or_else(out_of_order)?);
        let served = Kind::Resident.shards().filter(|&shard| serves(shard));
        let terms = Vec::from_iter(served.filter_map(|shard| routes.terms[shard].clone()));
        let _holds = terms.iter().map(|term| term.errands.clone()).collect();
        drop(serves);
        drop(routes);

        let joined = Joined {
            shards: terms.iter().map(|term| term.shard()).collect(),
            program: self.program_digest(),
            version: self.version.load(SeqCst),
        };

        let part = Part {
            steps: self.clone(),
            step,
            leader,
            me,
            nodes: Vec::new(),
            rounds: 0,
            running: None,
            share: None,
            progress: 0,
            terms,
            _holds,
            _turn,
        };
        let (tasks, handed) = mpsc::channel(1);
        *self.part.lock() = Some((step, tasks));
        // Sorting a round takes a while, and must not hold the links up.
        silo.runtime().spawn(part.run(handed));
        Ok(joined)
    }

    pub(super) async fn hand_to_part(&self, step: u64, task: Task) -> Answer {
        let part = self.part.lock().clone().filter(|part| part.0 == step);
        let (answer, answered) = oneshot::channel();
        part.ok_or_else(given_up)?.1.send((task, answer)).await.map_err(|_| given_up())?;
        answered.await.unwrap_or_else(|_| Err(given_up()))
    }

    async fn fetch(&self, nodes: &[NodeId], parcel: Parcel) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        self.order(nodes, &Order::Fetch(parcel), self.order_time()).await
    }
}

impl Part {
    async fn run(mut self, mut tasks: mpsc::Receiver<Handed>) {
        while let Some((task, asker)) = self.next(&mut tasks).await {
            let is_last = matches!(task, Task::Finish(_) | Task::Rest | Task::Abort);
            let answer = self.obey(task).await;
            if is_last || answer.is_err() {
                drop(self);
                return drop(asker.send(answer));
            }
            drop(asker.send(answer));
        }
    }

    async fn next(&self, tasks: &mut mpsc::Receiver<Handed>) -> Option<Handed> {
        // The leader waits for the slowest node, and then perhaps for the store.
        let end = after(self.steps.order_time().saturating_mul(2));
        loop {
            match timeout(STEP_DOUBT, tasks.recv()).await {
                Ok(task) => return task.filter(|_| self.is_serving()),
                Err(_) if self.is_serving() && Instant::now() < end && self.may_be_led().await => {}
                // The leader's last word may have come meanwhile.
                Err(_) => return tasks.try_recv().ok().filter(|_| self.is_serving()),
            }
        }
    }

    fn is_serving(&self) -> bool {
        let routes = self.steps.node.routes.read();
        routes.has_lease() && !routes.stopped && !self.terms.iter().any(|term| term.is_over())
    }

    async fn may_be_led(&self) -> bool {
        match self.steps.order(&[self.leader], &Order::IsLed(self.step), COURTESY).await {
            Ok(answers) => read(&answers[0]) == Ok(true),
            Err(kind) => matches!(kind, CallErrorKind::Timeout(_)),
        }
    }

    fn silo(&self) -> Result<Silo, CallErrorKind> {
        self.steps.node.silo.upgrade().ok_or(CallErrorKind::ShutDown)
    }

    async fn obey(&mut self, task: Task) -> Answer {
        let has_swept = self.rounds > 0;
        match (task, &mut self.running) {
            (Task::Begin(plan), None) if !has_swept => answer(self.begin(plan).await?),
            (Task::Sweep(shares), Some(running)) if !has_swept => {
                let silo = self.steps.node.silo.upgrade().ok_or(CallErrorKind::ShutDown)?;
                let checkpoints = silo.checkpoints();
                self.share = checkpoints.stores().then(|| checkpoints.share_next_snapshot());
                self.progress = 1;
                drop(silo);
                let (sent, grains) =
                    (running.sweep(&shares, &self.steps.hearers()).await?, running.grains());
                answer(Ran { grains, has_sent: self.keep(sent) })
            }
            (Task::Deliver, Some(running)) if has_swept => {
                let due = self
                    .steps
                    .fetch(&self.nodes, Parcel { step: self.step, round: self.rounds, to: self.me })
                    .await?;
                let (sent, grains) =
                    (running.deliver(due, &self.steps.hearers()).await?, running.grains());
                answer(Ran { grains, has_sent: self.keep(sent) })
            }
            (Task::Offer, Some(running)) if has_swept => {
                let offers = running.offers().await?;
                self.keep(offers);
                answer(())
            }
            (Task::Publish(replaces), Some(_)) if has_swept => {
                answer(self.publish(replaces).await?)
            }
            (Task::Finish(etag), None) if etag.is_some() == self.share.is_some() => {
                if let Some((share, etag)) = self.share.take().zip(etag) {
                    share.stored(Etag(etag)).await;
                    // What this node's grains publish next must not pass what the leader has stored for them.
                    _ = timeout(
                        self.steps.order_time(),
                        insist(|| self.steps.node.outbox().follow_stored()),
                    )
                    .await;
                }
                self.steps.until_forwarded().await;
                answer(())
            }
            (Task::Rest, Some(running)) if running.grains() == 0 => {
                let silo = self.silo()?;
                self.progress = 0;
                self.share.take().into_iter().for_each(|it| silo.checkpoints().take_back(it));
                self.running.take().into_iter().for_each(StepPart::end_at_rest);
                answer(())
            }
            (Task::Abort, _) => answer(()),
            _ => Err(out_of_order()),
        }
    }

    async fn begin(&mut self, plan: Plan) -> Result<Begun, CallErrorKind> {
        let (node, Plan { method, request, nodes, owners, latest }) = (&self.steps.node, plan);
        let (program, size) = (&node.catalog.program, request.argument.len());
        let is_sound =
            program.methods.get(method).is_some_and(|it| it.handler.argument.size == size)
                && program.transaction(method).is_none()
                && (size == 0 || size >= size_of::<u64>())
                && owners.len() == Kind::Resident.shards().len()
                && owners.iter().all(|&owner| owner < nodes.len());
        let place = |id| {
            nodes.iter().position(|&it| it == id).filter(|_| is_sound).ok_or_else(out_of_order)
        };
        let parts = Parts {
            count: nodes.len(),
            owners,
            first: place(self.leader)?,
            own: place(self.me)?,
            most_bytes: LARGEST_PARCEL,
        };
        if !nodes.iter().all(|&id| node.reaches(id)) {
            return Err(unreachable("two nodes cannot reach each other"));
        }
        if latest.1 > self.steps.version.load(SeqCst) {
            self.steps.catch_up(latest.0, self.steps.order_time()).await?;
        }
        if self.me == self.leader && self.silo()?.checkpoints().stores() {
            let followed = node.outbox().follow_stored().await;
            followed.map_err(|error| unreachable(&error.to_string()))?;
        }
        let runtime = &node.hosts.site.runtime;
        let begun = runtime.begin_step_part((method, &request.argument), parts, request.patience);
        let running = begun.await.map_err(|_| unreachable("a node's device is paused or busy"))?;
        let begun = Begun { number: running.number(), origin: running.origin().await? };
        (self.nodes, self.running) = (nodes, Some(running));
        Ok(begun)
    }

    /// Keeps a parcel for each node. Gives whether any has something.
    fn keep(&mut self, parcels: Vec<Vec<u8>>) -> bool {
        self.rounds += 1;
        let has_any = parcels.iter().any(|parcel| !parcel.is_empty());
        let names = self.nodes.iter().map(|&to| Parcel { step: self.step, round: self.rounds, to });
        self.steps.parcels.lock().extend(names.zip(parcels));
        has_any
    }

    async fn publish(&mut self, replaces: u32) -> Result<Ended, CallErrorKind> {
        let (node, mut offers) = (&self.steps.node, Vec::new());
        if !node.catalog.program.boards.is_empty() {
            offers = self
                .steps
                .fetch(&self.nodes, Parcel { step: self.step, round: self.rounds, to: self.me })
                .await?;
        }
        let running = self.running.as_mut().ok_or_else(out_of_order)?;
        let (outcome, failure) = running.end(offers, replaces).await?;
        (self.running, self.progress) = (None, 2);
        let writes = if self.share.is_some() { Some(self.writes().await?) } else { None };
        Ok(Ended { outcome, failure, writes })
    }

    /// Waits for the snapshot, which may have to read the store.
    async fn writes(&mut self) -> Result<Writes, CallErrorKind> {
        self.steps.node.hosts.site.runtime.want_snapshot();
        let end = after(self.steps.order_time());
        let failed = || CallErrorKind::NotStored("a node could not take its snapshot".to_owned());
        while self.is_serving() && Instant::now() < end {
            let share = self.share.as_mut().ok_or_else(out_of_order)?;
            if let Ok(writes) = timeout(STEP_DOUBT, share.writes()).await {
                return writes.ok_or_else(failed);
            }
        }
        Err(failed())
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let steps = &self.steps;
        // Before turns and snapshots go on, so that nobody sees half a step.
        if self.share.is_some() {
            warpgrain_bridge::throttled!(
                warn,
                "a step has failed, so the resident grains go back to the store"
            );
            self.steps.node.end_resident_terms();
        }
        self.running = None;
        steps.advance(self.progress, self.step);
        steps.parcels.lock().clear();
        *steps.part.lock() = None;
    }
}
