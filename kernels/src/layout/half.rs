//! Half-precision floats, for CUDA kernels that take `__half`. A handler can store and pass one,
//! but not compute with it.

use half::f16;

use super::{DeviceData, DeviceType, Refusals, Use};
use crate::ir::{Constant, RecordKind, Type};

const NO_COMPARISON: &str = "a device can store and pass an `f16`, but not compare it: use `f32`";

impl DeviceType for f16 {
    const REFUSALS: Refusals = Refusals::NONE.with(Use::PartialEq, false, NO_COMPARISON).with(
        Use::PartialOrd,
        false,
        NO_COMPARISON,
    );

    fn ty() -> Type {
        Type::record("f16", RecordKind::Plain, vec![("0", u16::ty())])
    }

    fn constant(&self) -> Constant {
        Constant::Parts(vec![self.to_bits().constant()])
    }
}

// SAFETY: its layout is one `u16`.
unsafe impl DeviceData for f16 {
    const SIZE: usize = u16::SIZE;
    const ALIGN: usize = u16::ALIGN;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        self.to_bits().store(bytes);
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        Self::from_bits(u16::load(bytes))
    }
}
