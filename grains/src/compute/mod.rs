//! Ready grains around launched kernels.

mod batch;
mod buffer;
mod recipe;
mod stream;

pub use batch::{BatchError, BatchGrain, Batcher};
pub use buffer::BufferGrain;
pub use stream::{StreamError, StreamGrain};
