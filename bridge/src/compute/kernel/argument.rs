//! What can be passed to a kernel.

use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::layout::DeviceData;

use crate::compute::ComputeBuffer;
use crate::device::{Bridge, Value};

/// A kernel's argument: a `&ComputeBuffer<T>`, or any [`DeviceData`] by value.
pub struct Argument<'a> {
    pub(super) value: Value,
    /// The type of the value, or of the buffer's elements.
    pub(super) ty: TypeInfo,
    pub(super) bridge: Option<&'a Bridge>,
}

impl<T: DeviceData> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        // C gives an empty struct one byte, which the driver reads.
        let mut bytes = vec![0; T::SIZE.max(1)];
        value.store(&mut bytes);
        Self { value: Value::Scalar(bytes), ty: TypeInfo::of::<T>(), bridge: None }
    }
}

impl<'a, T: DeviceData> From<&'a ComputeBuffer<T>> for Argument<'a> {
    fn from(buffer: &'a ComputeBuffer<T>) -> Self {
        let value = Value::Buffer(buffer.region().clone());
        Self { value, ty: TypeInfo::of::<T>(), bridge: Some(buffer.bridge()) }
    }
}

impl std::fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&super::signature::describe(self.bridge.is_some(), self.ty.name))
    }
}
