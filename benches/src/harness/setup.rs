//! What a benchmark is handed.

use std::time::Duration;

use warpgrain::{Bridge, Device, Silo, SiloBuilder};

use super::{Laps, median};

/// The device, and how much work to do.
#[derive(Clone)]
pub struct Setup {
    pub bridge: Bridge,
    /// The host threads that send.
    pub threads: usize,
    /// The messages in one bulk call.
    pub batch: usize,
    /// The bulk calls that each sender has in flight.
    pub batches: usize,
    /// The single calls that each sender has in flight.
    pub calls: usize,
    /// How long `soak` runs.
    pub soak: Duration,
    /// Tiny sizes: the run checks the benchmarks, and its figures mean nothing.
    pub smoke: bool,
    /// Whether its runs are short, as those of a sweep with many points are.
    pub is_brief: bool,
}

impl Setup {
    pub fn on_gpu(&self) -> bool {
        self.bridge.device() != Device::Cpu
    }

    /// The same, on the CPU device.
    pub fn on_cpu(&self) -> anyhow::Result<Self> {
        Ok(Self { bridge: Bridge::new(Device::Cpu)?, ..self.clone() })
    }

    /// The same, with about so many messages of bulk calls in flight, unless it is a smoke run.
    pub fn with_in_flight(&self, messages: usize) -> Self {
        let batches = self.size(messages.div_ceil(self.threads * self.batch), self.batches);
        Self { batches, ..self.clone() }
    }

    /// The same, with short runs.
    pub fn brief(&self) -> Self {
        Self { is_brief: true, ..self.clone() }
    }

    /// A silo on the device, with default settings.
    pub fn silo(&self) -> SiloBuilder {
        Silo::builder().bridge(self.bridge.clone())
    }

    /// `real`, or `smoke` in a smoke run.
    pub fn size<T>(&self, real: T, smoke: T) -> T {
        if self.smoke { smoke } else { real }
    }

    /// How many grains the messages are spread over.
    pub fn grains(&self) -> u32 {
        self.size(1 << 20, 1 << 8)
    }

    /// The loop of a latency.
    pub fn laps(&self) -> Laps {
        Laps::new(self.size(50_000, 20), Duration::from_secs(2))
    }

    /// How long one run of a rate lasts.
    pub fn run_time(&self) -> Duration {
        Duration::from_millis(self.size(if self.is_brief { 60 } else { 150 }, 10))
    }

    /// The median of several runs, after one that warms up.
    pub async fn median(
        &self,
        mut run: impl AsyncFnMut() -> anyhow::Result<f64>,
    ) -> anyhow::Result<f64> {
        run().await?;
        let mut figures = Vec::new();
        for _ in 0..self.size(3, 1) {
            figures.push(run().await?);
        }
        Ok(median(figures))
    }
}
