//! Why a topic cannot be named, subscribed to or built into a registry.

/// A refused topic name, subscription or registry. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// The name is empty.
    #[error("a topic's name cannot be empty")]
    EmptyName,
    /// The name is longer than the limit.
    #[error("a topic's name is {length} bytes long; keep it within {limit}")]
    #[non_exhaustive]
    NameTooLong {
        /// The name's length in bytes.
        length: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// A `*` stands where it cannot.
    #[error("`{0}` has a misplaced `*`; a wildcard ends in `.*`, or is `*` alone")]
    MisplacedWildcard(String),
    /// The wildcard flag was given for a name without `*`.
    #[error("`{0}` is no wildcard; leave out the wildcard flag, or end the name in `.*`")]
    NotAWildcard(String),
    /// A wildcard was published to.
    #[error("`{0}` is a wildcard; publish to a topic that it matches")]
    PublishToWildcard(String),
    /// A reserved flag was set.
    #[error("flags {0:#06x} set a reserved bit; only WILDCARD and HIGH_PRIORITY exist")]
    ReservedFlags(u16),
    /// The slices of `subscribe_multiple` differ in length.
    #[error("{kernel_ids} kernel ids, but {queue_indices} queue indices; give one of each")]
    #[non_exhaustive]
    UnequalLengths {
        /// How many kernel ids were given.
        kernel_ids: usize,
        /// How many queue indices were given.
        queue_indices: usize,
    },
    /// There would be more subscriptions than a registry holds.
    #[error(
        "a registry holds at most 65535 subscriptions, each match of a wildcard counted; \
         unsubscribe some, or use one keyed subscription for many grains"
    )]
    TooManySubscriptions,
    /// There would be more topic names than allowed.
    #[error(
        "resident grains use {0} topics already; put what varies into the key of a keyed topic"
    )]
    TooManyNames(usize),
    /// A registry without subscriptions was built.
    #[error("a registry needs at least one subscription")]
    NoSubscriptions,
    /// A topic was used with two sets of types, or a subscriber's do not fit it.
    #[error("topic `{topic}` has the {part} type `{expected}`, not `{found}`; use the same type")]
    TypeMismatch {
        /// The topic's name.
        topic: String,
        /// `message`, `key` or `reply`.
        part: &'static str,
        /// The topic's type.
        expected: &'static str,
        /// The type that was offered.
        found: &'static str,
    },
    /// A topic's key, message or reply is too large.
    #[error("`{name}` is {size} bytes, and the limit is {limit}; send less in each message")]
    #[non_exhaustive]
    TooLarge {
        /// The type's name.
        name: &'static str,
        /// Its size in bytes.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The subscribing grain's type was not registered.
    #[error("grain type `{0}` is not registered; add it to the builder before starting")]
    Unregistered(&'static str),
    /// A queue index names no routing entry.
    #[error("queue index {0} names no routing entry; use one that `add_route` returned")]
    NoSuchRoute(u16),
    /// The registry was built for another bridge.
    #[error("the registry was built for another bridge; build it for the runtime's own")]
    OtherBridge,
    /// A host subscriber's stream has ended, or belongs to another runtime.
    #[error("the host subscriber has ended, or belongs to another runtime; make a new one")]
    Ended,
    /// A grain's method cannot subscribe, or a message cannot be published, as it is.
    #[error("{0}")]
    Unfit(String),
    /// A subscription's capacity is out of range.
    #[error("a subscription's capacity must be between 1 and {0}")]
    Capacity(usize),
    /// A capacity or an overflow policy came too late for its subscriber.
    #[error(
        "this subscriber cannot get a queue now: a stream keeps the options it was made with, and \
         resident grains those of their first subscription; give `capacity` and `overflow` there"
    )]
    NoQueue,
    /// The registry could not be put on the device.
    #[error("the registry could not be uploaded: {0}")]
    Device(String),
    /// In a cluster, the subscription cannot be made known to the other nodes.
    #[error("{0}")]
    Cluster(String),
    /// The runtime was shut down.
    #[error("the runtime has shut down; start a new one")]
    ShutDown,
}

impl TopicError {
    #[doc(hidden)]
    pub fn too_large(name: &'static str, size: usize, limit: usize) -> Self {
        Self::TooLarge { name, size, limit }
    }
}
