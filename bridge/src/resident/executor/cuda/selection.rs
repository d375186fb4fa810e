//! Copying the records that a [`Pick`] selects out of a GPU's table.
//!
//! A few records go straight to mapped memory. More go to device memory, which is read after the
//! pause. If the device has no room for them, they go to the host in parts, during the pause.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::Zeroable;
use warpgrain_kernels::runtime::cell;
use warpgrain_kernels::runtime::launch::{GrainTable, Job};
use warpgrain_kernels::runtime::limits::{MAX_KEY_BYTES, MAX_STATE_BYTES};

use super::device_io::{download, records_at};
use super::resources::Resources;
use crate::DeviceError;
use crate::device::cuda::{DEVICE_DEADLINE, DeviceMemory, Gpu, Stream};
use crate::resident::executor::paused::{
    HostRecords, Paused, Pick, QUICK_BYTES, Records, change_list_room,
};
use crate::resident::memory::Shared;

const _: () = assert!(QUICK_BYTES >= 2 * (MAX_KEY_BYTES + MAX_STATE_BYTES), "a record must fit");

/// The memory that maintenance jobs use one after the other, so that small ones allocate nothing.
pub(super) struct Scratch {
    /// [`QUICK_BYTES`] of mapped memory for a job's output, and then a copy of the counter; and
    /// their address on the GPU.
    mapped: Shared,
    pub mapped_at: u64,
    /// One word, in which a job counts.
    counter: DeviceMemory,
}

impl Scratch {
    pub(super) fn new(gpu: &Arc<Gpu>, stream: &Arc<Stream>) -> Result<Self, DeviceError> {
        let (mapped, mapped_at) = Shared::mapped(gpu, QUICK_BYTES + 8)?;
        Ok(Self { mapped, mapped_at, counter: DeviceMemory::new(stream, 4)? })
    }

    /// The first words of the output of a job that has ended.
    pub(super) fn output(&self, words: usize) -> Vec<u32> {
        assert!(words.is_multiple_of(2) && 4 * words <= QUICK_BYTES);
        let pairs = self.mapped[..words / 2].iter().map(|pair| pair.load(Ordering::Relaxed));
        pairs.flat_map(bytemuck::cast::<u64, [u32; 2]>).collect()
    }
}

/// Records in device memory. They are read and freed on a stream that no launch holds up.
struct DeviceRecords {
    memory: DeviceMemory,
    stream: Arc<Stream>,
    count: usize,
    stride: usize,
}

impl Records for DeviceRecords {
    fn len(&self) -> usize {
        self.count
    }

    fn read(&self, records: Range<usize>) -> Result<Vec<u32>, DeviceError> {
        download(&self.stream, &self.memory, records.start * self.stride..records.end * self.stride)
    }

    fn is_quick_to_read(&self) -> bool {
        false
    }
}

/// A pick, ready to be run over ranges of its candidates: keys, records or entries of a change list.
pub(super) struct Selection {
    job: Job,
    candidates: usize,
    /// No more than so many are picked.
    most: usize,
    _keys: Option<DeviceMemory>,
}

impl Resources {
    pub(super) fn selection(
        &mut self,
        grain: usize,
        pick: Pick<'_>,
    ) -> Result<Selection, DeviceError> {
        let used = self.occupancy(grain)?.0;
        let mut candidates = pick.keys.map_or(used, |(_, count)| count);
        let (mut kind, mut most) = (cell::SELECT, candidates.min(pick.limit));
        if pick == Pick::CHANGED
            && let Some(room) = self.tables[grain].changes.as_ref().map(|list| list.bytes() / 4)
        {
            let listed = self.listed_changes(grain)?;
            most = most.min(listed);
            if listed <= room {
                (kind, candidates) = (cell::SELECT_LISTED, listed);
            }
        }
        // A word more, since the address of no bytes would mean all records.
        let keys = pick.keys.map(|(keys, _)| [keys, &[0]].concat());
        let keys =
            keys.map(|keys| DeviceMemory::holding(&self.stream, bytemuck::cast_slice(&keys)));
        let keys = keys.transpose()?;
        let job = Job {
            input: keys.as_ref().map_or(0, DeviceMemory::address),
            kind,
            grain: grain as u32,
            all_of: pick.all_of,
            none_of: pick.none_of,
            clear: pick.clear,
            removes: pick.removes.into(),
            ..Job::zeroed()
        };
        Ok(Selection { job, candidates, most, _keys: keys })
    }

    /// Picks from all candidates, and returns how many it picked.
    ///
    /// # Safety
    /// As for [`Self::pick_from`], with the selection's own limit.
    pub(super) unsafe fn pick_all(
        &self,
        selection: &Selection,
        output: GrainTable,
    ) -> Result<usize, DeviceError> {
        // SAFETY: by the caller's promise.
        unsafe { self.pick_from(selection, 0..selection.candidates, selection.most, output) }
    }

