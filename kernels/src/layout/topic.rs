//! The topic registry as a device sees it. `runtime/layout.cuh` asserts the same offsets.

use std::mem::offset_of;

/// One subscription in a [`TopicRegistry`]: 12 bytes, the same on host and device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::NoUninit)]
#[repr(C)]
pub struct TopicSubscription {
    /// The topic's id.
    pub topic_id: u32,
    /// The id of the subscribing kernel; only the low 16 bits are used.
    pub kernel_id: u32,
    /// The entry of the routing table that says where a message goes.
    pub queue_index: u16,
    /// [`Self::WILDCARD`] and [`Self::HIGH_PRIORITY`]. The other bits are reserved.
    pub flags: u16,
}

impl TopicSubscription {
    /// The name ends in `.*`, or is `*`.
    pub const WILDCARD: u16 = 1;
    /// The subscriber is offered each message before those without this flag.
    pub const HIGH_PRIORITY: u16 = 2;

    /// A subscription with these fields.
    pub const fn new(topic_id: u32, kernel_id: u32, queue_index: u16, flags: u16) -> Self {
        Self { topic_id, kernel_id, queue_index, flags }
    }
}

/// Where a device finds the subscriptions of a topic: 32 bytes, the same on host and device.
///
/// An entry of the table is `topic_id << 32 | first_subscription_index`, or zero if empty. A
/// lookup starts at `topic_id % capacity` and probes linearly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct TopicRegistry {
    /// How many subscriptions there are.
    pub subscription_count: i32,
    /// The device address of the subscriptions, sorted by topic id.
    pub subscriptions_ptr: u64,
    /// The device address of the table.
    pub topic_hash_table_ptr: u64,
    /// How many entries the table has; a power of two.
    pub hash_table_capacity: i32,
}

impl TopicRegistry {
    /// The most subscriptions that a registry holds.
    pub const MAX_SUBSCRIPTIONS: usize = 65_535;
    /// The fewest entries of a table.
    pub const MIN_CAPACITY: usize = 16;
    /// The most entries of a table.
    pub const MAX_CAPACITY: usize = 65_536;

    /// The size of the table for so many topics: at most half full, as far as the limit allows.
    pub fn calculate_capacity(topics: usize) -> usize {
        topics.saturating_mul(2).clamp(Self::MIN_CAPACITY, Self::MAX_CAPACITY).next_power_of_two()
    }

    /// A registry that is all zero. It does not [`validate`](Self::validate).
    pub const fn create_empty() -> Self {
        Self {
            subscription_count: 0,
            subscriptions_ptr: 0,
            topic_hash_table_ptr: 0,
            hash_table_capacity: 0,
        }
    }

    /// Whether the count is in range, the capacity is a power of two in range, and both addresses
    /// are set if there are subscriptions.
    pub fn validate(&self) -> bool {
        let count = usize::try_from(self.subscription_count);
        let capacity = usize::try_from(self.hash_table_capacity).unwrap_or(0);
        let addressed = self.subscriptions_ptr != 0 && self.topic_hash_table_ptr != 0;
        count.is_ok_and(|count| count <= Self::MAX_SUBSCRIPTIONS && (count == 0 || addressed))
            && capacity.is_power_of_two()
            && (Self::MIN_CAPACITY..=Self::MAX_CAPACITY).contains(&capacity)
    }
}

const _: () = {
    assert!(size_of::<TopicSubscription>() == 12 && align_of::<TopicSubscription>() == 4);
    assert!(offset_of!(TopicSubscription, kernel_id) == 4);
    assert!(offset_of!(TopicSubscription, queue_index) == 8);
    assert!(offset_of!(TopicSubscription, flags) == 10);
    assert!(size_of::<TopicRegistry>() == 32 && align_of::<TopicRegistry>() == 8);
    assert!(offset_of!(TopicRegistry, subscriptions_ptr) == 8);
    assert!(offset_of!(TopicRegistry, topic_hash_table_ptr) == 16);
    assert!(offset_of!(TopicRegistry, hash_table_capacity) == 24);
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_is_twice_the_topics_within_its_limits() {
        for (topics, capacity) in
            [(0, 16), (8, 16), (9, 32), (100, 256), (32_768, 65_536), (65_535, 65_536)]
        {
            assert_eq!(TopicRegistry::calculate_capacity(topics), capacity);
        }
        assert_eq!(TopicRegistry::calculate_capacity(usize::MAX), 65_536);
    }

    #[test]
    fn validation_refuses_each_broken_field() {
        let good = TopicRegistry {
            subscription_count: 65_535,
            subscriptions_ptr: 8,
            topic_hash_table_ptr: 16,
            hash_table_capacity: 16,
        };
        assert!(good.validate());
        assert!(TopicRegistry { subscription_count: 0, subscriptions_ptr: 0, ..good }.validate());
        for bad in [
            TopicRegistry::create_empty(),
            TopicRegistry { subscription_count: -1, ..good },
            TopicRegistry { subscription_count: 65_536, ..good },
            TopicRegistry { subscriptions_ptr: 0, ..good },
            TopicRegistry { topic_hash_table_ptr: 0, ..good },
            TopicRegistry { hash_table_capacity: 24, ..good },
            TopicRegistry { hash_table_capacity: i32::MIN, ..good },
        ] {
            assert!(!bad.validate(), "{bad:?}");
        }
    }
}
