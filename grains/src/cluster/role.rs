//! What the store's catalog needs to know of a cluster.

use std::sync::Arc;

use super::membership::Membership;
use super::{Cluster, Node, settings};
use crate::durable::catalog::{Catalog, Role};

/// Has the node check its types whenever it regains its lease.
pub fn follow_catalog(node: &Node, catalog: Arc<Catalog>) {
    let store = node.store.clone();
    node.membership.readmit_by(Box::new(move |id| {
        let (catalog, store) = (catalog.clone(), store.clone());
        Box::pin(async move {
            let Some(grain) = catalog.rejoin(&store, id).await? else { return Ok(true) };
            tracing::error!(
                "`{grain}` got another name, key or state while this node had no lease, so it \
                 has left the cluster; start it again with the new program"
            );
            Ok(false)
        })
    }));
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
