//! A batch between two stages.

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_kernels::layout::DeviceData;

use crate::compute::{ComputeBuffer, ComputeError};
use crate::device::Bridge;

type Download<T> = fn(ComputeBuffer<T>) -> BoxFuture<'static, Result<Vec<T>, ComputeError>>;

/// A batch, wherever the last stage left it. It moves only when the next stage needs it elsewhere.
pub(super) enum Batch<T> {
    Host(Vec<T>),
    /// It brings its way back, since elements that never leave the host need not be device data.
    Device(ComputeBuffer<T>, Download<T>),
}

impl<T> Batch<T> {
    pub(super) async fn into_host(self) -> Result<Vec<T>, ComputeError> {
        match self {
            Self::Host(elements) => Ok(elements),
            Self::Device(buffer, download) => download(buffer).await,
        }
    }
}

impl<T: DeviceData> Batch<T> {
    pub(super) fn on_device(buffer: ComputeBuffer<T>) -> Self {
        Self::Device(buffer, |buffer| async move { buffer.read().await }.boxed())
    }

    pub(super) async fn into_device(
        self,
        bridge: &Bridge,
    ) -> Result<ComputeBuffer<T>, ComputeError> {
        match self {
            Self::Host(elements) => ComputeBuffer::from_slice(bridge, &elements).await,
            Self::Device(buffer, _) => Ok(buffer),
        }
    }
}
