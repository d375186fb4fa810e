//! What the store's catalog needs to know of a cluster.

use std::sync::Arc;

use super::membership::Membership;
use super::{Cluster, Node, settings};
use crate::catalog::Role;

impl Node {
    /// None for a client.
    pub fn id(&self) -> Option<u64> {
        self.view().me
    }
}

impl Cluster {
    pub(crate) fn role_in_catalog(&self) -> Role {
        if matches!(self.role, Some(settings::Role::Client)) {
            return Role::Client;
        }
        let (store, lease) = (self.store.clone(), self.lease);
        Role::Node(Arc::new(move || {
            let watching = Membership::watch(store.clone(), lease);
            Box::pin(async move {
                let view = watching.await?.view();
                Ok(Vec::from_iter(view.borrow().nodes.iter().map(|node| node.id)))
            })
        }))
    }
}
