//! Regions of device memory, and the claims that order their use.
//!
//! Each allocation has a fair readers-writer lock, and a claim is a guard of it. An operation takes
//! its claims in the order of the locks' addresses, so two operations never wait for each other.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::budget::Reservation;

/// Bytes on a device, which live until this is dropped.
pub(crate) trait Memory: Any + Send + Sync {
    /// Where a kernel finds them.
    fn address(&self) -> u64;
}

struct Allocation {
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "held for its drop"))]
    memory: Box<dyn Memory>,
    _reservation: Option<Reservation>,
}

/// A run of elements in an allocation, which it keeps alive.
#[derive(Clone)]
pub(crate) struct Region {
    allocation: Arc<RwLock<Allocation>>,
    address: u64,
    len: usize,
    element_size: usize,
}

impl Region {
    /// # Safety
    /// The memory holds `len` elements of this size, which is not zero.
    pub(crate) unsafe fn new(
        memory: Box<dyn Memory>,
        reservation: Option<Reservation>,
        len: usize,
        element_size: usize,
    ) -> Self {
        let address = memory.address();
        let allocation = Arc::new(RwLock::new(Allocation { memory, _reservation: reservation }));
        Self { allocation, address, len, element_size }
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn element_size(&self) -> usize {
        self.element_size
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * self.element_size
    }

    /// The address and the size in bytes of some of the elements.
    pub(crate) fn locate(&self, elements: &Range<usize>) -> (u64, usize) {
        let offset = elements.start * self.element_size;
        (self.address + offset as u64, elements.len() * self.element_size)
    }

    /// Some of the elements, if the range lies inside.
    pub(crate) fn slice(&self, elements: Range<usize>) -> Option<Self> {
        (elements.start <= elements.end && elements.end <= self.len).then(|| Self {
            address: self.locate(&elements).0,
            len: elements.len(),
            ..self.clone()
        })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = |region: &Self| region.address + region.bytes() as u64;
        self.address.max(other.address) < end(self).min(end(other))
    }
}

/// What an operation does to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Write,
    Read,
}

/// The right to use some regions, until it is dropped.
#[derive(Default)]
pub(crate) struct Claims {
    read: Vec<OwnedRwLockReadGuard<Allocation>>,
    written: Vec<OwnedRwLockWriteGuard<Allocation>>,
}

impl Claims {
    /// Waits for the earlier operations that conflict.
    pub(crate) async fn take(wanted: &mut [(&Region, Access)]) -> Self {
        // Writing sorts first, so the first claim on an allocation covers the others on it.
        wanted.sort_unstable_by_key(|(region, access)| (Arc::as_ptr(&region.allocation), *access));
        let mut claims = Self::default();
        for same in wanted.chunk_by(|a, b| Arc::ptr_eq(&a.0.allocation, &b.0.allocation)) {
            let allocation = same[0].0.allocation.clone();
            match same[0].1 {
                Access::Write => claims.written.push(allocation.write_owned().await),
                Access::Read => claims.read.push(allocation.read_owned().await),
            }
        }
        claims
    }

    /// The memory that is claimed.
    #[cfg(feature = "cuda")]
    pub(crate) fn memories(&self) -> impl Iterator<Item = &dyn Memory> {
        let read = self.read.iter().map(|guard| &*guard.memory);
        read.chain(self.written.iter().map(|guard| &*guard.memory))
    }
}
