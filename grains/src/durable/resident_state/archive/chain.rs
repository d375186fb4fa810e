//! The pages of one type in one shard: what is stored, what waits, and when to compact.
//!
//! A chain is a range of page numbers. Changes are appended to it. When it weighs twice what it
//! did after it was last written whole, it is *due*: merged, and written whole again. So it stays
//! within a constant factor of its grains, and each byte is written a constant number of times.

use std::ops::Range;

use super::runs;
use crate::durable::resident_state::limits::{CHAIN_SLACK, PAGE_WEIGHT};
use crate::format::{Kind, Page, Place, Run, Stamp, paginate};
use crate::store::{Commit, Epoch, Expect, StoreError};

#[derive(Default)]
pub struct Chain {
    /// The pages in the store, once the last commit that was made is confirmed.
    pub numbers: Range<u64>,
    weight: usize,
    /// The weight of its grains alone, when that was last known.
    base: usize,
    /// No stored grain was last written before this time.
    pub oldest: Option<u64>,
    /// It holds expired grains, which should not linger, however light it is.
    pub spent: bool,
    /// The changes for the next commit, and whether they replace the pages.
    waiting: Vec<Run<'static>>,
    replaces: bool,
    /// The size of `waiting`, and what it was after it was last merged.
    waiting_bytes: (usize, usize),
}

impl Chain {
    /// The chain that has `pages`, from page `first`, and so the grains `live`.
    pub fn found(first: u64, pages: &[Page<'_>], live: &[Run<'_>]) -> Self {
        Self {
            numbers: first..first + pages.len() as u64,
            weight: pages.iter().map(|page| weigh(&page.runs, &page.stamp)).sum(),
            base: live.iter().map(|run| run.bytes.len()).sum(),
            oldest: live.iter().map(|run| run.time).min(),
            ..Self::default()
        }
    }

    /// Adds a change. However many come while the store takes none, each grain is held twice or so.
    pub fn push(&mut self, run: Run<'static>, stamp: &Stamp) {
        let (bytes, merged) = &mut self.waiting_bytes;
        *bytes += size(std::slice::from_ref(&run));
        self.waiting.push(run);
        if self.waiting.len() > 2 && *bytes > 2 * *merged {
            self.waiting = runs::merge(self.waiting.iter(), stamp);
            self.waiting_bytes = (size(&self.waiting), size(&self.waiting));
        }
    }

    /// Makes `grains` all that there is.
    pub fn replace(&mut self, grains: Vec<Run<'static>>) {
        self.waiting_bytes = (size(&grains), size(&grains));
        (self.waiting, self.replaces, self.spent) = (grains, true, false);
    }

    /// Merges what waits into `pages`, which are the stored ones.
    pub fn compact(&mut self, pages: &[Page<'_>], stamp: &Stamp) {
        let all = pages.iter().flat_map(|page| &page.runs).chain(&self.waiting);
        self.replace(runs::live(all, stamp));
    }

    pub fn has_changes(&self) -> bool {
        !self.waiting.is_empty() || (self.replaces && !self.numbers.is_empty())
    }

    /// What the next commit would add without compaction.
    pub fn fresh_weight(&self, stamp: &Stamp) -> usize {
        if self.waiting.is_empty() { 0 } else { weigh(&self.waiting, stamp) }
    }

    /// What the chain would weigh after the next commit, if that makes it due.
    pub fn due(&self, stamp: &Stamp) -> Option<usize> {
        let weight = self.weight + self.fresh_weight(stamp);
        let due = self.spent || weight > 2 * self.base + CHAIN_SLACK;
        (due && !self.replaces && !self.numbers.is_empty()).then_some(weight)
    }

    /// Moves what waits into `commit`, as pages of `collection`.
    pub fn flush(
        &mut self,
        collection: &str,
        epoch: Epoch,
        stamp: &Stamp,
        mut commit: Commit,
    ) -> Commit {
        let place = |number| Place { collection, shard: epoch.shard as usize, number };
        let waiting = std::mem::take(&mut self.waiting);
        if self.replaces || self.numbers.is_empty() {
            for number in &mut self.numbers {
                commit = commit.remove(collection, &place(number).key(), Expect::Any);
            }
            let written = waiting.iter().filter(|run| run.kind == Kind::Written);
            let base = written.map(|run| run.bytes.len()).sum();
            *self = Self { numbers: self.numbers.clone(), base, ..Self::default() };
        }
        self.waiting_bytes = (0, 0);
        for runs in paginate(&waiting, stamp) {
            self.weight += weigh(&runs, stamp);
            let times = runs.iter().filter(|run| run.kind == Kind::Written).map(|run| run.time);
            self.oldest = times.chain(self.oldest).min();
            let page = Page { epoch: epoch.number, first: self.numbers.start, stamp: *stamp, runs };
            let place = place(self.numbers.end);
            commit = commit.put(collection, &place.key(), page.encode(place), Expect::Any);
            self.numbers.end += 1;
        }
        commit
    }
}

/// Decodes a chain's records, and checks that none is missing before or between them.
pub fn decode<'a>(records: &'a [(Place<'a>, Vec<u8>)]) -> Result<Vec<Page<'a>>, StoreError> {
    let mut pages = Vec::<Page<'_>>::with_capacity(records.len());
    for (place, record) in records {
        let page = Page::decode(*place, record)?;
        if place.number.checked_sub(page.first) != Some(pages.len() as u64) {
            return Err(place.damaged("follows a page that is missing"));
        }
        if pages.first().is_some_and(|first| first.stamp != page.stamp) {
            return Err(place.damaged("is of another type than the pages before it"));
        }
        pages.push(page);
    }
    Ok(pages)
}

fn size(runs: &[Run<'_>]) -> usize {
    runs.iter().map(|run| size_of::<Run<'_>>() + run.bytes.len()).sum()
}

/// A deletion also weighs for the state that it leaves behind, and for that state's part in `base`.
fn weigh(runs: &[Run<'_>], stamp: &Stamp) -> usize {
    let weigh = |run: &Run<'_>| match run.kind {
        Kind::Written => run.bytes.len(),
        Kind::Deleted => run.bytes.len() / stamp.stride(run.kind) * 3 * stamp.stride(Kind::Written),
    };
    PAGE_WEIGHT + runs.iter().map(weigh).sum::<usize>()
}
