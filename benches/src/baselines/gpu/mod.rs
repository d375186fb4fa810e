//! Bare kernels and copies, through cudarc.

mod circles;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;
use cudarc::driver::{
    CudaFunction, CudaModule, CudaStream, LaunchConfig, PinnedHostSlice, PushKernelArg,
    ValidAsZeroBits,
};
use cudarc::nvrtc::Ptx;
use warpgrain::CudaSource;

use super::ping::Line;
use crate::harness::{Latencies, Setup};

const SOURCE: &str =
    concat!(include_str!("../../../../kernels/src/runtime/hardware.cuh"), include_str!("bare.cu"));

pub struct Bare<'a> {
    setup: &'a Setup,
    stream: Arc<CudaStream>,
}

impl<'a> Bare<'a> {
    /// None on the CPU device.
    pub fn on(setup: &'a Setup) -> Result<Option<Self>> {
        let stream = setup.bridge.context().map(|context| context.new_stream()).transpose()?;
        Ok(stream.map(|stream| Self { setup, stream }))
    }

    pub fn echo(&self) -> Result<Latencies> {
        let echo = self.kernel("echo")?;
        self.ping(|request, reply| {
            let mut launch = self.stream.launch_builder(&echo);
            // SAFETY: the arguments match the kernel, and `ping` keeps them until it has left.
            unsafe { launch.arg(&request).arg(&reply).launch(shape(1, 1)) }?;
            Ok(())
        })
    }

    pub fn broadcast(&self, subscribers: u32) -> Result<Latencies> {
        let broadcast = self.kernel("broadcast")?;
        let lines = (subscribers as usize + 1) * 32;
        let mut queues = self.stream.alloc_zeros::<u32>(lines)?;
        let mut states = self.stream.alloc_zeros::<u32>(lines)?;
        let shape = LaunchConfig { shared_mem_bytes: 16, ..shape(subscribers + 1, subscribers) };
        let launch = |request, reply| {
            let mut launch = self.stream.launch_builder(&broadcast);
            launch.arg(&request).arg(&reply).arg(&mut queues).arg(&mut states);
            // SAFETY: as in `echo`; `queues` and `states` have a cache line for each block.
            unsafe { launch.launch_cooperative(shape) }?;
            Ok(())
        };
        let latencies = self.ping(launch)?;
        let states = self.stream.clone_dtoh(&states)?;
        let mut sums = states.iter().step_by(32).skip(1);
        ensure!(sums.all(|&sum| sum == states[32] && sum != 0), "a block missed a message");
        Ok(latencies)
    }

    /// Bytes a second from pinned memory to the device.
    pub async fn bandwidth(&self) -> Result<f64> {
        let (bytes, copies) = (self.setup.size(128 << 20, 1 << 16), 8);
        let mut host = self.pinned::<u8>(bytes)?;
        host.as_mut_slice()?.fill(7);
        let mut device = self.stream.alloc_zeros::<u8>(bytes)?;
        let copy = async || {
            let start = Instant::now();
            for _ in 0..copies {
                self.stream.memcpy_htod(&host, &mut device)?;
            }
            self.stream.synchronize()?;
            Ok((bytes * copies) as f64 / start.elapsed().as_secs_f64())
        };
        let rate = self.setup.median(copy).await?;
        ensure!(self.stream.clone_dtoh(&device.slice(bytes - 8..))? == [7; 8], "a wrong copy");
        Ok(rate)
    }

    pub async fn scatter(&self, count: u32) -> Result<f64> {
        let scatter = self.kernel("scatter")?;
        let (blocks, threads) = self.setup.size((1 << 20, 256), (1 << 10, 8));
        let mut states = self.stream.alloc_zeros::<u32>(count as usize * 8)?;
        let update = async || {
            let (start, seed) = (Instant::now(), fastrand::u32(..));
            let mut launch = self.stream.launch_builder(&scatter);
            // SAFETY: the arguments match the kernel, and `states` holds `count` states.
            unsafe {
                launch.arg(&mut states).arg(&count).arg(&seed).launch(shape(blocks, threads))
            }?;
            self.stream.synchronize()?;
            Ok(f64::from(blocks * threads) / start.elapsed().as_secs_f64())
        };
        let rate = self.setup.median(update).await?;
        let states = self.stream.clone_dtoh(&states)?;
        let touched = states.iter().step_by(8).filter(|&&updates| updates > 0).count();
        ensure!(touched > count as usize / 2, "the updates reached only {touched} states");
        Ok(rate)
    }

    fn kernel(&self, name: &str) -> Result<CudaFunction> {
        Ok(self.module(SOURCE)?.load_function(name)?)
    }

    fn module(&self, source: &str) -> Result<Arc<CudaModule>> {
        let context = self.stream.context();
        let (major, minor) = context.compute_capability()?;
        let cubin = CudaSource::new(source).compile((major * 10 + minor).try_into()?)?;
        Ok(context.load_module(Ptx::from_binary(cubin))?)
    }

    fn pinned<T>(&self, len: usize) -> Result<PinnedHostSlice<T>>
    where
        T: cudarc::driver::DeviceRepr + ValidAsZeroBits,
    {
        let context = self.stream.context();
        // SAFETY: the memory is zeroed before it is handed out, and zeros are a valid `T`.
        unsafe {
            let mut memory =
                context.alloc_pinned_with_flags::<T>(len, CU_MEMHOSTALLOC_DEVICEMAP)?;
            memory.as_mut_ptr()?.write_bytes(0, len);
            Ok(memory)
        }
    }

    /// Times round trips to the kernel that `launch` starts on the addresses of two lines.
    fn ping(&self, launch: impl FnOnce(u64, u64) -> Result<()>) -> Result<Latencies> {
        let mut memory = self.pinned::<u8>(size_of::<[Line; 2]>())?;
        // SAFETY: the memory is zeroed, large enough, aligned by the driver to at least 256, and
        // outlives these references. A line is all atomics.
        let [request, reply] = unsafe { &*memory.as_mut_ptr()?.cast::<[Line; 2]>() };
        // Addresses are unified, so the device knows mapped memory by the host's.
        launch(std::ptr::from_ref(request) as u64, std::ptr::from_ref(reply) as u64)?;
        // A launch may wait in the driver until its stream is queried; "not ready" is expected.
        // SAFETY: the stream is alive.
        let _ = unsafe { cudarc::driver::sys::cuStreamQuery(self.stream.cu_stream()) };
        let latencies = request.ping(reply, self.setup);
        self.stream.synchronize()?;
        latencies
    }
}

fn shape(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}
