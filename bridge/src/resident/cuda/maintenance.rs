//! Moving records in and out of a GPU's tables, between launches.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use warpgrain_kernels::runtime::cell::{self, Header};
use warpgrain_kernels::runtime::launch::Job;
use warpgrain_kernels::runtime::limits::{MAX_GRAIN_TYPES, MAX_LANES};

use super::resources::{Resources, TableMemory, linear};
use crate::DeviceError;
use crate::device::cuda::{DeviceMemory, Stream};
use crate::resident::hub::Hub;
use crate::resident::limits::DEVICE_DEADLINE;
use crate::resident::ownership::ShardSet;
use crate::resident::state::{Paused, Pick, Queued, Records};

/// Records in device memory. They are read and freed on a stream that no launch holds up.
struct Copies {
    memory: DeviceMemory,
    stream: Arc<Stream>,
    count: usize,
    stride: usize,
}

impl Records for Copies {
    fn len(&self) -> usize {
        self.count
    }

    fn read(&self, records: Range<usize>) -> Result<Vec<u32>, DeviceError> {
        download(&self.stream, &self.memory, records.start * self.stride..records.end * self.stride)
    }
}

pub(super) fn download(
    stream: &Stream,
    memory: &DeviceMemory,
    words: Range<usize>,
) -> Result<Vec<u32>, DeviceError> {
    assert!(4 * words.end <= memory.bytes() || words.is_empty());
    // The copy would wait for the stream too, but without a deadline.
    stream.wait_idle(DEVICE_DEADLINE)?;
    let mut copy = vec![0_u32; words.len()];
    let from = memory.address() + 4 * words.start as u64;
    // SAFETY: both ranges are this long, and `copy` is not pinned, so the call ends the copy.
    unsafe { stream.download(copy.as_mut_ptr().cast(), from, 4 * words.len()) }?;
    Ok(copy)
}

impl Resources {
    /// Queues the maintenance kernel.
    ///
    /// # Safety
    /// The job's memory is as large as its counts say, and is freed in this stream's order.
    unsafe fn maintain(&self, job: Job) -> Result<(), DeviceError> {
        let threads = self.shape.threads_per_block[0];
        let blocks = job.count.div_ceil(threads).clamp(1, 4 * self.shape.blocks[0]);
        let arguments = [bytemuck::bytes_of(&self.argument), bytemuck::bytes_of(&job)];
        // SAFETY: by the caller's promise, and as for the resident kernel, which is not running.
        unsafe { self.maintenance.launch(&self.stream, linear(blocks, threads, 0), &arguments) }
    }

    /// Each ring's head and tail, and then each table's count. It holds until the next launch or
    /// change of a count.
    fn survey(&mut self) -> Result<&[u32], DeviceError> {
        if self.surveyed.is_empty() {
            let words = 2 * MAX_LANES + MAX_GRAIN_TYPES;
            let output = DeviceMemory::new(&self.stream, 4 * words)?;
            // SAFETY: a survey writes so many words.
            unsafe {
                self.maintain(Job { kind: cell::SURVEY, output: output.address(), ..Job::zeroed() })
            }?;
            self.surveyed = download(&self.stream, &output, 0..words)?;
        }
        Ok(&self.surveyed)
    }

    fn copies(&mut self, grain: usize, pick: Pick<'_>) -> Result<Copies, DeviceError> {
        let (used, stride) = (self.occupancy(grain)?.0, self.program.grains[grain].stride / 4);
        let count = pick.keys.map_or(used, |(_, count)| count);
        let limit = count.min(pick.limit);
        let room = if pick.copies { limit } else { 0 };
        let mut memory = DeviceMemory::new(&self.stream, 4 * stride * room)?;
        let mut picked = 0;
        if pick.removes {
            self.renumber();
        }
        if limit > 0 {
            // A word more, since the address of no bytes would mean all records.
            let keys = pick.keys.map(|(keys, _)| [keys, &[0]].concat());
            let keys =
                keys.map(|keys| DeviceMemory::holding(&self.stream, bytemuck::cast_slice(&keys)));
            let (keys, counter) = (keys.transpose()?, DeviceMemory::zeroed(&self.stream, 4)?);
            let job = Job {
                input: keys.as_ref().map_or(0, DeviceMemory::address),
                output: memory.address(),
                picked: counter.address(),
                kind: cell::SELECT,
                grain: grain as u32,
                count: count as u32,
                limit: limit as u32,
                all_of: pick.all_of,
                none_of: pick.none_of,
                clear: pick.clear,
                removes: pick.removes.into(),
            };
            // SAFETY: there are `count` keys or records, and room for `limit` copies or for none.
            unsafe { self.maintain(job) }?;
            picked = limit.min(download(&self.stream, &counter, 0..1)?[0] as usize);
        }
        self.stream.wait_idle(DEVICE_DEADLINE)?;
        memory.free_on(&self.side_stream);
        Ok(Copies { memory, stream: self.side_stream.clone(), count: picked, stride })
    }

    /// Each ring's head and tail.
    pub(super) fn ring_positions(&mut self) -> Result<Vec<[u32; 2]>, DeviceError> {
        let rings = self.lanes();
        Ok(self.survey()?.as_chunks().0[..rings].to_vec())
    }

    fn copy(
        &self,
        to: &DeviceMemory,
        from: &DeviceMemory,
        bytes: usize,
    ) -> Result<(), DeviceError> {
        assert!(bytes <= to.bytes().min(from.bytes()));
        // SAFETY: both are this long, and the caller waits for the stream before it drops either.
        unsafe { self.stream.copy(to.address(), from.address(), bytes) }
    }
}

impl Paused for Resources {
    fn occupancy(&mut self, grain: usize) -> Result<(usize, usize), DeviceError> {
        let used = self.survey()?[2 * MAX_LANES + grain] as usize;
        Ok((used, self.argument.grains[grain].capacity as usize))
    }

    fn select(&mut self, grain: usize, pick: Pick<'_>) -> Result<Box<dyn Records>, DeviceError> {
        Ok(Box::new(self.copies(grain, pick)?))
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
        let (mut count, stride) = (self.occupancy(grain)?.0, self.program.grains[grain].stride);
        let has_inboxes = self.tables[grain].inboxes.is_some();
        let new =
            TableMemory::new(&self.stream, &self.program.grains[grain], capacity, has_inboxes)?;
        if compacts {
            let live = self.copies(grain, Pick::ALL)?;
            count = live.count;
            self.copy(&new.records, &live.memory, count * stride)?;
            self.stream.wait_idle(DEVICE_DEADLINE)?;
        } else {
            self.copy(&new.records, &self.tables[grain].records, count * stride)?;
            if let (Some(to), Some(from)) = (&new.inboxes, &self.tables[grain].inboxes) {
                self.copy(to, from, 16 * count)?;
            }
        }
        self.set_table(grain, new);
        self.surveyed.clear();
        let job =
            Job { kind: cell::REINDEX, grain: grain as u32, count: count as u32, ..Job::zeroed() };
        // SAFETY: the table has so many records, and an empty index.
        unsafe { self.maintain(job) }
    }

    fn seal(&mut self, grain: usize, sealed: bool) {
        let mode = &mut self.argument.grains[grain].mode;
        *mode = *mode & !u64::from(cell::SEALED) | if sealed { cell::SEALED.into() } else { 0 };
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

    fn empty_rings(&mut self) -> Result<(), DeviceError> {
        self.clear_rings()
    }

    fn enqueue(&mut self, hub: &Arc<Hub>, ring: usize, header: Header, words: &[u32]) {
        self.overflow.push(hub, ring, header, [words].into_iter());
    }
}
