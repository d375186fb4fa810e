//! Compiles and loads each kind of source, and finds its parameters.

use std::borrow::Cow;
use std::sync::Arc;

use warpgrain_kernels::kernel::CudaKernel;

use super::parameters::{ptx, source};
use super::{Cubin, Function, Gpu, Module, Nvrtc};
use crate::compute::{ComputeError, Element, KernelSource, Parameter, Passing, Program, Signature};
use crate::device::{CudaSource, DeviceError};

/// All that can be made of a source without a GPU.
struct Compiled<'a> {
    image: Cow<'a, [u8]>,
    symbol: String,
    /// None for a cubin, whose parameters only the driver tells.
    parameters: Option<Vec<Parameter>>,
    translation: Option<CudaKernel>,
}

/// The function, its signature, and its translation if it was written in Rust. Blocks.
pub(super) fn load(
    gpu: &Arc<Gpu>,
    source: &KernelSource,
) -> Result<(Function, Signature, Option<CudaKernel>), ComputeError> {
    let Compiled { image, symbol, parameters, translation } =
        compile(source, |text, names| gpu.compile(text, names))?;
    let explain = |advice: &'static str| {
        move |error| match error {
            DeviceError::Driver { code, .. } => not_loaded(source, &format!("{code}; {advice}")),
            other => other.into(),
        }
    };
    // SAFETY: the image is NVRTC's, or whoever made the source promised that it is whole.
    let module = unsafe { Module::load(gpu, &image) };
    let module = module.map_err(explain("check that the code is valid, and built for this GPU"))?;
    let function = module.function(&symbol);
    let function =
        function.map_err(explain("give its symbol, mangled unless it is extern \"C\""))?;
    let parameters = parameters.map_or_else(|| ask_driver(&function, source), Ok)?;
    Ok((function, source.signature(parameters)?, translation))
}

/// Does as much of [`load`] as needs no GPU. Blocks.
pub(crate) fn check(source: &KernelSource, architecture: u32) -> Result<(), ComputeError> {
    let compiled = compile(source, |text, names| {
        Nvrtc::find(None, Some(architecture))?.compile(text, names, architecture)
    })?;
    compiled.parameters.map_or(Ok(()), |parameters| source.signature(parameters).map(drop))
}

fn compile(
    source: &KernelSource,
    nvrtc: impl Fn(&CudaSource, &[String]) -> Result<Cubin, DeviceError>,
) -> Result<Compiled<'_>, ComputeError> {
    let entry = source.name();
    let (image, symbol, parameters, translation) = match source.program() {
        Program::Rust(rust) => {
            let kernel = rust.cuda().map_err(|error| not_loaded(source, &error.to_string()))?;
            let text = CudaSource::new(&kernel.source).file_name(format!("{entry}.cu"));
            let parameters = KernelSource::parameters_of(rust);
            (nvrtc(&text, &[])?.image.into(), kernel.entry.clone(), Some(parameters), Some(kernel))
        }
        Program::Cuda(text) => {
            let text =
                CudaSource { text: format!("{}\n{}", text.text, source::DESCRIBE), ..text.clone() };
            let cubin = nvrtc(&text, &[entry.to_owned(), source::report_name(entry)])?;
            let parameters = source::parameters(&cubin.symbols[1])
                .ok_or_else(|| not_loaded(source, "this NVRTC mangles names in an unknown way"))?;
            (cubin.image.into(), cubin.symbols[0].clone(), Some(parameters), None)
        }
        Program::Ptx(text) => {
            let parameters = ptx::parameters(text, entry)
                .ok_or_else(|| not_loaded(source, "the PTX has no `.entry` of that name"))?;
            (text.as_bytes().into(), entry.to_owned(), Some(parameters), None)
        }
        Program::Cubin(image) => (image.into(), entry.to_owned(), None, None),
    };
    Ok(Compiled { image, symbol, parameters, translation })
}

fn ask_driver(function: &Function, source: &KernelSource) -> Result<Vec<Parameter>, ComputeError> {
    let too_old = "only driver 550 or later tells a cubin's parameters; update it, or use PTX";
    let sizes = function.parameter_sizes()?.ok_or_else(|| not_loaded(source, too_old))?;
    let parameters = sizes.into_iter().map(|size| {
        let passing = if size == size_of::<u64>() { Passing::Either } else { Passing::Scalar };
        Parameter::new(passing, Element::Bytes(size))
    });
    Ok(parameters.collect())
}

fn not_loaded(source: &KernelSource, reason: &str) -> ComputeError {
    ComputeError::NotLoaded { kernel: source.name().to_owned(), reason: reason.to_owned() }
}
