//! The CPU executor: the same lanes, replies and events as on a GPU, served by a pool of threads.
//!
//! One task at a time serves a lane or a ring, a tile at a time, which keeps that queue's order. A
//! tile that will take long is split by grain over the pool. A lone call to a sleeping lane runs
//! on its caller's thread, since waking another takes far longer than a turn.

mod grains;
mod letters;
mod rings;
mod run;
mod sends;
mod tile;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use warpgrain_kernels::runtime::cell::{self, Cell, Header};
use warpgrain_kernels::runtime::launch::LANE_BYTES;
use warpgrain_kernels::runtime::limits::FIRST_POSITION;

use self::grains::GrainTable;
use self::letters::Letters;
use self::rings::Rings;
use self::tile::{Queue, Worker};
use super::executor::{Built, Executor, Plan, Rows, Sizes};
use super::hub::Hub;
use super::limits::{GATHER_BYTES, MAX_HOST_SUBSCRIBERS};
use super::memory::Shared;
use crate::{CallErrorKind, DeviceError};

/// The memory that default sizes are worked out for. Pages that are never touched cost nothing.
const NOMINAL_MEMORY: u64 = 64 << 30;
/// An event names its lane in 8 bits.
const MAX_LANES: usize = 128;

struct Cpu(Arc<Machine>);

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
    letters: Letters,
    grains: Vec<GrainTable>,
    topic_ids: Vec<u32>,
    gates: Shared,
    /// How many messages turns have sent to each host subscriber.
    delivered: Box<[AtomicU32]>,
    unheard: AtomicU64,
    window: OnceLock<Shared>,
    stopped: AtomicBool,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

pub(super) fn build(plan: &Plan) -> Result<Built, DeviceError> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let lanes = threads.clamp(2, MAX_LANES);
    let sizes = Sizes::new(plan, usize::try_from(NOMINAL_MEMORY).unwrap_or(usize::MAX), lanes);
    let grains = plan.program.grains.iter().zip(&sizes.capacities);
    let grains = grains.map(|(entry, &capacity)| GrainTable::new(entry, capacity, plan));
    let gates = Shared::plain(8 * MAX_HOST_SUBSCRIBERS);
    let machine = Machine {
        threads,
        pool: OnceLock::new(),
        ready: Mutex::default(),
        lanes: (0..lanes)
            .map(|_| Padded(Mutex::new((FIRST_POSITION, Worker::default()))))
            .collect(),
        rings: Rings::new(lanes, sizes.ring_cells),
        letters: Letters::new(sizes.letter_units),
        grains: grains.collect::<Result<_, _>>()?,
        topic_ids: plan.topic_ids.clone(),
        gates: gates.clone(),
        delivered: bytemuck::zeroed_slice_box(MAX_HOST_SUBSCRIBERS),
        unheard: AtomicU64::new(0),
        window: OnceLock::new(),
        stopped: AtomicBool::new(false),
    };
    Ok(Built {
        executor: Box::new(Cpu(Arc::new(machine))),
        lanes,
        lane_memory: Shared::plain(lanes * LANE_BYTES),
        gates,
        callers_poll: false,
    })
}

impl Machine {
    /// Has the pool serve a queue's next tile.
    fn schedule(self: &Arc<Self>, hub: &Arc<Hub>, queue: Queue) {
        let pool = self.pool.get_or_init(|| {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads).stack_size(8 << 20);
            builder.thread_name(|n| format!("warpgrain-{n}")).build().map_err(|it| it.to_string())
        });
        let (machine, own) = (self.clone(), hub.clone());
        self.ready.lock().push_back(queue);
        match pool {
            Ok(pool) => pool.spawn(move || {
                let next = machine.ready.lock().pop_front();
                next.into_iter().for_each(|queue| machine.serve(&own, queue));
            }),
            Err(why) => {
                let kind = CallErrorKind::Device(DeviceError::NoThread(why.clone()));
                hub.tasks.spawn(async move { own.close(kind) });
            }
        }
    }

    /// Serves one tile, and has the pool go on if there is more.
    fn serve(self: &Arc<Self>, hub: &Arc<Hub>, queue: Queue) {
        if self.stopped.load(Ordering::Relaxed) {
            return;
        }
        let sleeps = match queue {
            Queue::Lane(lane) => {
                let mut own = self.lanes[lane].0.lock();
                let (head, worker) = &mut *own;
                *head = worker.serve_lane(self, hub, lane, *head);
                let head = *head;
                drop(own);
                hub.lanes[lane].service_and_sleep(hub, Some(head))
            }
            Queue::Ring(ring) => self.rings.serve(ring, |worker| worker.serve_ring(self, hub)),
        };
        if !sleeps {
            self.schedule(hub, queue);
        }
    }

    /// Answers what the host asks about the runtime itself.
    fn probe(&self, header: Header) -> Cell {
        let (mut reply, unheard) = (Cell::default(), self.unheard.load(Ordering::Relaxed));
        let mut set = |word: u32, value: usize| reply[word as usize] = value as u32;
        if header.flags & cell::QUIET != 0 {
            set(cell::PROBE_QUIET, self.rings.are_quiet(header.epoch).into());
        }
        if header.flags & cell::STEP != 0 {
            set(cell::PROBE_RECEIVERS, self.letters.close(header.flags));
        }
        set(cell::PROBE_GRAINS, self.grains.get(header.target as usize).map_or(0, GrainTable::len));
        set(cell::PROBE_UNHEARD, unheard as usize);
        set(cell::PROBE_UNHEARD + 1, (unheard >> 32) as usize);
        reply
    }

    #[inline]
    fn count_if_unheard(&self, subscribers: usize) {
        if subscribers == 0 {
            self.unheard.fetch_add(1, Ordering::Relaxed);
        }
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
            self.0.serve(hub, Queue::Lane(lane));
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

    fn place_table(
        &self,
        rows: Box<dyn Rows>,
    ) -> Result<(Arc<dyn Any + Send + Sync>, u64), DeviceError> {
        Ok((rows.into_any(), 0))
    }

    /// Events are handled where they arise.
    fn has_handled(&self, _: u32) -> bool {
        true
    }

    async fn prepare_steps(&self) -> Result<(), DeviceError> {
        Ok(())
    }

    async fn gathering_window(&self) -> Result<Shared, DeviceError> {
        Ok(self.0.window().clone())
    }

    fn stop(&self) {
        self.0.stopped.store(true, Ordering::Relaxed);
    }

    async fn stopped(&self) {}
}
