//! The CPU executor: the same lanes, replies and events as on a GPU, served by a pool of threads.
//!
//! One task at a time serves a lane or a ring, a tile at a time, which keeps that queue's order. A
//! tile of slow turns is split by grain over the pool. Single calls to a sleeping lane run on their
//! caller's thread, since waking another takes far longer than a turn.

mod calls;
mod capture;
mod changes;
mod combining;
mod dues;
mod grains;
mod maintenance;
mod marks;
mod pace;
mod rings;
mod run;
mod sends;
mod step;
mod tile;
mod timers;
mod transaction;
mod turns;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use warpgrain_kernels::runtime::cell::{self, Cell, Header};
use warpgrain_kernels::runtime::launch::LANE_BYTES;
use warpgrain_kernels::runtime::limits::FIRST_POSITION;

use self::grains::GrainTable;
use self::pace::TILE_CELLS;
use self::rings::Rings;
use self::step::Steps;
use self::tile::{Queue, Worker};
use self::turns::Turns;
use super::{Built, Executor, Job};
use crate::DeviceError;
use crate::resident::hub::Hub;
use crate::resident::limits::{CREDITS_BYTES, GATHER_BYTES, MAX_HOST_SUBSCRIBERS};
use crate::resident::memory::Shared;
use crate::resident::memory::cache::Padded;
use crate::resident::plan::{Plan, Sizes};
use crate::resident::routing::rows::{Rows, Uploaded};

/// The memory that default sizes are worked out for. Pages that are never touched cost nothing.
const NOMINAL_MEMORY: u64 = 64 << 30;
/// An event names its lane in 8 bits.
const MAX_LANES: usize = 128;

/// The reasons for which no tile may start.
const IN_A_JOB: u8 = 1;
const HALTED: u8 = 2;

struct Cpu(Arc<Machine>);

#[repr(align(128))]
struct Machine {
    threads: usize,
    /// Started by the first work that needs it.
    pool: OnceLock<Result<ThreadPool, String>>,
    /// The queues that have work, oldest first. A task takes whichever is first, since the pool
    /// prefers a thread's own tasks, and would let a ring that is never empty starve the lanes.
    ready: Mutex<VecDeque<Queue>>,
    /// For each lane, the position up to which it is read, and its scratch space.
    lanes: Vec<Padded<Mutex<(u32, Worker)>>>,
    rings: Rings,
    steps: Steps,
    /// Whether any method's messages are merged.
    combines: bool,
    /// Replaced only while no tile runs. Each worker keeps a copy until then.
    grains: Mutex<Arc<[Arc<GrainTable>]>>,
    jobs: Mutex<Vec<Job>>,
    maintaining: Mutex<()>,
    /// Why no tile may start, and the queues that have one to serve meanwhile.
    reasons: AtomicU8,
    parked: Mutex<Vec<Queue>>,
    credits: Shared,
    /// How many messages turns have sent to each host subscriber.
    delivered: Box<[AtomicU32]>,
    turns: Turns,
    window: OnceLock<Shared>,
    stopped: AtomicBool,
}

/// With a hub, the executor takes over its lanes and credits from a GPU.
pub(crate) fn build(plan: &Plan, from: Option<&Hub>) -> Result<Built, DeviceError> {
    let threads = crate::device::cpu::threads();
    let lanes = from.map_or(threads.clamp(2, MAX_LANES), |hub| hub.lanes.len());
    let head = |lane: usize| from.map_or(FIRST_POSITION, |hub| hub.lanes[lane].next_position());
    let sizes =
        Sizes::new(plan, usize::try_from(NOMINAL_MEMORY).unwrap_or(usize::MAX), lanes, true);
    let grains = plan.program.grains.iter().zip(&sizes.rooms);
    let grains = grains.map(|(entry, room)| GrainTable::new(entry, room.first, plan).map(Arc::new));
    let credits =
        from.map_or_else(|| Shared::plain(CREDITS_BYTES), |hub| hub.hosts.credits().clone());
    let mut delivered = from.map_or_else(Vec::new, |hub| hub.hosts.received());
    delivered.resize(MAX_HOST_SUBSCRIBERS, 0);
    let machine = Machine {
        threads,
        pool: OnceLock::new(),
        ready: Mutex::default(),
        lanes: (0..lanes).map(|lane| Padded(Mutex::new((head(lane), Worker::default())))).collect(),
        rings: Rings::new(lanes, sizes.ring_cells, plan.turn_cells(sizes.ring_cells)),
        steps: Steps::new(sizes.envelope_units, plan.program.boards.len()),
        combines: plan.program.combines(),
        grains: Mutex::new(grains.collect::<Result<_, _>>()?),
        jobs: Mutex::default(),
        maintaining: Mutex::default(),
        reasons: AtomicU8::new(0),
        parked: Mutex::default(),
        credits: credits.clone(),
        delivered: delivered.into_iter().map(AtomicU32::new).collect(),
        turns: Turns::new(),
        window: OnceLock::new(),
        stopped: AtomicBool::new(false),
    };
    Ok(Built {
        executor: Box::new(Cpu(Arc::new(machine))),
        lanes,
        lane_memory: Shared::plain(lanes * LANE_BYTES),
        credits,
        rooms: sizes.rooms,
        callers_poll: false,
    })
}

