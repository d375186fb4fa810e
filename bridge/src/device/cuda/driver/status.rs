//! The driver's status codes as errors.

use cudarc::driver::sys::CUresult;

use crate::device::DeviceError;

/// Calls a function of the driver's, and names it in the error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::cuda::driver::status::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}
pub(super) use call;

pub(super) fn check(call: &'static str, status: CUresult) -> Result<(), DeviceError> {
    use CUresult::*;
    let code = || format!("{status:?}");
    match status {
        CUDA_SUCCESS => Ok(()),
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_CONTEXT_IS_DESTROYED => Err(DeviceError::Lost { call, code: code() }),
        _ => Err(DeviceError::Driver { call, code: code() }),
    }
}

/// Reads the answer of a query: whether the work is done.
pub(super) fn done(call: &'static str, status: CUresult) -> Result<bool, DeviceError> {
    match status {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        _ => check(call, status).map(|()| true),
    }
}

/// Reads the answer of an allocation.
pub(super) fn allocated(
    call: &'static str,
    status: CUresult,
    requested: usize,
    memory: &'static str,
) -> Result<(), DeviceError> {
    match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(DeviceError::OutOfMemory { requested, memory }),
        _ => check(call, status),
    }
}

/// Logs the failure of a release, which has no caller to go to.
pub(super) fn released(outcome: Result<(), DeviceError>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a CUDA object was not released");
    }
}
