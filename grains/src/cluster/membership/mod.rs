//! Who is in the cluster, and who owns which shard.
//!
//! A node has one lease, on the database's clock, which covers all of its shards. Taking a shard
//! raises the epoch that commits are checked against. `tenure` and `placement` decide, `ledger`
//! asks the database, and this file runs the rounds, on the store's threads.

mod ledger;
pub(super) mod limits;
#[cfg(test)]
pub(super) mod model;
mod placement;
pub(super) mod tenure;
#[cfg(test)]
mod tests;
mod view;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use ledger::Ledger;
use limits::{BUSY_PAUSE, DEFAULT_LEASE, LEASES, SHORTEST_PAUSE, Timing};
use parking_lot::Mutex;
use tenure::Tenure;
use tokio::sync::{Notify, watch};
pub use view::*;

use crate::store::postgres::Task;
use crate::store::{Epoch, PostgresStore, StoreError};

/// A node's or a client's part in a cluster. Dropping it writes nothing, like a crash.
pub struct Membership {
    rounds: Arc<Rounds>,
    task: Mutex<Option<Task<()>>>,
    /// Keeps the threads that the task runs on.
    _store: PostgresStore,
}

/// Says whether a node may serve again, before it learns that it has regained its lease.
pub type Readmit =
    Box<dyn Fn(NodeId) -> BoxFuture<'static, Result<bool, StoreError>> + Send + Sync>;

struct Rounds {
    ledger: Ledger,
    readmit: OnceLock<Readmit>,
    tenure: Mutex<Tenure>,
    view: watch::Sender<Arc<View>>,
    wanted: Notify,
    ended: Notify,
}

impl Membership {
    /// Returns once the node has a lease. Its shards come with the next rounds.
    pub async fn join(
        store: PostgresStore,
        profile: Profile,
        lease: Option<Duration>,
    ) -> Result<Self, StoreError> {
        Self::start(store, Some(profile), lease).await
    }

    /// For a client, which only reads.
    pub async fn watch(store: PostgresStore, lease: Option<Duration>) -> Result<Self, StoreError> {
        Self::start(store, None, lease).await
    }

    async fn start(
        store: PostgresStore,
        profile: Option<Profile>,
        lease: Option<Duration>,
    ) -> Result<Self, StoreError> {
        let timing = Timing { lease: lease.unwrap_or(DEFAULT_LEASE) };
        if !LEASES.contains(&timing.lease) {
            let why = format!("a lease of {:?} is not within {LEASES:?}", timing.lease);
            return Err(StoreError::Misconfigured(why));
        }
        let ledger = Ledger::new(&store, timing);
        let first = async move {
            let node = match profile {
                Some(profile) => Some(Node { id: ledger.new_id().await?, profile, leaving: false }),
                None => None,
            };
            let tenure = Mutex::new(Tenure::new(node, timing));
            let (view, pause) = round(&ledger, &tenure).await?;
            let (view, (readmit, wanted, ended)) = (watch::Sender::new(view), Default::default());
            Ok((Arc::new(Rounds { ledger, readmit, tenure, view, wanted, ended }), pause))
        };
        let (rounds, pause) = store.threads().run(first, StoreError::Unavailable).await?;
        let task = store.threads().spawn(rounds.clone().run(pause));
        Ok(Self { rounds, task: Mutex::new(Some(task)), _store: store })
    }

    /// Changes after each round that the database answers.
    pub fn view(&self) -> watch::Receiver<Arc<View>> {
        self.rounds.view.subscribe()
    }

    pub fn readmit_by(&self, readmit: Readmit) {
        _ = self.rounds.readmit.set(readmit);
    }

    /// Asks for a round soon.
    pub fn refresh(&self) {
        self.rounds.wanted.notify_one();
    }

    /// Frees shards that are stored and stopped. An epoch that is over is passed by.
    pub fn release(&self, epochs: &[Epoch]) {
        self.rounds.tenure.lock().release(epochs);
        self.refresh();
    }

    /// For a node that leaves: takes these shards, if they still have no owner.
    pub fn rescue(&self, shards: Vec<usize>) {
        self.rounds.tenure.lock().rescue = shards;
        self.refresh();
    }

    pub fn set_resident_weight(&self, weight: u32) {
        self.change(|node| node.profile.resident_weight = weight);
    }

    /// From the next round on, the node takes no shard, and is to give up all that it has.
    pub fn begin_leave(&self) {
        self.change(|node| node.leaving = true);
    }

    /// Ends the lease now, and frees the shards that are left. If the database does not answer,
    /// the lease runs out by itself.
    pub async fn leave(&self) {
        self.rounds.ended.notify_one();
        let task = self.task.lock().take();
        if let Some(task) = task {
            _ = task.await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut Node)) {
        if let Some(node) = &mut self.rounds.tenure.lock().node {
            change(node);
        }
        self.refresh();
    }
}

/// Gives the view, and the pause before the next round.
async fn round(
    ledger: &Ledger,
    tenure: &Mutex<Tenure>,
) -> Result<(Arc<View>, Duration), StoreError> {
    let (request, sent) = (tenure.lock().request(), Instant::now());
    let roll = ledger.round(request).await?;
    let (view, pause) = tenure.lock().answered(roll, sent, Instant::now());
    Ok((Arc::new(view), pause))
}

impl Rounds {
    async fn run(self: Arc<Self>, mut pause: Duration) {
        let mut failing = false;
        loop {
            let paused = async {
                tokio::time::sleep(SHORTEST_PAUSE).await;
                let rest = pause.saturating_sub(SHORTEST_PAUSE);
                _ = tokio::time::timeout(rest, self.wanted.notified()).await;
            };
            // A round is not cut short, lest it arrive after the node's removal and undo it.
            tokio::select! {
                biased;
                () = self.ended.notified() => return self.end().await,
                () = paused => {}
            }
            let mut answer = round(&self.ledger, &self.tenure).await;
            let View { me, serve_until, .. } = **self.view.borrow();
            let has_regained = answer.is_ok() && serve_until.is_some_and(|it| it <= Instant::now());
            if let (true, Some(me), Some(readmit)) = (has_regained, me, self.readmit.get()) {
                match readmit(me).await {
                    Ok(true) => {}
                    Ok(false) => {
                        let (nodes, slots) = (Vec::new(), vec![Slot::default(); SHARDS]);
                        self.view.send_replace(Arc::new(View {
                            me: Some(me),
                            serve_until,
                            nodes,
                            slots,
                        }));
                        return self.end().await;
                    }
                    Err(error) => answer = Err(error),
                }
            }
            match (&answer, std::mem::replace(&mut failing, answer.is_err())) {
                (Err(error), false) => tracing::warn!(%error, "the cluster's database is lost"),
                (Ok(_), true) => tracing::warn!("the cluster's database is back"),
                _ => {}
            }
            pause = answer.map_or(BUSY_PAUSE, |(view, pause)| {
                self.view.send_replace(view);
                pause
            });
        }
    }

    async fn end(&self) {
        self.view.send_modify(|view| Arc::make_mut(view).serve_until = None);
        let Some(me) = self.view.borrow().me else { return };
        if let Err(error) = self.ledger.remove(me).await {
            tracing::warn!(%error, "the node's lease is left to run out");
        }
    }
}
