//! Device data as bytes.

use warpgrain_bridge::DeviceData;

/// A value as a device has it.
pub(crate) fn bytes_of<T: DeviceData>(value: &T) -> Vec<u8> {
    let mut bytes = vec![0; T::SIZE];
    value.store(&mut bytes);
    bytes
}

/// Device data need not be `Clone`.
pub(crate) fn copy_of<T: DeviceData>(value: &T) -> T {
    T::load(&bytes_of(value))
}
