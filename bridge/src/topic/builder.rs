//! Building a registry from subscriptions.

use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_kernels::layout::{TopicRegistry, TopicSubscription};

use super::{BuiltRegistry, TopicError, name};
use crate::Bridge;

/// Collects subscriptions, and builds a [`TopicRegistry`] of them on a device.
///
/// ```
/// use warpgrain_bridge::topic::{TopicRegistryBuilder, TopicSubscription};
/// use warpgrain_bridge::{Bridge, Device};
///
/// let mut builder = TopicRegistryBuilder::new(&Bridge::new(Device::Cpu)?);
/// builder.subscribe("physics.particles", 7, 0, 0)?;
/// builder.subscribe("physics.particles", 8, 1, TopicSubscription::HIGH_PRIORITY)?;
/// let built = builder.build()?;
///
/// assert!(built.registry().validate());
/// assert_eq!(built.subscribers("physics.particles")[0].kernel_id, 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct TopicRegistryBuilder {
    bridge: Bridge,
    subscriptions: Vec<TopicSubscription>,
    names: HashMap<Arc<str>, u32>,
}

impl TopicRegistryBuilder {
    /// A builder without subscriptions, for the bridge's device.
    pub fn new(bridge: &Bridge) -> Self {
        Self { bridge: bridge.clone(), subscriptions: Vec::new(), names: HashMap::new() }
    }

    /// Adds a subscription, and returns its index in call order.
    ///
    /// A name that ends in `.*`, or is `*`, sets [`TopicSubscription::WILDCARD`] by itself.
    pub fn subscribe(
        &mut self,
        topic: &str,
        kernel_id: u16,
        queue_index: u16,
        flags: u16,
    ) -> Result<usize, TopicError> {
        self.subscribe_multiple(topic, &[kernel_id], &[queue_index], flags)?;
        Ok(self.subscriptions.len() - 1)
    }

    /// Adds a subscription for each kernel id and queue index, and returns how many that was.
    /// After an error nothing was added.
    pub fn subscribe_multiple(
        &mut self,
        topic: &str,
        kernel_ids: &[u16],
        queue_indices: &[u16],
        mut flags: u16,
    ) -> Result<usize, TopicError> {
        let is_wildcard = name::wildcard_prefix(topic)?.is_some();
        if flags & !(TopicSubscription::WILDCARD | TopicSubscription::HIGH_PRIORITY) != 0 {
            return Err(TopicError::ReservedFlags(flags));
        }
        if is_wildcard {
            flags |= TopicSubscription::WILDCARD;
        } else if flags & TopicSubscription::WILDCARD != 0 {
            return Err(TopicError::NotAWildcard(topic.to_owned()));
        }
        if kernel_ids.len() != queue_indices.len() {
            let (kernel_ids, queue_indices) = (kernel_ids.len(), queue_indices.len());
            return Err(TopicError::UnequalLengths { kernel_ids, queue_indices });
        }
        if self.subscriptions.len() + kernel_ids.len() > TopicRegistry::MAX_SUBSCRIPTIONS {
            return Err(TopicError::TooManySubscriptions);
        }
        if kernel_ids.is_empty() {
            return Ok(0);
        }
        let id = name::topic_id(topic)?;
        self.names.insert(topic.into(), id);
        let pairs = kernel_ids.iter().zip(queue_indices);
        self.subscriptions.extend(
            pairs.map(|(&kernel, &queue)| TopicSubscription::new(id, kernel.into(), queue, flags)),
        );
        Ok(kernel_ids.len())
    }

    /// Sorts the subscriptions, fills the table and uploads both. A wildcard is stored as one
    /// entry, and no route is checked.
    pub fn build(&self) -> Result<BuiltRegistry, TopicError> {
        BuiltRegistry::new(&self.bridge, self.subscriptions.clone(), self.names.clone())
    }
}
