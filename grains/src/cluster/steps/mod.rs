//! Steps over all nodes, with the same bits as in a lone silo.
//!
//! A caller asks the oldest node with resident shards to be the [`leader`]. That has each node with resident shards
//! run its [`part`]: a sweep, and then rounds for as long as any turn has sent something. A node fetches what the others
//! have for it, so no message passes through the leader, but for what is published to the host. With stored grains, the
//! leader writes all nodes' snapshots in one [commit](crate::durable::resident_state::joint).

mod caller;
mod leader;
mod memory;
mod orders;
mod part;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Hearer, Hearing};

use super::Node;
use super::membership::NodeId;
use crate::directory::{Grains, HandlersTopic, Reach};
use crate::durable::outbox::Place;
use crate::format::fingerprint;
use crate::value::portable;

/// A node's side of steps.
pub struct Steps {
    node: Arc<Node>,
    /// Locked by a part, and by whatever else changes the volatile [`memory`].
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The way to the running part, with its step's id.
    part: Mutex<Option<(u64, part::Tasks)>>,
    /// What that part has for each node, until the node fetches it.
    parcels: Mutex<HashMap<orders::Parcel, Vec<u8>>>,
    /// The ids of the steps that it leads.
    led: Mutex<HashSet<u64>>,
    /// Rises with each step, so the node with the highest has the latest memory.
    version: AtomicU64,
    program: OnceLock<[u8; 32]>,
}

fn unreachable(why: &str) -> CallErrorKind {
    CallErrorKind::Unreachable(why.to_owned())
}

impl Steps {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node: node.clone(),
            turn: Default::default(),
            part: Default::default(),
            parcels: Default::default(),
            led: Default::default(),
            version: Default::default(),
            program: Default::default(),
        })
    }

    fn resident_owners(&self) -> Result<Vec<NodeId>, CallErrorKind> {
        self.node
            .resident_owners()
            .ok_or_else(|| unreachable("a shard has no node that can be reached"))
    }

    /// The same on all nodes that number their resident types, methods, topics and boards alike.
    fn program_digest(&self) -> [u8; 32] {
        *self.program.get_or_init(|| {
            let (catalog, program) = (&self.node.catalog, &self.node.catalog.program);
            let types = Vec::from_iter(catalog.residents.iter().map(|it| (&it.name, it.types)));
            let methods = (0..program.methods.len()).map(|number| catalog.resident(number));
            let methods =
                Vec::from_iter(methods.map(|it| (&it.address, it.reply.ok(), it.durability)));
            let topics = self.node.topics.directory.handlers_topics.iter();
            let topics = Vec::from_iter(topics.map(|it| (&it.name, &it.form)));
            let boards =
                Vec::from_iter(program.boards.iter().map(|it| {
                    (it.name, format!("{:?}", it.kind), [it.at, it.value].map(fingerprint))
                }));
            Sha256::digest(portable::to_bytes(&(types, methods, topics, boards))).into()
        })
    }

    /// For each of the program's topics, the subscribers that a lone silo's device would serve.
    fn hearers(&self) -> Vec<Vec<Hearer>> {
        let directory = &self.node.topics.directory;
        let of_topic = |topic: &HandlersTopic| {
            // The publishes of a topic without an audience fail once they are outputs.
            let audience = directory.audience(&topic.name, &topic.types).unwrap_or_default();
            let members = audience.members.iter().filter(|it| it.is_on_device());
            members.filter_map(|it| self.hearer(topic, it.grains()?)).collect()
        };
        directory.handlers_topics.iter().map(of_topic).collect()
    }

    fn hearer(&self, topic: &HandlersTopic, grains: &Grains) -> Option<Hearer> {
        let place =
            self.node.catalog.at(&topic.form.address_for(grains)).map(|method| &method.place);
        let (method, hearing) = match (place, &grains.reach) {
            (Some(Place::Resident { number, .. }), Reach::Keyed) => (*number, Hearing::Keyed),
            (Some(Place::Resident { number, .. }), Reach::All) => (*number, Hearing::All),
            (Some(Place::Resident { number, grain, .. }), Reach::One(key))
                if key.len() == grain.key.size =>
            {
                (*number, Hearing::One(key.clone()))
            }
            _ => {
                warpgrain_bridge::throttled!(
                    warn,
                    "steps pass over `{}` as a subscriber of `{}`: this program has no such method",
                    grains.address,
                    topic.name
                );
                return None;
            }
        };
        Some(Hearer { method, hearing })
    }
}

fn given_up() -> CallErrorKind {
    unreachable("a node has given the step up")
}
