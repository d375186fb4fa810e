//! The step kernel, and its memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Instant;

use warpgrain_kernels::runtime::cell::{self, words_for};
use warpgrain_kernels::runtime::launch::*;
use warpgrain_kernels::runtime::{KernelSource, STEP, StepSource};

use super::device_io::{download, linear};
use super::resources::Resources;
use crate::device::cuda::{DEVICE_DEADLINE, DeviceMemory, Function, Gpu, Module};
use crate::resident::executor::paused::StepResults;
use crate::resident::hub::Hub;
use crate::resident::limits::STEP_SLICE;
use crate::resident::plan::Plan;
use crate::resident::step::reply_entry_words;
use crate::{CudaSource, DeviceError};

pub(super) struct StepKernel {
    function: Function,
    threads: u32,
    shared_bytes: u32,
}

impl StepKernel {
    /// Compiles and loads it. Blocks.
    pub(super) fn new(gpu: &Arc<Gpu>, plan: &Plan) -> Result<Self, DeviceError> {
        let threads =
            1 << STEP_THREADS.min(gpu.attributes().max_threads_per_block as usize).ilog2();
        let (program, topic_ids) = (&*plan.program, &plan.topic_ids[..]);
        let source = StepSource(KernelSource { program, topic_ids, threads }).to_string();
        let cubin = gpu.compile(&CudaSource::new(source).file_name("step.cu"), &[])?;
        // SAFETY: NVRTC made this image.
        let function = unsafe { Module::load(gpu, &cubin.image) }?.function(STEP)?;
        let shared_bytes = step_block_bytes(threads, program) as u32;
        function.allow_dynamic_shared(shared_bytes)?;
        Ok(Self { function, threads: threads as u32, shared_bytes })
    }
}

pub(super) struct Stepping {
    kernel: StepKernel,
    /// The kernel's own state, and all else of a fixed size that the argument points to.
    state: DeviceMemory,
    _pools: Vec<DeviceMemory>,
}

impl Resources {
    /// Makes the memory of steps. After an error, none of it is kept.
    pub(super) fn add_stepping(&mut self, kernel: StepKernel) -> Result<(), DeviceError> {
        let (units, program) = (self.envelope_units, &self.program);
        let (mut argument, mut memory) = (self.argument, Vec::new());
        let mut allocate = |memory_of: fn(&_, _) -> Result<DeviceMemory, _>, bytes| {
            memory_of(&self.stream, bytes).map(|new| memory.push_mut(new).address())
        };
        for (pool, is_used) in argument.pools.iter_mut().zip([
            program.sends,
            program.sends,
            !program.boards.is_empty(),
        ]) {
            if is_used {
                // A post takes two units or more.
                let posts = allocate(DeviceMemory::new, POST_BYTES * units.div_ceil(2))?;
                *pool = Pool { units: allocate(DeviceMemory::new, 16 * units)?, posts };
            }
        }
        if program.makes_keys {
            let parents = (units / 2).next_power_of_two();
            (argument.parents, argument.parent_mask) =
                (allocate(DeviceMemory::zeroed, PARENT_BYTES * parents)?, parents as u64 - 1);
        }
        let state = DeviceMemory::zeroed(&self.stream, STEPPING_BYTES)?;
        (argument.stepping, argument.envelope_units) = (state.address(), units as u32);
        argument.step_nanos = STEP_SLICE.as_nanos() as u64;
        // A step that found no room for this halfway would lose its messages.
        let scratch = program.sends.then(|| DeviceMemory::new(&self.stream, sorting_bytes(units)));
        let scratch = scratch.transpose()?;
        (self.argument, self.stepping) =
            (argument, Some(Stepping { kernel, state, _pools: memory }));
        self.set_buffer(cell::SCRATCH as usize, scratch);
        Ok(())
    }

    fn stepping(&self) -> &Stepping {
        self.stepping.as_ref().expect("steps have been prepared")
    }

