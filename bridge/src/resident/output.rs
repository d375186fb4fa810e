//! What leaves the runtime.

use std::time::Duration;

use futures::future::BoxFuture;
use warpgrain_kernels::shard::SHARDS;

use super::{Batch, Cause, Durability, Runtime};
use crate::{CallError, CallErrorKind};

/// Messages that leave the runtime.
#[derive(Debug)]
pub struct Output {
    /// The messages.
    pub batch: Batch,
    /// Of their senders.
    pub from: Durability,
    /// The first snapshot that has their turns.
    pub snapshot: u64,
    /// Whether they are recovered.
    pub recovered: bool,
    /// Why they are dead letters.
    pub failure: Option<CallError>,
    /// What `settle` waits for.
    pub cause: Cause,
    /// Their room.
    pub credit: Credit,
}

/// Room, which a drop gives back.
#[derive(Debug)]
pub struct Credit(());

/// Messages that enter the runtime.
#[derive(Debug)]
pub struct Injection {
    /// The messages.
    pub batches: Vec<Batch>,
    /// Comes back in a snapshot.
    pub receipt: Option<u64>,
    /// Whether they are recovered.
    pub recovered: bool,
    /// Of their senders.
    pub from: Durability,
    /// What `settle` waits for.
    pub cause: Cause,
}

/// How far an injection has come.
pub struct Injected {
    /// Nothing can overtake its messages.
    pub taken: BoxFuture<'static, Result<(), CallErrorKind>>,
    /// They have run.
    pub ran: BoxFuture<'static, Result<(), CallErrorKind>>,
}

#[doc(hidden)]
impl Runtime {
    pub async fn has_outputs(&self) {
        std::future::pending().await
    }

    pub fn take_outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    pub fn inject(&self, _injection: Injection) -> Injected {
        unimplemented!()
    }

    pub fn congest(&self, _on: bool) {}

    pub async fn own_shards(&self, _owned: [bool; SHARDS]) {}

    pub async fn lanes_drained(&self) {}

    pub async fn drained(&self, timeout: Duration) -> Result<(), CallErrorKind> {
        self.hub().run(super::settle::drain(self.hub().clone(), timeout)).await.flatten()
    }
}
