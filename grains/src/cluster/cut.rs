//! Keeps the work that a cluster's `settle` waits for apart from later work, on one node.
//!
//! A runtime has two generations of work. While a node holds a *cut*, the older one is what the `settle`
//! waits for. What the newer one sends or stores for other nodes bears the cut's id, and stays newer there.
//! All else that turns send to this node joins the older one.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use warpgrain_bridge::resident::{Cause, Settling};

use crate::cluster::limits::CUT_LIFE;
use crate::host::Site;
use crate::time::Deadline;

/// Tasks keep the cut alive, so it ends by itself if its `settle` has gone.
pub struct Cuts {
    current: RwLock<Weak<Cut>>,
    site: Arc<Site>,
    tasks: Handle,
    /// A cut ends once the silo admits nothing from outside.
    winding_down: watch::Receiver<bool>,
}

pub struct Cut {
    /// Of 31 bits, and never 0.
    id: u32,
    pub settling: Settling,
    has_ended: watch::Sender<bool>,
}

impl Cuts {
    pub fn new(site: Arc<Site>, tasks: Handle, winding_down: watch::Receiver<bool>) -> Self {
        Self { current: RwLock::default(), site, tasks, winding_down }
    }

    pub(super) fn get(&self, id: u32) -> Option<Arc<Cut>> {
        self.current.read().upgrade().filter(|cut| cut.id == id)
    }

    /// Makes the cut once no other `settle` has the runtime, or keeps it longer.
    pub async fn begin(&self, id: u32, deadline: Deadline) {
        let left = deadline.left();
        if let Some(cut) = self.get(id) {
            self.keep(cut);
        } else if let Ok(settling) = self.site.runtime.begin_settling(left).await {
            let cut = Arc::new(Cut { id, settling, has_ended: watch::Sender::new(false) });
            *self.current.write() = Arc::downgrade(&cut);
            self.keep(cut);
        }
    }

    pub fn end(&self, id: u32) {
        self.get(id).inspect(|cut| _ = cut.has_ended.send_replace(true));
    }

    pub(super) fn keep(&self, cut: Arc<Cut>) {
        let (mut has_ended, mut winding_down) =
            (cut.has_ended.subscribe(), self.winding_down.clone());
        self.tasks.spawn(async move {
            tokio::select! {
                _ = timeout(CUT_LIFE, has_ended.wait_for(|it| *it)) => {}
                _ = winding_down.wait_for(|it| *it) => {}
            }
            drop(cut);
        });
    }

    /// The id of the cut after which this work began, or else 0.
    pub fn cut_before(&self, cause: &Cause) -> u32 {
        let cut = self.current.read().upgrade();
        cut.filter(|cut| !cut.settling.waits_for(cause)).map_or(0, |cut| cut.id)
    }

    /// The cause of what another node's turn has sent `after` a cut.
    pub fn cause_from_afar(&self, after: u32) -> Cause {
        match self.current.read().upgrade().filter(|cut| cut.id != after) {
            Some(cut) => cut.settling.cause(),
            None => self.site.runtime.cause(),
        }
    }
}
