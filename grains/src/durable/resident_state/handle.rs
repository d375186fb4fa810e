//! The silo's end of the checkpointer.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use warpgrain_bridge::resident::{self, Durability, Runtime};
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};

use super::archive::Archive;
use super::checkpointer::{Checkpointer, Reply, Request, Status};
use super::limits::{LONGEST_TAG, WAITING_REQUESTS};
use super::steps::CurrentName;
use super::{Health, Policy, Saves};
use crate::durable::outbox::Outbox;
use crate::envelope::Kind;
use crate::error::{CheckpointError, StartError};
use crate::store::StoreError;

pub(crate) struct Checkpoints {
    pub policy: Policy,
    pub(super) runtime: Runtime,
    pub(super) status: Arc<Mutex<Status>>,

    /// Set once the grains are restored. A silo that did not get so far must store nothing.
    requests: OnceLock<mpsc::Sender<Request>>,
}

impl Checkpoints {
    pub fn new(policy: Policy, runtime: Runtime) -> Self {
        let status = Arc::new(Mutex::new(Status { paused: policy.paused, ..Status::default() }));
        Self { policy, runtime, status, requests: OnceLock::new() }
    }

    /// Restores the stored grains, and keeps storing them until [`stop`](Self::stop).
    pub async fn start(
        &self,
        outbox: &Arc<Outbox>,
        current_name: CurrentName,
    ) -> Result<(), StartError> {
        let fall_back = self.policy.fall_back;

        let schemas: Vec<_> = self.policy.stored().cloned().collect();
        let needs_store = !schemas.is_empty();
        #[cfg(feature = "cluster")]
        let needs_store = needs_store || self.policy.in_cluster;
        let store = outbox.store().ok().filter(|_| needs_store);
        // Stored messages must all have their places before any turn runs.
        let has_both = outbox.has_store() && !self.runtime.program().grains.is_empty();
        let _still = if has_both { Some(self.hold_still().await) } else { None };
        if store.is_none() && !fall_back {
            let own = outbox.clone();
            return Ok(outbox.clock.run(async move { own.open_all(Kind::Resident).await }).await?);
        }
        let mut checkpointer = Checkpointer::new(self, outbox, current_name);
        let (started, restored) = oneshot::channel();
        let keep = async move || {
            let restored = async {
                #[cfg(feature = "cluster")]
                if checkpointer.in_cluster {
                    checkpointer.archive = store.map(|store| Archive::vacant(store, schemas));
                    return Ok(());
                }
                if let Some(store) = store {
                    checkpointer.archive = Some(Archive::open(store, schemas).await?);
                }
                checkpointer.restore().await
            };
            if let Err(error) = restored.await {
                drop(checkpointer);
                return drop(started.send(Err(error)));
            }
            let (requests, queue) = mpsc::channel(WAITING_REQUESTS);
            // If nobody waits any more, this closes the queue, and the checkpointer stores nothing.
            if started.send(Ok(requests)).is_ok() {
                checkpointer.run(queue).await;
            }
        };
        // Encoding a checkpoint takes a while, and must hold up neither grains nor deadlines.
        let thread = std::thread::Builder::new().name("warpgrain-checkpointer".into());
        let clock = outbox.clock.clone();
        thread.spawn(move || clock.runtime().block_on(keep())).map_err(StartError::Threads)?;
        let requests = restored.await.unwrap_or_else(|_| Err(gone()))?;
        self.requests.get_or_init(|| requests);
        Ok(())
    }

    pub async fn save(&self, tag: Option<Vec<u8>>) -> Result<(), CheckpointError> {
        match (&tag, self.policy.period) {
            _ if self.policy.stored().next().is_none() => Err(CheckpointError::NothingStored),
            (Some(_), Some(_)) => Err(CheckpointError::Untagged),
            (None, None) => Err(CheckpointError::Tagged),
            (Some(tag), _) if tag.len() > LONGEST_TAG => {
                Err(StoreError::TooLarge { what: "tag", size: tag.len(), limit: LONGEST_TAG }
                    .into())
            }
            _ => self.ask(|reply| Request::Save { tag, reply }).await,
        }
    }

