//! How a silo is at this moment, as its dashboard and those of other nodes show it.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::Health;
use crate::silo::Silo;

#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub(super) health: Condition,
    pub(super) not_ready: Option<String>,
    /// Where its dashboard listens.
    pub(super) dashboard: Option<SocketAddr>,
}

/// A [`Health`], as text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Condition {
    pub status: String,
    pub cause: Option<String>,
}

impl Silo {
    /// Whether this silo should be given work: it has started, is neither paused nor shutting down,
    /// has a device and threads that serve, and in a cluster has joined and holds its lease.
    pub fn is_ready(&self) -> bool {
        self.why_not_ready().is_none()
    }

    pub(super) fn why_not_ready(&self) -> Option<&'static str> {
        let reasons = [
            (!self.hosts().is_serving(), "shutting down"),
            (!self.observer().has_started(), "starting"),
            (matches!(self.health(), Health::Failed(_)), "the device has failed"),
            (matches!(self.health(), Health::Blocked(_)), "a turn blocks its thread"),
            (self.checkpoints().is_paused(), "paused"),
            #[cfg(feature = "cluster")]
            (!self.is_serving(), "no lease in the cluster"),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            health: self.health().into(),
            not_ready: self.why_not_ready().map(str::to_owned),
            #[cfg(feature = "dashboard")]
            dashboard: self.dashboard_address(),
            #[cfg(not(feature = "dashboard"))]
            dashboard: None,
        }
    }
}

impl From<Health> for Condition {
    fn from(health: Health) -> Self {
        let (status, cause) = match health {
            Health::Healthy => ("healthy", None),
            Health::OnCpu(cause) => ("on_cpu", Some(cause)),
            Health::Unsaved(cause) => ("unsaved", Some(cause)),
            Health::Failed(cause) => ("failed", Some(cause)),
            Health::Blocked(time) => {
                let cause =
                    format!("a turn has blocked its thread for {time:.0?}; use `spawn_blocking`");
                return Self { status: "failed".to_owned(), cause: Some(cause) };
            }
        };
        Self { status: status.to_owned(), cause: cause.map(|cause| cause.to_string()) }
    }
}
