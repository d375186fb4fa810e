//! Host memory that a device reads and writes too, and the means to share memory between threads.

pub(crate) mod atomic;
pub(crate) mod cache;
pub(crate) mod cells;
pub(crate) mod home;
pub(crate) mod spin;
pub(crate) mod words;

use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Zeroed memory that the host touches only through atomics. Clones share it.
#[derive(Clone)]
pub(crate) struct Shared {
    words: NonNull<[AtomicU64]>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: it is a shared slice of atomics, which the owner keeps alive.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// Ordinary memory, for the CPU device. Pages that are never touched cost nothing.
    pub(crate) fn plain(bytes: usize) -> Self {
        let owner = Arc::new(bytemuck::zeroed_slice_box::<AtomicU64>(bytes / 8));
        Self { words: NonNull::from(&**owner), _owner: owner }
    }

    /// Mapped memory, and its address on the GPU.
    #[cfg(feature = "cuda")]
    pub(crate) fn mapped(
        gpu: &Arc<crate::device::cuda::Gpu>,
        bytes: usize,
    ) -> Result<(Self, u64), crate::DeviceError> {
        let owner = crate::device::cuda::PinnedMemory::new(gpu, bytes)?;
        // SAFETY: the memory is zeroed, aligned and this long, and only this slice refers to it.
        let words = unsafe { std::slice::from_raw_parts(owner.host().cast(), bytes / 8) };
        let address = owner.address();
        Ok((Self { words: NonNull::from(words), _owner: Arc::new(owner) }, address))
    }

    /// A part of it, in bytes.
    pub(crate) fn part(&self, bytes: Range<usize>) -> Self {
        let words = NonNull::from(&self[bytes.start / 8..bytes.end / 8]);
        Self { words, _owner: self._owner.clone() }
    }
}

impl Deref for Shared {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the owner keeps the slice alive.
        unsafe { self.words.as_ref() }
    }
}
