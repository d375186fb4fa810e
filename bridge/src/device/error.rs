//! Why a device cannot be opened, or did not do what was asked.

use std::fmt;
use std::time::Duration;

/// Why a device cannot be opened, or did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The `cuda` feature is off.
    #[error("this program was built without CUDA; turn on warpgrain's `cuda` feature")]
    NotBuilt,
    /// The NVIDIA driver is missing, too old or broken.
    #[error(
        "no usable NVIDIA driver: {reason}; install driver 525 or later (in a container, run with \
         `--gpus all`), or use the CPU device"
    )]
    #[non_exhaustive]
    NoDriver {
        /// What was found instead.
        reason: String,
    },
    /// The driver does not see the GPU.
    #[error(
        "there is no GPU {ordinal}, as the driver sees {found}; check `nvidia-smi` and \
         CUDA_VISIBLE_DEVICES, or use the CPU device"
    )]
    #[non_exhaustive]
    NoGpu {
        /// The GPU that was asked for.
        ordinal: usize,
        /// How many there are.
        found: usize,
    },
    /// The GPU lacks something that warpgrain needs.
    #[error("the {name} cannot be used: {reason}; choose another GPU, or the CPU device")]
    #[non_exhaustive]
    UnsupportedGpu {
        /// The GPU's name.
        name: String,
        /// What it lacks.
        reason: String,
    },
    /// NVIDIA's run-time compiler is missing, or does not suit the driver or the GPU.
    #[error(
        "no usable NVRTC: {reason}; get it with `pip install --upgrade --target \
         ~/.cache/warpgrain/nvrtc {package}`, or set WARPGRAIN_NVRTC to the library's path"
    )]
    #[non_exhaustive]
    NoNvrtc {
        /// What was tried.
        reason: String,
        /// The PyPI package that suits the driver and the GPU.
        package: &'static str,
    },
    /// CUDA C did not compile.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The device has no room. It goes on working.
    #[error("no room for {requested} more bytes of {memory}; drop some buffers, or ask for less")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation.
        requested: usize,
        /// Which memory ran out.
        memory: &'static str,
    },
    /// The driver refused a call. The device goes on working.
    #[error("{call} failed with {code}")]
    #[non_exhaustive]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The driver's name for the error.
        code: String,
    },
    /// A kernel faulted, and CUDA is unusable in this process.
    #[error(
        "the GPU's context is lost ({code}, seen by {call}); restart the process or go on with the \
         CPU device, and run compute-sanitizer to find the kernel at fault"
    )]
    #[non_exhaustive]
    Lost {
        /// The driver's function that reported it.
        call: &'static str,
        /// The driver's name for the error.
        code: String,
    },
    /// The device did not finish in time. The work may still run.
    #[error("the device did not finish within {0:?}; allow more time, or give it less at once")]
    TimedOut(Duration),
    /// The operating system would not start a thread.
    #[error("cannot start a thread: {0}; raise the process's limit on threads")]
    NoThread(String),
}

/// CUDA C that NVRTC refused, with its log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError {
    pub(crate) file: String,
    pub(crate) log: String,
}

impl CompileError {
    /// NVRTC's log, with files and line numbers.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The line of the first error in the source itself, as opposed to its headers.
    pub fn line(&self) -> Option<u32> {
        self.log.lines().find_map(|line| {
            let (number, rest) =
                line.strip_prefix(&self.file)?.strip_prefix('(')?.split_once(')')?;
            let severity = rest.split(':').nth(1)?;
            severity.contains("error").then(|| number.parse().ok())?
        })
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} does not compile:\n{}", self.file, self.log.trim_end())
    }
}

impl std::error::Error for CompileError {}
