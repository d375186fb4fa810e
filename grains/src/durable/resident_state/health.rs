//! Whether a silo's grains are served and stored.

use std::time::Duration;

use warpgrain_bridge::CallErrorKind;

/// The condition of a silo's grains, from [`Silo::health`](crate::Silo::health).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Health {
    /// All is well.
    Healthy,
    /// The device failed for this reason, and the grains have gone on from the store on the CPU.
    OnCpu(CallErrorKind),
    /// The last write to the store failed for this reason. It is tried again; until then durable
    /// calls fail, and a crash would cost checkpointed grains more than one period.
    Unsaved(CallErrorKind),
    /// The resident grains do not run, for this reason.
    Failed(CallErrorKind),
    /// A turn has blocked its thread for so long, which is past the `turn_limit`. The host grains on
    /// that thread do not run until it returns.
    Blocked(Duration),
}

/// The writes of resident grains to the store.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Saves {
    pub stored: u64,
    pub failed: u64,
    pub last_seconds: Option<f64>,
}

impl Saves {
    pub fn note(&mut self, stored: bool, took: Duration) {
        *(if stored { &mut self.stored } else { &mut self.failed }) += 1;
        self.last_seconds = Some(took.as_secs_f64());
    }
}
