//! A kernel on the GPU.

use std::sync::Arc;

use async_trait::async_trait;
use warpgrain_kernels::kernel::{CudaKernel, KernelFault};

use super::load::load;
use super::queue::{Lease, Queues};
use super::{Function, Shape};
use crate::compute::{ComputeError, KernelSource, LaunchSize, Passing, Signature};
use crate::device::{Code, Launch, Value};

pub(super) struct CudaCode {
    queues: Arc<Queues>,
    function: Function,
    signature: Signature,
    /// Only for a kernel that was written in Rust.
    translation: Option<CudaKernel>,
    max_threads_per_block: u32,
    max_shared_bytes: u32,
}

/// One parameter of the entry.
enum Passed<'a> {
    Bytes(&'a [u8]),
    Word([u8; 8]),
}

impl CudaCode {
    pub(super) fn load(queues: &Arc<Queues>, source: &KernelSource) -> Result<Self, ComputeError> {
        let (function, signature, translation) = load(&queues.gpu, source)?;
        let shared_bytes = queues.gpu.attributes().max_shared_per_block;
        let max_shared_bytes = shared_bytes.saturating_sub(function.static_shared()?);
        function.allow_dynamic_shared(max_shared_bytes)?;
        Ok(Self {
            queues: queues.clone(),
            signature,
            max_threads_per_block: function.max_threads_per_block()?,
            max_shared_bytes,
            translation,
            function,
        })
    }

    /// None for a launch of no threads.
    fn shape(&self, size: LaunchSize) -> Result<Option<Shape>, String> {
        let size = if self.translation.is_some() { size.flattened() } else { size };
        let grid = size.grid(self.max_threads_per_block)?;
        if grid.shared_bytes > self.max_shared_bytes {
            let (wanted, most) = (grid.shared_bytes, self.max_shared_bytes);
            return Err(format!(
                "it asks for {wanted} bytes of shared memory, and {most} are left"
            ));
        }
        Ok((!grid.is_empty()).then_some(Shape {
            blocks: grid.blocks,
            threads_per_block: grid.threads_per_block,
            shared_bytes: grid.shared_bytes,
        }))
    }

    /// The entry's parameters. A translation takes more than the arguments: see [`CudaKernel`].
    fn passed<'a>(
        &self,
        values: &'a [Option<Value>],
        threads: usize,
        fault: [u64; 2],
    ) -> Vec<Passed<'a>> {
        let word = |word: u64| Passed::Word(word.to_le_bytes());
        let mut passed = Vec::with_capacity(3 + 2 * values.len());
        if self.translation.is_some() {
            passed.extend([threads as u64, fault[0], fault[1]].map(word));
        }
        for (value, parameter) in values.iter().flatten().zip(&self.signature.parameters) {
            match value {
                Value::Scalar(bytes) => passed.push(Passed::Bytes(bytes)),
                Value::Buffer(region) => {
                    passed.push(word(region.address()));
                    let len = match parameter.passing {
                        Passing::Read if self.translation.is_some() => Some(region.len()),
                        Passing::OwnChunk => Some(region.len() / threads),
                        _ => None,
                    };
                    passed.extend(len.map(|len| word(len as u64)));
                }
            }
        }
        passed
    }

    /// The fault of a launch that has ended, if it had one.
    async fn outcome(&self, lease: &mut Lease<'_>) -> Result<(), ComputeError> {
        let Some(translation) = self.translation.as_ref() else { return Ok(()) };
        if !lease.queue().fault.is_raised() {
            return Ok(());
        }
        lease.submit(|queue| queue.fault.fetch(&queue.stream))?;
        lease.finish().await?;
        let kernel = self.signature.kernel.clone();
        Err(match translation.fault(lease.queue().fault.fetched()) {
            Some(KernelFault { index, fault }) => {
                ComputeError::Fault { kernel, thread: index, fault }
            }
            None => {
                ComputeError::Panicked { name: kernel, message: "with an unknown fault".into() }
            }
        })
    }
}

#[async_trait]
impl Code for CudaCode {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    async fn launch(self: Arc<Self>, launch: Launch) -> Result<(), ComputeError> {
        let shape = self.shape(launch.size).map_err(|problem| self.signature.bad_size(problem))?;
        let Some(shape) = shape else { return Ok(()) };
        let mut lease = self.queues.lease(launch.claims).await?;
        lease.keep_loaded(self.clone());
        lease.submit(|queue| {
            queue.fault.clear(&queue.stream)?;
            let passed =
                self.passed(&launch.arguments, launch.size.count(), queue.fault.addresses());
            let bytes = passed.iter().map(|passed| match passed {
                Passed::Bytes(bytes) => *bytes,
                Passed::Word(word) => word,
            });
            // SAFETY: the arguments fit the signature, and the lease holds them and the code until
            // the stream is idle. A translation checks its own bounds, and whoever made any other
            // source promised that it is sound with them.
            unsafe { self.function.launch(&queue.stream, shape, &bytes.collect::<Vec<_>>()) }
        })?;
        lease.finish().await?;
        self.outcome(&mut lease).await
    }
}
