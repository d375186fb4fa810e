//! Device memory that other code owns.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use crate::compute::ComputeError;
use crate::device::Memory;

/// Device memory that other code owns, and uses on a stream of its own. Clones share the loan.
#[derive(Clone)]
pub(crate) struct ForeignMemory {
    address: u64,
    /// None once the loan has ended.
    stream: Arc<RwLock<Option<Arc<CudaStream>>>>,
}

impl ForeignMemory {
    pub(crate) fn new(address: u64, stream: Arc<CudaStream>) -> Self {
        Self { address, stream: Arc::new(RwLock::new(Some(stream))) }
    }

    /// Refuses all later work. The owner's stream already waits for all earlier work.
    pub(crate) fn end_loan(&self) {
        *self.stream.write() = None;
    }

    /// The owner's stream. The loan lasts while the guard does, which is while work is queued.
    pub(super) fn stream(&self) -> Result<MappedRwLockReadGuard<'_, CudaStream>, ComputeError> {
        RwLockReadGuard::try_map(self.stream.read_recursive(), Option::as_deref)
            .map_err(|_| ComputeError::LoanEnded)
    }
}

impl Memory for ForeignMemory {
    fn address(&self) -> u64 {
        self.address
    }
}
