//! Compiles only if this crate's cudarc and warpgrain's are one.

use cudarc::driver::CudaSlice;
use warpgrain::{Bridge, ComputeBuffer, ComputeError};

pub async fn download(slice: &mut CudaSlice<f32>) -> Result<Vec<f32>, ComputeError> {
    let bridge = Bridge::on_context(slice.context().clone())?;
    ComputeBuffer::borrow(&bridge, slice)?.read().await
}
