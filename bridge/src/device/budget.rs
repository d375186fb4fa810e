//! How much memory buffers may take, and how much they do.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::compute::ComputeError;

/// Bytes of device memory for buffers.
pub(crate) struct Budget {
    pub limit: AtomicUsize,
    pub used: AtomicUsize,
}

/// A share of a budget, given back on drop.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), used: 0.into() })
    }

    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation, ComputeError> {
        let budget = self.limit.load(Relaxed);
        let grow = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= budget || bytes == 0);
        match self.used.fetch_update(Relaxed, Relaxed, grow) {
            Ok(_) => Ok(Reservation { budget: self.clone(), bytes }),
            Err(used) => Err(ComputeError::OverBudget { requested: bytes, used, budget }),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
