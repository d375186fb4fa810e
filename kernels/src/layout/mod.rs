//! Bytes that mean the same on the host and on every device.

mod data;

pub use data::DeviceData;
