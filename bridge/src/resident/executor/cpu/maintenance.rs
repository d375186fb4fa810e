//! Pausing the CPU executor, and moving records in and out of its tables.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use warpgrain_kernels::grain::Offers;
use warpgrain_kernels::runtime::cell::{DIRTY, FRESH, FROM, GONE, Header, ONE_STASHED};
use warpgrain_kernels::runtime::launch::{StepOrder, StepReport};

use super::changes::ChangeList;
use super::grains::{Grain, GrainTable};
use super::tile::{Messages, Queue, Tile, Worker};
use super::{IN_A_JOB, Machine};
use crate::DeviceError;
use crate::resident::executor::paused::{
    HostRecords, Paused, Pick, QUICK_BYTES, Queued, Records, StepResults, change_list_room,
};
use crate::resident::hub::Hub;
use crate::resident::shards::ShardSet;
use crate::resident::step::{Offered, Spill};

impl Machine {
    /// Does the jobs that are waiting, once every queue's present tile is through.
    pub(super) fn do_jobs(self: &Arc<Self>, hub: &Arc<Hub>) {
        let _alone = self.maintaining.lock();
        let jobs = std::mem::take(&mut *self.jobs.lock());
        if jobs.is_empty() {
            return;
        }
        // Turns still run meanwhile.
        let before = self.grains.lock().clone();
        before.iter().for_each(|table| table.complete_capture());
        drop(before);
        self.stop_queues(IN_A_JOB);
        self.each_worker(|worker| worker.grains = Arc::default());
        let mut tables = Tables { machine: self, grains: self.grains.lock().to_vec() };
        for job in jobs.into_iter().take_while(|_| !self.stopped.load(Relaxed)) {
            (job.run)(hub, &mut tables)();
        }
        *self.grains.lock() = tables.grains.into();
        self.start_queues(hub, IN_A_JOB);
    }

    fn each_worker(&self, mut change: impl FnMut(&mut Worker)) {
        self.lanes.iter().for_each(|lane| change(&mut lane.0.lock().1));
        self.rings.each_worker(change);
    }

    /// Keeps queues from starting a tile, until the reason is taken back.
    pub(super) fn stop_queues(&self, reason: u8) {
        let _parked = self.parked.lock();
        self.reasons.fetch_or(reason, SeqCst);
    }

    pub(super) fn start_queues(self: &Arc<Self>, hub: &Arc<Hub>, reason: u8) {
        let mut parked = self.parked.lock();
        if self.reasons.fetch_and(!reason, SeqCst) == reason {
            parked.drain(..).for_each(|queue| self.schedule(hub, queue));
        }
    }
}

struct Tables<'a> {
    machine: &'a Arc<Machine>,
    grains: Vec<Arc<GrainTable>>,
}

