//! How a node leaves: it hands its shards over, says goodbye on each link, and ends its lease.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{sleep, timeout, timeout_at};
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::Services;
use super::limits::{COURTESY, DRAIN_TIMES, LEAVE_PAUSE};
use super::route::Routes;
use super::shards::Losses;
use crate::envelope::Kind;
use crate::time::after;

impl Routes {
    /// The shards of this node that another could take.
    fn to_hand_over(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let can_go = self.view.me.is_some() && self.view.has_heir(kind);
        kind.shards().filter(move |&shard| {
            can_go && (self.terms[shard].is_some() || self.view.slots[shard].owner == self.view.me)
        })
    }
}

impl Services {
    /// Waits until the other nodes have all shards that they can take, or `grace` has passed.
    pub async fn hand_over(&self, grace: Duration) {
        self.node.routes.write().leaving = true;
        *self.shards.losses.lock() = Losses::default();
        self.shards.is_giving_paused.store(true, SeqCst);
        self.node.membership.begin_leave();
        // Only a view from after that is sure to have the nodes that have just joined.
        let mut followed = self.node.followed.subscribe();
        let is_current =
            followed.wait_for(|()| self.node.id().is_none_or(|me| self.node.is_excused(me)));
        _ = timeout((grace / 4).min(COURTESY), is_current).await;
        if [Kind::Host, Kind::Resident]
            .iter()
            .any(|&kind| self.node.routes.read().view.has_heir(kind))
        {
            let looked_again = async {
                sleep(LEAVE_PAUSE).await;
                let mut followed = self.node.followed.subscribe();
                self.node.membership.refresh();
                _ = timeout(LEAVE_PAUSE, followed.changed()).await;
            };
            _ = timeout(grace / 4, looked_again).await;
        }
        self.shards.is_giving_paused.store(false, SeqCst);
        self.node.followed.send_replace(());
        if !self.until_handed_over(&[Kind::Host, Kind::Resident], grace).await {
            tracing::warn!("this node stops before it has handed over all its shards");
            // The silo is about to deactivate its grains, and their shards can go then.
            self.node.routes.read().terms.iter().flatten().for_each(|term| term.keep_all());
        }
        let version = self.announcements.withdraw_streams();
        _ = timeout(grace.min(COURTESY), self.announcements.clone().until_known(version)).await;
        self.kept_streams.end_all();
    }

    async fn until_handed_over(&self, kinds: &[Kind], patience: Duration) -> bool {
        // After a start that failed, the shards go with the lease.
        if !self.keeps_shards.load(SeqCst) {
            return true;
        }
        let mut followed = self.node.followed.subscribe();
        let has_any = |&kind: &Kind| self.node.routes.read().to_hand_over(kind).next().is_some();
        let through = async {
            while kinds.iter().any(has_any) {
                _ = followed.changed().await;
            }
        };
        timeout_at(after(patience).into(), through).await.is_ok()
    }

    /// For a silo whose grains have stopped and are stored.
    pub async fn leave(&self, grace: Duration) -> Losses {
        self.until_handed_over(&[Kind::Host], grace.min(*DRAIN_TIMES.end())).await;
        let mut losses = std::mem::take(&mut *self.shards.losses.lock());
        for kind in [Kind::Host, Kind::Resident] {
            let routes = self.node.routes.read();
            losses.shards +=
                routes.to_hand_over(kind).filter(|&it| routes.terms[it].is_some()).count();
        }
        self.close_shards();
        self.links.closing.send_replace(true);
        _ = timeout(COURTESY, self.links.closing.closed()).await;
        self.node.membership.leave().await;
        self.halt();
        losses
    }

    /// Ends all tasks and links, and fails what is in flight. Nothing is written.
    fn halt(&self) {
        self.close_shards();
        let in_flight = self.node.reroute(|routes| routes.hang_up());
        in_flight.into_iter().for_each(|it| it.fail(CallErrorKind::ShutDown, Outcome::MayHaveRun));
        drop(self.node.threads.lock().take());
    }

    fn close_shards(&self) {
        let mut routes = self.node.routes.write();
        routes.leaving = true;
        routes.open.fill(false);
    }
}
