//! Format 1 of resident state, as `docs/storage.md` lays it out. Bytes in, bytes out.
//!
//! Stores that were written with it must open for ever, so nothing here may change its meaning.

#[cfg(feature = "cluster")]
mod bag;
mod fingerprint;
mod frame;
mod head;
mod messages;
mod page;
mod shard;

#[cfg(feature = "cluster")]
pub use bag::{Address, Bag, Bundle, POST};
pub use fingerprint::fingerprint;
pub use frame::Place;
pub use head::{HEAD, Head};
pub use messages::Parcel;
pub use page::{Kind, Page, Run, Stamp, paginate};
pub use shard::{SHARDS, WHOLE, shard_of};
