//! What a step gives.

use std::fmt;
use std::iter::Sum;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_kernels::grain::DeviceKey;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::words_for;

use crate::resident::memory::words;

/// A step that has run, or the last of several: its number, and its grains' replies or their total.
///
/// Iterating over it gives its [`replies`](Self::replies).
pub struct Step<K, R> {
    ran: Arc<Ran>,
    types: PhantomData<fn() -> (K, R)>,
}

#[derive(Clone, Default)]
pub(super) struct Ran {
    pub number: u64,
    pub steps: u64,
    pub grains: usize,
    /// Keys and replies, and their indices in the order of the keys.
    pub entries: Vec<u32>,
    pub order: Arc<[u32]>,
    /// For a method whose replies are reduced: the bytes of their total, if there was any.
    pub total: Option<Option<Vec<u8>>>,
}

/// A [`Step`] without its types, or one runtime's part of it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepOutcome {
    /// As [`Step::number`].
    pub number: u64,
    /// As [`Step::steps`].
    pub steps: u64,
    /// As [`Step::grains`].
    pub grains: usize,
    /// Keys and replies, in any order.
    pub entries: Vec<u32>,
    /// For a method whose replies are reduced: the bytes of their total, if there was any.
    pub total: Option<Option<Vec<u8>>>,
}

impl StepOutcome {
    /// None if it has other types.
    pub fn typed<K: DeviceKey, R: DeviceData>(self) -> Option<Step<K, R>> {
        let (Self { number, steps, grains, entries, total }, stride) =
            (self, words::count::<K, R>());
        let fits = entries.len().is_multiple_of(stride)
            && total.iter().flatten().all(|total| total.len() == R::SIZE);
        let order = fits.then(|| order_of::<K>(&entries, stride))?;
        Some(Step::new(Ran { number, steps, grains, entries, order, total }))
    }
}

impl<K: DeviceKey, R: DeviceData> Step<K, R> {
    pub(super) fn new(ran: Ran) -> Self {
        Self { ran: Arc::new(ran), types: PhantomData }
    }

    /// The step's number. Each grain type counts its own, from 0. A stored type goes on counting after a restart.
    pub fn number(&self) -> u64 {
        self.ran.number
    }

    /// How many steps have run. If that is fewer than were asked for, all grains rest.
    pub fn steps(&self) -> u64 {
        self.ran.steps
    }

    /// The replies of a `#[reduce]` method, reduced to one on the device. None if no grain took a turn.
    ///
    /// # Panics
    /// If the method is not marked `#[reduce]`.
    pub fn total(&self) -> Option<R> {
        let total = self
            .ran
            .total
            .as_ref()
            .expect("a step has a total only if its method is marked `#[reduce(…)]`");
        total.as_deref().map(R::load)
    }

    /// How many grains took a turn.
    pub fn grains(&self) -> usize {
        self.ran.grains
    }

    /// Each grain's key and reply, in the order of the keys. Replies of `()` are not kept.
    ///
    /// # Panics
    /// If the method is marked `#[reduce]`, as do [`fold`](Self::fold) and [`sum`](Self::sum).
    pub fn replies(&self) -> StepReplies<K, R> {
        self.clone().into_iter()
    }

    /// Reduces the replies in the order of the keys, so that even floats give the same bits in
    /// every run.
    pub fn fold<T>(&self, first: T, combine: impl FnMut(T, R) -> T) -> T {
        self.replies().map(|(_, reply)| reply).fold(first, combine)
    }

    /// Adds the replies up, in the order of the keys.
    pub fn sum(&self) -> R
    where
        R: Sum,
    {
        self.replies().map(|(_, reply)| reply).sum()
    }
}

/// The keys and replies of a [`Step`], in the order of the keys.
#[derive(Clone, Debug)]
pub struct StepReplies<K, R> {
    step: Step<K, R>,
    left: Range<usize>,
}

impl<K: DeviceKey, R: DeviceData> IntoIterator for Step<K, R> {
    type Item = (K, R);
    type IntoIter = StepReplies<K, R>;

    fn into_iter(self) -> Self::IntoIter {
        assert!(
            self.ran.total.is_none(),
            "the replies of a `#[reduce]` method are not kept; call `total`"
        );
        StepReplies { left: 0..self.ran.order.len(), step: self }
    }
}

impl<K: DeviceKey, R: DeviceData> IntoIterator for &Step<K, R> {
    type Item = (K, R);
    type IntoIter = StepReplies<K, R>;

    fn into_iter(self) -> Self::IntoIter {
        self.replies()
    }
}

impl<K: DeviceKey, R: DeviceData> Iterator for StepReplies<K, R> {
    type Item = (K, R);

    fn next(&mut self) -> Option<(K, R)> {
        let Ran { entries, order, .. } = &*self.step.ran;
        let entry = &entries[order[self.left.next()?] as usize * words::count::<K, R>()..];
        Some((words::load(entry), words::load(&entry[words_for(K::SIZE)..])))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl<K: DeviceKey, R: DeviceData> ExactSizeIterator for StepReplies<K, R> {}

impl<K, R> Clone for Step<K, R> {
    fn clone(&self) -> Self {
        Self { ran: self.ran.clone(), types: PhantomData }
    }
}

impl<K, R> fmt::Debug for Step<K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ran { number, grains, .. } = &*self.ran;
        f.debug_struct("Step").field("number", number).field("grains", grains).finish()
    }
}

/// The words that a device keeps for each grain of a step: whether it has replied, its key and its reply. It is 0 if
/// the method's replies are not kept.
pub(crate) fn reply_entry_words(program: &Program, method: usize) -> usize {
    let entry = &program.methods[method];
    match words_for(entry.handler.reply.size) {
        reply @ 1.. if entry.total.is_none() => 1 + program.grains[entry.grain].key_words + reply,
        _ => 0,
    }
}

/// The indices of entries of so many words, in the order of the keys that they start with.
pub(super) fn order_of<K: DeviceKey>(entries: &[u32], stride: usize) -> Arc<[u32]> {
    let mut keys: Vec<(K, u32)> =
        entries.chunks_exact(stride.max(1)).map(words::load::<K>).zip(0..).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(_, index)| index).collect()
}
