//! Bytes that mean the same on the host and on every device.

mod checked;
mod compound;
mod data;
mod device_type;
mod fields;
mod half;
mod refusals;
mod topic;

#[doc(hidden)]
pub use checked::Checked;
pub use data::DeviceData;
#[doc(hidden)]
pub use device_type::{DeviceType, Held, Operation};
#[doc(hidden)]
pub use fields::{Reader, Shape, Writer, tag_size};
#[doc(hidden)]
pub use refusals::{Refusals, Use};
pub use topic::{TopicRegistry, TopicSubscription};
