//! Ready grains around launched kernels.

mod batch;
mod buffer;
mod recipe;
mod stream;

pub use batch::{BatchError, BatchGrain};
pub use buffer::BufferGrain;
pub use stream::{StreamError, StreamGrain};
