//! Bytes that mean the same on the host and on every device.

mod data;
mod topic;

pub use data::DeviceData;
pub use topic::{TopicRegistry, TopicSubscription};
