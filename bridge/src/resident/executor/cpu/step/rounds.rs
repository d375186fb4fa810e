//! A step's turns on the CPU: those of its sweep, and those of each round's envelopes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Instant;

use parking_lot::Mutex;
use rayon::prelude::*;
use warpgrain_kernels::runtime::cell::{self, Header, words_for};

use super::filing::Filing;
use super::pool::{Envelope, HOLE, Posts};
use crate::resident::executor::cpu::grains::{Address, Grain};
use crate::resident::executor::cpu::run::{Runner, Scratch, Verdict};
use crate::resident::executor::cpu::tile::Tile;
use crate::resident::executor::event::{self, Body, Event, Sender};
use crate::resident::step::{SpillTarget, merge_messages};

/// About the envelopes of a bucket, which is then sorted within the cache.
const BUCKET: usize = 1 << 13;
const MOST_BUCKETS: usize = 1 << 11;
/// The most turns between two looks at the clock.
const TURNS_AT_ONCE: usize = 128;

/// A time slice of one round's turns.
pub(super) struct Slice<'a> {
    pub tile: &'a Tile<'a>,
    pub generation: usize,
    pub flags: u32,
    pub ends_at: Instant,
}

impl Slice<'_> {
    /// Has each of up to so many threads do `work`.
    fn on_threads(&self, most: usize, work: impl Fn(&mut Runner<'_>) + Sync) {
        (0..most.min(self.tile.machine.threads)).into_par_iter().with_max_len(1).for_each(|_| {
            work(&mut Runner::new(self.tile, &mut Scratch::for_step()));
        });
    }

    fn report(&self, body: Body<'_>) {
        event::handle(
            self.tile.hub,
            Event { generation: self.generation, flags: self.flags, origin: None, body },
        );
    }

    /// Returns whether it has run. One that has to wait is deferred, and `defers` the grain's later ones.
    #[inline]
    fn take_turn(
        &self,
        runner: &mut Runner<'_>,
        (to, method): (Address, usize),
        argument: &[u32],
        defers: &mut bool,
    ) -> bool {
        let header = Header {
            kind: cell::CALL,
            generation: self.generation,
            cells: 1,
            flags: self.flags,
            target: method as u32,
        };
        let table = &self.tile.grains[to.0];
        let mut verdict = Err(Verdict::Blocked);
        if !*defers {
            table.with_state(to.1, |state| {
                verdict = runner.visit(header, to, (method, argument), state, false)
            });
        }
        let message = || [table.key(to.1), argument].concat();
        match verdict {
            Ok(()) => return true,
            Err(Verdict::Failed(kind)) => {
                self.report(Body::Failed { method, message: &message(), kind: *kind })
            }
            Err(Verdict::Blocked) => {
                *defers = true;
                self.report(Body::Deferred { method, message: &message() });
            }
        }
        false
    }
}

/// The grains that a step visits, and how far it has come.
pub(super) struct Sweep {
    pub method: usize,
    pub argument: Vec<u32>,
    pub grains: Vec<Grain>,
    pub next: AtomicUsize,
    pub visited: AtomicUsize,
    /// As the buffer `REPLIES`; empty unless they are wanted.
    pub replies: Vec<AtomicU32>,
}

impl Sweep {
    /// Returns whether it has ended.
    pub(super) fn run(&self, slice: &Slice<'_>) -> bool {
        let (program, threads) = (&slice.tile.hub.program, slice.tile.machine.threads);
        let (grain_type, count) = (program.methods[self.method].grain, self.grains.len());
        let table = &slice.tile.grains[grain_type];
        let (at_once, words) =
            ((count / (8 * threads)).clamp(1, TURNS_AT_ONCE), self.replies.len() / count.max(1));
        slice.on_threads(count, |runner| {
            let mut visited = 0;
            while let first = self.next.fetch_add(at_once, Relaxed)
                && first < count
            {
                for (place, &grain) in self.grains.iter().enumerate().skip(first).take(at_once) {
                    if !table.is_swept(grain) {
                        continue;
                    }
                    visited += 1;
                    if slice.take_turn(
                        runner,
                        ((grain_type, grain), self.method),
                        &self.argument,
                        &mut false,
                    ) {
                        let entry = [&1]
                            .into_iter()
                            .chain(table.key(grain))
                            .chain(runner.reply_cells().as_flattened());
                        self.replies[place * words..][..words]
                            .iter()
                            .zip(entry)
                            .for_each(|(to, &word)| to.store(word, Relaxed));
                    }
                }
                if Instant::now() > slice.ends_at {
                    break;
                }
            }
            self.visited.fetch_add(visited, Relaxed);
        });
        self.next.load(Relaxed) >= count
    }
}

/// The envelopes of some receivers.
#[derive(Default)]
struct Bucket {
    /// In the order of their senders, until they are joined and sorted by receiver.
    parts: Vec<Vec<Envelope>>,
    sorted: Vec<Envelope>,
    next: usize,
}

