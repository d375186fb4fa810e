//! Why a buffer, a kernel or a pipeline did not do what was asked.

use std::error::Error;
use std::sync::Arc;

use crate::device::DeviceError;

/// Why a buffer, a kernel or a pipeline did not do what was asked.
///
/// The bridge goes on working after any of these, except [`DeviceError::Lost`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ComputeError {
    /// The device or its compiler failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A new buffer does not fit the bridge's memory budget.
    #[error(
        "a buffer of {requested} bytes does not fit the budget of {budget}, of which {used} are in \
         use; drop some buffers, or raise it with Bridge::set_memory_budget"
    )]
    #[non_exhaustive]
    OverBudget {
        /// The size of the buffer.
        requested: usize,
        /// What other buffers take.
        used: usize,
        /// What all may take.
        budget: usize,
    },
    /// A range reaches outside its buffer.
    #[error("the range {start}..{end} does not lie in a buffer of {len} elements")]
    #[non_exhaustive]
    OutOfRange {
        /// The range's first index.
        start: usize,
        /// The index after its last.
        end: usize,
        /// The buffer's length.
        len: usize,
    },
    /// The two ends of a transfer differ in length.
    #[error("cannot copy {from} elements into {to}; take a slice of the longer side")]
    #[non_exhaustive]
    LengthMismatch {
        /// The length of the source.
        from: usize,
        /// The length of the destination.
        to: usize,
    },
    /// The two ends of a copy overlap.
    #[error("the two ends of the copy overlap; copy through a third buffer")]
    Overlap,
    /// A buffer, slice or stream belongs to another bridge or context.
    #[error(
        "the memory belongs to another device or bridge; use one Bridge for both, made with \
         Bridge::on_context if other CUDA code is involved"
    )]
    OtherDevice,
    /// The buffer was borrowed from other CUDA code, which has it back.
    #[error("the buffer's memory has gone back to its owner; keep the BorrowedBuffer alive longer")]
    LoanEnded,
    /// The buffer was borrowed from other CUDA code, and cannot be lent on.
    #[error("the buffer is itself borrowed from other CUDA code; use that code's own handle")]
    AlreadyBorrowed,
    /// An argument does not fit its parameter. Nothing ran.
    #[error("parameter {index}{} of kernel `{kernel}` {problem}", name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default())]
    #[non_exhaustive]
    Argument {
        /// The kernel's name.
        kernel: String,
        /// The parameter's place, from 0.
        index: usize,
        /// The parameter's name, where the source tells it.
        name: Option<String>,
        /// What is wrong.
        problem: ArgumentProblem,
    },
    /// The launch size does not suit the kernel or the device. Nothing ran.
    #[error("cannot launch kernel `{kernel}` at this size: {problem}")]
    #[non_exhaustive]
    LaunchSize {
        /// The kernel's name.
        kernel: String,
        /// The limit that was passed.
        problem: String,
    },
    /// CUDA code was given to the CPU device without a twin.
    #[error(
        "kernel `{kernel}` is CUDA code, and this is the CPU device; give it a twin with \
         KernelSource::cpu_twin, or write it as a #[kernel] function"
    )]
    #[non_exhaustive]
    NoCpuTwin {
        /// The kernel's name.
        kernel: String,
    },
    /// The device does not take the code, or finds no such entry in it.
    #[error("cannot load kernel `{kernel}`: {reason}")]
    #[non_exhaustive]
    NotLoaded {
        /// The kernel's name.
        kernel: String,
        /// Why not.
        reason: String,
    },
    /// A thread of a `#[kernel]` function failed. Other threads may have written their elements.
    #[error("thread {thread} of kernel `{kernel}` failed: {fault}")]
    #[non_exhaustive]
    Fault {
        /// The kernel's name.
        kernel: String,
        /// The lowest index of a thread that failed.
        thread: usize,
        /// The cause, and the place in the Rust source.
        fault: warpgrain_kernels::grain::Fault,
    },
    /// A CPU twin panicked.
    #[error("`{name}` panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The kernel's name.
        name: String,
        /// The panic's message.
        message: String,
    },
    /// The catalog has no kernel of this name.
    #[error("the catalog has no kernel `{name}`; register it first (it has {known:?})")]
    #[non_exhaustive]
    UnknownKernel {
        /// The name that was asked for.
        name: String,
        /// Some of the names that it has.
        known: Vec<String>,
    },
    /// The catalog has a kernel of this name already.
    #[error("the catalog already has a kernel `{name}`; remove it first, or choose another name")]
    #[non_exhaustive]
    DuplicateKernel {
        /// The name.
        name: String,
    },
    /// The catalog is at its limit.
    #[error("the catalog is full at {limit} kernels; remove some")]
    #[non_exhaustive]
    CatalogFull {
        /// The most kernels that it holds.
        limit: usize,
    },
    /// The unset parameters of a kernel are not those of a pipeline's stage.
    #[error(
        "kernel `{kernel}` must have, without a value, one input buffer, one written buffer and at \
         most one integer for their length; set its other arguments, or use a `device` stage"
    )]
    #[non_exhaustive]
    NotAStage {
        /// The kernel's name.
        kernel: String,
    },
    /// A stage of a pipeline failed.
    #[error("stage `{stage}` failed: {cause}")]
    #[non_exhaustive]
    Stage {
        /// The stage's name.
        stage: String,
        /// Its error, which can be downcast.
        cause: Arc<dyn Error + Send + Sync>,
    },
}

/// What is wrong with an argument.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentProblem {
    /// The index is past the last parameter.
    #[error("does not exist: the kernel has {count}, counted from 0")]
    #[non_exhaustive]
    NoSuchParameter {
        /// How many parameters there are.
        count: usize,
    },
    /// The value has another type than the parameter.
    #[error("takes {expected}, but was given {given}")]
    #[non_exhaustive]
    WrongType {
        /// What the parameter takes.
        expected: String,
        /// What it was given.
        given: String,
    },
    /// No value was set.
    #[error("has no value; give it one with set_argument")]
    Missing,
    /// The buffer was made on another bridge.
    #[error("was given a buffer of another device or bridge; make it on the kernel's bridge")]
    OtherDevice,
    /// The buffer does not start at a multiple of the alignment that the kernel relies on.
    #[error("needs a buffer that starts at a multiple of {align} bytes; slice it at one")]
    #[non_exhaustive]
    Misaligned {
        /// The alignment, in bytes.
        align: usize,
    },
    /// The kernel writes the buffer, and is given some of the same memory twice.
    #[error("is written, and overlaps parameter {other}; give it a buffer of its own")]
    #[non_exhaustive]
    Overlap {
        /// The other parameter's place.
        other: usize,
    },
    /// A `#[kernel]` function has more threads than the buffer that they write has elements.
    #[error("has {len} elements for {threads} threads; give each thread one")]
    #[non_exhaustive]
    TooShort {
        /// The buffer's length.
        len: usize,
        /// The threads of the launch.
        threads: usize,
    },
    /// The threads of a `#[kernel]` function cannot take equal shares of a buffer.
    #[error("has {len} elements, which {threads} threads cannot share equally; make it a multiple")]
    #[non_exhaustive]
    Uneven {
        /// The buffer's length.
        len: usize,
        /// The threads of the launch.
        threads: usize,
    },
}
