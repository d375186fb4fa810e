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
        };
        Self { status: status.to_owned(), cause: cause.map(|cause| cause.to_string()) }
    }
}
