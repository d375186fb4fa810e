//! The HTTP endpoints. All of them only read.

#[cfg(feature = "dashboard")]
mod dashboard;
mod probes;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use super::Observation;
use super::report::Reporter;
use super::snapshot::Snapshot;
use crate::silo::{Silo, StartError};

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

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

/// What the endpoints show.
pub struct Shown {
    silo: Silo,
    /// The silo's own, so that the program's recorder may be any other, or none.
    recorder: PrometheusRecorder,
    #[cfg(feature = "dashboard")]
    snapshot: parking_lot::Mutex<Option<Arc<Snapshot>>>,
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
        });
        if let Some(port) = self.prometheus {
            port.serve(probes::routes().with_state(shown.clone()));
        }
        #[cfg(feature = "dashboard")]
        if let Some(port) = self.dashboard {
            let routes = probes::routes().merge(dashboard::routes(port.address));
            port.serve(routes.with_state(shown.clone()));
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
        self.snapshot.lock().replace(Arc::new(snapshot));
    }
}

impl Port {
    fn open(setting: &'static str, address: Option<&str>) -> Result<Option<Self>, StartError> {
        let Some(address) = address else { return Ok(None) };
        let open = || -> io::Result<Self> {
            let listener = match address.trim_start_matches(':').parse::<u16>() {
                Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
                Err(_) => TcpListener::bind(address),
            }?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener })
        };
        let refusal = |cause| StartError::Listen { setting, address: address.to_owned(), cause };
        open().map(Some).map_err(refusal)
    }

    fn serve(self, routes: Router) {
        let Self { listener, address } = self;
        let serve =
            async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        tokio::spawn(async move {
            if let Err(error) = serve.await {
                tracing::error!(%address, %error, "metrics are not served");
            }
        });
    }
}
