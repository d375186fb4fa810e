//! What `#[kernel]` makes of a function.

use std::ops::{Deref, Range};

use crate::cpu::guard;
use crate::grain::{Fault, TypeInfo};
use crate::layout::DeviceData;
use crate::print::Untranslatable;

/// A kernel written in Rust, for both devices. `#[kernel] fn add` makes `add::KERNEL`.
#[derive(Clone, Copy, Debug)]
pub struct KernelFn {
    /// The function's name.
    pub name: &'static str,
    #[doc(hidden)]
    pub parameters: fn() -> Vec<Parameter>,
    #[doc(hidden)]
    pub source: fn() -> crate::syntax::Resolved,
    #[doc(hidden)]
    pub budget: u64,
    #[doc(hidden)]
    pub cpu: for<'a> fn(&[&'a [u8]]) -> CpuKernel<'a>,
}

impl KernelFn {
    /// The parameters after the thread's index.
    #[doc(hidden)]
    pub fn parameters(&self) -> Vec<Parameter> {
        (self.parameters)()
    }

    /// Binds the bytes of the value and input parameters, in their order, for the CPU.
    #[doc(hidden)]
    pub fn cpu<'a>(&self, shared: &[&'a [u8]]) -> CpuKernel<'a> {
        (self.cpu)(shared)
    }

    /// The kernel as CUDA C.
    #[doc(hidden)]
    pub fn cuda(&self) -> Result<CudaKernel, Untranslatable> {
        crate::print::kernel(self)
    }
}

/// A parameter of a [`KernelFn`].
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// How a thread gets it.
    pub kind: ParameterKind,
    /// The value's type, or that of the buffer's elements.
    pub ty: TypeInfo,
}

impl Parameter {
    /// What a buffer's address must be a multiple of: the largest power of two, up to 16, that
    /// divides its elements' size. A GPU then loads that many bytes at once.
    pub fn buffer_align(&self) -> usize {
        1 << self.ty.size.trailing_zeros().min(4)
    }
}

/// How a thread gets a [`Parameter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum ParameterKind {
    /// `T`: a copy of a value.
    Value,
    /// `&[T]`: a whole buffer, to read.
    Input,
    /// `&mut T`: its own element of a buffer.
    Element,
    /// `&mut [T]`: its own equal share of a buffer.
    Chunk,
}

/// Runs a range of threads. The outputs come in their order, each cut to those threads' part.
#[doc(hidden)]
pub type CpuKernel<'a> =
    Box<dyn Fn(Range<usize>, &mut [&mut [u8]]) -> Result<(), KernelFault> + Send + Sync + 'a>;

/// The first thread of a kernel that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("thread {index}: {fault}")]
#[doc(hidden)]
pub struct KernelFault {
    /// The thread's index.
    pub index: usize,
    /// Why it failed.
    pub fault: Fault,
}

/// A [`KernelFn`] as CUDA C.
///
/// The entry takes the number of threads, the address of a zeroed `u64` for [`Self::fault`], and
/// that of a `u32` which a failing thread sets to 1.
/// Then comes each parameter: a value's bytes; an input's address and length; an element's buffer;
/// a chunk's buffer and the length of one chunk. Lengths are `u64`. Any 1-D grid will do.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct CudaKernel {
    /// The source.
    pub source: String,
    /// The name of the `extern "C" __global__` function.
    pub entry: String,
    pub(crate) faults: Vec<Fault>,
}

impl CudaKernel {
    /// The fault word is the complement of the thread's index and, in so many low bits, the code.
    pub(crate) const CODE_BITS: u32 = 20;

    /// Reads the word that the launch left.
    pub fn fault(&self, word: u64) -> Option<KernelFault> {
        let (index, code) = (!word >> Self::CODE_BITS, !word & ((1 << Self::CODE_BITS) - 1));
        let fault = self.faults.get((code as usize).checked_sub(1)?)?.clone();
        Some(KernelFault { index: index as usize, fault })
    }
}

/// An input buffer on the CPU, copied only if its bytes cannot be read as they lie.
#[doc(hidden)]
pub enum Input<'a, T> {
    Viewed(&'a [T]),
    Loaded(Vec<T>),
}

impl<'a, T: DeviceData> Input<'a, T> {
    pub fn new(bytes: &'a [u8]) -> Self {
        T::view(bytes).map_or_else(|| Self::Loaded(load_all(bytes).collect()), Self::Viewed)
    }
}

impl<T> Deref for Input<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Viewed(elements) => elements,
            Self::Loaded(elements) => elements,
        }
    }
}

fn load_all<T: DeviceData>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(T::SIZE.max(1)).map(T::load)
}

/// The chunks of an output buffer on the CPU, one thread's at a time.
#[doc(hidden)]
pub struct Chunks<'a, T> {
    bytes: &'a mut [u8],
    size: usize,
    chunk: Vec<T>,
}

impl<'a, T: DeviceData> Chunks<'a, T> {
    pub fn new(bytes: &'a mut [u8], threads: usize) -> Self {
        Self { size: bytes.len() / threads.max(1), bytes, chunk: Vec::new() }
    }

    #[inline]
    pub fn load(&mut self, thread: usize) -> Chunk<'_, T> {
        let bytes = &mut self.bytes[thread * self.size..][..self.size];
        self.chunk.clear();
        self.chunk.extend(load_all(bytes));
        Chunk { elements: &mut self.chunk, bytes }
    }
}

/// One thread's chunk. A drop stores it, so a thread that fails keeps its writes, as on a GPU.
#[doc(hidden)]
pub struct Chunk<'a, T: DeviceData> {
    pub elements: &'a mut [T],
    bytes: &'a mut [u8],
}

impl<T: DeviceData> Drop for Chunk<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let room = self.bytes.chunks_exact_mut(T::SIZE.max(1));
        self.elements.iter().zip(room).for_each(|(element, bytes)| element.store(bytes));
    }
}

/// One thread's element of an output buffer on the CPU, which a drop stores like a [`Chunk`].
#[doc(hidden)]
pub struct Element<'a, T: DeviceData> {
    pub value: T,
    bytes: &'a mut [u8],
}

impl<'a, T: DeviceData> Element<'a, T> {
    #[inline(always)]
    pub fn load(bytes: &'a mut [u8], thread: usize) -> Self {
        let bytes = &mut bytes[thread * T::SIZE..][..T::SIZE];
        Self { value: T::load(bytes), bytes }
    }
}

impl<T: DeviceData> Drop for Element<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.value.store(self.bytes);
    }
}

/// Runs `thread` for each index, with the index and its place in the range, and gives the first
/// fault. As on a GPU, one thread's fault stops no other.
#[doc(hidden)]
#[inline]
#[track_caller]
pub fn run_threads(
    indices: Range<usize>,
    budget: u64,
    mut thread: impl FnMut(usize, usize),
) -> Result<(), KernelFault> {
    let (mut next, mut first) = (indices.start, None);
    loop {
        let rest = next..indices.end;
        let result = guard(
            budget,
            #[inline(always)]
            || {
                for index in rest {
                    next = index + 1;
                    crate::cpu::refill(budget);
                    thread(index, index - indices.start);
                }
            },
        );
        let Err(fault) = result else { return first.map_or(Ok(()), Err) };
        first.get_or_insert(KernelFault { index: next - 1, fault });
    }
}
