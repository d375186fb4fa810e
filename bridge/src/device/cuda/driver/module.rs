//! Loaded code, and the kernels in it.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::{self};

use super::status::{call, check, released};
use super::{Gpu, Stream, janitor, probe};
use crate::device::DeviceError;

/// Code that is loaded on the GPU.
pub(crate) struct Module {
    gpu: Arc<Gpu>,
    raw: sys::CUmodule,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// Loads code. Blocks until every running kernel has left.
    ///
    /// # Safety
    /// `image` is a whole cubin, or PTX text: the driver is not told its length.
    pub(crate) unsafe fn load(gpu: &Arc<Gpu>, image: &[u8]) -> Result<Arc<Self>, DeviceError> {
        // A copy that is aligned, as ELF needs, and ends in a zero, as PTX needs.
        let mut copy = vec![0u64; image.len() / 8 + 1];
        let mut raw = std::ptr::null_mut();
        gpu.bind()?;
        // SAFETY: the copy has room for the image, which is whole by the caller's promise.
        unsafe {
            copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len());
            call!(cuModuleLoadData(&mut raw, copy.as_ptr().cast()))?;
        }
        Ok(Arc::new(Self { gpu: gpu.clone(), raw }))
    }

    /// The kernel with this symbol. Blocks as loading does, since the driver may load it only now.
    pub(crate) fn function(self: &Arc<Self>, symbol: &str) -> Result<Function, DeviceError> {
        let symbol = CString::new(symbol).unwrap_or_default();
        let mut raw = std::ptr::null_mut();
        self.gpu.bind()?;
        // SAFETY: the module is live, and the driver writes one handle.
        unsafe { call!(cuModuleGetFunction(&mut raw, self.raw, symbol.as_ptr())) }?;
        Ok(Function { module: self.clone(), raw })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let (gpu, raw) = (self.gpu.clone(), self.raw as usize);
        janitor::defer(move || {
            // SAFETY: this is the last use, by the promise of whoever launched its kernels.
            released(gpu.bind().and_then(|()| unsafe { call!(cuModuleUnload(raw as _)) }));
        });
    }
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads_per_block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

/// A kernel. It keeps its module loaded.
#[derive(Clone)]
pub(crate) struct Function {
    module: Arc<Module>,
    raw: sys::CUfunction,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// The registers that each thread uses.
    pub(crate) fn registers(&self) -> Result<u32, DeviceError> {
        self.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)
    }

    /// The largest block that its registers and launch bounds allow.
    pub(crate) fn max_threads_per_block(&self) -> Result<u32, DeviceError> {
        self.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    }

    /// The shared memory that it declares with a size, in bytes.
    pub(crate) fn static_shared(&self) -> Result<u32, DeviceError> {
        self.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    }

    /// Allows launches with up to `bytes` of dynamic shared memory.
    pub(crate) fn allow_dynamic_shared(&self, bytes: u32) -> Result<(), DeviceError> {
        let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        self.module.gpu.bind()?;
        // SAFETY: the function is live.
        unsafe { call!(cuFuncSetAttribute(self.raw, attribute, bytes.cast_signed())) }
    }

    /// The size of each parameter, if the driver is new enough to tell.
    pub(crate) fn parameter_sizes(&self) -> Result<Option<Vec<usize>>, DeviceError> {
        let Some(parameter_info) = probe::parameter_info()? else { return Ok(None) };
        self.module.gpu.bind()?;
        let mut sizes = Vec::new();
        loop {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the function is live, and the driver writes two integers.
            match unsafe { parameter_info(self.raw, sizes.len(), &mut offset, &mut size) } {
                sys::CUresult::CUDA_ERROR_INVALID_VALUE => return Ok(Some(sizes)),
                status => check("cuFuncGetParamInfo", status)?,
            }
            sizes.push(size);
        }
    }

    /// Queues a launch, with the bytes of each parameter, which are copied at once.
    ///
    /// # Safety
    /// The parameters match the kernel's in number and size. The kernel is sound with them, and
    /// the function and all memory that it touches live until it has left.
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        shape: Shape,
        parameters: &[&[u8]],
    ) -> Result<(), DeviceError> {
        let mut pointers: Vec<*mut c_void> =
            parameters.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let Shape { blocks: [gx, gy, gz], threads_per_block: [bx, by, bz], .. } = shape;
        let (f, shared, on, with) =
            (self.raw, shape.shared_bytes, stream.raw, pointers.as_mut_ptr());
        self.module.gpu.bind()?;
        // SAFETY: by the caller's promise; the driver only reads the parameters.
        unsafe {
            call!(cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, on, with, std::ptr::null_mut()))
        }
    }

    fn attribute(&self, attribute: sys::CUfunction_attribute) -> Result<u32, DeviceError> {
        let mut value = 0;
        self.module.gpu.bind()?;
        // SAFETY: the function is live, and the driver writes one integer.
        unsafe { call!(cuFuncGetAttribute(&mut value, attribute, self.raw)) }?;
        Ok(value.unsigned_abs())
    }
}
