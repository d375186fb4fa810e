//! Where a kernel that was written in Rust reports a fault.

use std::sync::Arc;

use super::{DeviceMemory, Gpu, PinnedMemory, Stream};
use crate::device::DeviceError;

const WORD: usize = size_of::<u64>();

/// A word in device memory, where threads agree on the first fault, and a flag in host memory that
/// they raise. So a launch without a fault needs no download. It belongs to one stream.
pub(super) struct FaultWord {
    word: DeviceMemory,
    /// The flag, and then room for a copy of the word.
    host: PinnedMemory,
}

impl FaultWord {
    pub(super) fn new(gpu: &Arc<Gpu>, stream: &Arc<Stream>) -> Result<Self, DeviceError> {
        Ok(Self {
            word: DeviceMemory::zeroed(stream, WORD)?,
            host: PinnedMemory::new(gpu, 2 * WORD)?,
        })
    }

    /// The addresses of the word and of the flag.
    pub(super) fn addresses(&self) -> [u64; 2] {
        [self.word.address(), self.host.address()]
    }

    pub(super) fn is_raised(&self) -> bool {
        self.read(0) != 0
    }

    /// Clears what an earlier launch left, whose future may have been dropped. That launch has ended.
    pub(super) fn clear(&self, stream: &Stream) -> Result<(), DeviceError> {
        if self.is_raised() {
            // SAFETY: the word is freed on this stream, and no kernel uses the flag now.
            unsafe {
                stream.memset(self.word.address(), 0, WORD)?;
                self.host.host().cast::<u64>().write_volatile(0);
            }
        }
        Ok(())
    }

    /// Queues the download for [`fetched`](Self::fetched).
    pub(super) fn fetch(&self, stream: &Stream) -> Result<(), DeviceError> {
        // SAFETY: both ends hold a word, and live as long as the queue, which outlives its work.
        unsafe { stream.download(self.host.host().add(WORD), self.word.address(), WORD) }
    }

    pub(super) fn fetched(&self) -> u64 {
        self.read(1)
    }

    fn read(&self, index: usize) -> u64 {
        // SAFETY: the memory holds two aligned words, and is read while its stream runs no kernel.
        unsafe { self.host.host().cast::<u64>().add(index).read_volatile() }
    }
}