    /// Picks up to `limit` of some candidates, and returns how many it picked.
    ///
    /// # Safety
    /// The table has not been replaced since the selection was made. `output` has no records, or memory of
    /// this stream with room for `limit` records.
    unsafe fn pick_from(
        &self,
        selection: &Selection,
        candidates: Range<usize>,
        limit: usize,
        output: GrainTable,
    ) -> Result<usize, DeviceError> {
        assert!(candidates.end <= selection.candidates);
        if limit == 0 {
            return Ok(0);
        }
        let (first, count) = (candidates.start as u64, candidates.len() as u32);
        let job = Job { output, first, count, limit: limit as u32, ..selection.job };
        // SAFETY: the candidates exist, and the caller has promised the rest.
        Ok(limit.min(unsafe { self.maintain_and_count(job) }?))
    }

    pub(super) fn copies(
        &mut self,
        grain: usize,
        pick: Pick<'_>,
    ) -> Result<Box<dyn Records>, DeviceError> {
        let selection = self.selection(grain, pick)?;
        let stride = self.program.grains[grain].stride / 4;
        let mut copies = HostRecords { words: Vec::new(), count: 0, stride };
        if !pick.copies {
            // SAFETY: the selection is new, and there is no output.
            copies.count = unsafe { self.pick_all(&selection, records_at(0)) }?;
            return Ok(Box::new(copies));
        }

        let (room, memory) = self.room_for(selection.most, 4 * stride)?;
        let output =
            records_at(memory.as_ref().map_or(self.scratch.mapped_at, DeviceMemory::address));
        let holds_all = room == selection.most;
        let part = if holds_all { selection.candidates.max(1) } else { room };
        for first in (0..selection.candidates).step_by(part) {
            let candidates = first..selection.candidates.min(first + part);
            let limit = room.min(selection.most - copies.count);
            // SAFETY: the selection is new, and the output has room for so many.
            let count = unsafe { self.pick_from(&selection, candidates, limit, output) }?;
            copies.count += count;
            copies.words.extend(match &memory {
                Some(_) if holds_all => break,
                Some(memory) => download(&self.stream, memory, 0..count * stride)?,
                None => self.scratch.output(count * stride),
            });
        }
        let Some(mut memory) = memory.filter(|_| holds_all) else { return Ok(Box::new(copies)) };
        let stream = self.side_stream.clone();
        memory.free_on(&stream);
        Ok(Box::new(DeviceRecords { memory, stream, count: copies.count, stride }))
    }

    /// Room for `wanted` records, or for fewer if the device has no more: how many it holds, and its
    /// device memory, or `None` for the scratch memory.
    fn room_for(
        &self,
        wanted: usize,
        record_bytes: usize,
    ) -> Result<(usize, Option<DeviceMemory>), DeviceError> {
        let mut room = wanted;
        while room * record_bytes > QUICK_BYTES {
            match DeviceMemory::new(&self.stream, room * record_bytes) {
                Err(DeviceError::OutOfMemory { .. }) => room /= 4,
                memory => return Ok((room, Some(memory?))),
            }
        }
        Ok((wanted.min(QUICK_BYTES / record_bytes), None))
    }

    /// Gives a table without dirty grains an empty change list. If the device has no room for one,
    /// the next snapshot reads the whole table and tries again.
    pub(super) fn restart_change_list(&mut self, grain: usize) -> Result<(), DeviceError> {
        let room = change_list_room(self.occupancy(grain)?.1);
        let input = match self.tables[grain].changes.as_ref().map(DeviceMemory::address) {
            Some(_) if self.listed_changes(grain)? == 0 => return Ok(()),
            Some(address) => address,
            None => match DeviceMemory::new(&self.stream, 4 * room) {
                Err(DeviceError::OutOfMemory { .. }) => return Ok(()),
                list => self.tables[grain].changes.insert(list?).address(),
            },
        };
        self.argument.grains[grain].mode |= cell::LISTS_CHANGES;
        self.note_empty_change_list(grain);
        let (kind, limit) = (cell::START_LIST, room as u32);
        // SAFETY: the list has so many words, and lives as long as the table has this mode.
        unsafe { self.maintain(Job { input, kind, grain: grain as u32, limit, ..Job::zeroed() }) }
    }

    /// Runs a job to its end, and returns what it has counted.
    ///
    /// # Safety
    /// As for [`Self::maintain`].
    pub(super) unsafe fn maintain_and_count(&self, job: Job) -> Result<usize, DeviceError> {
        let picked = self.scratch.counter.address();
        let copy = &self.scratch.mapped[QUICK_BYTES / 8];
        // SAFETY: the counter is one word of this stream's, and its copy is read only once the
        // stream is idle. The caller has promised the rest.
        unsafe {
            self.stream.memset(picked, 0, 4)?;
            self.maintain(Job { picked, ..job })?;
            self.stream.download(copy.as_ptr().cast(), picked, 4)?;
        }
        self.stream.wait_idle(DEVICE_DEADLINE)?;
        Ok(copy.load(Ordering::Relaxed) as usize)
    }
}
