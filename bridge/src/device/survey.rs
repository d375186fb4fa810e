//! What a machine has of the parts that the CUDA device needs.

use super::{Bridge, DeviceError};

/// The NVIDIA driver, NVRTC and GPUs of this machine, each described for people, or else the error
/// that says how to get it.
///
/// ```
/// let survey = warpgrain_bridge::Survey::take();
/// match survey.nvrtc {
///     Ok(found) => println!("NVRTC {found}"),
///     Err(advice) => println!("{advice}"),
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The newest CUDA that the driver runs.
    pub driver: Result<String, DeviceError>,
    /// The version and path of the NVRTC that suits the driver and the first GPU.
    pub nvrtc: Result<String, DeviceError>,
    /// The GPUs that the driver sees, by ordinal. If it sees none, this holds that error. A GPU
    /// that needs another NVRTC than the first one does is an error if that is missing.
    pub gpus: Vec<Result<String, DeviceError>>,
}

impl Survey {
    /// Looks, and blocks while the driver starts each GPU.
    pub fn take() -> Self {
        #[cfg(feature = "cuda")]
        return super::cuda::survey();
        #[cfg(not(feature = "cuda"))]
        Self {
            driver: Err(DeviceError::NotBuilt),
            nvrtc: Err(DeviceError::NotBuilt),
            gpus: Vec::new(),
        }
    }
}

impl Bridge {
    /// The bytes of a GPU's memory that are in use, by any process, and all that it has.
    #[doc(hidden)]
    pub fn gpu_memory(&self) -> Option<(usize, usize)> {
        #[cfg(feature = "cuda")]
        return self.context()?.mem_get_info().ok().map(|(free, total)| (total - free, total));
        #[cfg(not(feature = "cuda"))]
        None
    }
}
