//! What a step hands to the method that it runs.

use warpgrain_kernels::layout::DeviceData;

/// The argument of a method that a step runs: `u64` for the step's number, or none.
#[diagnostic::on_unimplemented(
    message = "a step cannot run a method that takes `{Self}`",
    note = "take nothing, or the step's number as a `u64`",
    note = "for an argument of your own, take it after the number and call `step_with`"
)]
pub trait StepNumber: DeviceData + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

impl StepNumber for u64 {}
impl sealed::Sealed for u64 {}

impl StepNumber for () {}
impl sealed::Sealed for () {}
