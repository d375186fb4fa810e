//! A kernel on the CPU: a Rust function, or the twin of a CUDA kernel.

use std::sync::Arc;

use async_trait::async_trait;
use rayon::prelude::*;
use warpgrain_kernels::kernel::{KernelFault, KernelFn};

use super::memory::bytes_at;
use super::pool;
use crate::compute::{ComputeError, KernelSource, Passing, Program, Signature, Twin, TwinArgument};
use crate::device::{Code, Launch, Value};

/// The most threads that any GPU has in a block. The CPU refuses the sizes that a GPU would.
const MAX_THREADS_PER_BLOCK: u32 = 1024;

/// A launch is cut into this many parts for each core, so that uneven threads even out.
const PARTS_PER_CORE: usize = 4;

pub(super) struct CpuCode {
    signature: Signature,
    body: Body,
}

enum Body {
    Function(KernelFn),
    Twin(Twin),
}

impl CpuCode {
    pub(super) fn new(source: &KernelSource) -> Result<Self, ComputeError> {
        let (parameters, body) = match (source.program(), source.twin()) {
            (Program::Rust(it), _) => (KernelSource::parameters_of(it), Body::Function(*it)),
            (_, Some(twin)) => (twin.parameters.clone(), Body::Twin(twin.clone())),
            (_, None) => return Err(ComputeError::NoCpuTwin { kernel: source.name().to_owned() }),
        };
        Ok(Self { signature: source.signature(parameters)?, body })
    }

    fn run(&self, launch: Launch) -> Result<(), KernelFault> {
        let Launch { arguments, claims: _held_to_the_end, size } = launch;
        let threads = size.count();
        let values = arguments.iter().flatten().zip(&self.signature.parameters);
        let arguments = values.map(|(value, parameter)| match value {
            Value::Scalar(bytes) => TwinArgument::Shared(bytes),
            Value::Buffer(region) => {
                let len =
                    if parameter.passing == Passing::OwnElement { threads } else { region.len() };
                let bytes = bytes_at(region.locate(&(0..len)));
                // SAFETY: a buffer has an element for each thread that owns one. The launch has
                // claimed each region as its parameter needs, and a written one overlaps no other,
                // since every signature on this device is exclusive.
                unsafe {
                    match parameter.passing {
                        Passing::Read => TwinArgument::Shared(&*bytes),
                        _ => TwinArgument::Exclusive(&mut *bytes),
                    }
                }
            }
        });
        match &self.body {
            Body::Function(function) => on_all_cores(function, threads, arguments),
            Body::Twin(twin) => {
                (twin.run)(arguments.collect());
                Ok(())
            }
        }
    }
}

/// Gives the fault of the lowest thread, as a GPU does.
fn on_all_cores<'a>(
    function: &KernelFn,
    threads: usize,
    arguments: impl Iterator<Item = TwinArgument<'a>>,
) -> Result<(), KernelFault> {
    let part = threads.div_ceil(PARTS_PER_CORE * pool::threads());
    let ranges = (0..threads).step_by(part).map(|start| start..threads.min(start + part));
    let mut parts: Vec<_> = ranges.map(|range| (range, Vec::new())).collect();
    let mut shared = Vec::new();
    for argument in arguments {
        match argument {
            TwinArgument::Shared(bytes) => shared.push(bytes),
            TwinArgument::Exclusive(mut bytes) => {
                let each = bytes.len() / threads;
                for (range, outputs) in &mut parts {
                    outputs.extend(bytes.split_off_mut(..range.len() * each));
                }
            }
        }
    }
    let kernel = function.cpu(&shared);
    let faults = parts.into_par_iter().filter_map(|(range, mut own)| kernel(range, &mut own).err());
    faults.min_by_key(|fault| fault.index).map_or(Ok(()), Err)
}

#[async_trait]
impl Code for CpuCode {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    async fn launch(self: Arc<Self>, launch: Launch) -> Result<(), ComputeError> {
        let size =
            if let Body::Function(_) = self.body { launch.size.flattened() } else { launch.size };
        let grid = size.grid(MAX_THREADS_PER_BLOCK);
        if grid.map_err(|problem| self.signature.bad_size(problem))?.is_empty() {
            return Ok(());
        }
        let (code, name) = (self.clone(), || self.signature.kernel.clone());
        let outcome = pool::run(move || code.run(launch)).await?;
        let outcome =
            outcome.map_err(|message| ComputeError::Panicked { name: name(), message })?;
        outcome.map_err(|KernelFault { index, fault }| ComputeError::Fault {
            kernel: name(),
            thread: index,
            fault,
        })
    }
}
