//! The grains of one type. The index and the records are laid out as `grains.cuh` explains.
//!
//! A record's key is written once, before its entry and its `LIVE` bit are released, and is only
//! read after one of those is acquired. Its state is touched only under its lock.

use std::cell::UnsafeCell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::GrainEntry;
use warpgrain_kernels::runtime::cell::{
    BEING_ACTIVATED, DIRTY, FRESH, GONE, LIVE, REMOVED, hash_key,
};

use super::capture::Capture;
use super::changes::ChangeList;
use super::dues::Dues;
use super::marks::Marks;
use crate::DeviceError;
use crate::resident::executor::index_entries;
use crate::resident::memory::cache::{prefetch, prefetch_to_write, use_huge_pages};
use crate::resident::memory::spin::relax;
use crate::resident::plan::Plan;
use crate::resident::records::Shape;

/// With one grain for so many entries, nearly every page of an index is in use.
const ENTRIES_OF_A_SPARSE_GRAIN: usize = 256;
/// How much of an index is moved to huge pages while a message waits.
const MOVED_AT_ONCE: usize = 32 << 20;

pub(super) struct GrainTable {
    index: Box<[AtomicU32]>,
    records: Box<[UnsafeCell<u32>]>,
    count: AtomicUsize,
    capacity: usize,
    /// Whether only the host activates its grains.
    pub sealed: AtomicBool,
    pub changes: OnceLock<ChangeList>,
    pub capture: Capture,
    /// By clock; empty if no timer goes by it.
    pub dues: [Dues; 2],
    /// Unless steps visit all its grains.
    marks: Option<Marks>,
    /// Whether its type has no timers, takes no events and never deletes itself.
    pub is_plain: bool,
    pub shape: Shape,
    pub default_state: Box<[u8]>,
    seed: u64,
    hash_mask: u64,
}

// SAFETY: the records are shared as the top of this file says.
unsafe impl Sync for GrainTable {}

/// A grain whose key and state are written. Only the table that gave it takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grain(pub u32);

/// The number of a grain's type, and the grain.
pub(super) type Address = (usize, Grain);

impl GrainTable {
    pub(super) fn new(
        entry: &GrainEntry,
        capacity: usize,
        plan: &Plan,
    ) -> Result<Self, DeviceError> {
        Self::empty(
            Shape::of(entry),
            entry.default_state.clone(),
            capacity,
            [plan.seed, plan.hash_mask],
            (Clock::ALL.map(|clock| entry.has_clock(clock)), !entry.needs_silo(), entry.active_at),
        )
    }

    fn empty(
        shape: Shape,
        default_state: Box<[u8]>,
        capacity: usize,
        [seed, hash_mask]: [u64; 2],
        (has_clocks, is_plain, active_at): ([bool; 2], bool, Option<usize>),
    ) -> Result<Self, DeviceError> {
        let words = capacity.saturating_mul(shape.stride);
        let no_room = |()| DeviceError::OutOfMemory {
            requested: words.saturating_mul(4),
            memory: "host memory",
        };
        let [wall, event] =
            has_clocks.map(|has| if has { Dues::new(capacity) } else { Ok(Dues::default()) });
        Ok(Self {
            dues: [wall.map_err(no_room)?, event.map_err(no_room)?],
            marks: active_at.map(|at| Marks::new(at, capacity)).transpose().map_err(no_room)?,
            is_plain,
            index: bytemuck::try_zeroed_slice_box(index_entries(capacity)).map_err(no_room)?,
            records: bytemuck::try_zeroed_slice_box(words).map_err(no_room)?,
            count: AtomicUsize::new(0),
            capacity,
            sealed: AtomicBool::new(false),
            changes: OnceLock::new(),
            capture: Capture::default(),
            shape,
            default_state,
            seed,
            hash_mask,
        })
    }

    /// The same grains in a table of another capacity, with the same numbers unless it `compacts`.
    pub(super) fn rebuilt(&self, capacity: usize, compacts: bool) -> Result<Self, DeviceError> {
        let new = Self::empty(
            self.shape,
            self.default_state.clone(),
            capacity,
            [self.seed, self.hash_mask],
            (
                self.dues.each_ref().map(|dues| !dues.is_empty()),
                self.is_plain,
                self.marks.as_ref().map(|it| it.active_at),
            ),
        )?;
        for number in 0..self.len() as u32 {
            let Some(old) = self.numbered(number) else {
                new.count.fetch_add(usize::from(!compacts), Relaxed);
                continue;
            };
            if let Some(grain) = new.find(self.key(old), self.hash(self.key(old)), true) {
                self.with_state(old, |from| new.with_state(grain, |to| to.copy_from_slice(from)));
                new.status(grain).store(self.status(old).load(Relaxed), Release);
            }
        }
        Ok(new)
    }

