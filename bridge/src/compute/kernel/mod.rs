//! A kernel: its source, its signature, its arguments and its launch.

mod argument;
mod declaration;
mod handle;
mod loading;
mod signature;
mod size;
mod source;
mod twin;

pub use argument::Argument;
#[cfg(feature = "cuda")]
pub(crate) use declaration::without_comments;
pub use handle::ComputeKernel;
pub(super) use loading::load;
#[cfg(feature = "cuda")]
pub(crate) use signature::NumberKind;
pub(crate) use signature::{Element, Parameter, Passing, Signature};
pub use size::{Dimensions, LaunchSize};
pub use source::KernelSource;
pub(crate) use source::Program;
pub use twin::CpuTwin;
pub(crate) use twin::{Twin, TwinArgument};
