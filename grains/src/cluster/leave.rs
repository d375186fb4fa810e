//! How a node leaves: it hands its shards over, says goodbye on each link, and ends its lease.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::limits::COURTESY;
use super::wire::Kind;
use super::{Node, until};

impl Node {
    /// Waits until the other nodes have all shards that they can take, or `grace` has passed.
    pub async fn hand_over(self: &Arc<Self>, grace: Duration) {
        self.routes.write().leaving = true;
        self.membership.begin_leave();
        let is_through = || {
            let routes = self.routes.read();
            let is_mine = |shard: usize| {
                routes.terms[shard].is_some() || routes.view.slots[shard].owner == routes.view.me
            };
            let is_through = |kind: Kind| !routes.has_heir(kind) || !kind.shards().any(is_mine);
            routes.view.me.is_none() || (is_through(Kind::Host) && is_through(Kind::Resident))
        };
        if !until(grace, is_through).await {
            tracing::warn!("this node stops before it has handed over all its shards");
        }
        let version = self.interests.withdraw_streams();
        until(grace.min(COURTESY), || self.interests.is_known(version, &[])).await;
    }

    /// For a silo whose grains have stopped and are stored.
    pub async fn leave(self: &Arc<Self>) {
        self.close_shards();
        self.closing.send_replace(true);
        _ = timeout(COURTESY, self.closing.closed()).await;
        self.membership.leave().await;
        self.halt();
    }

    /// Ends all tasks and links, and fails what is in flight. Nothing is written.
    fn halt(self: &Arc<Self>) {
        self.close_shards();
        let in_flight = self.reroute(|routes| routes.hang_up());
        in_flight.into_iter().for_each(|it| it.fail(CallErrorKind::ShutDown, Outcome::MayHaveRun));
        drop(self.threads.lock().take());
    }

    fn close_shards(&self) {
        let mut routes = self.routes.write();
        routes.leaving = true;
        routes.open.fill(false);
    }
}