    /// Makes a grain unknown. Its entry and record stay unused until the table is rebuilt.
    pub(super) fn remove(&self, grain: Grain) {
        let (first, mask) = (self.hash(self.key(grain)) >> 32, self.index.len() - 1);
        let mut entries = (first..).take(mask).map(|at| self.entry(at));
        let own = entries.find(|entry| entry.load(Relaxed) & mask as u32 == grain.0 + 1);
        own.inspect(|entry| entry.store(REMOVED, Relaxed));
        self.status(grain).store(0, Relaxed);
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn len(&self) -> usize {
        self.count.load(Relaxed).min(self.capacity)
    }

    #[inline(always)]
    pub(super) fn hash(&self, key: &[u32]) -> u64 {
        // The usual length is spelled out, so that it needs no loop.
        let hash = match key[..self.shape.key_words] {
            [low, high] => hash_key(self.seed, &[low, high]),
            ref words => hash_key(self.seed, words),
        };
        hash & self.hash_mask
    }

    #[inline]
    fn entry(&self, at: u64) -> &AtomicU32 {
        &self.index[at as usize & (self.index.len() - 1)]
    }

    /// The entry of most grains that have this hash: the first that a lookup reads, or else the second.
    #[inline(always)]
    fn likely_entry(&self, hash: u64, ordering: Ordering) -> u32 {
        let first = self.entry(hash >> 32).load(ordering);
        let second = self.entry((hash >> 32) + 1).load(ordering);
        let has_own_tag = ((first ^ hash as u32) as usize) < self.index.len();
        std::hint::select_unpredictable(has_own_tag, first, second)
    }

    /// Starts to fetch the entry that a lookup will read first.
    #[inline]
    pub(super) fn prefetch_entry(&self, hash: u64) {
        prefetch(self.entry(hash >> 32));
    }

    /// Starts to fetch the record that it will most likely find.
    #[inline]
    pub(super) fn prefetch_record(&self, hash: u64) {
        let number = self.likely_entry(hash, Relaxed) as usize & (self.index.len() - 1);
        let end = self.records.as_ptr().wrapping_add(number.wrapping_mul(self.shape.stride));
        prefetch_to_write(end.wrapping_sub(self.shape.stride));
        prefetch_to_write(end.wrapping_sub(1));
    }

    /// The same for only reading its key.
    #[inline]
    pub(super) fn prefetch_key(&self, hash: u64) {
        let number = self.likely_entry(hash, Relaxed) as usize & (self.index.len() - 1);
        prefetch(
            self.records.as_ptr().wrapping_add(
                number.wrapping_sub(1).wrapping_mul(self.shape.stride).wrapping_add(2),
            ),
        );
    }

    /// The grain that a message is for, unless only the host can bring it.
    #[inline(always)]
    pub(super) fn receiver(&self, key: &[u32], hash: u64) -> Option<Record<'_>> {
        let (found, mask) = (self.likely_entry(hash, Acquire), (self.index.len() - 1) as u32);

        if (1..REMOVED).contains(&found) && (found ^ hash as u32) & !mask == 0 {
            let record = self.record(Grain((found & mask) - 1));
            let is_own = match (record.key(), key) {
                ([low, high], [other_low, other_high, ..]) => {
                    (low, high) == (other_low, other_high)
                }
                (own, _) => own.iter().zip(key).all(|(own, word)| own == word),
            };
            if is_own {
                return Some(record);
            }
        }
        self.find(key, hash, !self.sealed.load(Relaxed)).map(|grain| self.record(grain))
    }

    /// `None` if the grain has no record, and is not to get one or the table is full.
    #[inline(never)]
    pub(super) fn find(&self, key: &[u32], hash: u64, activates: bool) -> Option<Grain> {
        let (key, mask) = (&key[..self.shape.key_words], (self.index.len() - 1) as u32);
        let (tag, mut at, mut spins) = (hash as u32 & !mask, hash >> 32, 0);
        loop {
            let entry = self.entry(at);
            match entry.load(Acquire) {
                BEING_ACTIVATED => relax(&mut spins),
                REMOVED => at += 1,
                0 if !activates => return None,
                0 if entry.compare_exchange(0, BEING_ACTIVATED, Relaxed, Relaxed).is_ok() => {
                    let grain = self.activate(key);
                    entry.store(grain.map_or(0, |grain| tag | (grain.0 + 1)), Release);
                    return grain;
                }
                0 => {}
                found => {
                    let grain = Grain((found & mask) - 1);
                    if found & !mask == tag && self.key(grain).iter().eq(key) {
                        return Some(grain);
                    }
                    at += 1;
                }
            }
        }
    }

    #[cold]
    fn activate(&self, key: &[u32]) -> Option<Grain> {
        let has_room = |count| (count < self.capacity).then_some(count + 1);
        let grain = Grain(self.count.fetch_update(Relaxed, Relaxed, has_room).ok()? as u32);
        if grain.0 as usize == self.index.len() / ENTRIES_OF_A_SPARSE_GRAIN {
            use_huge_pages(&self.index, MOVED_AT_ONCE);
            use_huge_pages(&self.records, 0);
        }
        // SAFETY: this thread alone has the record's number, and nothing reads the key or the state
        // before `LIVE` is set. Both lie inside the record.
        unsafe {
            self.record(grain).word(2).copy_from_nonoverlapping(key.as_ptr(), key.len());
            let (from, bytes) = (self.default_state.as_ptr(), self.default_state.len());
            self.record(grain)
                .word(self.shape.state_at)
                .cast::<u8>()
                .copy_from_nonoverlapping(from, bytes);
        }
        if let Some(marks) = &self.marks {
            marks.note(grain.0, &self.default_state);
        }
        self.status(grain).store(LIVE | FRESH, Release);
        Some(grain)
    }

