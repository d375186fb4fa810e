//! Finds the driver, before cudarc can panic on its absence.

use std::sync::{Arc, OnceLock};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUresult};
use parking_lot::Mutex;

use super::status::{call, check};
use crate::device::DeviceError;

/// Names that cudarc tries too, in its order.
const LIBRARIES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// The oldest CUDA version that has all the functions used here.
const OLDEST_VERSION: i32 = 12_000;

/// `cuFuncGetParamInfo`, which came with CUDA 12.4. cudarc has it only under some of its features.
type ParameterInfo =
    unsafe extern "C" fn(sys::CUfunction, usize, *mut usize, *mut usize) -> CUresult;

#[derive(Clone, Copy)]
struct Driver {
    major: u32,
    parameter_info: Option<ParameterInfo>,
}

/// The newest major version of CUDA that the driver runs.
pub(super) fn driver_major() -> Result<u32, DeviceError> {
    Ok(driver()?.major)
}

pub(super) fn parameter_info() -> Result<Option<ParameterInfo>, DeviceError> {
    Ok(driver()?.parameter_info)
}

fn driver() -> Result<Driver, DeviceError> {
    static FOUND: OnceLock<Result<Driver, String>> = OnceLock::new();
    FOUND.get_or_init(load).clone().map_err(|reason| DeviceError::NoDriver { reason })
}

fn load() -> Result<Driver, String> {
    let library = LIBRARIES
        .iter()
        // SAFETY: this is NVIDIA's driver, which has no conditions for being loaded.
        .find_map(|name| unsafe { libloading::Library::new(*name) }.ok())
        .ok_or_else(|| format!("{} was not found", LIBRARIES[LIBRARIES.len() - 1]))?;
    // SAFETY: the symbol is only looked up.
    unsafe { library.get::<unsafe extern "C" fn()>("cuDriverGetVersion") }
        .map_err(|_| "the library of that name is not a CUDA driver".to_owned())?;
    // SAFETY: the type is the one in cuda.h, and the library is never unloaded.
    let parameter_info = unsafe { library.get("cuFuncGetParamInfo") }.ok().map(|found| *found);
    std::mem::forget(library);

    let mut version = 0;
    // SAFETY: the library has this function, and it writes one integer.
    unsafe { call!(cuDriverGetVersion(&mut version)) }.map_err(|error| error.to_string())?;
    if version < OLDEST_VERSION {
        return Err(format!("it runs CUDA {}.{} at most", version / 1000, version % 1000 / 10));
    }
    Ok(Driver { major: version.unsigned_abs() / 1000, parameter_info })
}

/// The primary context of a GPU.
///
/// It is kept until the process ends: releasing it waits for every kernel, and making it again
/// takes most of a second.
pub(super) fn primary_context(ordinal: usize) -> Result<Arc<CudaContext>, DeviceError> {
    static OPENED: Mutex<Vec<Arc<CudaContext>>> = Mutex::new(Vec::new());

    let found = gpu_count()?;
    if ordinal >= found {
        return Err(DeviceError::NoGpu { ordinal, found });
    }
    let mut opened = OPENED.lock();
    if let Some(context) = opened.iter().find(|context| context.ordinal() == ordinal) {
        return Ok(context.clone());
    }
    let context = CudaContext::new(ordinal).map_err(|error| DeviceError::Driver {
        call: "cuDevicePrimaryCtxRetain",
        code: format!("{:?}", error.0),
    })?;
    opened.push(context.clone());
    Ok(context)
}

pub(super) fn gpu_count() -> Result<usize, DeviceError> {
    driver_major()?;
    // SAFETY: the driver is loaded, and the flags must be 0.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => return Ok(0),
        status => check("cuInit", status)
            .map_err(|error| DeviceError::NoDriver { reason: error.to_string() })?,
    }
    let mut count = 0;
    // SAFETY: the driver is initialised, and writes one integer.
    unsafe { call!(cuDeviceGetCount(&mut count)) }?;
    Ok(count.unsigned_abs() as usize)
}
