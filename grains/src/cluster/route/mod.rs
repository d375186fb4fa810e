//! Takes each message to the node that serves its shard, once and in order.
//!
//! For each shard a node has one *way*: to its own grains, or through the link of a peer that has
//! said that it serves the shard. A message that finds no open way is *held*, in the order of
//! sending. When a peer refuses a message, it refuses all later ones of that shard too. The way is
//! then closed, and the peer is asked about the shard; its answer comes after every refusal, so by
//! then all that did not run is held, and can go on in order. Only what was refused is sent again.
//!
//! Messages are sent and admitted under the read lock of [`Routes`]. Whatever opens a way takes the
//! write lock, and sends what is held before it lets go, so no new message overtakes a held one.

mod dispatch;
mod link;
mod op;
mod remarks;
mod ways;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

pub use link::Link;
pub use op::{Op, Room, Slice};
pub use ways::Parting;

use super::membership::{NodeId, SHARDS, View};
use crate::envelope::Kind;
use crate::host::{Places, Term};

pub struct Routes {
    pub view: Arc<View>,
    /// This node's hold on each shard whose grains it has in memory.
    pub terms: Vec<Option<Arc<Term>>>,
    /// Whether each shard takes messages here.
    pub open: Vec<bool>,

    /// Whether the node is on its way out, and then whether it has stopped.
    pub leaving: bool,
    pub stopped: bool,
    /// The shards that it takes although it leaves, since it has messages for them and all other nodes
    /// leave too. None once its grains are about to stop.
    pub rescued: Option<Vec<bool>>,
    ways: Vec<Way>,
    links: HashMap<NodeId, Arc<Link>>,
    /// Why each peer that has no link has none.
    troubles: HashMap<NodeId, String>,
}

#[derive(Clone)]
enum Way {
    /// Nothing of this shard is on a link, so it may go to this node's grains whenever they are open.
    Here,
    To(Arc<Link>),
    /// The link's answer is awaited.
    Asking(Arc<Link>),
}

impl Routes {
    pub fn new(view: Arc<View>) -> Self {
        Self {
            view,
            terms: vec![None; SHARDS],
            open: vec![false; SHARDS],

            leaving: false,
            stopped: false,
            rescued: Some(vec![false; SHARDS]),
            ways: vec![Way::Here; SHARDS],
            links: HashMap::new(),
            troubles: HashMap::new(),
        }
    }

    pub fn has_lease(&self) -> bool {
        self.view.has_lease(Instant::now())
    }

    /// Tells which shards take messages on this node now.
    #[inline]
    pub fn serving(&self) -> impl Fn(usize) -> bool + use<'_> {
        let has_lease = self.has_lease();
        move |shard| has_lease && self.open[shard]
    }

    /// Whether every message of this node's own may go straight to its device.
    pub fn has_all_residents(&self) -> bool {
        let is_here = |shard: usize| matches!(self.ways[shard], Way::Here) && self.open[shard];
        self.has_lease() && Kind::Resident.shards().all(|it| is_here(it) && !self.has_forgotten(it))
    }

    /// For each shard, the node that a message would go to at once.
    pub fn owners(&self) -> Vec<Option<NodeId>> {
        let serves = self.serving();
        let owner = |(shard, way): (usize, &Way)| match way {
            Way::Here => self.view.me.filter(|_| serves(shard)),
            Way::To(link) => Some(link.peer),
            Way::Asking(_) => None,
        };
        self.ways.iter().enumerate().map(owner).collect()
    }

    pub fn link(&self, peer: NodeId) -> Option<&Arc<Link>> {
        self.links.get(&peer)
    }

    pub fn is_rescued(&self, shard: usize) -> bool {
        self.rescued.as_ref().is_some_and(|rescued| rescued[shard])
    }
}

impl Places for Routes {
    fn node(&self) -> Option<NodeId> {
        self.view.me
    }

    fn is_leaving(&self) -> bool {
        self.leaving
    }

    fn term(&self, shard: usize) -> Option<&Arc<Term>> {
        self.terms[shard].as_ref()
    }

    fn is_here(&self, shard: usize) -> bool {
        matches!(self.ways[shard], Way::Here) && self.serving()(shard)
    }
}
