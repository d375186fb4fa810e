//! What nodes ask of each other in a step, and what they answer.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::StepOutcome;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::Steps;
use crate::cluster::limits::{LARGEST_PARCEL, STEP_PATIENCE};
use crate::cluster::membership::NodeId;
use crate::durable::resident_state::joint::Writes;
use crate::router::{Callee, Chore, garbled};
use crate::silo::Silo;
use crate::time::Deadline;
use crate::value::portable;

/// Only answers can be large, so whoever needs much fetches it.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Run a step of the callee's method. The answer is a [`Led`].
    Lead(Request),
    /// Wait until a step could begin, and store what has happened so far.
    Prepare,
    /// Wait until no other step has the node, and start a part that keeps its shards. The answer is a [`Joined`].
    Join {
        step: u64,
        leader: NodeId,
    },
    /// For the part of the step with this id.
    Do(u64, Task),
    Fetch(Parcel),
    /// Say whether the node still leads this step.
    IsLed(u64),
    /// Give the volatile memory's version and then its bytes, or nothing unless that version is later than this one.
    Memory(u64),
    /// Fetch the volatile memory of this node.
    CatchUp(NodeId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// It starts with room for the step's number, unless it is empty.
    pub argument: Vec<u8>,
    /// As the `most` of `steps`, of which one is run at a time.
    pub most: Option<u64>,
    /// How long a node waits for its device to be free, while it keeps others from their snapshots.
    pub patience: Duration,
}

/// A step that has run to its end. It fails if one of its turns has.
pub type Led = Result<StepOutcome, CallError>;

#[derive(Serialize, Deserialize)]
pub struct Joined {
    pub shards: Vec<usize>,
    pub program: [u8; 32],
    /// That of its volatile memory.
    pub version: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// Keep snapshots off. The answer is a [`Begun`].
    Begin(Plan),
    /// With all nodes' shares of the type's origin. The answer to this and the next is a [`Ran`].
    Sweep(Vec<[u64; 2]>),
    Deliver,
    /// Make parcels of the offers.
    Offer,
    /// Make the boards, of which the step replaces these. The answer is an [`Ended`].
    Publish(u32),
    /// The step has ended on all nodes, and is stored under this tag if any type is stored.
    Finish(Option<u64>),
    /// No turn has run on any node.
    Rest,
    Abort,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub method: usize,
    pub request: Request,
    pub nodes: Vec<NodeId>,
    /// For each resident shard, its owner's place among those.
    pub owners: Vec<usize>,
    /// One that has the latest volatile memory, and its version.
    pub latest: (NodeId, u64),
}

#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub number: u64,
    pub origin: Option<[u64; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    /// How many the sweep has visited.
    pub grains: usize,
    pub has_sent: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub outcome: StepOutcome,
    pub failure: Option<CallError>,
    pub writes: Option<Writes>,
}

/// Names what one round of a part has for one node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parcel {
    pub step: u64,
    pub round: u64,
    pub to: NodeId,
}

pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CallErrorKind> {
    portable::from_bytes(bytes).ok_or_else(|| garbled().kind().clone())
}

impl Steps {
    /// How long a node may take over one order.
    pub(super) fn order_time(&self) -> Duration {
        self.node.hosts.settings.timeout.saturating_add(STEP_PATIENCE)
    }

    /// Gives each node's answer, once all have answered or failed.
    pub(super) async fn order(
        &self,
        nodes: &[NodeId],
        order: &Order,
        time: Duration,
    ) -> Result<Vec<Vec<u8>>, CallErrorKind> {
        let order = portable::to_bytes(order);
        let told = self.node.tell_with(nodes, (Chore::Step, &order), Deadline::after(time)).await;
        let answers = told.in_order().into_iter();
        answers.map(|it| it.map(<[u8]>::to_vec).map_err(|error| error.kind().clone())).collect()
    }

    pub(in crate::cluster) async fn serve_step(
        self: &Arc<Self>,
        silo: &Silo,
        callee: &Callee,
        order: &[u8],
    ) -> Result<Vec<u8>, CallError> {
        let answer = match portable::from_bytes(order).ok_or_else(garbled)? {
            Order::Lead(request) => Ok(portable::to_bytes(&self.lead(callee, request).await?)),
            Order::Prepare => self.prepare_part(silo).await.map(|()| Vec::new()),
            Order::Join { step, leader } => {
                self.start_part(silo, step, leader).await.map(|it| portable::to_bytes(&it))
            }
            Order::Do(step, task) => self.hand_to_part(step, task).await,
            Order::Fetch(parcel) => {
                let found = self.parcels.lock().remove(&parcel);
                found.ok_or_else(super::given_up)
            }
            Order::IsLed(step) => {
                let has_lease = self.node.routes.read().has_lease();
                Ok(portable::to_bytes(&(has_lease && self.led.lock().contains(&step))))
            }
            Order::Memory(known) => self.memory_after(known).await,
            Order::CatchUp(node) => {
                self.catch_up_between_steps(&[node], self.order_time()).await.map(|()| Vec::new())
            }
        };
        let fits = |answer: Vec<u8>| match answer.len() <= LARGEST_PARCEL {
            true => Ok(answer),
            false => Err(CallErrorKind::Overloaded(Overload::Step)),
        };
        answer.and_then(fits).map_err(|kind| callee.error(kind, Outcome::MayHaveRun))
    }
}
