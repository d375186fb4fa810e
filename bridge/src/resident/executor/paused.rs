//! What the host can do to a device's tables while no turn runs.

use std::ops::Range;
use std::sync::Arc;

use warpgrain_kernels::grain::{Fault, Offers};
use warpgrain_kernels::runtime::cell::{self, Cell, Header};
use warpgrain_kernels::runtime::launch::{StepOrder, StepReport};

use crate::DeviceError;
use crate::resident::hub::Hub;
use crate::resident::shards::ShardSet;
use crate::resident::step::{Offered, Spill};

/// The bits of a record's `status` word that count its messages on the host.
pub(crate) const HAS_STASHED: u32 = !(cell::ONE_STASHED - 1);

/// So many bytes of records are copied in about the time that it takes to start a thread.
pub(crate) const QUICK_BYTES: usize = 128 << 10;

/// Which records to select, and what to do to them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pick<'a> {
    /// The keys to look up, each once, and how many there are; or `None` for all records.
    pub keys: Option<(&'a [u32], usize)>,
    /// Bits of `status` that a record must have, and must lack.
    pub all_of: u32,
    pub none_of: u32,
    pub limit: usize,
    /// Whether to return copies, as they were before.
    pub copies: bool,
    /// Bits that it loses.
    pub clear: u32,
    /// Whether to remove it, unless it has messages on the host.
    pub removes: bool,
}

impl Pick<'_> {
    pub(crate) const ALL: Self = Self {
        keys: None,
        all_of: 0,
        none_of: 0,
        limit: usize::MAX,
        copies: true,
        clear: 0,
        removes: false,
    };

    /// The records that have changed since this pick was last used.
    pub(crate) const CHANGED: Self = Self { all_of: cell::DIRTY, clear: cell::DIRTY, ..Self::ALL };
}

/// How many grains the change list of a table holds. With more changes than that, reading the whole
/// table costs little more than following the list.
///
/// A table gets its list at the first [`Pick::CHANGED`], so a volatile type never pays for one. A
/// rebuilt table has none until the next.
pub(crate) fn change_list_room(capacity: usize) -> usize {
    capacity.div_ceil(64)
}

/// Copies of records, which can be read after the pause has ended.
pub(crate) trait Records: Send + Sync {
    fn len(&self) -> usize;

    /// Blocks.
    fn read(&self, records: Range<usize>) -> Result<Vec<u32>, DeviceError>;

    /// Whether reading them all takes less time than handing that to another thread.
    fn is_quick_to_read(&self) -> bool;

    fn read_all(&self) -> Result<Vec<u32>, DeviceError> {
        self.read(0..self.len())
    }
}

impl dyn Records {
    /// Reads them a part at a time, so that the host never has a copy of all.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Result<Vec<u32>, DeviceError>> {
        const AT_ONCE: usize = 1 << 16;
        (0..self.len())
            .step_by(AT_ONCE)
            .map(|first| self.read(first..self.len().min(first + AT_ONCE)))
    }
}

/// Copies in host memory.
pub(crate) struct HostRecords {
    pub words: Vec<u32>,
    pub count: usize,
    pub stride: usize,
}

impl Records for HostRecords {
    fn len(&self) -> usize {
        self.count
    }

    fn read(&self, records: Range<usize>) -> Result<Vec<u32>, DeviceError> {
        Ok(self.words[records.start * self.stride..records.end * self.stride].to_vec())
    }

    fn is_quick_to_read(&self) -> bool {
        size_of_val(&self.words[..]) <= QUICK_BYTES
    }
}

/// Messages of a ring, in order.
#[derive(Default)]
pub(crate) struct Queued {
    /// For each message.
    pub tags: Vec<[u32; 2]>,
    pub cells: Vec<Cell>,
}

impl Queued {
    /// Each message's header and words, with padding.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Header, &[u32])> {
        let mut cells = &self.cells[..];
        self.tags.iter().map(move |&tags| {
            let header = Header::from_tags(tags);
            (header, cells.split_off(..header.cells).expect("it is whole").as_flattened())
        })
    }
}

pub(crate) struct StepResults {
    /// As the buffer [`REPLIES`](cell::REPLIES).
    pub replies: Vec<u32>,
    /// The bytes of a reduced method's total if it has one, or why two replies could not be merged.
    pub total: Result<Option<Vec<u8>>, Fault>,
}

/// A device on which no turn runs, and all of whose events are handled. Types go by their numbers.
pub(crate) trait Paused {
    /// How many of a table's records are used, those of removed grains too, and how many it has.
    fn occupancy(&mut self, grain: usize) -> Result<(usize, usize), DeviceError>;

    /// [`Pick::CHANGED`] costs what has changed, and not the table's size. Copies for which the
    /// device has no room go to host memory, in parts.
    fn select(&mut self, grain: usize, pick: Pick<'_>) -> Result<Box<dyn Records>, DeviceError>;

    /// Writes the states of records with different keys, adding the grains that are new, for which
    /// there must be room. Each keeps the `status` bits that it has but `DIRTY`, `FRESH` and `GONE`, and adds the
    /// given.
    fn place(&mut self, grain: usize, records: &[u32]) -> Result<(), DeviceError>;

    /// Gives a table another capacity. With `compacts`, removed grains give their records back, and
    /// the others get new numbers. After an error the table is as it was.
    fn rebuild(&mut self, grain: usize, capacity: usize, compacts: bool)
    -> Result<(), DeviceError>;

    /// Follows an order for a time slice at most, in a job that has turns. Only a sweep has an `argument`.
    fn step(
        &mut self,
        hub: &Arc<Hub>,
        order: StepOrder,
        argument: &[u32],
    ) -> Result<StepReport, DeviceError>;

    /// What the last step has left, of which `report` has told.
    fn step_results(
        &mut self,
        hub: &Hub,
        method: usize,
        report: &StepReport,
    ) -> Result<StepResults, DeviceError>;

    /// What the turns of the running step have offered. The device must not publish them after this.
    fn take_offers(&mut self, hub: &Hub) -> Result<Vec<Spill>, DeviceError>;

    /// What turns find on a board.
    fn board(&mut self, hub: &Hub, board: usize) -> Result<Offered, DeviceError>;

    fn set_board(&mut self, board: usize, offers: Option<Offers>) -> Result<(), DeviceError>;

    /// Says whether only the host activates the type's grains.
    fn seal(&mut self, grain: usize, sealed: bool);

    fn own_shards(&mut self, owned: ShardSet);

    /// What is in each ring, and then what has overflowed it.
    fn queued(&mut self) -> Result<Vec<Queued>, DeviceError>;

    /// For each ring, a wrapping count of the cells that have been taken from it, and how many are queued.
    fn ring_progress(&mut self) -> Result<Vec<(u32, usize)>, DeviceError>;

    /// Drops all that is queued.
    fn empty_rings(&mut self) -> Result<(), DeviceError>;

    /// Adds a message to a ring, however full it is.
    fn enqueue(&mut self, hub: &Arc<Hub>, ring: usize, header: Header, words: &[u32]);
}
