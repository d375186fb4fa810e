//! Holds a client's publishes while it may have missed a subscription.
//!
//! A subscription waits for all nodes, but not for a client whose link is down. So that client waits
//! instead, until it has heard from every node again.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures::FutureExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout_at};
use warpgrain_bridge::{CallErrorKind, Overload};

use super::Node;
use super::limits::{CALL_WEIGHT, MOST_IN_FLIGHT, TICK};
use super::route::Room;
use crate::time::Deadline;

pub struct HeldPublishes {
    node: Arc<Node>,
    weight: Arc<AtomicUsize>,
    /// Ends once the last has been sent, or has failed.
    last: Mutex<Option<oneshot::Receiver<()>>>,
}

type Report = Box<dyn FnOnce(CallErrorKind) + Send>;

/// Why a publish was not sent. It is reported unless its caller hears of it.
struct Refusal(CallErrorKind, Option<Report>);

impl Refusal {
    fn heard(mut self) -> CallErrorKind {
        self.1 = None;
        self.0.clone()
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        if let Some(report) = self.1.take() {
            report(self.0.clone());
        }
    }
}

impl HeldPublishes {
    pub fn new(node: &Arc<Node>) -> Self {
        Self { node: node.clone(), weight: Default::default(), last: Default::default() }
    }

    /// Whether a client's publish has to [wait](Self::hold_publish).
    pub fn holds_publishes(&self) -> bool {
        self.weight.load(SeqCst) > 0 || why_unsure(&self.node).is_some()
    }

    /// Runs `send` once the directory is whole, and the earlier ones have run. If it cannot, and nobody reads
    /// the error, `unheard` gets it.
    pub fn hold_publish<T, F>(
        &self,
        (bytes, deadline): (usize, Deadline),
        send: F,
        unheard: Report,
    ) -> impl Future<Output = Result<T, CallErrorKind>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T, CallErrorKind> + Send + 'static,
    {
        let (node, (outcome, heard)) = (self.node.clone(), oneshot::channel());
        let end = |sent: Result<T, _>| {
            drop(outcome.send(sent.map_err(|kind| Refusal(kind, Some(unheard)))))
        };
        let room = Room(self.weight.clone(), CALL_WEIGHT + bytes);
        if room.0.fetch_add(room.1, SeqCst) > MOST_IN_FLIGHT {
            end(Err(CallErrorKind::Overloaded(Overload::Waiting)));
        } else {
            let (done, next) = oneshot::channel();
            let before = OptionFuture::from(self.last.lock().replace(next)).shared();
            let cause = self.node.hosts.site.runtime.cause();
            self.node.tasks.spawn(async move {
                let is_due = before.clone().then(|_| until_sure(&node));
                let is_due = timeout_at(deadline.at.into(), is_due).await.map_err(|_| {
                    let why =
                        why_unsure(&node).unwrap_or_else(|| "earlier publishes wait".to_owned());
                    CallErrorKind::Unreachable(format!(
                        "not sent within {:?}: {why}",
                        deadline.allowed
                    ))
                });
                end(is_due.and_then(|()| send()));
                drop(cause);
                before.await;
                drop((room, done));
            });
        }
        heard.map(|outcome| outcome.map_err(|_| CallErrorKind::ShutDown)?.map_err(Refusal::heard))
    }
}

async fn until_sure(node: &Node) {
    while why_unsure(node).is_some() {
        sleep(TICK).await;
    }
}

/// What the directory may lack.
fn why_unsure(node: &Node) -> Option<String> {
    let routes = node.routes.read();
    let unlinked = routes.view.nodes.iter().find(|it| !it.leaving && routes.link(it.id).is_none());
    match unlinked.filter(|_| !routes.stopped) {
        Some(node) => Some(format!(
            "the node at {} may have new subscribers, and cannot be reached",
            node.profile.address
        )),
        None => node
            .outbox()
            .doubts_subscriptions()
            .then(|| "the stored subscriptions have not been read".to_owned()),
    }
}
