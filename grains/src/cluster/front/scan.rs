//! Reads a resident type's grains as they were at one moment on all nodes.
//!
//! Each node stops its turns, copies its grains, and keeps its shards. Once all have, they go on, and
//! send their copies. If a shard was between two nodes, or a node has not waited so long, that is tried again.

use std::time::Duration;

use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};

use super::Via;
use crate::cluster::limits::{SCAN_HOLD, TICK};
use crate::cluster::membership::NodeId;
use crate::envelope::Kind;
use crate::router::{Batch, Callee, Chore, Gathered, Source, Verb};

/// One try. A drop lets the nodes go on.
struct Attempt<'a> {
    via: &'a Via,
    callee: &'a Callee,
    number: u64,
    nodes: Vec<NodeId>,
}

impl Attempt<'_> {
    fn tell(&self, chore: Chore) -> impl Future<Output = Gathered> + Send + use<> {
        let mut batch = Batch::default();
        let nothing = batch.add_argument(&[]);
        for (place, &node) in self.nodes.iter().enumerate() {
            batch.callees.push(Callee { verb: Verb::Chore(node, chore), ..self.callee.clone() });
            batch.add(place, &[], nothing);
        }
        self.via.node.send(batch, Source::aside(self.via.source.deadline))
    }

    /// Gives each node's grains. Doubles `hold` if it was too short.
    async fn run(mut self, hold: &mut Duration) -> Result<Vec<Vec<u8>>, CallError> {
        let again = |why: &str| {
            self.callee.error(CallErrorKind::Unreachable(why.to_owned()), Outcome::DidNotRun)
        };
        let owners = self.via.node.resident_owners();
        self.nodes = owners.ok_or_else(|| again("a shard has no node that can be reached"))?;
        let copied = self.tell(Chore::Copy(self.number, *hold)).await;
        copied.check()?;
        let shards = Vec::from_iter(copied.in_order().into_iter().flatten());
        let count = |shard| shards.iter().filter(|it| it.get(shard) == Some(&1)).count();
        if Kind::Resident.shards().any(|shard| count(shard) != 1) {
            return Err(again("a shard is between two nodes"));
        }
        let read = self.tell(Chore::ReadCopy(self.number));
        self.nodes.clear();
        let read = read.await;
        read.check()?;
        let grains = read.in_order().into_iter().flatten().map(|it| Some(it.get(1..)?.to_vec()));
        Option::from_iter(grains).ok_or_else(|| {
            *hold *= 2;
            again("a node took too long to copy its grains")
        })
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        drop(self.tell(Chore::DropCopy(self.number)));
    }
}

impl Via {
    /// Gives each node's grains, as a snapshot has them.
    pub(super) fn copies(
        &self,
        grain: GrainType,
    ) -> BoxFuture<'_, Result<Vec<Vec<u8>>, CallError>> {
        Box::pin(async move {
            let callee = &self.node.catalog.state_callee(Verb::Peek, grain)?;
            let (mut hold, mut pause, deadline) = (SCAN_HOLD, TICK, self.source.deadline);
            loop {
                let attempt = Attempt {
                    via: self,
                    callee,
                    number: self.node.new_number(),
                    nodes: Vec::new(),
                };
                let error = match attempt.run(&mut hold).await {
                    Ok(grains) => return Ok(grains),
                    Err(error) => error,
                };
                let why = match error.kind() {
                    CallErrorKind::Unreachable(why) => why.clone(),
                    CallErrorKind::Timeout(_) => "a node has not answered".to_owned(),
                    CallErrorKind::ShutDown if !self.node.routes.read().stopped => {
                        "a node has left".to_owned()
                    }
                    _ => return Err(error),
                };
                let left = deadline.at.saturating_duration_since(std::time::Instant::now());
                self.node.pause_for(pause.min(left)).await;
                if deadline.has_passed() {
                    let why = format!("not scanned within {:?}: {why}", deadline.allowed);
                    return Err(callee.error(CallErrorKind::Unreachable(why), Outcome::DidNotRun));
                }
                pause = SCAN_HOLD.min(2 * pause);
            }
        })
    }
}
