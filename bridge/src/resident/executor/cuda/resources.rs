//! The kernel, its stream, and all the memory that its argument points to.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytemuck::Zeroable;
use parking_lot::Mutex;
use warpgrain_kernels::layout::TopicRegistry;
use warpgrain_kernels::runtime::launch::*;
use warpgrain_kernels::runtime::limits::{EVENT_CELLS, MAX_KEY_BYTES, MAX_LANES};
use warpgrain_kernels::runtime::{KernelSource, MAINTAIN, Program, REFILL, SERVE, START, cell};

use super::device_io::linear;
use super::overflow::Overflow;
use super::selection::Scratch;
use super::step::Stepping;
use super::table::TableMemory;
use crate::device::cuda::{
    DEVICE_DEADLINE, DeviceMemory, Event, Function, Gpu, Module, Shape, Stream,
};
use crate::resident::limits::{CREDITS_BYTES, GATHER_BYTES, MAX_HOST_SUBSCRIBERS};
use crate::resident::memory::Shared;
use crate::resident::plan::{Plan, Room, Sizes};
use crate::resident::routing::version::{Layer, Routes, Version};
use crate::resident::seed::random_seed;
use crate::topic::directory::MAX_OVERLAY;
use crate::{CudaSource, DeviceError};

/// The time slice of a launch.
pub(super) const TIME_SLICE: Duration = Duration::from_millis(10);

/// Of a block, which fills a multiprocessor. A hot grain's lock changes hands once for so many messages.
const THREADS: u32 = 512;
/// One multiprocessor in so many is left to other kernels, whatever the size of their blocks.
const SPARED: u32 = 8;
/// The blocks that share a lane and a ring: enough to overlap a tile's reads with others' turns.
const TEAM: u32 = 4;

pub(super) struct Resources {
    gpu: Arc<Gpu>,
    pub program: Arc<Program>,
    pub stream: Arc<Stream>,
    pub side_stream: Arc<Stream>,
    kernel: Function,
    pub maintenance: Function,
    pub refiller: Function,
    pub shape: Shape,
    pub argument: Launch,
    /// What a survey found, unless that may have changed.
    pub surveyed: Vec<u32>,
    pub scratch: Scratch,
    signals: Shared,
    pub envelope_units: usize,
    pub stepping: Option<Stepping>,
    /// Those of `argument`.
    pub buffers: Vec<Option<DeviceMemory>>,
    /// What `argument` points to.
    pub tables: Vec<TableMemory>,
    /// How many states of each type the device may hold.
    near: Vec<usize>,
    pub rings: DeviceMemory,
    pub overflow: Arc<Overflow>,
    /// The routes that the kernel has, for the reader of its events.
    pub routes: Arc<Mutex<Arc<Routes>>>,
    device_memory: Vec<DeviceMemory>,
    mapped_memory: Vec<Shared>,
    routing: (Version, Vec<DeviceMemory>),
}

/// The mapped memory that other threads use.
pub(super) struct Mapped {
    pub lanes: Shared,
    pub event_ring: Shared,
    pub credits: Shared,
    /// For each block, each grain type's turns and each topic's publishes.
    pub turns: Shared,
    pub rooms: Vec<Room>,
}

