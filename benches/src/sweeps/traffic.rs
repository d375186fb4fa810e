//! Bulk calls from many tasks to the grains of one silo.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use futures::future::try_join_all;
use warpgrain::Silo;

use super::shapes::{self, Burst, Plain, Shape};
use crate::harness::Setup;

/// A running silo with some grain types, each of which has the same number of active grains.
#[derive(Clone)]
pub struct Traffic {
    pub setup: Setup,
    pub silo: Silo,
    shapes: &'static [Shape],
    grains: u32,
}

impl Traffic {
    /// With default settings, and no grains yet.
    pub async fn start(setup: &Setup, shapes: &'static [Shape]) -> Result<Self> {
        let silo = shapes.iter().fold(setup.silo(), |silo, shape| (shape.register)(silo));
        Ok(Self { setup: setup.clone(), silo: silo.start().await?, shapes, grains: 0 })
    }

    /// With the usual number of [`Plain`] grains.
    pub async fn plain(setup: &Setup) -> Result<Self> {
        Self::start(setup, shapes::PLAIN).await?.grown_to(setup.grains()).await
    }

    /// Activates more grains, until each type has `grains`.
    pub async fn grown_to(self, grains: u32) -> Result<Self> {
        let (first, end, threads) = (self.grains.into(), u64::from(grains), self.setup.threads);
        let share = |part| {
            let (Self { silo, shapes, .. }, batch) = (self.clone(), self.setup.batch);
            tokio::spawn(async move {
                for from in (first..end).step_by(batch).skip(part).step_by(threads) {
                    let burst = Burst { tags: from..end.min(from + batch as u64), among: None };
                    for shape in shapes {
                        (shape.send)(&silo, burst.clone()).await?;
                    }
                }
                Ok(())
            })
        };
        try_join_all((0..threads).map(share)).await?.into_iter().collect::<Result<()>>()?;
        Ok(Self { grains, ..self })
    }

    /// Messages a second from `threads` tasks: the median of three short runs, after a fourth.
    pub async fn rate(&self, threads: usize) -> Result<f64> {
        self.setup.median(async || self.run(threads, self.setup.run_time() / 3).await).await
    }

    /// Messages a second in one run.
    pub async fn run(&self, threads: usize, time: Duration) -> Result<f64> {
        let start = Instant::now();
        let senders = (0..threads).map(|_| tokio::spawn(self.clone().send(start + time)));
        let count = try_join_all(senders).await?.into_iter().sum::<Result<u64>>()?;
        Ok(count as f64 / start.elapsed().as_secs_f64())
    }

    /// Sends one call to a [`Plain`] grain. The future checks its reply.
    pub fn call(&self, tag: u64) -> impl Future<Output = Result<()>> + Send + Unpin + use<> {
        let key = shapes::scatter(tag, self.grains);
        let reply = self.silo.grain::<Plain>(key).absorb([tag, 0]);
        reply.map(move |reply| shapes::check(key, tag, reply?))
    }

    pub async fn stop(self) -> Result<()> {
        Ok(self.silo.shutdown().await?)
    }

    /// The types take turns, a bulk call each. Gives how many replies were checked.
    async fn send(self, end: Instant) -> Result<u64> {
        // Calls of large messages have fewer, and so about as many bytes.
        let fewer = (self.shapes[0].message_bytes / 32).max(1);
        let (batch, first) = (
            self.setup.size(self.setup.batch.div_ceil(fewer), 64) as u64,
            fastrand::u64(..1 << 60),
        );
        let (mut next, mut in_flight) = (first, VecDeque::new());
        loop {
            while in_flight.len() < self.setup.batches && (next == first || Instant::now() < end) {
                let shape = self.shapes[(next / batch) as usize % self.shapes.len()];
                let burst = Burst { tags: next..next + batch, among: Some(self.grains) };
                in_flight.push_back((shape.send)(&self.silo, burst));
                next += batch;
            }
            let Some(checked) = in_flight.pop_front() else { return Ok(next - first) };
            checked.await?;
        }
    }
}
