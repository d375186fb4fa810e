//! A registry in device memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use warpgrain_kernels::layout::{TopicRegistry, TopicSubscription};

use super::TopicError;
use crate::Bridge;

/// A [`TopicRegistry`] and the device memory that it points to, which a drop frees.
pub struct BuiltRegistry {
    bridge: Bridge,
    registry: TopicRegistry,
    subscriptions: Vec<TopicSubscription>,
    table: Vec<u64>,
    names: HashMap<Arc<str>, u32>,
    /// On the CPU device, the two vectors are the device memory.
    #[cfg(feature = "cuda")]
    _uploaded: Option<[crate::device::cuda::DeviceMemory; 2]>,
}

impl BuiltRegistry {
    /// `subscriptions` are in call order, and at most as many as a registry holds.
    pub(crate) fn new(
        bridge: &Bridge,
        mut subscriptions: Vec<TopicSubscription>,
        names: HashMap<Arc<str>, u32>,
    ) -> Result<Self, TopicError> {
        if subscriptions.is_empty() {
            return Err(TopicError::NoSubscriptions);
        }
        subscriptions.sort_by_key(|it| (it.topic_id, !it.flags & TopicSubscription::HIGH_PRIORITY));
        let topics = || subscriptions.chunk_by(|a, b| a.topic_id == b.topic_id);
        let mut table = vec![0; TopicRegistry::calculate_capacity(topics().count())];
        let mut first = 0;
        for topic in topics() {
            let id = topic[0].topic_id;
            let free = probes(id, table.len()).find(|&at| table[at] == 0);
            table[free.ok_or(TopicError::TooManySubscriptions)?] = u64::from(id) << 32 | first;
            first += topic.len() as u64;
        }

        let addresses = [subscriptions.as_ptr().addr() as u64, table.as_ptr().addr() as u64];
        #[cfg(feature = "cuda")]
        let uploaded = bridge.gpu().map(|gpu| upload(gpu, &subscriptions, &table)).transpose();
        #[cfg(feature = "cuda")]
        let uploaded = uploaded.map_err(|error| TopicError::Device(error.to_string()))?;
        #[cfg(feature = "cuda")]
        let addresses =
            uploaded.as_ref().map_or(addresses, |it| it.each_ref().map(|it| it.address()));

        let registry = TopicRegistry {
            subscription_count: subscriptions.len() as i32,
            subscriptions_ptr: addresses[0],
            topic_hash_table_ptr: addresses[1],
            hash_table_capacity: table.len() as i32,
        };
        if !registry.validate() {
            return Err(TopicError::Device(format!("{registry:?} is not valid")));
        }
        Ok(Self {
            bridge: bridge.clone(),
            registry,
            subscriptions,
            table,
            names,
            #[cfg(feature = "cuda")]
            _uploaded: uploaded,
        })
    }

    /// What a kernel is given. Its addresses are good while this value lives.
    pub fn registry(&self) -> TopicRegistry {
        self.registry
    }

    /// All subscriptions, as the device has them: by topic id, high priority first, and then in
    /// call order.
    pub fn subscriptions(&self) -> &[TopicSubscription] {
        &self.subscriptions
    }

    /// The id under which a name, or a wildcard, is stored.
    pub fn topic_id(&self, name: &str) -> Option<u32> {
        self.names.get(name).copied()
    }

    /// The subscriptions that are stored under exactly this name.
    pub fn subscribers(&self, name: &str) -> &[TopicSubscription] {
        let Some(first) = self.topic_id(name).and_then(|id| self.first_subscription(id)) else {
            return &[];
        };
        let rest = &self.subscriptions[first..];
        &rest[..rest.partition_point(|it| it.topic_id == rest[0].topic_id)]
    }

    /// Looks a topic up as a device does.
    #[inline]
    pub(crate) fn first_subscription(&self, id: u32) -> Option<usize> {
        let entries = probes(id, self.table.len()).map(|at| self.table[at]);
        let entry = entries.take_while(|&entry| entry != 0).find(|entry| entry >> 32 == id.into());
        entry.map(|entry| entry as u32 as usize)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.names.keys()
    }

    pub(crate) fn bridge(&self) -> &Bridge {
        &self.bridge
    }
}

impl fmt::Debug for BuiltRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BuiltRegistry").field(&self.registry).finish()
    }
}

#[inline]
fn probes(id: u32, capacity: usize) -> impl Iterator<Item = usize> {
    (0..capacity).map(move |probe| (id as usize).wrapping_add(probe) & (capacity - 1))
}

#[cfg(feature = "cuda")]
fn upload(
    gpu: &Arc<crate::device::cuda::Gpu>,
    subscriptions: &[TopicSubscription],
    table: &[u64],
) -> Result<[crate::device::cuda::DeviceMemory; 2], crate::DeviceError> {
    use crate::device::cuda::{DeviceMemory, Stream};

    let stream = Stream::new(gpu)?;
    let subscriptions = DeviceMemory::holding(&stream, bytemuck::cast_slice(subscriptions))?;
    let table = DeviceMemory::holding(&stream, bytemuck::cast_slice(table))?;
    stream.wait_idle(crate::device::cuda::DEVICE_DEADLINE)?;
    Ok([subscriptions, table])
}
