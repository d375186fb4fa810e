//! The post: how a cluster takes messages to stored resident grains, through its store.
//!
//! The commit that stores a turn also writes its messages, in bags for their shards. A shard's node
//! runs a bag between two cuts, and the commit of the second removes it. So whichever node dies, a
//! message is unsent, in the store or applied, and never two of these. Bags are run in the order of
//! their commits, which keeps each sender's order even if it moves.

mod addresses;
mod opening;
mod packing;

use std::sync::atomic::AtomicU64;
use std::sync::{OnceLock, Weak};

pub use opening::{Opened, Roll};
pub use packing::Packing;
use tokio::sync::Mutex;
use warpgrain_bridge::resident::{Export, InFlight, Runtime};

use super::format::POST;
use super::limits::SCAN_RECORDS;
use super::{CheckpointError, Policy};
use crate::store::{Commit, Timed};
use addresses::Addresses;

pub struct Post {
    addresses: Addresses,
    next_bag: AtomicU64,
    /// The keys of the bags that have run since the last cut. Whoever runs bags, takes a cut or
    /// pauses the grains has the lock.
    pub delivered: Mutex<Vec<Vec<u8>>>,
    pub courier: OnceLock<Weak<dyn Courier>>,
}

/// The node, as the keeper sees it.
pub trait Courier: Send + Sync {
    /// The writes that post what the turns of one cut have sent.
    fn pack(&self, post: &Post, sent: Vec<Export>) -> Commit;

    /// All that was packed is in the store, or else never will be.
    fn conclude(&self);
}

impl Post {
    pub(super) fn new(policy: &Policy, runtime: &Runtime) -> Self {
        let (next_bag, delivered, courier) = Default::default();
        Self { addresses: Addresses::new(policy, runtime.program()), next_bag, delivered, courier }
    }

    pub(super) fn pack(&self, sent: Vec<Export>) -> Commit {
        let courier = self.courier.get().and_then(Weak::upgrade).filter(|_| !sent.is_empty());
        courier.map(|courier| courier.pack(self, sent)).unwrap_or_default()
    }

    pub(super) fn conclude(&self) {
        self.courier.get().and_then(Weak::upgrade).inspect(|courier| courier.conclude());
    }

    /// For a lone silo that has restored its grains: adds what a cluster has left in the post to the
    /// `messages` that it will deliver again. The next cut has those, and removes their bags.
    pub(super) async fn inherit(
        &self,
        store: &Timed,
        runtime: &Runtime,
        mut messages: Vec<InFlight>,
    ) -> Result<Vec<InFlight>, CheckpointError> {
        let (mut records, mut from) = (Vec::new(), Vec::new());
        while let Some(page) = store.page(POST, &mut from, SCAN_RECORDS).await? {
            records.extend(page);
        }
        records.sort_by_key(|record| record.etag.0);
        let (program, mut roll) = (runtime.program(), Roll::default());
        for record in &records {
            let mut opened = self.open(record)?;
            if let Some((_, stray)) = opened.strays.pop() {
                return Err(stray);
            }
            roll.call(runtime, &opened).await?;
            for (method, run) in opened.runs(&roll) {
                let table = program.grain_of(method);
                messages.extend(run.into_iter().map(|(key, argument)| InFlight {
                    grain: table.grain,
                    method: (method - table.first_method) as u16,
                    key: Some(key.to_vec()),
                    argument: argument.to_vec(),
                }));
            }
        }
        *self.delivered.lock().await = records.into_iter().map(|record| record.key).collect();
        Ok(messages)
    }
}
