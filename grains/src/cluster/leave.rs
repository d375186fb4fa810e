//! How a node leaves: it hands its shards over, says goodbye on each link, and ends its lease.

use std::sync::Arc;
use std::time::Duration;

use std::sync::atomic::Ordering::SeqCst;
use tokio::time::{sleep, timeout, timeout_at};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::limits::{COURTESY, DRAIN_TIMES, LEAVE_PAUSE};
use super::route::Routes;
use super::{Node, Term};
use crate::ShutdownError;
use crate::envelope::Kind;
use crate::host::after;

/// What a node has lost since it began to leave. The fields are those of [`ShutdownError::Lost`].
#[derive(Default, PartialEq)]
pub(crate) struct Losses {
    pub shards: usize,
    pub grains: usize,
    pub messages: usize,
}

impl Losses {
    /// Fails if anything was lost. The silo has itself `cut_off` so many grains.
    pub fn check(self, cut_off: usize) -> Result<(), ShutdownError> {
        if self == Self::default() {
            return Ok(());
        }
        let Self { shards, grains, messages } = self;
        Err(ShutdownError::Lost { shards, grains, cut_off, messages })
    }
}

impl Routes {
    /// The shards of this node that another could take.
    fn to_hand_over(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let can_go = self.view.me.is_some() && self.view.has_heir(kind);
        kind.shards().filter(move |&shard| {
            can_go && (self.terms[shard].is_some() || self.view.slots[shard].owner == self.view.me)
        })
    }
}

impl Node {
    /// Waits until the other nodes have all shards that they can take, or `grace` has passed.
    pub async fn hand_over(self: &Arc<Self>, grace: Duration) {
        self.routes.write().leaving = true;
        *self.losses.lock() = Losses::default();
        self.is_giving_paused.store(true, SeqCst);
        self.membership.begin_leave();
        // Only a view from after that is sure to have the nodes that have just joined.
        let mut followed = self.followed.subscribe();
        let is_current =
            followed.wait_for(|()| self.view().me.is_none_or(|me| self.is_excused(me)));
        _ = timeout((grace / 4).min(COURTESY), is_current).await;
        if [Kind::Host, Kind::Resident].iter().any(|&kind| self.routes.read().view.has_heir(kind)) {
            let looked_again = async {
                sleep(LEAVE_PAUSE).await;
                let mut followed = self.followed.subscribe();
                self.membership.refresh();
                _ = timeout(LEAVE_PAUSE, followed.changed()).await;
            };
            _ = timeout(grace / 4, looked_again).await;
        }
        self.is_giving_paused.store(false, SeqCst);
        self.followed.send_replace(());
        if !self.until_handed_over(&[Kind::Host, Kind::Resident], grace).await {
            tracing::warn!("this node stops before it has handed over all its shards");
            // The silo is about to deactivate its grains, and their shards can go then.
            self.routes.read().terms.iter().flatten().for_each(|term| term.keep_all());
        }
        _ = timeout(grace.min(COURTESY), self.clone().until_known(self.withdraw_streams())).await;
        self.client_streams.end_kept();
    }

    async fn until_handed_over(&self, kinds: &[Kind], patience: Duration) -> bool {
        let mut followed = self.followed.subscribe();
        let has_any = |&kind: &Kind| self.routes.read().to_hand_over(kind).next().is_some();
        let through = async {
            while kinds.iter().any(has_any) {
                _ = followed.changed().await;
            }
        };
        timeout_at(after(patience).into(), through).await.is_ok()
    }

    /// Counts and reports what did not go with a host shard. If its handoff records were `unwritten`, they
    /// had so many grains and one-way messages.
    pub(super) fn note_losses(&self, term: &Term, unwritten: Option<(usize, usize)>) {
        let (unmovable, (grains, messages)) =
            (term.take_unmovable(), unwritten.unwrap_or_default());
        {
            let mut losses = self.losses.lock();
            losses.shards += usize::from(unwritten.is_some());
            losses.grains += unmovable.len() + grains;
            losses.messages += messages;
        }
        let report = |kind, outcome, target: &str| {
            self.hosts.site.report(CallError::new(kind, outcome, target));
        };
        for (grain, why) in unmovable {
            let why = format!("its state cannot go to its next node, where it starts anew: {why}");
            report(CallErrorKind::CannotCross(why), Outcome::Ran, grain);
        }
        if grains + messages > 0 {
            let why = format!(
                "the lease ended during its move, so {grains} volatile grains and {messages} one-way \
                 messages may be lost"
            );
            report(
                CallErrorKind::Unreachable(why),
                Outcome::MayHaveRun,
                &format!("shard {}", term.shard()),
            );
        }
    }

    /// For a silo whose grains have stopped and are stored.
    pub async fn leave(self: &Arc<Self>, grace: Duration) -> Losses {
        self.until_handed_over(&[Kind::Host], grace.min(*DRAIN_TIMES.end())).await;
        let mut losses = std::mem::take(&mut *self.losses.lock());
        for kind in [Kind::Host, Kind::Resident] {
            let routes = self.routes.read();
            losses.shards +=
                routes.to_hand_over(kind).filter(|&it| routes.terms[it].is_some()).count();
        }
        self.close_shards();
        self.closing.send_replace(true);
        _ = timeout(COURTESY, self.closing.closed()).await;
        self.membership.leave().await;
        self.halt();
        losses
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
