//! Takes a batch of messages to its grains and queues, and gathers their outcomes.
//!
//! A lone silo has every shard, so it serves all of a batch itself. A node first sends each message to
//! its shard's owner, which serves it in the same way. Keys, arguments and replies lie in flat runs
//! of bytes, so a bulk call is copied and not encoded.

mod batch;
mod callee;
mod calls;
mod everyone;
mod lookup;
#[cfg(feature = "cluster")]
mod nodes;
mod outcomes;
mod queues;

use std::sync::Arc;

pub use batch::{Batch, Run, Terms};
#[cfg(feature = "cluster")]
pub use callee::Chore;
pub use callee::{Callee, Verb};
use dashmap::DashMap;
pub use everyone::Each;
#[cfg(feature = "cluster")]
pub use everyone::places_of_shards;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
#[cfg(feature = "cluster")]
pub use lookup::unregistered;
#[cfg(feature = "cluster")]
pub use nodes::Nodes;
pub use outcomes::{Gathered, Outcomes, garbled, load};
use parking_lot::Mutex;
pub use queues::{Bell, Level, Queue};
use tokio::sync::{oneshot, watch};
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Cause, Sender};

use crate::durable::outbox::Receivers;
use crate::host::Hosts;
use crate::time::Deadline;

pub struct Router {
    pub hosts: Arc<Hosts>,
    /// For this silo's own messages to its device, which keeps them in order.
    pub sender: Sender,
    /// Those of this silo's subscribers, by their numbers.
    pub queues: DashMap<u64, Queue>,
    /// Those of the named streams whose grains are in memory, by their keys.
    levels: Arc<DashMap<Vec<u8>, watch::Sender<Level>>>,
    /// Ends once the last message to all grains of a type is in their queues.
    last_broadcast: Mutex<Option<oneshot::Receiver<()>>>,
    #[cfg(feature = "cluster")]
    pub nodes: std::sync::OnceLock<std::sync::Weak<dyn Nodes>>,
}

/// What stands behind a batch.
#[derive(Clone)]
pub struct Source {
    pub deadline: Deadline,
    /// What `settle` waits for until every message has its outcome.
    pub cause: Option<Cause>,
    /// Whether a turn sent it.
    pub from_turn: bool,
    /// The way into this silo's device that its sender's other messages take, if it has one.
    pub sender: Option<Sender>,
}

impl Source {
    pub fn of_turn(deadline: Deadline, cause: Cause) -> Self {
        Self { deadline, cause: Some(cause), from_turn: true, sender: None }
    }

    /// For what no `settle` waits for.
    pub fn aside(deadline: Deadline) -> Self {
        Self { deadline, cause: None, from_turn: false, sender: None }
    }
}

/// The terms on which a batch is served.
pub struct Admission<'a> {
    /// A node's, which cannot change meanwhile.
    #[cfg(feature = "cluster")]
    pub routes: Option<&'a (dyn crate::host::Places + 'static)>,
    pub deadline: Deadline,
    /// The one that all earlier messages from the same place went through.
    pub sender: &'a Sender,
    pub cause: Option<Cause>,
}

/// An outcome for each message.
pub type Served = BoxFuture<'static, Outcomes>;

impl Router {
    pub fn new(hosts: Arc<Hosts>) -> Arc<Self> {
        let (queues, levels, last_broadcast) = Default::default();
        Arc::new(Self {
            sender: hosts.site.runtime.sender(),
            hosts,
            queues,
            levels,
            last_broadcast,
            #[cfg(feature = "cluster")]
            nodes: Default::default(),
        })
    }

    pub fn receivers(&self) -> &Receivers {
        &self.hosts.site.outbox.receivers
    }

    #[cfg(feature = "cluster")]
    fn nodes(&self) -> Option<Arc<dyn Nodes>> {
        self.nodes.get()?.upgrade()
    }

    /// Whether the silo is in no cluster.
    #[inline]
    pub fn is_alone(&self) -> bool {
        #[cfg(feature = "cluster")]
        if self.hosts.node.get().is_some() {
            return false;
        }
        true
    }

    /// Sends a batch at once.
    pub fn send(self: &Arc<Self>, batch: Batch, source: Source) -> BoxFuture<'static, Gathered> {
        #[cfg(feature = "cluster")]
        if let Some(nodes) = self.nodes() {
            return nodes.send(batch, source);
        }
        let Source { deadline, cause, sender, .. } = source;
        let admission = Admission {
            #[cfg(feature = "cluster")]
            routes: None,
            deadline,
            sender: sender.as_ref().unwrap_or(&self.sender),
            cause,
        };
        let total = batch.len();
        self.serve(&batch, &admission).map(move |outcomes| Gathered::whole(total, outcomes)).boxed()
    }

    /// Admits all of a batch at once, in order. Each of its shards must be served here.
    pub fn serve(self: &Arc<Self>, batch: &Batch, admission: &Admission<'_>) -> Served {
        let serve = |run: Run<'_>| {
            let refuse = |error| ready(Outcomes::failed(run.messages.len(), error)).boxed();
            self.serve_run(&run, admission).unwrap_or_else(refuse)
        };
        let mut runs: Vec<_> = batch.runs().map(serve).collect();
        if runs.len() == 1 {
            return runs.remove(0);
        }
        Box::pin(async move {
            let mut outcomes = Outcomes::default();
            for run in runs {
                outcomes.append(run.await);
            }
            outcomes
        })
    }

    fn serve_run(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let Admission { deadline, sender, cause, .. } = admission;
        #[cfg(feature = "cluster")]
        admission.routes.map_or(Ok(()), |routes| routes.check_states(run, self.receivers()))?;
        match run.callee.verb {
            Verb::Call => self.call(run, *deadline, sender, cause.as_ref()),
            Verb::Accept => self.accept(run, cause.as_ref()),
            Verb::CallAll => Ok(self.call_everyone(run, admission)),
            Verb::Queue { number, .. } => self.enqueue(number, run, admission),
            Verb::Hold => self.hold(run, admission),
            Verb::Reach => {
                Ok(Box::pin(futures::future::ready(run.iter().map(|_| Ok(Vec::new())).collect())))
            }
            Verb::Release { .. } => self.release(run),
            Verb::Watch | Verb::Room { .. } => Ok(self.watch(run, *deadline)),
            #[cfg(feature = "cluster")]
            _ => self.nodes().ok_or_else(garbled)?.run_errand(run, admission),
        }
    }
}
