//! A grain that keeps named data on the device.

use std::fmt;
use std::ops::Range;

use warpgrain_bridge::{ComputeBuffer, ComputeError, DeviceData};

use crate::{Context, grain};

/// A grain that keeps an array on the silo's device between calls, under its key.
///
/// It starts empty. The data is volatile: it is gone when the grain is cleared, moves to another
/// node, or the silo stops.
///
/// ```
/// use warpgrain::{BufferGrain, Silo};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let silo = Silo::builder().grain::<BufferGrain<f32>>().start().await?;
/// let weights = silo.grain::<BufferGrain<f32>>("weights");
/// weights.write(vec![0.5; 1000]).await??;
/// weights.write_at(1, vec![2.0]).await??;
/// assert_eq!(weights.read_range(0..3).await??, [0.5, 2.0, 0.5]);
///
/// // A handle for a kernel's argument; nothing is copied.
/// assert_eq!(weights.buffer().await??.len(), 1000);
/// # Ok(())
/// # }
/// ```
pub struct BufferGrain<T> {
    buffer: Option<ComputeBuffer<T>>,
}

#[grain(key = String, resettable)]
impl<T: DeviceData> BufferGrain<T> {
    /// Replaces the array. Handles of the old one keep the old data, and so does the grain if this
    /// fails. For that, the device holds both for a moment.
    pub async fn write(
        &mut self,
        elements: Vec<T>,
        cx: &Context<Self>,
    ) -> Result<(), ComputeError> {
        self.buffer = Some(ComputeBuffer::from_slice(cx.bridge(), &elements).await?);
        Ok(())
    }

    /// Overwrites the elements from `start` on, in place. They must exist.
    pub async fn write_at(
        &mut self,
        start: usize,
        elements: Vec<T>,
        cx: &Context<Self>,
    ) -> Result<(), ComputeError> {
        let range = start..start.saturating_add(elements.len());
        self.buffer(cx).await?.slice(range)?.write(&elements).await
    }

    /// Replaces the array by one of `len` elements: as many old ones as fit, and then zeros.
    pub async fn resize(&mut self, len: usize, cx: &Context<Self>) -> Result<(), ComputeError> {
        let resized = ComputeBuffer::zeroed(cx.bridge(), len).await?;
        if let Some(old) = &self.buffer {
            let kept = ..len.min(old.len());
            resized.slice(kept)?.copy_from(&old.slice(kept)?).await?;
        }
        self.buffer = Some(resized);
        Ok(())
    }

    /// Downloads the array.
    pub async fn read(&self, cx: &Context<Self>) -> Result<Vec<T>, ComputeError> {
        self.buffer(cx).await?.read().await
    }

    /// Downloads a part of the array.
    pub async fn read_range(
        &self,
        range: Range<usize>,
        cx: &Context<Self>,
    ) -> Result<Vec<T>, ComputeError> {
        self.buffer(cx).await?.slice(range)?.read().await
    }

    /// A handle of the array, for kernels to read and write in place.
    pub async fn buffer(&self, cx: &Context<Self>) -> Result<ComputeBuffer<T>, ComputeError> {
        match &self.buffer {
            Some(buffer) => Ok(buffer.clone()),
            None => ComputeBuffer::zeroed(cx.bridge(), 0).await,
        }
    }

    /// Empties the array, and drops the grain from memory.
    pub fn clear(&mut self, cx: &Context<Self>) {
        self.buffer = None;
        cx.deactivate();
    }
}

impl<T> Default for BufferGrain<T> {
    fn default() -> Self {
        Self { buffer: None }
    }
}

impl<T> fmt::Debug for BufferGrain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BufferGrain").field(&self.buffer).finish()
    }
}
