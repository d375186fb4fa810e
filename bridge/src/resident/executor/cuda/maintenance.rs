//! Moving records in and out of a GPU's tables, between launches.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use bytemuck::Zeroable;
use warpgrain_kernels::grain::Offers;
use warpgrain_kernels::runtime::cell::{self, Header};
use warpgrain_kernels::runtime::launch::{Job, StepOrder, StepReport};
use warpgrain_kernels::runtime::limits::{MAX_GRAIN_TYPES, MAX_LANES};

use super::device_io::{linear, records_at};
use super::resources::Resources;
use crate::DeviceError;
use crate::device::cuda::{DEVICE_DEADLINE, DeviceMemory};
use crate::resident::executor::paused::{Paused, Pick, Queued, Records, StepResults};
use crate::resident::hub::Hub;
use crate::resident::shards::ShardSet;
use crate::resident::step::{Offered, Spill};

/// Where the tables' counts, and those of their change lists, start in a survey; and its length.
const COUNTS_AT: usize = 2 * MAX_LANES;
const CHANGES_AT: usize = COUNTS_AT + MAX_GRAIN_TYPES;
const SURVEY_WORDS: usize = CHANGES_AT + MAX_GRAIN_TYPES;

/// The most grains of a paged table that are compared with another before one launch. That takes some 20 µs.
const BALANCED_AT_ONCE: u32 = 1 << 19;

impl Resources {
    /// Queues the maintenance kernel.
    ///
    /// # Safety
    /// The job's memory is as large as its counts say, and is freed in this stream's order.
    pub(super) unsafe fn maintain(&self, job: Job) -> Result<(), DeviceError> {
        let threads = self.shape.threads_per_block[0];
        let blocks = job.count.div_ceil(threads).clamp(1, 4 * self.shape.blocks[0]);
        let arguments = [bytemuck::bytes_of(&self.argument), bytemuck::bytes_of(&job)];
        // SAFETY: by the caller's promise, and as for the resident kernel, which is not running.
        unsafe { self.maintenance.launch(&self.stream, linear(blocks, threads, 0), &arguments) }
    }

    /// Each ring's head and tail, each table's count, and each change list's. It holds until the
    /// next launch or change of a count.
    fn survey(&mut self) -> Result<&[u32], DeviceError> {
        if self.surveyed.is_empty() {
            let (output, count) = (records_at(self.scratch.mapped_at), MAX_GRAIN_TYPES as u32);
            // SAFETY: a survey writes far fewer words than the scratch memory has.
            unsafe { self.maintain(Job { kind: cell::SURVEY, output, count, ..Job::zeroed() }) }?;
            self.stream.wait_idle(DEVICE_DEADLINE)?;
            self.surveyed = self.scratch.output(SURVEY_WORDS);
        }
        Ok(&self.surveyed)
    }

    /// How often a grain has become dirty since the table's change list was started.
    pub(super) fn listed_changes(&mut self, grain: usize) -> Result<usize, DeviceError> {
        Ok(self.survey()?[CHANGES_AT + grain] as usize)
    }

    /// Keeps a survey that has just been read true, which saves the next type another.
    pub(super) fn note_empty_change_list(&mut self, grain: usize) {
        self.surveyed[CHANGES_AT + grain] = 0;
    }

    /// Each ring's head and tail.
    pub(super) fn ring_positions(&mut self) -> Result<Vec<[u32; 2]>, DeviceError> {
        let rings = self.lanes();
        Ok(self.survey()?.as_chunks().0[..rings].to_vec())
    }

    /// Queues a move of the busiest grains' states to the device, for each paged table.
    pub(super) fn balance(&self) -> Result<(), DeviceError> {
        for (grain, table) in (0..)
            .zip(&self.argument.grains[..self.tables.len()])
            .filter(|(_, table)| table.near > 0)
        {
            let (count, first) =
                (BALANCED_AT_ONCE.min(table.capacity / 2), RandomState::new().hash_one(()));
            // SAFETY: the job has no memory of its own, and the stream runs it between two launches.
            unsafe {
                self.maintain(Job { kind: cell::BALANCE, grain, count, first, ..Job::zeroed() })
            }?;
        }
        Ok(())
    }
}

impl Paused for Resources {
    fn occupancy(&mut self, grain: usize) -> Result<(usize, usize), DeviceError> {
        let used = self.survey()?[COUNTS_AT + grain] as usize;
        Ok((used, self.argument.grains[grain].capacity as usize))
    }