    /// The grain with this number, unless it is still being activated, or has been removed.
    pub(super) fn numbered(&self, number: u32) -> Option<Grain> {
        (self.status(Grain(number)).load(Acquire) & LIVE != 0).then_some(Grain(number))
    }

    /// The grains that a step may visit, for one that begins while no turn runs.
    pub(super) fn take_swept(&self) -> Vec<Grain> {
        let Some(marks) = &self.marks else { return (0..self.len() as u32).map(Grain).collect() };
        let mut grains = Vec::new();
        marks.take(self.len(), |number| grains.push(Grain(number)));
        grains
    }

    /// Whether a step visits one of those.
    #[inline]
    pub(super) fn is_swept(&self, grain: Grain) -> bool {
        let is_active = |marks: &Marks| self.record(grain).lock().state()[marks.active_at] != 0;
        self.status(grain).load(Acquire) & (LIVE | GONE) == LIVE
            && self.marks.as_ref().is_none_or(is_active)
    }

    #[inline(always)]
    pub(super) fn record(&self, grain: Grain) -> Record<'_> {
        assert!((grain.0 as usize) < self.capacity);
        let first = self.records.as_ptr().wrapping_add(grain.0 as usize * self.shape.stride);
        Record { table: self, grain, first: UnsafeCell::raw_get(first) }
    }

    #[inline]
    pub(super) fn status(&self, grain: Grain) -> &AtomicU32 {
        self.record(grain).status()
    }

    #[inline]
    pub(super) fn key(&self, grain: Grain) -> &[u32] {
        self.record(grain).key()
    }

    /// Notes that a grain's `status` word has changed, in case that has made the grain `DIRTY`.
    #[inline(always)]
    pub(super) fn note_change(&self, grain: Grain, before: u32, after: u32) {
        if after & !before & DIRTY != 0
            && let Some(changes) = self.changes.get()
        {
            changes.add(grain.0);
        }
    }

    /// Runs `turns` on the grain's state, under its lock.
    #[inline]
    pub(super) fn with_state(&self, grain: Grain, turns: impl FnOnce(&mut [u8])) {
        self.record(grain).with_state(turns);
    }
}

/// A grain's record, which lies inside its table.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    table: &'a GrainTable,
    pub grain: Grain,
    first: *mut u32,
}

impl<'a> Record<'a> {
    /// A pointer that is good for all of the record. `at` is at most the stride.
    #[inline(always)]
    fn word(self, at: usize) -> *mut u32 {
        self.first.wrapping_add(at)
    }

    #[inline(always)]
    pub(super) fn status(self) -> &'a AtomicU32 {
        // SAFETY: the word is aligned, lives as long as the table, and is only used atomically.
        unsafe { AtomicU32::from_ptr(self.word(1)) }
    }

    #[inline(always)]
    fn key(self) -> &'a [u32] {
        // SAFETY: a `Grain` is made only after its key is written, and the key never changes.
        unsafe { std::slice::from_raw_parts(self.word(2), self.table.shape.key_words) }
    }

    /// Runs `turns` on the state, under the grain's lock.
    #[inline(always)]
    pub(super) fn with_state(self, turns: impl FnOnce(&mut [u8])) {
        turns(self.lock().state());
    }

    /// Whoever takes several of these takes them in the order of their types and numbers.
    #[inline(always)]
    pub(super) fn lock(self) -> Locked<'a> {
        // SAFETY: as for `status`.
        let lock = unsafe { AtomicU32::from_ptr(self.word(0)) };
        let mut spins = 0;
        while lock.swap(1, Acquire) != 0 {
            while lock.load(Relaxed) != 0 {
                relax(&mut spins);
            }
        }
        let state = self.word(self.table.shape.state_at).cast();
        let mut locked = Locked {
            lock,
            marked: self.table.marks.as_ref().map(|marks| (marks, self.grain)),
            state: std::ptr::slice_from_raw_parts_mut(state, self.table.default_state.len()),
        };
        if self.table.capture.is_open() {
            self.table.capture_grain(self.grain, locked.state());
        }
        locked
    }
}

/// A grain's state, under its lock.
pub(super) struct Locked<'a> {
    lock: &'a AtomicU32,
    marked: Option<(&'a Marks, Grain)>,
    state: *mut [u8],
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn state(&mut self) -> &mut [u8] {
        // SAFETY: the lock makes this the only reference to the state, which lies in the lock's record.
        unsafe { &mut *self.state }
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((marks, grain)) = self.marked {
            marks.note(grain.0, self.state());
        }
        self.lock.store(0, Release);
    }
}