impl Resources {
    pub(super) fn new(gpu: &Arc<Gpu>, plan: &Plan) -> Result<(Self, Mapped), DeviceError> {
        let attributes = gpu.attributes();
        let multiprocessors = attributes.multiprocessors;
        let threads = if multiprocessors < SPARED { THREADS / 2 } else { THREADS };
        let threads = 1 << threads.min(attributes.max_threads_per_block).ilog2();
        let fits =
            tile_bytes(threads as usize, &plan.program) <= attributes.max_shared_per_block as usize;
        let threads = if fits { threads } else { threads / 2 };
        let blocks = (multiprocessors - multiprocessors / SPARED).max(TEAM);
        let teams = (blocks / TEAM).clamp(2, MAX_LANES as u32);
        let sizes = Sizes::new(plan, attributes.total_memory, teams as usize, false);

        let (program, topic_ids) = (&*plan.program, &plan.topic_ids[..]);
        let source = KernelSource { program, topic_ids, threads: threads as usize }.to_string();
        let cubin = gpu.compile(&CudaSource::new(source).file_name("resident.cu"), &[])?;
        // SAFETY: NVRTC made this image.
        let module = unsafe { Module::load(gpu, &cubin.image) }?;
        let shared_bytes = tile_bytes(threads as usize, program) as u32;
        let kernel = module.function(SERVE)?;
        kernel.allow_dynamic_shared(shared_bytes)?;
        tracing::debug!(
            registers = kernel.registers()?,
            blocks,
            threads,
            "loaded the resident kernel"
        );

        let mut argument = Launch::zeroed();
        (argument.seed, argument.hash_mask) = (plan.seed, plan.hash_mask);
        (argument.numbering, argument.nonce) = (1, random_seed().0);
        argument.slice_nanos = TIME_SLICE.as_nanos() as u64;
        argument.overtime_nanos = TIME_SLICE.as_nanos() as u64;
        argument.patience_nanos = DEVICE_DEADLINE.as_nanos() as u64;
        (argument.teams, argument.ring_cells) = (teams, sizes.ring_cells as u32);
        argument.spill_cells = plan.turn_cells(sizes.ring_cells) as u32;
        argument.reach =
            if plan.in_shards { cell::LACKS_SHARDS | cell::EXPORTS_PUBLISHES } else { 0 };
        let (signals, lanes, event_ring, credits, turns);
        (signals, argument.signals) = Shared::mapped(gpu, SIGNALS_BYTES)?;
        (lanes, argument.lanes) = Shared::mapped(gpu, teams as usize * LANE_BYTES)?;
        (event_ring, argument.event_ring) = Shared::mapped(gpu, 32 * EVENT_CELLS)?;
        (credits, argument.credits) = Shared::mapped(gpu, CREDITS_BYTES)?;
        let counts =
            STEP_BLOCKS * blocks as usize * (program.grains.len() + program.topics.len()).max(1);
        (turns, argument.turns) = Shared::mapped(gpu, 8 * counts)?;

        let stream = Stream::urgent(gpu)?;
        let ring_bytes = if program.sends { 32 * sizes.ring_cells * teams as usize } else { 0 };
        let rings = DeviceMemory::zeroed(&stream, ring_bytes)?;
        argument.rings = rings.address();
        let mut own = Self {
            gpu: gpu.clone(),
            program: plan.program.clone(),
            scratch: Scratch::new(gpu, &stream)?,
            stream,
            side_stream: Stream::new(gpu)?,
            kernel,
            maintenance: module.function(MAINTAIN)?,
            refiller: module.function(REFILL)?,
            shape: linear(blocks, threads, shared_bytes),
            argument,
            surveyed: Vec::new(),
            signals,
            envelope_units: sizes.envelope_units,
            stepping: None,
            buffers: argument.buffers.iter().map(|_| None).collect(),
            tables: Vec::new(),
            near: sizes.rooms.iter().map(|room| room.near).collect(),
            rings,
            overflow: Arc::new(Overflow::new(teams as usize)),
            routes: Arc::default(),
            device_memory: Vec::new(),
            mapped_memory: vec![lanes.clone(), event_ring.clone(), credits.clone(), turns.clone()],
            routing: Default::default(),
        };
        own.argument.control = own.zeroed(CONTROL_BYTES)?;
        own.argument.credit_caches = own.zeroed(CREDIT_CACHE_BYTES * MAX_HOST_SUBSCRIBERS)?;
        own.argument.host_locks = own.zeroed(4 * MAX_HOST_SUBSCRIBERS)?;
        let most_threads = (threads as usize)
            .max(STEP_BLOCKS * STEP_THREADS.min(attributes.max_threads_per_block as usize));
        own.argument.backups =
            own.zeroed(16 * program.backup_units() * blocks as usize * most_threads)?;
        for (grain, room) in sizes.rooms.iter().enumerate() {
            own.set_table(grain, own.new_table(grain, room.first)?);
            own.argument.grains[grain].mode = plan.options[grain].durability.flags();
        }
        let start = module.function(START)?;
        // SAFETY: the kernel takes a `Launch`, and writes only its `Control`, which lives in this
        // stream. The module lives as long as `own.kernel`.
        unsafe {
            start.launch(&own.stream, linear(1, 1, 0), &[bytemuck::bytes_of(&own.argument)])
        }?;
        own.stream.wait_idle(DEVICE_DEADLINE)?;
        Ok((own, Mapped { lanes, event_ring, credits, turns, rooms: sizes.rooms }))
    }

    fn zeroed(&mut self, bytes: usize) -> Result<u64, DeviceError> {
        let memory = DeviceMemory::zeroed(&self.stream, bytes)?;
        let address = memory.address();
        self.device_memory.push(memory);
        Ok(address)
    }

    pub(super) fn new_table(
        &self,
        grain: usize,
        capacity: usize,
    ) -> Result<TableMemory, DeviceError> {
        let (entry, near) = (&self.program.grains[grain], self.near[grain]);
        let new = |near: usize| TableMemory::new((&self.gpu, &self.stream), entry, capacity, near);
        // The old table takes memory too, so the new one may have to page more of its states.
        let smaller = [near / 2, near / 8].into_iter().filter(|near| (1..capacity).contains(near));
        smaller.fold(new(near), |table, near| match table {
            Err(DeviceError::OutOfMemory { .. }) => new(near),
            table => table,
        })
    }

    /// Gives a type its first table, or frees its old one in the stream's order.
    pub(super) fn set_table(&mut self, grain: usize, memory: TableMemory) {
        self.argument.grains[grain] =
            memory.view(self.argument.grains[grain].mode & !cell::LISTS_CHANGES);
        self.renumber();
        self.tables.splice(grain..self.tables.len().min(grain + 1), [memory]);
    }

