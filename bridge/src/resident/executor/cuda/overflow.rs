//! The messages that a GPU's rings have no room for, in order, until they are put back between
//! launches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Header, mark};
use warpgrain_kernels::runtime::launch::Refill;

use super::device_io::{download, linear};
use super::resources::Resources;
use crate::DeviceError;
use crate::device::cuda::DeviceMemory;
use crate::resident::budget::{Account, Charge};
use crate::resident::executor::paused::Queued;
use crate::resident::generations::Cause;
use crate::resident::hub::Hub;
use crate::resident::pause::paused;
use crate::resident::plan::CELL_BYTES;

/// How long turns run between two refills, unless they have emptied a ring sooner the last time.
const REFILL_GAP: Duration = Duration::from_millis(1);

/// A cell as it lies in a ring: two units, each a tag and three words.
type RingCell = [u32; 8];

fn header_of(cell: &RingCell) -> Header {
    Header::from_tags([cell[0], cell[4]])
}

pub(super) struct Overflow {
    rings: Mutex<Vec<Excess>>,
    has_grown: Notify,
}

/// What has overflowed one ring.
#[derive(Default)]
struct Excess {
    /// Without their marks.
    cells: VecDeque<RingCell>,
    /// For each generation, how many of the cells are its own, and what `settle` waits for.
    generations: [(usize, Option<Cause>); 2],
    charge: Option<Charge>,
    /// Whether the last refill found the ring empty.
    has_starved: bool,
}

impl Excess {
    fn account(&mut self, hub: &Hub) {
        for (generation, (cells, cause)) in self.generations.iter_mut().enumerate() {
            cause.take_if(|_| *cells == 0);
            if *cells > 0 {
                cause.get_or_insert_with(|| hub.generations.cause_in(generation));
            }
        }
        self.charge
            .get_or_insert_with(|| hub.budget.charge(Account::Turns, 0))
            .set(self.cells.len() * CELL_BYTES);
        if self.cells.len() < self.cells.capacity() / 4 {
            self.cells.shrink_to(2 * self.cells.len());
        }
    }

    /// Takes the first messages, as far as they fit in `room`. Counts their cells by generation.
    fn take(&mut self, room: usize, counts: &mut [u32; 2]) -> Vec<RingCell> {
        let mut length = 0;
        while let Some(header) = self.cells.get(length).map(header_of)
            && length + header.cells <= room
        {
            length += header.cells;
            counts[header.generation] += header.cells as u32;
            self.generations[header.generation].0 -= header.cells;
        }
        self.cells.drain(..length).collect()
    }
}

impl Overflow {
    pub(super) fn new(rings: usize) -> Self {
        let rings = Mutex::new((0..rings).map(|_| Excess::default()).collect());
        Self { rings, has_grown: Notify::new() }
    }

    /// Adds messages that have one header.
    pub(super) fn push<'a>(
        &self,
        hub: &Hub,
        ring: usize,
        header: Header,
        messages: impl Iterator<Item = &'a [u32]>,
    ) {
        let excess = &mut self.rings.lock()[ring];
        if excess.cells.is_empty() {
            self.has_grown.notify_one();
        }
        for message in messages {
            let (mut tags, mut words) = (header.tags(), message.iter().copied());
            for _ in 0..header.cells {
                let [a, b, c, d, e, f] = [(); CELL_WORDS].map(|()| words.next().unwrap_or(0));
                let [first, second] = std::mem::take(&mut tags);
                excess.cells.push_back([first, a, b, c, second, d, e, f]);
            }
            excess.generations[header.generation].0 += header.cells;
        }
        excess.account(hub);
    }

    pub(super) fn cells(&self, ring: usize) -> usize {
        self.rings.lock()[ring].cells.len()
    }

    pub(super) fn clear(&self) {
        self.rings.lock().fill_with(Excess::default);
    }

    fn is_empty(&self) -> bool {
        self.rings.lock().iter().all(|excess| excess.cells.is_empty())
    }

    /// Has the rings refilled for as long as any overflows. Each pause ends with a refill.
    pub(super) async fn drain(self: Arc<Self>, hub: Arc<Hub>) {
        loop {
            self.has_grown.notified().await;
            while !self.is_empty() {
                hub.pauses.until_halted(false).await;
                if paused(&hub, |_, _| Ok(())).await.is_err() {
                    return;
                }
                if !self.rings.lock().iter().any(|it| it.has_starved && !it.cells.is_empty()) {
                    tokio::time::sleep(REFILL_GAP).await;
                }
            }
        }
    }
}

