//! What a kernel is made from.

use std::fmt;
use std::sync::Arc;

use warpgrain_kernels::kernel::{KernelFn, ParameterKind};

use super::declaration::parameter_names;
use super::{CpuTwin, Element, Parameter, Passing, Signature, Twin};
use crate::compute::ComputeError;
use crate::device::CudaSource;

/// What a kernel is made from: a `#[kernel]` function, which converts into this, or CUDA code.
///
/// ```
/// use warpgrain_bridge::KernelSource;
///
/// const SCALE: &str = "
///     template <class T> __global__ void scale(T* x, T gain, unsigned n) {
///         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
///         if (i < n) x[i] *= gain;
///     }";
///
/// // SAFETY: every launch passes the length of `x` as `n`.
/// let scale = unsafe { KernelSource::cuda(SCALE, "scale<float>") }
///     .cpu_twin(|x: &mut [f32], gain: f32, _n: u32| x.iter_mut().for_each(|x| *x *= gain));
/// ```
#[derive(Clone)]
pub struct KernelSource {
    name: String,
    program: Arc<Program>,
    twin: Option<Twin>,
}

#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) enum Program {
    Rust(KernelFn),
    Cuda(CudaSource),
    Ptx(String),
    Cubin(Vec<u8>),
}

impl KernelSource {
    /// A `__global__` function in CUDA C. `entry` is its name in C++, such as `blas::scale<float>`.
    ///
    /// # Safety
    /// Arguments are checked for their types, a struct by its size alone. The rest is the caller's
    /// promise, for every launch of every handle that is made from this source: with the arguments
    /// and the size of that launch, the kernel ends, has no data race, stays inside its buffers and
    /// its shared memory, and writes nothing through a `const` pointer.
    pub unsafe fn cuda(source: impl Into<CudaSource>, entry: &str) -> Self {
        Self::new(entry, Program::Cuda(source.into()))
    }

    /// An `.entry` of PTX text. PTX does not tell a pointer from a 64-bit integer, or what it
    /// points to, so every buffer counts as written.
    ///
    /// # Safety
    /// As for [`cuda`](Self::cuda), and every pointer is given a buffer of the right elements.
    pub unsafe fn ptx(text: impl Into<String>, entry: &str) -> Self {
        Self::new(entry, Program::Ptx(text.into()))
    }

    /// The kernel with this symbol in a cubin, which tells only the size of each parameter.
    ///
    /// # Safety
    /// As for [`ptx`](Self::ptx), and `image` is a whole cubin: the driver does not check its length.
    pub unsafe fn cubin(image: impl Into<Vec<u8>>, entry: &str) -> Self {
        Self::new(entry, Program::Cubin(image.into()))
    }

    /// Gives CUDA code a function that does its job on the CPU device.
    ///
    /// On a GPU the two signatures are compared, and on both devices arguments must then have the
    /// twin's types. A `#[kernel]` function needs no twin, and ignores one.
    #[must_use]
    pub fn cpu_twin<Parameters>(mut self, twin: impl CpuTwin<Parameters>) -> Self {
        if !matches!(*self.program, Program::Rust(_)) {
            self.twin = Some(twin.erase());
        }
        self
    }

    /// The name of the function or entry.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Compiles for an architecture (90 for `sm_90`), and compares the signature with the twin's.
    ///
    /// This is for tests on machines without a GPU: it needs only NVRTC, and blocks.
    pub fn check(&self, architecture: u32) -> Result<(), ComputeError> {
        #[cfg(feature = "cuda")]
        return crate::device::cuda::check(self, architecture);
        #[cfg(not(feature = "cuda"))]
        {
            let _ = architecture;
            Err(crate::device::DeviceError::NotBuilt.into())
        }
    }

    fn new(name: &str, program: Program) -> Self {
        Self { name: name.to_owned(), program: Arc::new(program), twin: None }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn twin(&self) -> Option<&Twin> {
        self.twin.as_ref()
    }

    /// The signature, given the parameters that a device found. They get their names from the
    /// source, and their exact types from the twin, which must agree with them.
    pub(crate) fn signature(&self, mut found: Vec<Parameter>) -> Result<Signature, ComputeError> {
        if let Program::Cuda(source) = self.program() {
            let texts = [&source.text].into_iter().chain(source.headers.iter().map(|it| &it.1));
            let mut names = texts.filter_map(|text| parameter_names(text, &self.name));
            let names = names.find(|names| names.len() == found.len()).unwrap_or_default();
            found.iter_mut().zip(names).for_each(|(parameter, name)| parameter.name = name);
        }
        let exclusive = self.twin.is_some() || matches!(*self.program, Program::Rust(_));
        let mut signature = Signature { kernel: self.name.clone(), parameters: found, exclusive };
        if let Some(twin) = &self.twin {
            adopt(&mut signature, twin).map_err(|problem| ComputeError::NotLoaded {
                kernel: self.name.clone(),
                reason: format!("its CPU twin has another signature: {problem}"),
            })?;
        }
        Ok(signature)
    }

    /// The parameters of a `#[kernel]` function.
    pub(crate) fn parameters_of(function: &KernelFn) -> Vec<Parameter> {
        let parameters = function.parameters().into_iter().map(|parameter| {
            let passing = match parameter.kind {
                ParameterKind::Value => Passing::Scalar,
                ParameterKind::Input => Passing::Read,
                ParameterKind::Element => Passing::OwnElement,
                ParameterKind::Chunk => Passing::OwnChunk,
            };
            let (name, align) = (Some(parameter.name.to_owned()), parameter.buffer_align());
            Parameter { name, align, ..Parameter::new(passing, Element::Exactly(parameter.ty)) }
        });
        parameters.collect()
    }
}

/// Narrows a signature to its twin's types.
fn adopt(signature: &mut Signature, twin: &Twin) -> Result<(), String> {
    let (theirs, ours) = (twin.parameters.len(), signature.parameters.len());
    if theirs != ours {
        return Err(format!("it has {theirs} parameters, and the kernel {ours}"));
    }
    for (index, theirs) in twin.parameters.iter().enumerate() {
        let is_buffer = theirs.passing != Passing::Scalar;
        if let Element::Exactly(ty) = theirs.element {
            signature.check_type(index, is_buffer, ty).map_err(|error| error.to_string())?;
        }
        let ours = &mut signature.parameters[index];
        ours.element = theirs.element;
        ours.passing = match (ours.passing, theirs.passing) {
            (Passing::Read, Passing::Written) => {
                return Err(format!("it writes parameter {index}, which is const"));
            }
            (Passing::Either, _) if is_buffer => Passing::Written,
            (Passing::Either, _) => Passing::Scalar,
            (passing, _) => passing,
        };
    }
    Ok(())
}

impl From<KernelFn> for KernelSource {
    fn from(function: KernelFn) -> Self {
        Self::new(function.name, Program::Rust(function))
    }
}

impl fmt::Debug for KernelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelSource").field(&self.name).finish()
    }
}