impl Paused for Tables<'_> {
    fn occupancy(&mut self, grain: usize) -> Result<(usize, usize), DeviceError> {
        Ok((self.grains[grain].len(), self.grains[grain].capacity()))
    }

    fn select(&mut self, grain: usize, pick: Pick<'_>) -> Result<Box<dyn Records>, DeviceError> {
        let (table, shape) = (&self.grains[grain], self.grains[grain].shape);
        table.complete_capture();
        if pick == Pick::CHANGED {
            let listed = table.changes.get().and_then(ChangeList::take).map(Vec::from_iter);
            table.changes.get_or_init(|| ChangeList::new(change_list_room(table.capacity())));
            if 4 * shape.stride * listed.as_ref().map_or(table.len(), Vec::len) > QUICK_BYTES {
                return Ok(table.begin_capture(listed));
            } else if let Some(listed) = listed {
                return Ok(copy(
                    table,
                    pick,
                    listed.into_iter().filter_map(|number| table.numbered(number)),
                ));
            }
        }
        let candidate = |number: usize| match pick.keys {
            None => table.numbered(number as u32),
            Some((keys, _)) => {
                let key = &keys[number * shape.key_words..];
                table.find(key, table.hash(key), false)
            }
        };
        let candidates = 0..pick.keys.map_or(table.len(), |(_, count)| count);
        Ok(copy(table, pick, candidates.filter_map(candidate)))
    }

    fn place(&mut self, grain: usize, records: &[u32]) -> Result<(), DeviceError> {
        let (table, shape) = (&self.grains[grain], self.grains[grain].shape);
        for record in records.chunks_exact(shape.stride) {
            let key = shape.key(record);
            if let Some(grain) = table.find(key, table.hash(key), true) {
                table.with_state(grain, |state| state.copy_from_slice(shape.state(record)));
                let before = table.status(grain).load(Relaxed);
                let after = (before & !(DIRTY | FRESH | GONE)) + record[1];
                table.status(grain).store(after, Release);
                table.note_change(grain, before, after);
            }
        }
        Ok(())
    }

    fn rebuild(
        &mut self,
        grain: usize,
        capacity: usize,
        compacts: bool,
    ) -> Result<(), DeviceError> {
        self.grains[grain] = Arc::new(self.grains[grain].rebuilt(capacity, compacts)?);
        Ok(())
    }

    fn step(
        &mut self,
        hub: &Arc<Hub>,
        order: StepOrder,
        argument: &[u32],
    ) -> Result<StepReport, DeviceError> {
        let (machine, grains, messages) = (self.machine, &self.grains[..], &Messages::default());
        let routing =
            &hub.routing.current(hub.bridge()).expect("the CPU needs no memory of a device for it");
        let tile = Tile {
            machine,
            hub,
            grains,
            boards: &[],
            routing,
            messages,
            lane: None,
            answering: &[],
            replies: &[],
        };
        Ok(machine.pool()?.install(|| machine.steps.obey(&tile, order, argument)))
    }

    fn step_results(
        &mut self,
        hub: &Hub,
        method: usize,
        _: &StepReport,
    ) -> Result<StepResults, DeviceError> {
        Ok(self.machine.steps.results(hub.program.methods[method].total))
    }

    fn take_offers(&mut self, hub: &Hub) -> Result<Vec<Spill>, DeviceError> {
        Ok(self.machine.pool()?.install(|| self.machine.steps.take_offers(&hub.program)))
    }

    fn board(&mut self, hub: &Hub, board: usize) -> Result<Offered, DeviceError> {
        Ok(self.machine.steps.board(&hub.program, board))
    }

    fn set_board(&mut self, board: usize, offers: Option<Offers>) -> Result<(), DeviceError> {
        self.machine.steps.set_board(board, offers);
        Ok(())
    }

    fn seal(&mut self, grain: usize, sealed: bool) {
        self.grains[grain].sealed.store(sealed, Relaxed);
    }

    fn queued(&mut self) -> Result<Vec<Queued>, DeviceError> {
        Ok(self.machine.rings.queued())
    }

    /// Turns read the hub's own set.
    fn own_shards(&mut self, _: ShardSet) {}

    fn ring_progress(&mut self) -> Result<Vec<(u32, usize)>, DeviceError> {
        Ok(self.machine.rings.progress())
    }

    fn empty_rings(&mut self) -> Result<(), DeviceError> {
        self.machine.rings.empty();
        Ok(())
    }

    fn enqueue(&mut self, hub: &Arc<Hub>, ring: usize, header: Header, words: &[u32]) {
        let sent = self
            .machine
            .rings
            .send(&hub.budget, (ring, FROM, header.cells), |it| it.push(header, words));
        if sent.expect("only a turn that the host has called waits") {
            self.machine.schedule(hub, Queue::Ring(ring));
        }
    }
}

/// Does to the candidates that `pick` selects what it says.
fn copy(
    table: &GrainTable,
    pick: Pick<'_>,
    candidates: impl Iterator<Item = Grain>,
) -> Box<dyn Records> {
    let picked = |grain: &Grain| {
        let status = table.status(*grain).load(Relaxed);
        status & pick.all_of == pick.all_of && status & pick.none_of == 0
    };
    let mut copies = HostRecords { words: Vec::new(), count: 0, stride: table.shape.stride };
    for grain in candidates.filter(picked).take(pick.limit) {
        let status = table.status(grain).fetch_and(!pick.clear, Relaxed);
        if pick.copies {
            table.with_state(grain, |state| {
                table.shape.push(&mut copies.words, status, table.key(grain), state)
            });
        }
        if pick.removes && status < ONE_STASHED {
            table.remove(grain);
        }
        copies.count += 1;
    }
    Box::new(copies)
}
