//! Bytes that mean the same on the host and on every device.

mod compound;
mod data;
mod device_type;
mod fields;
mod half;
mod refusals;
mod topic;

pub use data::DeviceData;
#[doc(hidden)]
pub use device_type::{DeviceType, Operation};
#[doc(hidden)]
pub use fields::{Reader, Shape, Writer, tag_size};
#[doc(hidden)]
pub use refusals::{Refusals, Use};
pub use topic::{TopicRegistry, TopicSubscription};
