//! Leading one step.

use serde::de::DeserializeOwned;
use warpgrain_bridge::resident::StepOutcome;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::orders::{Begun, Ended, Joined, Led, Order, Plan, Ran, Request, Task, read};
use super::{Steps, unreachable};
use crate::cluster::membership::NodeId;
use crate::durable::outbox::Place;
use crate::durable::resident_state::joint::commit_jointly;
use crate::envelope::Kind;
use crate::router::Callee;
use crate::time::after;

struct Leader<'a> {
    steps: &'a Steps,
    step: u64,
    method: usize,
    /// Those that may have a part, in the order of their ids.
    nodes: Vec<NodeId>,
    /// What has become of the turns, if the step fails now.
    outcome: Outcome,
}

impl Steps {
    pub(super) async fn lead(&self, callee: &Callee, request: Request) -> Result<Led, CallError> {
        let Place::Resident { number: method, .. } = self.node.catalog.find(callee)?.place else {
            return Err(callee.mismatch("has no such resident method"));
        };
        let (step, outcome) = (self.node.new_number(), Outcome::DidNotRun);
        self.led.lock().insert(step);
        let mut leader = Leader { steps: self, step, method, nodes: Vec::new(), outcome };
        let kind = match leader.run(request).await {
            Ok(led) => return Ok(led),
            Err(kind) => kind,
        };
        // A node that does not hear this gives up by itself.
        _ = leader.tell::<()>(Task::Abort).await;
        Err(CallError::new(kind, leader.outcome, self.node.catalog.program.describe(method, None)))
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.steps.led.lock().remove(&self.step);
    }
}

impl Leader<'_> {
    async fn tell<T: DeserializeOwned>(&self, task: Task) -> Result<Vec<T>, CallErrorKind> {
        let order = Order::Do(self.step, task);
        let answers = self.steps.order(&self.nodes, &order, self.steps.order_time()).await?;
        answers.into_iter().map(|answer| read(&answer)).collect()
    }

    async fn run(&mut self, request: Request) -> Result<Led, CallErrorKind> {
        let (most, plan) = (request.most, self.gather(request).await?);
        let begun = self.tell::<Begun>(Task::Begin(plan)).await?;
        let number = begun[0].number;
        if begun
            .iter()
            .any(|it| (it.number, it.origin.is_some()) != (number, begun[0].origin.is_some()))
        {
            return Err(unreachable("the nodes differ in how many steps there have been"));
        }
        let mut ran = Vec::<Ran>::new();
        if most != Some(0) {
            self.outcome = Outcome::MayHaveRun;
            ran = self.tell(Task::Sweep(begun.iter().filter_map(|it| it.origin).collect())).await?;
        }
        if most.is_some() && ran.iter().all(|it| it.grains == 0) {
            self.tell::<()>(Task::Rest).await?;
            let total = self.steps.node.catalog.program.methods[self.method].total.map(|_| None);
            return Ok(Ok(StepOutcome { number, total, ..StepOutcome::default() }));
        }
        while ran.iter().any(|it| it.has_sent) {
            ran = self.tell(Task::Deliver).await?;
        }
        self.end().await
    }

    /// Has the owners of all resident shards start their parts.
    async fn gather(&mut self, request: Request) -> Result<Plan, CallErrorKind> {
        let (steps, time) = (self.steps, self.steps.order_time());
        let nodes = steps.resident_owners()?;
        let moving = || unreachable("a shard is between two nodes");
        let leader = steps.node.id().filter(|me| nodes.contains(me)).ok_or_else(moving)?;
        steps.order(&nodes, &Order::Prepare, time).await?;
        let (mut owners, mut latest) = (vec![None; Kind::Resident.shards().len()], (leader, 0));
        // In the order of their ids, so that two leaders never wait for each other.
        for (place, &id) in nodes.iter().enumerate() {
            self.nodes.push(id);
            let joined = steps.order(&[id], &Order::Join { step: self.step, leader }, time).await?;
            let Joined { shards, program, version } = read(&joined[0])?;
            if program != steps.program_digest() {
                return Err(CallErrorKind::Mismatch(
                    "a step needs the same resident types on all nodes, added in the same order and with the same \
                     durability; finish the upgrade first"
                        .to_owned(),
                ));
            }
            // The leader's share of the commit has the step's number and publishes, and needs a shard to be stored under.
            if shards.is_empty() {
                return Err(moving());
            }
            for shard in shards {
                if owners.get_mut(shard).is_none_or(|owner| owner.replace(place).is_some()) {
                    return Err(moving());
                }
            }
            latest = std::cmp::max_by_key((id, version), latest, |it| it.1);
        }
        let owners = Option::from_iter(owners).ok_or_else(moving)?;
        Ok(Plan { method: self.method, request, nodes, owners, latest })
    }

    /// Makes the boards after the last round, and stores the step.
    async fn end(&self) -> Result<Led, CallErrorKind> {
        let (node, program) = (&self.steps.node, &self.steps.node.catalog.program);
        if !program.boards.is_empty() {
            self.tell::<()>(Task::Offer).await?;
        }
        let hearers = self.steps.hearers();
        let methods = |topic: usize| hearers[topic].iter().map(|it| it.method).collect();
        let ended = self.tell(Task::Publish(program.replaced_by(self.method, methods))).await?;

        let (mut whole, mut failures, mut all_writes) =
            (StepOutcome::default(), Vec::new(), Vec::new());
        for Ended { outcome, failure, writes } in ended {
            whole.entries.extend(outcome.entries);
            whole = StepOutcome {
                grains: whole.grains + outcome.grains,
                entries: whole.entries,
                ..outcome
            };
            failures.extend(failure);
            all_writes.extend(writes);
        }
        let mut etag = None;
        if !all_writes.is_empty() {
            let stored =
                commit_jointly(&node.store, all_writes, after(node.hosts.settings.timeout)).await;
            etag = Some(stored.map_err(|error| CallErrorKind::MaybeStored(error.to_string()))?.0);
        }
        // A node that does not hear this finds the step in the store.
        _ = self.tell::<()>(Task::Finish(etag)).await;
        let mut failures = failures.into_iter();
        let first = failures.next();
        failures.for_each(|failure| node.hosts.site.runtime.cause().fail(failure));
        Ok(first.map_or(Ok(whole), Err))
    }
}
