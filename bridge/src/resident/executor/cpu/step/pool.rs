//! The envelopes that turns write during a step, as `envelopes.cuh` explains.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};
use rayon::prelude::*;
use warpgrain_kernels::runtime::cell;

use crate::resident::memory::cache::Padded;
use crate::resident::memory::home::home;

const STRIPES: usize = 64;

/// The receiver of an envelope that has gone to the host.
pub(crate) const HOLE: u32 = u32::MAX;

/// A message or an offer.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    /// A grain's number, which an offer does not need; or [`HOLE`].
    pub receiver: u32,
    /// A method or a board.
    pub target: u16,
    stripe: u8,
    is_short: bool,
    /// Its words if it is short, or else where they start and end in its stripe.
    words: [u32; 2],
}

/// What one turn has written.
#[derive(Clone)]
pub(super) struct Post {
    pub sender_type: u16,
    stripe: u16,
    /// The most significant 8 bytes of the sender's key.
    rank: u64,
    /// The rest of that key, which is mostly empty.
    key: Range<u32>,
    /// Orders one sender's posts.
    pub sequence: u32,
    envelopes: Range<u32>,
}

/// What some threads have written.
#[derive(Default)]
struct Stripe {
    posts: Vec<Post>,
    envelopes: Vec<Envelope>,
    words: Vec<u32>,
}

pub(crate) struct Pool {
    stripes: Vec<Padded<Mutex<Stripe>>>,
    used: Padded<AtomicUsize>,
    pub units: usize,
}

/// Units of a pool that a thread has taken ahead, so that threads seldom meet.
#[derive(Default)]
pub(crate) struct Reserve(Cell<(usize, usize)>);

impl Pool {
    pub(super) fn new(units: usize) -> Self {
        Self {
            stripes: (0..STRIPES).map(|_| Padded::default()).collect(),
            used: Padded::default(),
            units,
        }
    }

    /// Gives the position of so many units. A `reserve` serves one phase of a step.
    #[inline]
    pub(crate) fn reserve(&self, units: usize, reserve: Option<&Reserve>) -> Result<u32, u32> {
        let (mut first, mut end) = reserve.map_or((0, 0), |it| it.0.get());
        if first + units > end {
            let wanted =
                units.min(self.units + 1) + reserve.map_or(0, |_| (self.units >> 14).min(1024));
            first = self.used.0.fetch_add(wanted, Relaxed);
            end = self.units.min(first + wanted);
        }
        if first + units > end {
            return Err(cell::STEP_FULL);
        }
        if let Some(reserve) = reserve {
            reserve.0.set((first + units, end));
        }
        Ok(first as u32)
    }

    /// Begins the post of a turn of the grain with this type and key.
    #[inline]
    pub(crate) fn open(&self, sender_type: usize, key: &[u32], sequence: u32) -> Writer<'_> {
        let number = home() % STRIPES;
        let mut stripe = self.stripes[number].0.lock();
        let (rest, top) = key.split_at(key.len().saturating_sub(2));
        let rank = top.iter().rev().fold(0, |rank, &word| rank << 32 | u64::from(word));
        let (at, first) = (stripe.words.len() as u32, stripe.envelopes.len() as u32);
        stripe.words.extend(rest);
        let (sender_type, key) = (sender_type as u16, at..at + rest.len() as u32);
        stripe.posts.push(Post {
            sender_type,
            stripe: number as u16,
            rank,
            key,
            sequence,
            envelopes: first..first,
        });
        Writer { stripe, number: number as u8 }
    }

    pub(super) fn envelopes(&self) -> usize {
        self.stripes.iter().map(|stripe| stripe.0.lock().envelopes.len()).sum()
    }

    /// Empties the pool, and sorts its posts by sender.
    pub(super) fn take(&self) -> Posts {
        self.used.0.store(0, Relaxed);
        let stripes =
            Vec::from_iter(self.stripes.iter().map(|it| std::mem::take(&mut *it.0.lock())));
        let mut sorted = Vec::with_capacity(stripes.iter().map(|it| it.posts.len()).sum());
        stripes.iter().for_each(|stripe| sorted.extend_from_slice(&stripe.posts));
        let mut posts = Posts { stripes, sorted: Vec::new() };
        sorted.par_sort_by(|a, b| {
            let by_key =
                || posts.rest_of_key(a).iter().rev().cmp(posts.rest_of_key(b).iter().rev());
            (a.sender_type, a.rank)
                .cmp(&(b.sender_type, b.rank))
                .then_with(by_key)
                .then(a.sequence.cmp(&b.sequence))
        });
        posts.sorted = sorted;
        posts
    }

    /// Takes back the memory of posts that have been read.
    pub(super) fn reuse(&self, posts: Posts) {
        for (own, mut stripe) in self.stripes.iter().zip(posts.stripes) {
            stripe.posts.clear();
            stripe.envelopes.clear();
            stripe.words.clear();

            let mut own = own.0.lock();
            assert!(own.posts.is_empty(), "no turn writes to a pool that is being read");
            *own = stripe;
        }
    }
}

/// Adds envelopes to a post.
pub(crate) struct Writer<'a> {
    stripe: MutexGuard<'a, Stripe>,
    number: u8,
}

impl Writer<'_> {
    #[inline]
    pub(crate) fn add(&mut self, receiver: u32, target: usize, message: &[u32]) {
        let stripe = &mut *self.stripe;
        let words = match *message {
            [] => [0, 0],
            [only] => [only, 0],
            [first, second] => [first, second],
            _ => {
                stripe.words.extend_from_slice(message);
                [stripe.words.len() - message.len(), stripe.words.len()].map(|at| at as u32)
            }
        };
        let (target, is_short) = (target as u16, message.len() <= 2);
        stripe.envelopes.push(Envelope { receiver, target, stripe: self.number, is_short, words });
        stripe.posts.last_mut().expect("it is open").envelopes.end += 1;
    }
}

/// The posts of a round or of a step's offers.
pub(super) struct Posts {
    stripes: Vec<Stripe>,
    pub sorted: Vec<Post>,
}

impl Posts {
    #[inline]
    pub(super) fn envelopes(&self, post: &Post) -> &[Envelope] {
        &self.stripes[usize::from(post.stripe)].envelopes
            [post.envelopes.start as usize..post.envelopes.end as usize]
    }

    /// An envelope's words, which may be followed by zeros.
    #[inline]
    pub(super) fn words<'a>(&'a self, envelope: &'a Envelope) -> &'a [u32] {
        let [first, end] = envelope.words.map(|at| at as usize);
        if envelope.is_short {
            &envelope.words
        } else {
            &self.stripes[usize::from(envelope.stripe)].words[first..end]
        }
    }

    fn rest_of_key(&self, post: &Post) -> &[u32] {
        &self.stripes[usize::from(post.stripe)].words
            [post.key.start as usize..post.key.end as usize]
    }

    /// The sender's key, of so many words.
    pub(super) fn key(&self, post: &Post, words: usize) -> Vec<u32> {
        let top = [post.rank as u32, (post.rank >> 32) as u32];
        self.rest_of_key(post).iter().copied().chain(top).take(words).collect()
    }
}
