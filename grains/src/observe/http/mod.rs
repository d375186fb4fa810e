//! The HTTP endpoints. All of them only read.

#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(all(feature = "cluster", feature = "dashboard"))]
mod members;
mod port;
mod probes;

use std::net::SocketAddr;
use std::sync::Arc;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use self::port::Port;
use super::Observation;
use super::report::Reporter;
use super::snapshot::Snapshot;
use crate::error::StartError;
use crate::silo::Silo;

/// The upper bounds of the latencies' buckets, in seconds: from a GPU's round trip to a deadline.
const BUCKETS: &[f64] = &[
    5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25,
    0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
];

/// Ports that are open, and not served yet.
pub struct Server {
    prometheus: Option<Port>,
    #[cfg(feature = "dashboard")]
    dashboard: Option<Port>,
}

#[derive(Clone, Copy, Default)]
pub struct Addresses {
    pub prometheus: Option<SocketAddr>,
    #[cfg(feature = "dashboard")]
    pub dashboard: Option<SocketAddr>,
}

/// What the endpoints show.
pub struct Shown {
    silo: Silo,
    /// The silo's own, so that the program's recorder may be any other, or none.
    recorder: PrometheusRecorder,
    #[cfg(feature = "dashboard")]
    snapshot: parking_lot::Mutex<Option<(Arc<Snapshot>, std::time::Instant)>>,
    #[cfg(all(feature = "cluster", feature = "dashboard"))]
    answers: Arc<members::Answers>,
}

impl Server {
    pub fn bind(observation: &Observation) -> Result<Self, StartError> {
        Ok(Self {
            prometheus: Port::open("prometheus", observation.prometheus.as_deref())?,
            #[cfg(feature = "dashboard")]
            dashboard: Port::open("dashboard", observation.dashboard.as_deref())?,
        })
    }

    pub fn addresses(&self) -> Addresses {
        Addresses {
            prometheus: self.prometheus.as_ref().map(|port| port.address),
            #[cfg(feature = "dashboard")]
            dashboard: self.dashboard.as_ref().map(|port| port.address),
        }
    }

    /// Serves on the current runtime, until that is dropped.
    pub fn serve(self, silo: &Silo) -> Arc<Shown> {
        let recorder = PrometheusBuilder::new().set_buckets(BUCKETS).expect("there are buckets");
        let shown = Arc::new(Shown {
            silo: silo.own(),
            recorder: recorder.build_recorder(),
            #[cfg(feature = "dashboard")]
            snapshot: None.into(),
            #[cfg(all(feature = "cluster", feature = "dashboard"))]
            answers: Arc::default(),
        });
        if let Some(port) = self.prometheus {
            tokio::spawn(port.serve(probes::routes().with_state(shown.clone())));
        }
        #[cfg(feature = "dashboard")]
        if let Some(port) = self.dashboard {
            #[cfg(feature = "cluster")]
            tokio::spawn(shown.answers.clone().follow(silo.own()));
            let routes = probes::routes().merge(dashboard::routes(port.address));
            tokio::spawn(port.serve(routes.with_state(shown.clone())));
        }
        shown
    }
}

impl Shown {
    pub fn update(&self, reporter: &Reporter, snapshot: Snapshot) {
        reporter.report(&self.recorder, &snapshot);
        // Without this the recorder keeps each latency until somebody scrapes.
        self.recorder.handle().run_upkeep();
        #[cfg(feature = "dashboard")]
        self.snapshot.lock().replace((Arc::new(snapshot), std::time::Instant::now()));
    }
}
