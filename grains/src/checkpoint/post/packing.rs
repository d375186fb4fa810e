//! Putting the messages of one cut into bags.

use std::sync::atomic::Ordering::Relaxed;

use super::Post;
use crate::checkpoint::format::{Bag, Bundle, POST, Place, SHARDS, shard_of};
use crate::checkpoint::limits::{BUNDLE_WEIGHT, PAGE_BYTES, TO_ALL_WEIGHT};
use crate::store::{Commit, Expect};

pub struct Packing<'a> {
    post: &'a Post,
    /// The id of the node that sends.
    node: u64,
    /// By shard, the bag that is being filled.
    open: Vec<Filling>,
    commit: Commit,
    /// Whether each shard has got a bag.
    pub shards: Vec<bool>,
}

#[derive(Default)]
struct Filling {
    runs: Vec<Run>,
    weight: usize,
}

struct Run {
    method: usize,
    to_all: bool,
    count: u32,
    messages: Vec<u8>,
}

impl<'a> Packing<'a> {
    pub fn new(post: &'a Post, node: u64) -> Self {
        let open = (0..SHARDS).map(|_| Filling::default()).collect();
        Self { post, node, open, commit: Commit::new(), shards: vec![false; SHARDS] }
    }

    /// Adds a message for a method of a stored type. One without a key is for all its grains.
    pub fn add(&mut self, method: usize, key: Option<&[u8]>, argument: &[u8]) {
        match key {
            Some(key) => self.add_to(shard_of(key), method, Some(key), argument),
            None => (0..SHARDS).for_each(|shard| self.add_to(shard, method, None, argument)),
        }
    }

    fn add_to(&mut self, shard: usize, method: usize, key: Option<&[u8]>, argument: &[u8]) {
        let (bag, to_all) = (&mut self.open[shard], key.is_none());
        // Order matters only within a type.
        let grain_of = |method| self.post.addresses.of(method).grain;
        let last = bag.runs.iter().rposition(|run| grain_of(run.method) == grain_of(method));
        let fits = |&at: &usize| (bag.runs[at].method, bag.runs[at].to_all) == (method, to_all);
        let at = last.filter(fits).unwrap_or_else(|| {
            bag.runs.push(Run { method, to_all, count: 0, messages: Vec::new() });
            bag.weight += BUNDLE_WEIGHT;
            bag.runs.len() - 1
        });
        let run = &mut bag.runs[at];
        run.count += 1;
        run.messages.extend(key.unwrap_or_default());
        run.messages.extend(argument);
        bag.weight += (key.map_or(TO_ALL_WEIGHT, <[u8]>::len) + argument.len()).max(1);
        self.shards[shard] = true;
        if bag.weight >= PAGE_BYTES {
            self.seal(shard);
        }
    }

    fn seal(&mut self, shard: usize) {
        let runs = std::mem::take(&mut self.open[shard]).runs;
        if runs.is_empty() {
            return;
        }
        let bundles = runs.iter().map(|Run { method, to_all, count, messages }| Bundle {
            address: self.post.addresses.of(*method).address(),
            to_all: *to_all,
            count: *count,
            messages,
        });
        let number = self.post.next_bag.fetch_add(1, Relaxed);
        let place = Place { collection: POST, shard, number };
        let (key, value) = Bag { place, bundles: bundles.collect() }.encode(self.node);
        self.commit = std::mem::take(&mut self.commit).put(POST, &key, value, Expect::Any);
    }

    pub fn finish(mut self) -> Commit {
        (0..SHARDS).for_each(|shard| self.seal(shard));
        self.commit
    }
}
