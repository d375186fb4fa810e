//! One turn on the CPU device.

use super::guard;
use crate::grain::{Fault, Resident, Tables, Turn, World};
use crate::layout::DeviceData;

/// Runs `method` on a copy of the state, and stores the copy if the turn `writes` and succeeds.
#[inline]
#[track_caller]
pub fn take_turn<G: Resident, A: DeviceData, R: DeviceData>(
    (state, argument, reply): (&mut [u8], &[u8], &mut [u8]),
    (world, tables): (&mut dyn World, &dyn Tables),
    budget: u64,
    writes: bool,
    method: impl FnOnce(&mut G, A, &mut Turn<'_, G::Key>) -> R,
) -> Result<(), Fault> {
    guard(
        budget,
        #[inline(always)]
        || {
            let mut grain = G::load(state);
            method(&mut grain, A::load(argument), &mut Turn::new(world, tables)).store(reply);
            if writes {
                grain.store(state);
            }
        },
    )
}

/// Stores `merge` of two values in the place of the first.
#[inline]
#[track_caller]
pub fn merge<T: DeviceData>(
    first: &mut [u8],
    second: &[u8],
    merge: impl FnOnce(T, T) -> T,
) -> Result<(), Fault> {
    guard(super::DEFAULT_BUDGET, || merge(T::load(first), T::load(second)).store(first))
}