impl Machine {
    fn pool(&self) -> Result<&ThreadPool, DeviceError> {
        let pool = self.pool.get_or_init(|| {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads).stack_size(8 << 20);
            builder.thread_name(|n| format!("warpgrain-{n}")).build().map_err(|it| it.to_string())
        });
        pool.as_ref().map_err(|why| DeviceError::NoThread(why.clone()))
    }

    /// Has the pool serve a queue's next tile.
    fn schedule(self: &Arc<Self>, hub: &Arc<Hub>, queue: Queue) {
        let (machine, own) = (self.clone(), hub.clone());
        self.ready.lock().push_back(queue);
        match self.pool() {
            Ok(pool) => pool.spawn(move || {
                let next = machine.ready.lock().pop_front();
                next.into_iter().for_each(|queue| machine.serve(&own, queue, false));
            }),
            Err(error) => hub.lose_device(error.to_string()),
        }
    }

    /// Serves a queue for a short while, and has the pool go on if there is more. With `inline`,
    /// the thread is a caller's.
    fn serve(self: &Arc<Self>, hub: &Arc<Hub>, queue: Queue, inline: bool) {
        if self.stopped.load(Ordering::Relaxed) {
            return;
        }
        let sleeps = match queue {
            Queue::Lane(lane) => {
                let mut own = self.lanes[lane].0.lock();
                if self.parks(queue) {
                    return;
                }
                let (head, worker) = &mut *own;
                let waiting = hub.lanes[lane].rings().tail().wrapping_sub(*head) as usize;
                if inline && worker.pace.is_worth_a_wake(waiting) {
                    return self.schedule(hub, queue);
                }
                let most = if inline { worker.pace.tile_cells() } else { TILE_CELLS };
                let start = *head;
                while (head.wrapping_sub(start) as usize) < waiting.min(most) {
                    *head = worker.serve_lane(self, hub, lane, *head);
                }
                drop(own);
                hub.lanes[lane].service_and_sleep(hub)
            }
            Queue::Ring(ring) => {
                let worker = self.rings.worker(ring);
                if self.parks(queue) {
                    return;
                }
                self.rings.serve(&hub.budget, ring, worker, |worker| worker.serve_ring(self, hub))
            }
        };
        if !inline {
            hub.hosts.pace();
        }
        if !sleeps {
            self.schedule(hub, queue);
        }
    }

    /// Whether a queue, whose worker the caller holds, must wait. It is scheduled again later.
    #[inline]
    fn parks(&self, queue: Queue) -> bool {
        if self.reasons.load(Ordering::SeqCst) == 0 {
            return false;
        }
        let mut parked = self.parked.lock();
        let parks = self.reasons.load(Ordering::SeqCst) != 0;
        parked.extend(parks.then_some(queue));
        parks
    }

    /// Answers what the host asks about the runtime itself.
    fn probe(&self, header: Header, grains: &[Arc<GrainTable>]) -> Cell {
        let mut reply = Cell::default();
        let mut set = |word: u32, value: usize| reply[word as usize] = value as u32;
        if header.flags & cell::QUIET != 0 {
            set(cell::PROBE_QUIET, self.rings.are_quiet(header.generation).into());
        }

        set(cell::PROBE_GRAINS, grains.get(header.target as usize).map_or(0, |table| table.len()));
        reply
    }

    fn window(&self) -> &Shared {
        self.window.get_or_init(|| Shared::plain(GATHER_BYTES))
    }
}

#[async_trait]
impl Executor for Cpu {
    fn start(&self, _: &Arc<Hub>) -> Result<(), DeviceError> {
        Ok(())
    }

    fn wake(&self, hub: &Arc<Hub>, lane: usize, inline: bool) {
        if inline {
            self.0.serve(hub, Queue::Lane(lane), true);
        } else {
            self.0.schedule(hub, Queue::Lane(lane));
        }
    }

    /// Each tile and each turn checks the version for itself.
    fn routing(&self) -> u64 {
        u64::MAX
    }

    fn routing_changed(&self) {}

    async fn routing_applied(&self) {}

    fn upload(&self, _: &dyn Rows) -> Result<Option<Uploaded>, DeviceError> {
        Ok(None)
    }

    /// Events are handled where they arise.
    fn has_handled(&self, _: u32) -> bool {
        true
    }

    async fn prepare_steps(&self, _: &Arc<Hub>) -> Result<(), DeviceError> {
        Ok(())
    }

    async fn gathering_window(&self) -> Result<Shared, DeviceError> {
        Ok(self.0.window().clone())
    }

    fn when_paused(&self, hub: &Arc<Hub>, job: Job) {
        let (machine, own) = (self.0.clone(), hub.clone());
        let mut jobs = self.0.jobs.lock();
        if !self.0.stopped.load(Ordering::Relaxed) {
            jobs.push(job);
            hub.tasks.spawn_blocking(move || machine.do_jobs(&own));
        }
    }

    fn halt(&self, hub: &Arc<Hub>, halted: bool) {
        if halted { self.0.stop_queues(HALTED) } else { self.0.start_queues(hub, HALTED) }
    }

    fn turns(&self, grain: usize) -> u64 {
        self.0.turns.of(grain)
    }

    /// Each turn reads the clock itself.
    fn set_time(&self, _: u64) {}

    fn stop(&self) {
        let mut jobs = self.0.jobs.lock();
        jobs.clear();
        self.0.stopped.store(true, Ordering::Relaxed);
    }

    async fn stopped(&self) {}
}
