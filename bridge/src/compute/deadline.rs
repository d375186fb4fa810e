//! The deadline of an operation, under any async runtime.

use std::pin::pin;

use futures::future::{Either, select};
use futures_timer::Delay;

use super::ComputeError;
use crate::device::{Bridge, DeviceError};

/// Drops `operation` once it has waited for the bridge's timeout.
pub(super) async fn within<T>(
    bridge: &Bridge,
    operation: impl Future<Output = Result<T, ComputeError>>,
) -> Result<T, ComputeError> {
    let limit = bridge.compute_timeout();
    // Polled second, so an operation that ends without waiting never sets a timer.
    let expiry = async { Delay::new(limit).await };
    match select(pin!(operation), pin!(expiry)).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(_) => Err(DeviceError::TimedOut(limit).into()),
    }
}
