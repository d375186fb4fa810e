//! The handle of a loaded kernel.

use std::fmt;
use std::sync::Arc;

use super::{Argument, KernelSource, LaunchSize, Passing, Signature, load};
use crate::compute::deadline::within;
use crate::compute::{ArgumentProblem, ComputeError};
use crate::device::{Access, Bridge, Claims, Code, CudaSource, Launch, Region, Value};

/// A kernel that is loaded on a device, with its arguments.
///
/// A clone shares the code, and has arguments of its own. The code is unloaded once the last handle
/// is dropped and the device is done with it.
///
/// ```
/// # use warpgrain_bridge::*;
/// #[kernel]
/// fn scale(index: usize, x: &[f32], gain: f32, out: &mut f32) {
///     *out = gain * x[index];
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), ComputeError> {
/// let bridge = Bridge::new(Device::Auto)?;
/// let x = ComputeBuffer::from_slice(&bridge, &[1.0f32, 2.0, 3.0]).await?;
/// let out = ComputeBuffer::<f32>::zeroed(&bridge, 3).await?;
///
/// let mut kernel = ComputeKernel::new(&bridge, scale::KERNEL).await?;
/// kernel.set_argument(0, &x)?.set_argument(1, 10.0f32)?.set_argument(2, &out)?;
/// kernel.launch().await?;
/// assert_eq!(out.read().await?, [10.0, 20.0, 30.0]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct ComputeKernel {
    bridge: Bridge,
    code: Arc<dyn Code>,
    /// Shared with the launches in flight, and copied if it is changed during one.
    arguments: Arc<Vec<Option<Value>>>,
}

impl ComputeKernel {
    /// Compiles and loads a kernel, off the async threads. To do that once for many users, see
    /// [`Bridge::catalog`].
    pub async fn new(
        bridge: &Bridge,
        source: impl Into<KernelSource>,
    ) -> Result<Self, ComputeError> {
        Ok(Self::of(bridge, within(bridge, load(bridge, source.into())).await?))
    }

    /// Compiles and loads a `__global__` function of CUDA C.
    ///
    /// # Safety
    /// As for [`KernelSource::cuda`].
    pub async unsafe fn from_cuda(
        bridge: &Bridge,
        source: impl Into<CudaSource>,
        entry: &str,
    ) -> Result<Self, ComputeError> {
        // SAFETY: by the caller's promise.
        Self::new(bridge, unsafe { KernelSource::cuda(source, entry) }).await
    }

    /// The name of the function or entry.
    pub fn name(&self) -> &str {
        &self.signature().kernel
    }

    /// Sets a parameter, counted from 0, to a `&ComputeBuffer` or a value. The index of a
    /// `#[kernel]` function's thread is not counted.
    ///
    /// The handle keeps a buffer alive until the parameter is set again.
    pub fn set_argument<'a>(
        &mut self,
        index: usize,
        argument: impl Into<Argument<'a>>,
    ) -> Result<&mut Self, ComputeError> {
        let argument = argument.into();
        self.signature().check(index, &argument)?;
        if argument.bridge.is_some_and(|bridge| !bridge.is(&self.bridge)) {
            return Err(self.signature().refuse(index, ArgumentProblem::OtherDevice));
        }
        Arc::make_mut(&mut self.arguments)[index] = Some(argument.value);
        Ok(self)
    }

    /// Runs the kernel with a thread for each element of the first buffer that it writes; if it
    /// writes none, of its first buffer; and without buffers, with one thread.
    ///
    /// The arguments are taken now, and the launch is made when the future is polled. Dropping the
    /// future cancels a launch that waits for its buffers, and leaves one that has started to end.
    pub fn launch(&self) -> impl Future<Output = Result<(), ComputeError>> + Send + use<> {
        self.clone().run(None)
    }

    /// As [`launch`](Self::launch), at a given size.
    pub fn launch_with(
        &self,
        size: LaunchSize,
    ) -> impl Future<Output = Result<(), ComputeError>> + Send + use<> {
        self.clone().run(Some(size))
    }

    pub(crate) fn of(bridge: &Bridge, code: Arc<dyn Code>) -> Self {
        let arguments = Arc::new(vec![None; code.signature().parameters.len()]);
        Self { bridge: bridge.clone(), code, arguments }
    }

    pub(crate) fn signature(&self) -> &Signature {
        self.code.signature()
    }

    /// The places of the parameters that have no value yet.
    pub(crate) fn unset(&self) -> impl Iterator<Item = usize> {
        (0..self.arguments.len()).filter(|&index| self.arguments[index].is_none())
    }

    async fn run(self, size: Option<LaunchSize>) -> Result<(), ComputeError> {
        let buffers = self.signature().buffers(&self.arguments)?;
        let size = size.map_or_else(|| self.default_size(&buffers), Ok)?;
        self.check_shares(&buffers, size.count())?;
        tracing::trace!(kernel = self.name(), ?size, "launching");

        let mut wanted: Vec<_> = buffers.into_iter().map(|(_, at, access)| (at, access)).collect();
        let launch = async {
            let (claims, arguments) = (Claims::take(&mut wanted).await, self.arguments.clone());
            self.code.clone().launch(Launch { arguments, claims, size }).await
        };
        within(&self.bridge, launch).await
    }

    fn default_size(
        &self,
        buffers: &[(usize, &Region, Access)],
    ) -> Result<LaunchSize, ComputeError> {
        let passed = |passing| {
            buffers.iter().find(|buffer| self.signature().parameters[buffer.0].passing == passing)
        };
        let leader = match (passed(Passing::OwnElement), passed(Passing::OwnChunk)) {
            (None, Some(_)) => {
                let problem = "its threads share a buffer, so say how many with launch_with";
                return Err(self.signature().bad_size(problem.to_owned()));
            }
            (own, _) => own.or_else(|| buffers.iter().min_by_key(|buffer| buffer.2)),
        };
        Ok(LaunchSize::threads(leader.map_or(1, |buffer| buffer.1.len())))
    }

    /// Checks that each thread of a `#[kernel]` function has its part of each buffer that it writes.
    fn check_shares(
        &self,
        buffers: &[(usize, &Region, Access)],
        threads: usize,
    ) -> Result<(), ComputeError> {
        buffers.iter().try_for_each(|&(index, region, _)| {
            let len = region.len();
            let problem = match self.signature().parameters[index].passing {
                Passing::OwnElement if len < threads => ArgumentProblem::TooShort { len, threads },
                Passing::OwnChunk if threads > 0 && !len.is_multiple_of(threads) => {
                    ArgumentProblem::Uneven { len, threads }
                }
                _ => return Ok(()),
            };
            Err(self.signature().refuse(index, problem))
        })
    }
}

impl fmt::Debug for ComputeKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ComputeKernel({} on {})", self.name(), self.bridge)
    }
}
