//! The rounds of event time, over all nodes.
//!
//! Any silo may lead a round. It looks at all nodes, settles them, and looks again. The round holds if both looks
//! found each shard served, and no node has moved a shard or run another round between them. Each node has stored
//! what it tells, so no crash goes back before that. A node that has changed since refuses its part.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Durability, Moment};

use crate::cluster::Node;
use crate::cluster::membership::NodeId;
use crate::cluster::settle::Settler;
use crate::envelope::Kind;
use crate::host::Holds;
use crate::router::Chore;
use crate::silo::Silo;
use crate::time::Deadline;
use crate::timers::{Due, Round};
use crate::value::portable;

pub struct EventTime {
    node: Arc<Node>,
    settler: Arc<Settler>,
    /// Held while the node moves resident shards, or runs a round.
    busy: Holds,
}

/// What one node says of its event time. Types go by name.
#[derive(Serialize, Deserialize)]
pub struct Look {
    /// None while it moves shards or runs a round.
    interruptions: Option<u64>,
    shards: Vec<usize>,
    next: Vec<(String, u128)>,
    /// The share of their budget that its waiting events take.
    pub waiting: f64,
    pub reached: u64,
    /// The jobs that have failed there, with the causes.
    pub failed: Vec<(String, String)>,
}

/// The nodes that serve all shards, each with its interruptions.
pub struct Survey(Arc<EventTime>, BTreeMap<NodeId, u64>);

#[derive(Serialize, Deserialize)]
struct Order {
    nodes: BTreeMap<NodeId, u64>,
    stages: Vec<(String, u128, u128)>,
    reached: Option<u64>,
}

fn moving() -> CallErrorKind {
    CallErrorKind::Unreachable("shards are moving, or another round runs".to_owned())
}

impl EventTime {
    pub fn new(node: &Arc<Node>, settler: &Arc<Settler>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), settler: settler.clone(), busy: Default::default() })
    }

    /// Ends this node's part of a round, and keeps the next off while the result lives.
    pub(super) fn interrupt(&self) -> (Holds, u64) {
        (self.busy.clone(), self.node.hosts.site.runtime.interrupt_event_time())
    }

    /// Asks the nodes that have resident shards, and leaves out those that do not answer.
    pub async fn look_at_all(&self, stores: bool, timeout: Duration) -> Vec<(NodeId, Look)> {
        let nodes = Vec::from_iter(self.node.view().owners(Kind::Resident).into_iter().flatten());
        let told =
            self.node.tell(&nodes, Chore::LookAtEvents(stores), Deadline::after(timeout)).await;
        let looks = nodes.iter().zip(told.in_order());
        looks.filter_map(|(&node, look)| Some((node, portable::from_bytes(look.ok()?)?))).collect()
    }

    pub async fn survey(
        self: &Arc<Self>,
        timeout: Duration,
    ) -> Result<(Survey, Due), CallErrorKind> {
        let before = at_rest(&self.look_at_all(false, timeout).await)?;
        self.settler.drain(timeout).await?;
        let looks = self.look_at_all(true, timeout).await;
        if at_rest(&looks)? != before {
            return Err(moving());
        }
        let mut due = BTreeMap::<usize, Moment>::new();
        for (name, next) in looks.iter().flat_map(|(_, look)| &look.next) {
            let grain = self.number_of(name).ok_or_else(|| {
                CallErrorKind::Mismatch(format!("this silo lacks {name}, which goes by event time"))
            })?;
            due.entry(grain)
                .and_modify(|first| first.0 = first.0.min(*next))
                .or_insert(Moment(*next));
        }
        Ok((Survey(self.clone(), before), due.into_iter().collect()))
    }

    pub(super) async fn look_at_events(
        &self,
        silo: &Silo,
        stores: bool,
    ) -> Result<Look, CallErrorKind> {
        let runtime = silo.runtime();
        let still = || Some(runtime.interruptions()).filter(|_| !self.busy.is_held());
        let before = still();
        let next = silo
            .next_moments()
            .into_iter()
            .map(|(grain, next)| (self.name_of(grain), next.0))
            .collect();
        if stores {
            silo.checkpoints().catch_up(|how, _| how != Durability::Volatile).await?;
        }
        let routes = self.node.routes.read();
        Ok(Look {
            interruptions: before.filter(|_| still() == before && !routes.leaving),
            shards: Kind::Resident.shards().filter(|&shard| routes.serving()(shard)).collect(),
            next,
            waiting: runtime.waiting_events(),
            reached: silo.device_timers().last_reached(),
            failed: silo.jobs().failed.lock().clone(),
        })
    }

    pub(super) async fn run_events(&self, silo: &Silo, order: &[u8]) -> Result<(), CallErrorKind> {
        let Order { nodes, stages, reached } =
            portable::from_bytes(order).ok_or_else(|| crate::router::garbled().kind().clone())?;
        let expected = self.node.id().and_then(|me| nodes.get(&me).copied());
        // A stale order must not end a round that runs.
        let expected =
            expected.filter(|&it| it == silo.runtime().interruptions()).ok_or_else(moving)?;
        let (_running, interruptions) = self.interrupt();
        if interruptions != expected + 1 {
            return Err(moving());
        }
        let stage = |(name, first, limit): (String, _, _)| {
            Some((self.number_of(&name)?, Moment(first), Moment(limit)))
        };
        let round = reached.map_or_else(
            || Round::Stages(stages.into_iter().filter_map(stage).collect()),
            Round::Reached,
        );
        let ran = silo.device_timers().until_stopped(silo.run_round(round, interruptions)).await;
        ran.unwrap_or(Err(CallErrorKind::ShutDown))
    }

    fn name_of(&self, grain: usize) -> String {
        self.node.hosts.site.runtime.program().grains[grain].grain.name.to_owned()
    }

    fn number_of(&self, name: &str) -> Option<usize> {
        self.node
            .hosts
            .site
            .runtime
            .program()
            .grains
            .iter()
            .position(|entry| entry.grain.name == name)
    }
}

/// Each node's interruptions, if together they serve all shards and none is busy.
fn at_rest(looks: &[(NodeId, Look)]) -> Result<BTreeMap<NodeId, u64>, CallErrorKind> {
    let served = BTreeSet::from_iter(looks.iter().flat_map(|(_, look)| &look.shards));
    let nodes: Option<_> =
        looks.iter().map(|(node, look)| Some((*node, look.interruptions?))).collect();
    nodes.filter(|_| served.len() == Kind::Resident.shards().len()).ok_or_else(moving)
}

impl Survey {
    pub async fn run(self, round: Round, timeout: Duration) -> Result<(), CallErrorKind> {
        let Self(event_time, nodes) = self;
        let (stages, reached) = match round {
            Round::Stages(stages) => (stages, None),
            Round::Reached(watermark) => (Vec::new(), Some(watermark)),
        };
        let stages = stages
            .into_iter()
            .map(|(grain, first, limit)| (event_time.name_of(grain), first.0, limit.0))
            .collect();
        let all = Vec::from_iter(nodes.keys().copied());
        let order = portable::to_bytes(&Order { nodes, stages, reached });
        let told = event_time
            .node
            .tell_with(&all, (Chore::RunEvents, &order), Deadline::after(timeout))
            .await;
        told.errors().next().map_or(Ok(()), |error| Err(error.kind().clone()))
    }
}
