//! Where a silo's calls enter the cluster, and become batches.

mod hosts;
mod residents;
mod scan;

mod states;

use std::sync::Arc;

use super::Node;
use crate::router::{Batch, Gathered, Source};
use crate::silo::Silo;

/// The cluster as one call sees it: with its deadline, and the turn that makes it.
#[derive(Clone)]
pub(crate) struct Via {
    pub node: Arc<Node>,
    source: Source,
}

impl Silo {
    /// The way for a message that is sent now, if the silo is in a cluster.
    #[inline]
    pub(crate) fn via(&self) -> Option<Via> {
        self.node().map(|node| Via::new(self, node))
    }
}

impl Via {
    pub fn new(silo: &Silo, node: &Arc<Node>) -> Self {
        Self { node: node.clone(), source: silo.source() }
    }

    fn send(&self, batch: Batch) -> impl Future<Output = Gathered> + Send + use<> {
        self.node.send(batch, self.source.clone())
    }
}