    /// Waits until the store has all that has happened, if some type is `wanted`. All who ask at
    /// once share a checkpoint. A silo with tags takes none.
    pub async fn catch_up(
        &self,
        wanted: impl Fn(Durability, GrainType) -> bool,
    ) -> Result<(), CallErrorKind> {
        let stores = self.policy.period.is_some() && self.requests.get().is_some();
        match stores && self.policy.types.iter().any(|(how, schema)| wanted(*how, schema.grain)) {
            true => self.runtime.until_stored().await,
            false => Ok(()),
        }
    }

    /// Stores the last state of a runtime that has drained.
    pub async fn stop(&self) -> Result<(), CheckpointError> {
        if self.requests.get().is_none() {
            return Ok(());
        }

        self.ask(Request::Stop).await
    }

    pub(super) async fn ask(
        &self,
        request: impl FnOnce(Reply) -> Request,
    ) -> Result<(), CheckpointError> {
        let (reply, replied) = oneshot::channel();
        self.requests.get().ok_or_else(gone)?.send(request(reply)).await.map_err(|_| gone())?;
        replied.await.unwrap_or_else(|_| Err(gone()))
    }

    /// The runtime, unless it has lost its grains and not got them back.
    pub fn runtime(&self, target: &str) -> Result<&Runtime, CallError> {
        match self.status.lock().down() {
            Some(kind) => Err(CallError::new(kind, Outcome::DidNotRun, target)),
            None => Ok(&self.runtime),
        }
    }

    /// Whether any resident type is stored.
    pub fn stores(&self) -> bool {
        self.policy.stored().next().is_some()
    }

    pub fn is_tagged(&self) -> bool {
        self.policy.period.is_none()
    }

    pub fn falls_back(&self) -> bool {
        self.policy.fall_back
    }

    pub fn tag(&self) -> Option<Vec<u8>> {
        self.status.lock().tag.clone()
    }

    /// The epoch that a lone silo's resident grains are stored under.
    pub fn epoch(&self) -> Option<crate::store::Epoch> {
        self.status.lock().epoch
    }

    pub fn saves(&self) -> Saves {
        self.status.lock().saves
    }

    pub fn is_paused(&self) -> bool {
        self.status.lock().paused
    }

    pub async fn pause(&self) {
        self.status.lock().paused = true;
        self.runtime.pause().await;
    }

    pub fn resume(&self) {
        let mut status = self.status.lock();
        status.paused = false;
        status.resume(&self.runtime);
    }

    /// Keeps turns from running, until the guard is dropped.
    pub async fn hold_still(&self) -> Still {
        self.status.lock().holds += 1;
        let still = Still { status: self.status.clone(), runtime: self.runtime.clone() };
        self.runtime.pause().await;
        still
    }

    pub fn health(&self) -> Health {
        let status = self.status.lock();
        match (self.runtime.health(), status.lost.clone(), status.unsaved.clone()) {
            (_, Some((kind, false)), _) | (resident::Health::Failed(kind), ..) => {
                Health::Failed(kind)
            }
            (_, _, Some(kind)) => Health::Unsaved(kind),
            (_, Some((kind, true)), _) => Health::OnCpu(kind),
            _ => Health::Healthy,
        }
    }
}

fn gone() -> CheckpointError {
    CheckpointError::of_runtime(CallErrorKind::ShutDown)
}

pub(crate) struct Still {
    status: Arc<Mutex<Status>>,
    runtime: Runtime,
}

impl Drop for Still {
    fn drop(&mut self) {
        let mut status = self.status.lock();
        status.holds -= 1;
        status.resume(&self.runtime);
    }
}
