//! What a silo in a cluster needs of its runtime.
//!
//! There the runtime delivers nothing by itself: the silo takes all that turns send, and decides
//! which node gets it. So a grain comes to life only where the silo sends it a message.

mod error;
mod post;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpgrain_kernels::grain::{DeviceKey, StoredRows, Topic};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;

pub use self::post::Posted;
use super::executor::Rows;
use super::hub::Hub;
use super::snapshot::{TableRows, Target};
use super::{Cause, Runtime, TableError, off_thread};
use crate::topic::TopicError;
use crate::topic::name::wildcard_prefix;
use crate::topic::types::{checked_types, types_of};

/// Where a turn has sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressee {
    /// The program's method with this number.
    Method(usize),
    /// The program's topic with this number.
    Topic(usize),
}

/// A message that a turn has sent.
#[derive(Debug)]
pub struct Export {
    /// Where to.
    pub to: Addressee,
    /// The key and then the argument, each padded to whole words.
    pub words: Vec<u32>,
    /// What `settle` waits for.
    pub cause: Cause,
    /// Causes of one epoch can stand for each other.
    pub epoch: usize,
}

impl Export {
    pub(super) fn new(hub: &Hub, target: Target, words: Vec<u32>, cause: Cause) -> Option<Self> {
        let to = match target {
            Target::Method(method) | Target::All(method) => Addressee::Method(method),
            Target::Topic(id) => Addressee::Topic(hub.topic_number(id)?),
        };
        Some(Self { to, words, epoch: cause.epoch(), cause })
    }

    /// The key and the argument.
    pub fn parts(&self, program: &Program) -> (&[u8], &[u8]) {
        let (key, argument) = match self.to {
            Addressee::Method(it) => {
                (program.grain_of(it).grain.key, program.methods[it].handler.argument)
            }
            Addressee::Topic(it) => (program.topics[it].key, program.topics[it].message),
        };
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        (&bytes[..key.size], &bytes[key.size.next_multiple_of(4)..][..argument.size])
    }
}

impl Hub {
    /// The program's number of the topic with this id.
    pub(super) fn topic_number(&self, id: u32) -> Option<usize> {
        self.plan.topic_ids.iter().position(|&it| it == id)
    }
}

impl Rows for StoredRows {
    fn count(&self) -> usize {
        self.count
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }
}

#[doc(hidden)]
impl Runtime {
    /// The grain types, and what their handlers name.
    pub fn program(&self) -> &Arc<Program> {
        &self.hub().program
    }

    /// Waits until turns have sent messages that may leave.
    pub async fn has_exports(&self) {
        self.hub().relay.has_released().await;
    }

    /// Takes up to `most` of those, in order.
    pub fn exports(&self, most: usize) -> Vec<Export> {
        self.hub().relay.take_released(self.hub(), most)
    }

    /// Waits until every message that was sent to the device has had its turn. Nobody may send more.
    pub async fn idle(&self) {
        let hub = self.hub();
        let is_idle = || {
            let mut counts = hub.lanes.iter().map(|lane| lane.counts(hub));
            counts.all(|it| it.started == it.finished) && hub.held.is_empty()
        };
        while !is_idle() && hub.failure().is_none() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Counts publishes for which the cluster had no subscriber.
    pub fn count_unheard(&self, count: usize) {
        self.hub().failures.unheard_in_cluster.fetch_add(count as u64, Relaxed);
    }

    /// Checks a topic's name and types. With `subscribing`, it may be a wildcard.
    pub fn admit_topic<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        subscribing: bool,
    ) -> Result<(), TopicError> {
        let (hub, name, types) = (self.hub(), topic.name(), checked_types(types_of::<M, K, R>())?);
        if let Some(known) = hub.routing.look_up(name, |named| named.types.admit(name, &types)) {
            return known;
        }
        if subscribing && wildcard_prefix(name)?.is_some() {
            return Ok(());
        }
        let named = hub.routing.name(name, types)?;
        hub.executor().routing_changed();
        named.types.admit(name, &types)
    }

    /// Replaces the program's table numbered `slot` with a version that is later than it has.
    pub async fn set_stored_table(
        &self,
        slot: usize,
        rows: StoredRows,
        version: u64,
    ) -> Result<(), TableError> {
        let (hub, own) = (self.hub(), self.hub().clone());
        let upload = move || own.executor().upload(&rows).map(|uploaded| (rows, uploaded));
        let (rows, uploaded) = off_thread(upload).await??;
        hub.routing.set_table(slot, TableRows { rows: Some(Arc::new(rows)), uploaded, version });
        hub.apply_routing(Vec::new()).await;
        Ok(())
    }
}
