//! How many shards a node closes at once in order to give them up, and how long it waits for them.
//!
//! Turns may be slow, so each try that fails makes the next more patient. Or they may wait for each
//! other's closed shards by way of other grains, so a try that gives nothing makes the next smaller.

use std::time::Duration;

use super::Terms;
use crate::cluster::limits::{DRAIN_SHRINK, DRAIN_TIMES};
use crate::cluster::membership::SHARDS;

pub struct Tries {
    pub patience: Duration,
    most: usize,
    /// By shard, so that one that never falls quiet does not hold up the others.
    counts: Vec<u32>,
}

impl Tries {
    pub fn new() -> Self {
        Self { patience: *DRAIN_TIMES.start(), most: SHARDS, counts: vec![0; SHARDS] }
    }

    /// Keeps the shards for the next try.
    pub fn choose(&self, terms: &mut Terms) {
        terms.sort_by_key(|term| self.counts[term.shard()]);
        terms.truncate(self.most);
    }

    /// Takes how many of the shards were given. Gives the time that held calls get before the next try.
    pub fn note(&mut self, tried: &Terms, given: usize) -> Option<Duration> {
        tried.iter().for_each(|term| self.counts[term.shard()] += 1);
        if given == tried.len() {
            self.most = SHARDS.min(2 * self.most);
            return None;
        }
        if given == 0 {
            self.most = tried.len().div_ceil(DRAIN_SHRINK);
        }
        let rest = self.patience / 2;
        self.patience = (2 * self.patience).min(*DRAIN_TIMES.end());
        Some(rest)
    }
}