    /// Makes routes forget their grains' numbers.
    pub(super) fn renumber(&mut self) {
        self.argument.numbering += 1;
    }

    pub(super) fn lanes(&self) -> usize {
        self.argument.teams as usize
    }

    pub(super) fn signals(&self) -> Shared {
        self.signals.clone()
    }

    pub(super) fn add_window(&mut self) -> Result<Shared, DeviceError> {
        let window;
        (window, self.argument.gathered) = Shared::mapped(&self.gpu, GATHER_BYTES)?;
        self.mapped_memory.push(window.clone());
        Ok(window)
    }

    /// Points the kernel at another routing, and lets go of the old. No launch may be in flight.
    pub(super) fn set_routing(&mut self, routing: Version) -> Result<(), DeviceError> {
        let (argument, routes) = (&mut self.argument, &routing.routes);
        if !Arc::ptr_eq(routes, &self.routing.0.routes) {
            *self.routes.lock() = routes.clone();
            let (Routes { base, overlay }, memory) = (&**routes, &mut self.routing.1);
            let write = |layer: &Layer, memory: &[DeviceMemory], before: [usize; 2]| {
                memory[0].write(before[0], bytemuck::cast_slice(&resolve(routes, layer)))?;
                memory[1].write(before[1], bytemuck::cast_slice(&layer.keys))
            };
            let sizes = [base.routes.len() * size_of::<Route>(), 4 * base.keys.len()];
            if memory.is_empty() || !Arc::ptr_eq(base, &self.routing.0.routes.base) {
                memory.clear();
                for (bytes, each) in sizes.into_iter().zip([size_of::<Route>(), MAX_KEY_BYTES]) {
                    memory.push(DeviceMemory::new(&self.stream, bytes + MAX_OVERLAY * each)?);
                }
                (argument.routes, argument.route_keys) = (memory[0].address(), memory[1].address());
                write(base, memory, [0, 0])?;
            }
            write(overlay, memory, sizes)?;
            argument.set_registries([&**base, overlay].map(|layer| {
                layer.registry.as_ref().map_or(TopicRegistry::create_empty(), |it| it.registry())
            }));
        }
        for (own, table) in argument.tables.iter_mut().zip(&routing.tables) {
            let (rows, length) =
                table.uploaded.as_ref().map_or((0, 0), |it| (it.address, it.length as u64));
            *own = SharedTable { rows, length, version: table.version };
        }
        self.routing.0 = routing;
        Ok(())
    }

    pub(super) fn event(&self) -> Result<Event, DeviceError> {
        Event::new(&self.gpu)
    }

    /// For either kernel that runs turns.
    pub(super) fn prepare_launch(&mut self, now: u64) {
        self.surveyed.clear();
        self.argument.now = now;
        self.argument.number = self.argument.number.wrapping_add(1);
    }

    /// Queues a launch and then `event`, and returns the launch's number.
    pub(super) fn launch(&mut self, now: u64, event: &Event) -> Result<u32, DeviceError> {
        self.balance()?;
        self.prepare_launch(now);
        // SAFETY: the kernel takes a `Launch`, whose layout its source asserts. All that it points
        // to is owned here, and the launcher changes or drops none of it while a launch is in
        // flight. Requests come only from this crate, with methods, ranges and sizes of this
        // program.
        unsafe {
            self.kernel.launch(&self.stream, self.shape, &[bytemuck::bytes_of(&self.argument)])
        }?;
        event.record(&self.stream)?;
        // Asking makes sure that the launch starts.
        self.stream.is_idle()?;
        Ok(self.argument.number)
    }

    /// Makes all launches so far end as soon as they can.
    pub(super) fn ask_to_leave(&self) {
        self.signals[SIGNAL_LEAVE / 8].store(self.argument.number.into(), Ordering::Release);
    }

    /// Whether this launch, which has ended, or a later one had work.
    pub(super) fn was_busy(&self, number: u32) -> bool {
        self.signal(SIGNAL_BUSY).wrapping_sub(number).cast_signed() >= 0
    }

    pub(super) fn is_broken(&self) -> bool {
        self.signal(SIGNAL_BROKEN) != 0
    }

    fn signal(&self, offset: usize) -> u32 {
        (self.signals[offset / 8].load(Ordering::Acquire) >> (offset % 8 * 8)) as u32
    }
}

/// Each subscription's route, with all that the kernel needs to follow it.
fn resolve(routes: &Routes, layer: &Layer) -> Vec<Route> {
    let resolved = layer.routes.iter().zip(&layer.spans).map(|(route, &span)| {
        let key = routes.key(route, &[]).unwrap_or_default();
        let key = [0, 1].map(|word| key.get(word).copied().unwrap_or(0));
        Route {
            kind: route.kind as u8,
            key_words: route.key_words as u8,
            method: route.method as u16,
            operand: route.operand,
            words: route.words as u16,
            span,
            key,
            known: 0,
        }
    });
    resolved.collect()
}
