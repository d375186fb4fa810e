//! Compiles and loads each kind of source, and finds its parameters.

use std::sync::Arc;

use warpgrain_kernels::kernel::CudaKernel;

use super::parameters::{ptx, source};
use super::{Function, Gpu, Module};
use crate::compute::{ComputeError, Element, KernelSource, Parameter, Passing, Program};
use crate::device::{CudaSource, DeviceError};

/// The function, its parameters, and its translation if it was written in Rust. Blocks.
pub(super) fn load(
    gpu: &Arc<Gpu>,
    source: &KernelSource,
) -> Result<(Function, Vec<Parameter>, Option<CudaKernel>), ComputeError> {
    let entry = source.name();
    let (function, parameters) = match source.program() {
        Program::Rust(rust) => {
            let kernel = rust.cuda().map_err(|error| not_loaded(entry, &error.to_string()))?;
            let text = CudaSource::new(&kernel.source).file_name(format!("{entry}.cu"));
            let function = function(gpu, &gpu.compile(&text, &[])?.image, &kernel.entry, entry)?;
            return Ok((function, KernelSource::parameters_of(rust), Some(kernel)));
        }
        Program::Cuda(text) => from_cuda(gpu, text, entry)?,
        Program::Ptx(text) => {
            let parameters = ptx::parameters(text, entry)
                .ok_or_else(|| not_loaded(entry, "the PTX has no `.entry` of that name"))?;
            (function(gpu, text.as_bytes(), entry, entry)?, parameters)
        }
        Program::Cubin(image) => from_cubin(gpu, image, entry)?,
    };
    Ok((function, parameters, None))
}

type Loaded = Result<(Function, Vec<Parameter>), ComputeError>;

fn from_cuda(gpu: &Arc<Gpu>, text: &CudaSource, entry: &str) -> Loaded {
    let mut text = text.clone();
    text.text = format!("{}\n{}", text.text, source::DESCRIBE);
    let cubin = gpu.compile(&text, &[entry.to_owned(), source::report_name(entry)])?;
    let parameters = source::parameters(&cubin.symbols[1])
        .ok_or_else(|| not_loaded(entry, "this NVRTC mangles names in an unknown way"))?;
    Ok((function(gpu, &cubin.image, &cubin.symbols[0], entry)?, parameters))
}

fn from_cubin(gpu: &Arc<Gpu>, image: &[u8], entry: &str) -> Loaded {
    let function = function(gpu, image, entry, entry)?;
    let sizes = function.parameter_sizes()?.ok_or_else(|| {
        not_loaded(entry, "only driver 550 or later tells a cubin's parameters; update, or use PTX")
    })?;
    let parameters = sizes.into_iter().map(|size| {
        let passing = if size == size_of::<u64>() { Passing::Either } else { Passing::Scalar };
        Parameter::new(passing, Element::Bytes(size))
    });
    Ok((function, parameters.collect()))
}

fn function(
    gpu: &Arc<Gpu>,
    image: &[u8],
    symbol: &str,
    entry: &str,
) -> Result<Function, ComputeError> {
    let explain = |advice: &'static str| {
        move |error| match error {
            DeviceError::Driver { code, .. } => not_loaded(entry, &format!("{code}; {advice}")),
            other => other.into(),
        }
    };
    // SAFETY: the image is NVRTC's, or whoever made the source promised that it is whole.
    let module = unsafe { Module::load(gpu, image) };
    let module = module.map_err(explain("check that the code is valid, and built for this GPU"))?;
    module
        .function(symbol)
        .map_err(explain("give the entry's symbol, mangled unless it is extern \"C\""))
}

fn not_loaded(entry: &str, reason: &str) -> ComputeError {
    ComputeError::NotLoaded { kernel: entry.to_owned(), reason: reason.to_owned() }
}
