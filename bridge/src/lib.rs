//! The devices of warpgrain, and what runs on them: launched kernels, topics and resident grains.
//!
//! A [`Bridge`] is one device, opened. The CUDA device loads the driver and NVRTC at run time, so
//! building needs no CUDA toolkit. The CPU device runs the same programs on all cores. This crate
//! knows no actors, store or network, and is usable by itself.

mod call_error;
mod compute;
mod device;
pub mod resident;
mod throttle;
pub mod topic;

pub use call_error::{CallError, CallErrorKind, Outcome, Overload};
pub use compute::{
    Argument, ArgumentProblem, Catalog, ComputeBuffer, ComputeError, ComputeKernel, CpuTwin,
    Dimensions, KernelSource, LaunchSize, PinnedBuffer, Pipeline, PipelineBuilder, PlainNumber,
};
#[cfg(feature = "cuda")]
pub use compute::{BorrowedBuffer, CudaNumber, LentBuffer};
/// The cudarc that warpgrain is built with.
#[cfg(feature = "cuda")]
pub use cudarc;
pub use device::{Bridge, CompileError, CudaSource, Device, DeviceError, ParseDeviceError, Survey};
#[doc(hidden)]
pub use throttle::Throttle;
pub use warpgrain_kernels::grain::{
    Board, DeviceKey, Event, EventTimer, Fault, FaultCause, Keys, Method, Neighbour, NeighbourIter,
    Neighbours, OfferTarget, Resident, Space, Table, Target, Topic, Transaction, Turn, WallTimer,
};
#[doc(hidden)]
pub use warpgrain_kernels::grain::{
    Caller, Destination, GrainType, Handler, Tables, TopicInfo, TransactionType, TypeInfo, World,
};
pub use warpgrain_kernels::kernel::KernelFn;
pub use warpgrain_kernels::{
    CapacityError, DeviceData, FixedString, FixedStringError, FixedVec, Real, Rng, erf, erfc, f16,
    service,
};
pub use warpgrain_macros::{device, handler, kernel, resident, transaction};

#[doc(hidden)]
pub mod __kernels {
    pub use warpgrain_kernels::*;
}
