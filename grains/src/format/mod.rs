//! The bytes of stored resident grains, and the frame that the silo's other records share with them,
//! as `docs/formats.md` lays them out. Bytes in, bytes out.
//!
//! Stores that were written with it must open for ever, so nothing here may change its meaning.

mod fingerprint;
mod frame;
mod head;
mod page;
pub mod reminder;

pub use fingerprint::{fingerprint, fnv1a};
pub use frame::{Place, Reader, Writer};
pub use head::{HEAD, Head};
pub use page::{Kind, PAGE_BYTES, Page, Run, Stamp, paginate};
pub use warpgrain_kernels::shard::{SHARDS, shard_of};

/// The shard of what belongs to no one key: the head.
pub const WHOLE: usize = SHARDS;