/// The envelopes of a round that are still to be delivered.
pub(super) struct Round {
    pub posts: Posts,
    buckets: Mutex<Vec<Bucket>>,
    filing: Filing,
}

impl Round {
    pub(super) fn new(tile: &Tile<'_>, posts: Posts, envelopes: usize) -> Self {
        let threads = tile.machine.threads;
        let count = (envelopes / BUCKET).max(envelopes.min(4 * threads)).clamp(1, MOST_BUCKETS);
        let filing = Filing::new(tile, count);
        let count = 1 << filing.bits;
        let file = |part: &[_]| {
            let share = envelopes * part.len() / posts.sorted.len() / count;
            let mut buckets =
                Vec::from_iter((0..count).map(|_| Vec::with_capacity(share + share / 4)));
            for envelope in
                part.iter().flat_map(|post| posts.envelopes(post)).filter(|it| it.receiver != HOLE)
            {
                buckets[filing.bucket(envelope)].push(*envelope);
            }
            buckets
        };
        let mut buckets = Vec::from_iter((0..count).map(|_| Bucket::default()));
        let parts: Vec<_> = posts
            .sorted
            .par_chunks(posts.sorted.len().div_ceil(2 * threads).max(1024))
            .map(file)
            .collect();
        for part in parts {
            buckets
                .iter_mut()
                .zip(part)
                .filter(|it| !it.1.is_empty())
                .for_each(|(bucket, own)| bucket.parts.push(own));
        }
        buckets.retain(|bucket| !bucket.parts.is_empty());
        // The largest go first, from the end.
        buckets.sort_by_cached_key(|bucket| bucket.parts.iter().map(Vec::len).sum::<usize>());
        Self { posts, buckets: buckets.into(), filing }
    }

    /// Returns whether all are delivered.
    pub(super) fn run(&self, slice: &Slice<'_>) -> bool {
        let count = self.buckets.lock().len();
        slice.on_threads(count, |runner| {
            let next = || self.buckets.lock().pop();
            while let Some(mut bucket) = next() {
                self.deliver(slice, runner, &mut bucket);
                if bucket.next < bucket.sorted.len() {
                    self.buckets.lock().push(bucket);
                }
                if Instant::now() > slice.ends_at {
                    break;
                }
            }
        });
        self.buckets.lock().is_empty()
    }

    fn deliver(&self, slice: &Slice<'_>, runner: &mut Runner<'_>, bucket: &mut Bucket) {
        let methods = &slice.tile.hub.program.methods[..];
        let receiver = |it: &Envelope| (methods[usize::from(it.target)].grain, Grain(it.receiver));
        if !bucket.parts.is_empty() {
            bucket.sorted = self.filing.sort(std::mem::take(&mut bucket.parts));
        }
        let is_same_run = |a: &Envelope, b: &Envelope| {
            (a.receiver, a.target) == (b.receiver, b.target)
                && methods[usize::from(a.target)].handler.combines()
        };
        let (mut last, mut defers, mut merged) = (None, false, Vec::new());
        for (turns, run) in (1..).zip(bucket.sorted[bucket.next..].chunk_by(is_same_run)) {
            let (to, method) = (receiver(&run[0]), usize::from(run[0].target));
            defers &= last.replace(to) == Some(to);
            if turns % TURNS_AT_ONCE == 0 && !defers && Instant::now() > slice.ends_at {
                return;
            }
            let words = words_for(methods[method].handler.argument.size);
            let mut argument = &self.posts.words(&run[0])[..words];
            if run.len() > 1 {
                merged.clear();
                run.iter()
                    .for_each(|it| merged.extend(self.posts.words(it)[..words].iter().copied()));
                let key = slice.tile.grains[to.0].key(to.1);
                merge_messages(
                    slice.tile.hub,
                    (method, key),
                    (slice.generation, slice.flags),
                    (&mut merged, run.len()),
                );
                argument = &merged[..words];
            }
            slice.take_turn(runner, (to, method), argument, &mut defers);
            bucket.next += run.len();
        }
    }
}

/// Hands all envelopes to the host.
pub(super) fn spill(slice: &Slice<'_>, posts: &Posts) {
    let program = &slice.tile.hub.program;
    for post in &posts.sorted {
        let grain = usize::from(post.sender_type);
        let key = &posts.key(post, program.grains[grain].key_words);
        for (sequence, envelope) in
            (post.sequence..).zip(posts.envelopes(post)).filter(|it| it.1.receiver != HOLE)
        {
            let (method, entry) =
                (usize::from(envelope.target), &program.methods[usize::from(envelope.target)]);
            let argument = &posts.words(envelope)[..words_for(entry.handler.argument.size)];
            let message =
                &[slice.tile.grains[entry.grain].key(Grain(envelope.receiver)), argument].concat();
            slice.report(Body::Spilled {
                sender: Sender { grain, key, sequence },
                to: SpillTarget::Grain { method },
                message,
            });
        }
    }
}
