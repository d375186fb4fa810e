//! Finding a typed method in a program.

use std::any::TypeId;

use warpgrain_kernels::grain::{Method, Resident, TypeInfo};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;

/// A [`Method`] without its generics.
#[derive(Clone, Copy)]
pub(crate) struct MethodId {
    grain: TypeId,
    index: usize,
    argument: TypeId,
    pub reply: TypeInfo,
}

impl MethodId {
    #[inline]
    pub(crate) fn of<G: Resident, A: DeviceData, R: DeviceData>(method: Method<G, A, R>) -> Self {
        let (grain, argument) = (TypeId::of::<G>(), TypeId::of::<A>());
        Self { grain, index: method.index().into(), argument, reply: TypeInfo::of::<R>() }
    }

    /// Its number in a program that has it.
    #[inline]
    pub(crate) fn number(&self, program: &Program) -> Option<usize> {
        let grain = program.grain_number(self.grain)?;
        let number = program.grains[grain].first_method + self.index;
        let entry = program.methods.get(number).filter(|entry| entry.grain == grain)?;
        (entry.handler.argument.id == self.argument && entry.handler.reply == self.reply)
            .then_some(number)
    }
}
