//! A node's part in a scan: it stands still with a copy of its grains, until that is read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpgrain_bridge::resident::StateCopy;
use warpgrain_bridge::{CallError, GrainType};

use crate::cluster::Node;
use crate::durable::resident_state::Still;
use crate::envelope::Kind;
use crate::format::shard_of;
use crate::host::Holds;
use crate::silo::Silo;

pub struct Scans {
    node: Arc<Node>,
    /// Those for which this node stands still, by their numbers.
    held: Mutex<HashMap<u64, Held>>,
}

struct Held {
    copy: StateCopy,
    /// For each resident shard, 1 if it is here.
    shards: Vec<u8>,
    _guards: (Still, Vec<Holds>),
}

impl Scans {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), held: Default::default() })
    }

    /// Gives the shards that the copy has. Turns wait until it is read or dropped, or for `hold`.
    pub async fn copy_grains(
        self: &Arc<Self>,
        silo: &Silo,
        grain: GrainType,
        (number, hold): (u64, Duration),
    ) -> Result<Vec<u8>, CallError> {
        let (shards, busy) = {
            let routes = self.node.routes.read();
            let serves = routes.serving();
            let term = |shard: usize| routes.terms[shard].as_ref().filter(|_| serves(shard));
            let shards =
                Vec::from_iter(Kind::Resident.shards().map(|it| u8::from(term(it).is_some())));
            (
                shards,
                Kind::Resident.shards().filter_map(|it| Some(term(it)?.errands.clone())).collect(),
            )
        };
        let runtime = silo.checkpoints().runtime(grain.name)?;
        let _guards = (silo.checkpoints().hold_still().await, busy);
        let copy = runtime.copy_states(grain).await?;
        self.held.lock().insert(number, Held { copy, shards: shards.clone(), _guards });
        let scans = Arc::downgrade(self);
        self.node.tasks.spawn(async move {
            tokio::time::sleep(hold).await;
            if let Some(scans) = scans.upgrade() {
                scans.drop_copy(number);
            }
        });
        Ok(shards)
    }

    pub fn drop_copy(&self, number: u64) {
        let _held = self.held.lock().remove(&number);
    }

    /// Gives a byte and then the grains, or nothing if turns have gone on already.
    pub async fn read_copy(&self, grain: GrainType, number: u64) -> Result<Vec<u8>, CallError> {
        let held = self.held.lock().remove(&number);
        let Some(Held { copy, shards, _guards: (still, _busy) }) = held else {
            return Ok(Vec::new());
        };
        drop(still);
        let mut grains = vec![1];
        copy.show(|key, state| {
            if shards[shard_of(key)] == 1 {
                append_grain(&mut grains, key, state);
            }
        })
        .await?;
        self.node.hosts.site.runtime.until_type_is_stored(grain).await?;
        Ok(grains)
    }
}

/// Adds a grain as a snapshot has it: one of no bytes takes one.
pub fn append_grain(grains: &mut Vec<u8>, key: &[u8], state: &[u8]) {
    grains.extend(key);
    grains.extend(state);
    grains.extend((key.is_empty() && state.is_empty()).then_some(0));
}
