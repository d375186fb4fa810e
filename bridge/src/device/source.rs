//! CUDA C, with all that is needed to compile it.

use super::DeviceError;

/// CUDA C with its headers, defines and options.
///
/// It is compiled as C++17 with `--fmad=false`, so that floats round as they do on the CPU.
/// [`option`](Self::option) overrides either.
///
/// ```
/// use warpgrain_bridge::CudaSource;
///
/// let source = CudaSource::new(
///     "#include \"gain.cuh\"\n__global__ void scale(float* x) { x[threadIdx.x] *= gain(); }",
/// )
/// .header("gain.cuh", "__device__ float gain() { return GAIN; }")
/// .define("GAIN", 2.5);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaSource {
    pub(crate) file: String,
    pub(crate) text: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) options: Vec<String>,
}

impl CudaSource {
    /// Source text, called `kernel.cu` in errors.
    pub fn new(text: impl Into<String>) -> Self {
        let file = "kernel.cu".to_owned();
        Self { file, text: text.into(), headers: Vec::new(), options: Vec::new() }
    }

    /// Sets the name that errors and profilers give the source.
    #[must_use]
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.file = name.into();
        self
    }

    /// Adds a file that `#include` finds under `name`.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.headers.push((name.into(), text.into()));
        self
    }

    /// Defines a macro.
    #[must_use]
    pub fn define(self, name: &str, value: impl std::fmt::Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Adds an option of NVRTC's, such as `--use_fast_math` or `-I/usr/local/cuda/include`.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Compiles to a cubin for an architecture (90 for `sm_90`), and blocks until that is done.
    ///
    /// This needs NVRTC, but neither a driver nor a GPU.
    pub fn compile(&self, architecture: u32) -> Result<Vec<u8>, DeviceError> {
        #[cfg(feature = "cuda")]
        {
            let nvrtc = super::cuda::Nvrtc::find(None, Some(architecture))?;
            Ok(nvrtc.compile(self, &[], architecture)?.image)
        }
        #[cfg(not(feature = "cuda"))]
        {
            let _ = architecture;
            Err(DeviceError::NotBuilt)
        }
    }
}

impl From<&str> for CudaSource {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for CudaSource {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
