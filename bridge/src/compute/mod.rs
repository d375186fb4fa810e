//! Launched kernels: a task hands large arrays to a kernel, and awaits it.
//!
//! Nothing here knows which device it runs on, apart from the borrowing of other CUDA code's memory.

mod buffer;
mod catalog;
mod deadline;
mod error;
mod kernel;
mod pipeline;

#[cfg(feature = "cuda")]
pub use buffer::{BorrowedBuffer, CudaNumber, LentBuffer};
pub use buffer::{ComputeBuffer, PinnedBuffer, PlainNumber};
pub use catalog::Catalog;
pub(crate) use catalog::CatalogEntries;
pub use error::{ArgumentProblem, ComputeError};
pub use kernel::{Argument, ComputeKernel, CpuTwin, Dimensions, KernelSource, LaunchSize};
#[cfg(feature = "cuda")]
pub(crate) use kernel::{Element, NumberKind, Parameter, without_comments};
pub(crate) use kernel::{Passing, Program, Signature, Twin, TwinArgument};
pub use pipeline::{Pipeline, PipelineBuilder};
