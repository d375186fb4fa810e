//! The thread that observes a silo, from its start to the end of its shutdown.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::Observation;
use super::collector::Collector;
#[cfg(feature = "prometheus")]
use super::http::{Addresses, Server};
use super::report::Reporter;
use super::snapshot::Snapshot;
use crate::error::StartError;
use crate::silo::Silo;

#[derive(Default)]
pub(crate) struct Observer {
    started: AtomicBool,
    /// Tells the thread to end. It holds a receiver until it has closed its ports.
    stop: OnceLock<watch::Sender<bool>>,
    #[cfg(feature = "prometheus")]
    addresses: OnceLock<Addresses>,
}

/// An observation whose ports are open.
pub(crate) struct Prepared {
    period: Option<Duration>,
    #[cfg(feature = "prometheus")]
    server: Server,
}

impl Observation {
    /// Opens the ports, so that a wrong address is found before any work is done.
    pub fn prepare(&self) -> Result<Prepared, StartError> {
        Ok(Prepared {
            period: self.period,
            #[cfg(feature = "prometheus")]
            server: Server::bind(self)?,
        })
    }
}

impl Observer {
    pub fn start(&self, silo: &Silo, prepared: Prepared) -> Result<(), StartError> {
        let Some(period) = prepared.period else { return Ok(()) };
        #[cfg(feature = "prometheus")]
        self.addresses.get_or_init(|| prepared.server.addresses());
        silo.runtime().observe();
        let (silo, stop) = (silo.own(), self.stop.get_or_init(watch::Sender::default).subscribe());
        let observe = move |runtime: tokio::runtime::Runtime| {
            let reporter = Reporter::new();
            runtime.block_on(async {
                #[cfg(feature = "prometheus")]
                let shown = prepared.server.serve(&silo);
                collect(&silo, period, stop.clone(), |snapshot| {
                    metrics::with_recorder(|recorder| reporter.report(recorder, &snapshot));
                    #[cfg(feature = "prometheus")]
                    shown.update(&reporter, snapshot);
                })
                .await;
            });
            drop((runtime, silo, stop));
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(StartError::Threads)?;
        let thread = std::thread::Builder::new().name("warpgrain-observer".into());
        thread.spawn(move || observe(runtime)).map(drop).map_err(StartError::Threads)
    }

    pub fn note_started(&self) {
        self.started.store(true, Ordering::Release);
    }

    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Acquire)
    }

    #[cfg(feature = "prometheus")]
    pub(super) fn addresses(&self) -> Addresses {
        self.addresses.get().copied().unwrap_or_default()
    }

    /// Reports once more, and closes the ports.
    pub async fn stop(&self) {
        if let Some(stop) = self.stop.get() {
            stop.send_replace(true);
            stop.closed().await;
        }
    }
}

async fn collect(
    silo: &Silo,
    period: Duration,
    mut stop: watch::Receiver<bool>,
    mut publish: impl FnMut(Snapshot),
) {
    let (mut collector, mut ticks) = (Collector::new(silo, period), interval(period));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut is_last = false;
    while !is_last {
        tokio::select! {
            _ = ticks.tick() => {}
            _ = stop.wait_for(|stop| *stop) => is_last = true,
        }
        publish(collector.collect().await);
    }
}
