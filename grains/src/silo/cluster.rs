//! A silo as a member of a cluster.

use super::{Silo, SiloBuilder};
use crate::cluster::{Cluster, Member, Services, follow_catalog, members};
use crate::envelope::Kind;
use crate::error::StartError;
use crate::topics::{Inlet, open_inlets};

impl SiloBuilder {
    /// Makes the silo a node or a client of a cluster, whose database is then its store.
    ///
    /// [`start`](Self::start) returns once it has joined, and its share of the grains comes to it
    /// soon after. [`Silo::shutdown`] hands them to the other nodes.
    pub fn cluster(mut self, cluster: Cluster) -> Self {
        self.cluster = Some(cluster);
        self
    }
}

impl Silo {
    /// The nodes of the cluster, as the database last told of them. Without a cluster there is none.
    pub fn members(&self) -> Vec<Member> {
        self.node().map(|node| members(&node.view())).unwrap_or_default()
    }

    /// Whether the silo takes calls and means to go on: it is not shutting down, and as a node of a
    /// cluster it has its lease.
    pub fn is_serving(&self) -> bool {
        self.hosts().is_serving() && self.node().is_none_or(|node| node.is_serving())
    }

    pub(super) async fn join(
        &self,
        cluster: Cluster,
        inlets: Vec<Inlet>,
        declared: Vec<crate::topics::Open>,
    ) -> Result<(), StartError> {
        self.start_residents().await?;
        let services = Services::join(self, cluster).await?;
        let node = &services.node;

        follow_catalog(node, self.catalog().clone());
        self.open_catalog(node.id()).await?;
        open_inlets(self, inlets)?;
        let (is_node, outbox) = (node.is_node(), self.outbox().clone());
        let catalog = self.catalog().clone();
        let recall = async move {
            if is_node {
                let renamed = |name: &str| catalog.current_name(Kind::Resident, name);
                super::start::refuse_misfit(outbox.upgrade(renamed).await?)?;
            }
            Ok::<_, StartError>(outbox.recount_dead().await?)
        };
        self.hosts().site.clock.run(recall).await?;
        services.connect().await;
        let outbox = self.outbox().clone();
        self.hosts().site.clock.run(async move { outbox.recall_subscriptions().await }).await?;
        crate::topics::open_declared(self, declared).await?;
        services.start().await;
        Ok(())
    }
}
