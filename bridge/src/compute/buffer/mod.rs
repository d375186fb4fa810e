//! Typed device memory.

#[cfg(feature = "cuda")]
mod borrowed;
pub(super) mod elements;
mod handle;
#[cfg(feature = "cuda")]
mod lent;
mod pinned;

#[cfg(feature = "cuda")]
pub use borrowed::{BorrowedBuffer, CudaNumber};
pub use handle::ComputeBuffer;
#[cfg(feature = "cuda")]
pub use lent::LentBuffer;
pub use pinned::{PinnedBuffer, PlainNumber};
