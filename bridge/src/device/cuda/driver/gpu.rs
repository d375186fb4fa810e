//! A GPU's context, attributes, memory pool and compiler.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self};

use super::status::{call, released};
use super::{janitor, probe};
use crate::device::cuda::{Cubin, Nvrtc};
use crate::device::{CudaSource, DeviceError};

/// Threads of a warp make progress independently from this architecture on.
const OLDEST_ARCHITECTURE: u32 = 70;

/// A pool keeps this share of the GPU's memory for reuse, and gives back what is freed beyond it.
const KEPT_SHARE: u64 = 16;

/// A GPU's context, attributes, memory pool and compiler.
pub(crate) struct Gpu {
    context: Arc<CudaContext>,
    attributes: Attributes,
    nvrtc: Arc<Nvrtc>,
    pub(super) pool: sys::CUmemoryPool,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

/// The size of a GPU.
#[derive(Clone, Debug)]
pub(crate) struct Attributes {
    pub name: String,
    /// The compute capability: 90 for `sm_90`.
    pub architecture: u32,
    pub multiprocessors: u32,
    pub max_threads_per_block: u32,
    /// In bytes, for a function that asks for more than the default.
    pub max_shared_per_block: u32,
    /// In bytes.
    pub total_memory: usize,
}

impl Gpu {
    /// Opens a GPU's primary context.
    pub(crate) fn open(ordinal: usize) -> Result<Arc<Self>, DeviceError> {
        Self::on_context(probe::primary_context(ordinal)?)
    }

    pub(crate) fn on_context(context: Arc<CudaContext>) -> Result<Arc<Self>, DeviceError> {
        let driver_major = probe::driver_major()?;
        bind(&context)?;
        let attributes = Attributes::of(context.cu_device())?;
        let nvrtc = Nvrtc::find(Some(driver_major), Some(attributes.architecture))?;
        janitor::start()?;
        let pool = create_pool(context.cu_device())?;
        let gpu = Self { context, attributes, nvrtc, pool };

        let mut kept = gpu.attributes.total_memory as u64 / KEPT_SHARE;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the pool is live, and this attribute is a 64-bit integer.
        unsafe { call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast())) }?;
        Ok(Arc::new(gpu))
    }

    pub(crate) fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Makes the context this thread's current one.
    pub(crate) fn bind(&self) -> Result<(), DeviceError> {
        bind(&self.context)
    }

    /// Compiles for this GPU, or reads the disk cache. Blocks.
    ///
    /// `names` are C++ expressions for kernels, whose mangled names are wanted.
    pub(crate) fn compile(
        &self,
        source: &CudaSource,
        names: &[String],
    ) -> Result<Cubin, DeviceError> {
        self.nvrtc.compile(source, names, self.attributes.architecture)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let (context, pool) = (self.context.clone(), self.pool as usize);
        janitor::defer(move || {
            // SAFETY: nothing allocates from the pool any more, and the driver keeps it until
            // the frees in flight are done.
            released(bind(&context).and_then(|()| unsafe { call!(cuMemPoolDestroy(pool as _)) }));
        });
    }
}

fn bind(context: &CudaContext) -> Result<(), DeviceError> {
    // SAFETY: the context lives as long as the reference.
    unsafe { call!(cuCtxSetCurrent(context.cu_ctx())) }
}

/// A pool of our own, so that the default one keeps the settings that other code gave it.
fn create_pool(device: sys::CUdevice) -> Result<sys::CUmemoryPool, DeviceError> {
    /// `CUmemPoolProps`, whose fields cudarc spells differently for each CUDA version.
    #[repr(C)]
    struct Properties {
        allocation_type: u32,
        handle_types: u32,
        location_type: u32,
        location: i32,
        security: *mut c_void,
        reserved: [u8; 64],
    }
    const _: () = assert!(size_of::<Properties>() == size_of::<sys::CUmemPoolProps>());

    let properties = Properties {
        allocation_type: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as u32,
        handle_types: 0,
        location_type: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32,
        location: device,
        security: std::ptr::null_mut(),
        reserved: [0; 64],
    };
    let mut pool = std::ptr::null_mut();
    // SAFETY: the properties have the driver's layout, and zero is each other field's default.
    unsafe { call!(cuMemPoolCreate(&mut pool, (&raw const properties).cast())) }?;
    Ok(pool)
}

impl Attributes {
    pub(super) fn of(device: sys::CUdevice) -> Result<Self, DeviceError> {
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: the driver writes one integer.
            unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }
                .map(|()| value.unsigned_abs())
        };
        let (mut name, mut total_memory) = ([0u8; 256], 0);
        // SAFETY: the driver writes at most 255 bytes, and one integer.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(cuDeviceTotalMem_v2(&mut total_memory, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let architecture = 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;

        if architecture < OLDEST_ARCHITECTURE {
            let reason = format!("it is sm_{architecture}, older than sm_{OLDEST_ARCHITECTURE}");
            return Err(DeviceError::UnsupportedGpu { name, reason });
        }
        if get(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            let reason = "its driver has no stream-ordered memory pools".to_owned();
            return Err(DeviceError::UnsupportedGpu { name, reason });
        }
        Ok(Self {
            name,
            architecture,
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_shared_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            total_memory,
        })
    }
}
