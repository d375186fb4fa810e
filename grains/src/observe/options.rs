//! The builder's and the silo's methods for whoever runs it.

#[cfg(feature = "prometheus")]
use std::net::SocketAddr;
use std::time::Duration;

use crate::durable::resident_state::Health;
use crate::limits::{LONGEST_WAIT, METRICS_PERIOD, SHORTEST_METRICS_PERIOD};
use crate::silo::{Silo, SiloBuilder};

/// What the builder was told about observing the silo.
#[derive(Default)]
pub(crate) struct Observation {
    /// None if the silo is not observed.
    pub period: Option<Duration>,
    #[cfg(feature = "prometheus")]
    pub prometheus: Option<String>,
    #[cfg(feature = "dashboard")]
    pub dashboard: Option<String>,
}

impl SiloBuilder {
    /// Reports to the program's recorder of the [`metrics`](https://docs.rs/metrics) crate, once a
    /// second. `docs/operations.md` lists the metrics.
    pub fn metrics(mut self) -> Self {
        self.observation.period.get_or_insert(METRICS_PERIOD);
        self
    }

    /// As [`metrics`](Self::metrics), with another period, of 10 ms or more. The dashboard follows it.
    pub fn metrics_every(mut self, period: Duration) -> Self {
        self.observation.period = Some(period.clamp(SHORTEST_METRICS_PERIOD, LONGEST_WAIT));
        self
    }

    /// Turns on [`metrics`](Self::metrics), and serves `/metrics`, `/health` and `/ready` over
    /// HTTP. None of them shows a key. `address` is `HOST:PORT`, or a port of the loopback interface.
    #[cfg(feature = "prometheus")]
    pub fn prometheus(mut self, address: impl ToString) -> Self {
        self.observation.prometheus = Some(address.to_string());
        self.metrics()
    }

    /// Serves a live page at `/`, beside all that [`prometheus`](Self::prometheus) serves.
    ///
    /// `address` is a port of the loopback interface, or `HOST:PORT`. The page changes nothing, but
    /// it shows keys to whoever can reach it.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// // Port 0 is any free port.
    /// let silo = warpgrain::Silo::builder().dashboard(0).start().await?;
    /// assert!(silo.dashboard_address().is_some_and(|address| address.ip().is_loopback()));
    /// # Ok(silo.shutdown().await?)
    /// # }
    /// ```
    #[cfg(feature = "dashboard")]
    pub fn dashboard(mut self, address: impl ToString) -> Self {
        self.observation.dashboard = Some(address.to_string());
        self.metrics()
    }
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

    /// Where [`SiloBuilder::prometheus`] listens.
    #[cfg(feature = "prometheus")]
    pub fn prometheus_address(&self) -> Option<SocketAddr> {
        self.observer().addresses().prometheus
    }

    /// Where [`SiloBuilder::dashboard`] listens.
    #[cfg(feature = "dashboard")]
    pub fn dashboard_address(&self) -> Option<SocketAddr> {
        self.observer().addresses().dashboard
    }
}
