//! Passes a batch to the parameters of a kernel that have no value.

use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::layout::DeviceData;

use crate::compute::{Argument, ComputeBuffer, ComputeError, ComputeKernel, LaunchSize, Passing};

/// A length as one of the integer types, if it fits.
type Length = fn(usize) -> Option<Argument<'static>>;

/// A kernel, and where it takes a batch.
pub(super) struct Binding {
    kernel: ComputeKernel,
    input: usize,
    output: usize,
    length: Option<(usize, Length)>,
}

impl Binding {
    /// Finds the input, the output and perhaps the length among the unset parameters.
    pub(super) fn new<I: DeviceData, O: DeviceData>(
        kernel: ComputeKernel,
    ) -> Result<Self, ComputeError> {
        let signature = kernel.signature();
        let passing = |index: usize| signature.parameters[index].passing;
        let (mut buffers, mut scalars): (Vec<_>, Vec<_>) =
            kernel.unset().partition(|&index| passing(index) != Passing::Scalar);
        if buffers.len() == 3 && passing(buffers[2]) == Passing::Either {
            scalars.extend(buffers.pop());
        }
        buffers.sort_by_key(|&index| passing(index) != Passing::Read);

        let unfit = || ComputeError::NotAStage { kernel: kernel.name().to_owned() };
        let (&[input, output], [] | [_]) = (&buffers[..], &scalars[..]) else {
            return Err(unfit());
        };
        if passing(output) == Passing::Read {
            return Err(unfit());
        }
        signature.check_type(input, true, TypeInfo::of::<I>())?;
        signature.check_type(output, true, TypeInfo::of::<O>())?;

        let integers = [
            integer::<u32>(),
            integer::<u64>(),
            integer::<usize>(),
            integer::<i32>(),
            integer::<i64>(),
        ];
        let length = scalars.first().map(|&index| {
            let fit =
                integers.iter().find(|(ty, _)| signature.check_type(index, false, *ty).is_ok());
            fit.map(|&(_, length)| (index, length)).ok_or_else(unfit)
        });
        let length = length.transpose()?;
        Ok(Self { kernel, input, output, length })
    }

    /// Launches a thread for each element, into a new buffer of the same length.
    pub(super) async fn run<I: DeviceData, O: DeviceData>(
        &self,
        input: ComputeBuffer<I>,
    ) -> Result<ComputeBuffer<O>, ComputeError> {
        let (mut kernel, len) = (self.kernel.clone(), input.len());
        let output = ComputeBuffer::zeroed(input.bridge(), len).await?;
        kernel.set_argument(self.input, &input)?.set_argument(self.output, &output)?;
        if let Some((index, length)) = self.length {
            let too_long = || format!("parameter {index} cannot hold the length {len}");
            let length = length(len).ok_or_else(|| kernel.signature().bad_size(too_long()))?;
            kernel.set_argument(index, length)?;
        }
        kernel.launch_with(LaunchSize::threads(len)).await?;
        Ok(output)
    }
}

fn integer<T: DeviceData + TryFrom<usize>>() -> (TypeInfo, Length) {
    (TypeInfo::of::<T>(), |len| T::try_from(len).ok().map(Argument::from))
}