impl Resources {
    /// The cells from a position of a ring on, in the one or two parts that they have.
    fn parts(&self, ring: usize, from: u32, count: usize) -> [std::ops::Range<usize>; 2] {
        let size = self.argument.ring_cells as usize;
        let (start, first) = (ring * size, from as usize % size);
        let unwrapped = count.min(size - first);
        [start + first..start + first + unwrapped, start..start + count - unwrapped]
    }

    /// What is in each ring, and then what has overflowed it.
    pub(super) fn read_rings(&mut self) -> Result<Vec<Queued>, DeviceError> {
        let mut all = Vec::new();
        for (ring, [head, tail]) in self.ring_positions()?.into_iter().enumerate() {
            let mut queued = Queued::default();
            let mut push = |cell @ &[first, a, b, c, second, d, e, f]: &RingCell| {
                if header_of(cell).kind != cell::MORE {
                    queued.tags.push([first, second]);
                }
                // The first cells may end a message that has run.
                if !queued.tags.is_empty() {
                    queued.cells.push([a, b, c, d, e, f]);
                }
            };
            let parts = self.parts(ring, head, tail.wrapping_sub(head) as usize);
            for part in parts.into_iter().filter(|part| !part.is_empty()) {
                let words = download(&self.stream, &self.rings, 8 * part.start..8 * part.end)?;
                words.as_chunks().0.iter().for_each(&mut push);
            }
            self.overflow.rings.lock()[ring].cells.iter().for_each(push);
            all.push(queued);
        }
        Ok(all)
    }

    pub(super) fn clear_rings(&mut self) -> Result<(), DeviceError> {
        self.overflow.clear();
        self.count_refills(&vec![Refill { empties: 1, ..Refill::default() }; self.lanes()])
    }

    /// Puts back what has overflowed, as far as there is room. Returns whether there was any.
    pub(super) fn refill(&mut self, hub: &Hub) -> Result<bool, DeviceError> {
        if self.overflow.is_empty() {
            return Ok(false);
        }
        let (overflow, size) = (self.overflow.clone(), self.argument.ring_cells as usize);
        let (mut rings, mut refills) = (overflow.rings.lock(), Vec::new());
        for (ring, [head, tail]) in self.ring_positions()?.into_iter().enumerate() {
            let (excess, mut refill) = (&mut rings[ring], Refill::default());
            let mut cells = excess.take(size - tail.wrapping_sub(head) as usize, &mut refill.cells);
            for (offset, cell) in (0..).zip(&mut cells) {
                let lap = mark(tail.wrapping_add(offset), size);
                (cell[0], cell[4]) = (cell[0] | lap, cell[4] | lap);
            }
            let mut rest = &cells[..];
            for part in self.parts(ring, tail, cells.len()) {
                let bytes = bytemuck::cast_slice(rest.split_off(..part.len()).expect("all parts"));
                let to = self.rings.address() + (part.start * CELL_BYTES) as u64;
                // SAFETY: the part lies in the ring, no kernel runs, and the bytes are not pinned.
                unsafe { self.stream.upload(to, bytes) }?;
            }
            excess.has_starved = head == tail;
            excess.account(hub);
            refills.push(Refill { overflows: (!excess.cells.is_empty()).into(), ..refill });
        }
        drop(rings);
        self.count_refills(&refills).map(|()| true)
    }

    fn count_refills(&mut self, refills: &[Refill]) -> Result<(), DeviceError> {
        assert_eq!(refills.len(), self.lanes());
        self.surveyed.clear();
        let input = DeviceMemory::holding(&self.stream, bytemuck::cast_slice(refills))?;
        let address = input.address();
        let arguments = [bytemuck::bytes_of(&self.argument), bytemuck::bytes_of(&address)];
        // SAFETY: each thread reads one refill, which is freed in this stream's order, and writes
        // the counts of one ring. The resident kernel is not running.
        unsafe { self.refiller.launch(&self.stream, linear(1, self.argument.teams, 0), &arguments) }
    }
}