    fn select(&mut self, grain: usize, pick: Pick<'_>) -> Result<Box<dyn Records>, DeviceError> {
        if pick.removes {
            self.renumber();
        }
        let copies = self.copies(grain, pick)?;
        if pick == Pick::CHANGED {
            self.restart_change_list(grain)?;
        }
        Ok(copies)
    }

    fn place(&mut self, grain: usize, records: &[u32]) -> Result<(), DeviceError> {
        if records.is_empty() {
            return Ok(());
        }
        let count = (4 * records.len() / self.program.grains[grain].stride) as u32;
        let input = DeviceMemory::holding(&self.stream, bytemuck::cast_slice(records))?;
        self.surveyed.clear();
        let job = Job {
            input: input.address(),
            kind: cell::PLACE,
            grain: grain as u32,
            count,
            ..Job::zeroed()
        };
        // SAFETY: the input has so many records.
        unsafe { self.maintain(job) }
    }

    fn rebuild(
        &mut self,
        grain: usize,
        capacity: usize,
        compacts: bool,
    ) -> Result<(), DeviceError> {
        let (mut count, new) = (self.occupancy(grain)?.0, self.new_table(grain, capacity)?);
        assert!(count <= capacity);
        if compacts {
            let live = self.selection(grain, Pick::ALL)?;
            // SAFETY: the selection is new, and the new table has room for all of the old one.
            count = unsafe { self.pick_all(&live, new.view(0)) }?;
        } else {
            let job = Job {
                kind: cell::COPY,
                grain: grain as u32,
                count: count as u32,
                output: new.view(0),
                ..Job::zeroed()
            };
            // SAFETY: both tables have so many records, and the wait keeps both until the job has ended.
            unsafe { self.maintain(job) }?;
            self.stream.wait_idle(DEVICE_DEADLINE)?;
        }
        self.set_table(grain, new);
        self.surveyed.clear();
        let job =
            Job { kind: cell::REINDEX, grain: grain as u32, count: count as u32, ..Job::zeroed() };
        // SAFETY: the table has so many records, and an empty index.
        unsafe { self.maintain(job) }
    }

    fn step(
        &mut self,
        hub: &Arc<Hub>,
        order: StepOrder,
        argument: &[u32],
    ) -> Result<StepReport, DeviceError> {
        self.follow(hub, order, argument)
    }

    fn step_results(
        &mut self,
        _: &Hub,
        method: usize,
        report: &StepReport,
    ) -> Result<StepResults, DeviceError> {
        self.read_results(method, report)
    }

    fn take_offers(&mut self, _: &Hub) -> Result<Vec<Spill>, DeviceError> {
        self.read_offers()
    }

    fn board(&mut self, _: &Hub, board: usize) -> Result<Offered, DeviceError> {
        self.read_board(board)
    }

    fn set_board(&mut self, board: usize, offers: Option<Offers>) -> Result<(), DeviceError> {
        self.write_board(board, offers)
    }

    fn seal(&mut self, grain: usize, sealed: bool) {
        let mode = &mut self.argument.grains[grain].mode;
        *mode = *mode & !cell::SEALED | if sealed { cell::SEALED } else { 0 };
    }

    fn own_shards(&mut self, owned: ShardSet) {
        let lacks = if owned == [u32::MAX; _] { 0 } else { cell::LACKS_SHARDS };
        self.argument.reach = self.argument.reach & !cell::LACKS_SHARDS | lacks;
        self.argument.owned = owned;
        self.renumber();
    }

    fn queued(&mut self) -> Result<Vec<Queued>, DeviceError> {
        self.read_rings()
    }

    fn ring_progress(&mut self) -> Result<Vec<(u32, usize)>, DeviceError> {
        let rings = self.ring_positions()?.into_iter().enumerate();
        Ok(rings
            .map(|(ring, [head, tail])| {
                (head, tail.wrapping_sub(head) as usize + self.overflow.cells(ring))
            })
            .collect())
    }

    fn empty_rings(&mut self) -> Result<(), DeviceError> {
        self.clear_rings()
    }

    fn enqueue(&mut self, hub: &Arc<Hub>, ring: usize, header: Header, words: &[u32]) {
        self.overflow.push(hub, ring, header, [words].into_iter());
    }
}
