//! The builder's and the silo's methods for whoever runs it.

#[cfg(feature = "prometheus")]
use std::net::SocketAddr;
use std::time::Duration;

use crate::limits::{LONGEST_WAIT, METRICS_PERIOD, SHORTEST_METRICS_PERIOD};
#[cfg(feature = "prometheus")]
use crate::silo::Silo;
use crate::silo::SiloBuilder;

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

#[cfg(feature = "prometheus")]
impl Silo {
    /// Where [`SiloBuilder::prometheus`] listens.
    pub fn prometheus_address(&self) -> Option<SocketAddr> {
        self.observer().addresses().prometheus
    }

    /// Where [`SiloBuilder::dashboard`] listens.
    #[cfg(feature = "dashboard")]
    pub fn dashboard_address(&self) -> Option<SocketAddr> {
        self.observer().addresses().dashboard
    }
}
