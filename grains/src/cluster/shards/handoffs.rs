//! Volatile grains and queued messages on their way from one node to the next, in the store.
//!
//! They are written after their shard has closed for good, and removed before it opens again. So
//! whatever a node finds is the latest state, and nobody finds it twice. A record's key is the
//! shard, and then the epoch and a number, all big-endian.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::insist::insist;
use crate::cluster::limits::PART_BYTES;
use crate::envelope::Blobs;
use crate::host::Term;
use crate::limits::LARGEST_RECORD;
use crate::store::{Commit, Epoch, Expect, StoreError, Timed};
use crate::value::portable;

const COLLECTION: &str = "warpgrain.moving";
const FORMAT: u8 = 1;
/// How many records are read at once.
const PAGE: usize = 16;

/// Grains of one type and one shard.
#[derive(Serialize, Deserialize)]
pub struct HandoffRecord {
    format: u8,
    pub grain: String,
    /// For a resident type, the signature of its key and state. In a host shard, what it holds.
    pub types: u64,
    /// Resident grains as a snapshot has them, or a host grain's key and then its state, for each, or a
    /// part of the shard's queued messages.
    pub contents: Blobs,
}

impl HandoffRecord {
    pub fn new(grain: &str, types: u64, contents: Blobs) -> Self {
        Self { format: FORMAT, grain: grain.to_owned(), types, contents }
    }
}

/// What the store had for some shards.
#[derive(Default)]
pub struct Found {
    pub handoffs: Vec<(usize, HandoffRecord)>,
    keys: Vec<Vec<u8>>,
}

/// The epochs' shards must rise.
pub(super) async fn find(store: &Timed, epochs: &[Epoch]) -> Result<Found, StoreError> {
    let (mut found, mut from) = (Found::default(), Vec::new());
    let wanted = Vec::from_iter(epochs.iter().map(|it| (it.shard as u16).to_be_bytes()));
    let mut wanted = wanted.into_iter().peekable();
    while let Some(next) = wanted.peek() {
        from = from.max(next.to_vec());
        let Some(page) = store.page(COLLECTION, &mut from, PAGE).await? else { break };
        for record in page {
            let Some(&shard) = record.key.first_chunk() else { continue };
            while wanted.next_if(|&next| next < shard).is_some() {}
            if wanted.peek() != Some(&shard) {
                continue;
            }
            match portable::from_bytes::<HandoffRecord>(&record.value) {
                Some(handoff) if handoff.format == FORMAT && handoff.contents.is_sound() => {
                    found.handoffs.push((u16::from_be_bytes(shard).into(), handoff));
                }
                _ => warpgrain_bridge::throttled!(
                    warn,
                    "some volatile grains cannot be read, and start anew"
                ),
            }
            found.keys.push(record.key);
        }
    }
    Ok(found)
}

pub(super) async fn remove(store: &Timed, terms: &[Arc<Term>], found: &Found) {
    if !found.keys.is_empty() {
        let remove = |commit: Commit, key: &Vec<u8>| commit.remove(COLLECTION, key, Expect::Any);
        let commit = found.keys.iter().fold(Commit::new(), remove);
        let commit = terms.iter().fold(commit, |commit, term| commit.during(term.epoch));
        insist(terms, || store.commit(commit.clone())).await;
    }
}

/// Writes handoff records, each of which is for the shard of one of the terms.
pub(super) async fn write(
    store: &Timed,
    terms: &[Arc<Term>],
    handoffs: Vec<(Epoch, HandoffRecord)>,
) {
    let (mut commit, mut bytes, count) = (Commit::new(), 0, handoffs.len());
    for (number, (epoch, handoff)) in handoffs.into_iter().enumerate() {
        let key = [
            &(epoch.shard as u16).to_be_bytes()[..],
            &epoch.number.to_be_bytes(),
            &(number as u64).to_be_bytes(),
        ];
        let record = portable::to_bytes(&handoff);
        if record.len() > LARGEST_RECORD {
            warpgrain_bridge::throttled!(
                warn,
                "a volatile {} is too large to move, and will start anew",
                handoff.grain
            );
        } else {
            bytes += record.len();
            commit = commit.put(COLLECTION, &key.concat(), record, Expect::Any);
        }
        if !commit.epochs.contains(&epoch) {
            commit = commit.during(epoch);
        }
        if bytes >= PART_BYTES || number + 1 == count {
            insist(terms, || store.commit(commit.clone())).await;
            (commit, bytes) = (Commit::new(), 0);
        }
    }
}