    /// Follows an order until the kernel halts, for another reason than memory.
    pub(super) fn follow(
        &mut self,
        hub: &Arc<Hub>,
        mut order: StepOrder,
        argument: &[u32],
    ) -> Result<StepReport, DeviceError> {
        let grains: u64 = self.argument.grains.iter().map(|table| u64::from(table.capacity)).sum();
        if grains >= u64::from(u32::MAX) {
            return Err(DeviceError::OutOfMemory {
                requested: grains as usize,
                memory: "numbers for a step's grains",
            });
        }
        if !argument.is_empty() {
            self.stepping().state.write(0, bytemuck::cast_slice(argument))?;
        }
        loop {
            let report = self
                .launch_step(hub, order)
                .inspect_err(|error| hub.lose_device(error.to_string()))?;
            if report.halt != cell::HALT_FOR_MEMORY {
                return Ok(report);
            }
            self.enlarge(report.buffer as usize, report.bytes as usize)?;
            order = StepOrder { kind: cell::ORDER_RESUME, ..StepOrder::default() };
        }
    }

    fn launch_step(&mut self, hub: &Arc<Hub>, order: StepOrder) -> Result<StepReport, DeviceError> {
        self.prepare_launch(if hub.plan.clock.is_some() { 0 } else { hub.plan.now() });
        let signals = self.signals();
        let report = &signals[SIGNAL_STEP / 8..][..size_of::<StepReport>() / 8];
        report[std::mem::offset_of!(StepReport, halt) / 8]
            .store(cell::HALT_FOR_TIME.into(), Relaxed);
        let StepKernel { function, threads, shared_bytes } = &self.stepping().kernel;
        let shape = linear(self.shape.blocks[0] * STEP_BLOCKS as u32, *threads, *shared_bytes);
        // SAFETY: as for the resident kernel, which is not running. The backups and the counts of turns have room for
        // this shape, and an order comes only from this crate, with a method and an argument of this program.
        unsafe {
            function.launch(
                &self.stream,
                shape,
                &[bytemuck::bytes_of(&self.argument), bytemuck::bytes_of(&order)],
            )
        }?;
        let began = Instant::now();
        // A sleep would end too late for a short step.
        while began.elapsed() < 2 * STEP_SLICE && !self.stream.is_idle()? {
            std::thread::yield_now();
        }
        self.stream.wait_idle(DEVICE_DEADLINE)?;
        if self.is_broken() {
            return Err(DeviceError::TimedOut(DEVICE_DEADLINE));
        }
        let words = Vec::from_iter(report.iter().map(|word| word.load(Acquire)));
        Ok(*bytemuck::from_bytes(bytemuck::cast_slice(&words)))
    }

    /// Replaces a buffer with one that has room to spare. That is needed only before a step's first turn, or after its last.
    fn enlarge(&mut self, buffer: usize, bytes: usize) -> Result<(), DeviceError> {
        let memory =
            DeviceMemory::new(&self.stream, (bytes + bytes / 4).next_multiple_of(1 << 16))?;
        self.set_buffer(buffer, Some(memory));
        Ok(())
    }

    pub(super) fn set_buffer(&mut self, buffer: usize, memory: Option<DeviceMemory>) {
        let (at, bytes) = memory.as_ref().map_or((0, 0), |it| (it.address(), it.bytes() as u64));
        (self.argument.buffers[buffer], self.buffers[buffer]) = (Buffer { at, bytes }, memory);
    }

    pub(super) fn read_results(
        &self,
        method: usize,
        report: &StepReport,
    ) -> Result<StepResults, DeviceError> {
        let read = |buffer: usize, words: usize| match &self.buffers[buffer] {
            Some(memory) if words > 0 => download(&self.stream, memory, 0..words),
            _ => Ok(Vec::new()),
        };
        let entry = &self.program.methods[method];
        let replies = read(
            cell::REPLIES as usize,
            report.replies as usize * reply_entry_words(&self.program, method),
        )?;
        let (head, size) = (BOARD_HEAD_BYTES / 4, entry.handler.reply.size);
        let board = entry
            .total
            .map(|board| read(cell::FIRST_BOARD as usize + board, head + words_for(size)))
            .transpose()?;
        let total = board.filter(|it| it.first().is_some_and(|&rows| rows > 0));
        let total = total.map(|words| bytemuck::cast_slice(&words[head..])[..size].to_vec());
        let fault =
            report.failure.checked_sub(1).map(|fault| self.program.faults[fault as usize].clone());
        Ok(StepResults { replies, total: fault.map_or(Ok(total), Err) })
    }
}
