//! A receiver for which only a blanket trait has a method.

use crate::ir::{Constant, Type};
use crate::layout::{DeviceData, DeviceType};

/// Has the standard traits of `T`, and none of the user's.
///
/// A [`Witness`](super::Witness) has the supertraits of its trait, so a blanket trait for one of
/// those could pass for the device's method. That blanket trait has a method for this type too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unrelated<T>(T);

impl<T: DeviceType> DeviceType for Unrelated<T> {
    fn ty() -> Type {
        T::ty()
    }

    fn constant(&self) -> Constant {
        self.0.constant()
    }
}

// SAFETY: it has the layout of `T`, and is stored as that.
unsafe impl<T: DeviceData> DeviceData for Unrelated<T> {
    const SIZE: usize = T::SIZE;
    const ALIGN: usize = T::ALIGN;

    fn store(&self, bytes: &mut [u8]) {
        self.0.store(bytes);
    }

    fn load(bytes: &[u8]) -> Self {
        Self(T::load(bytes))
    }
}
