//! A silo full of grains, and senders on all cores that check every reply.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::{DeviceData, Method, Resident, Silo, SiloBuilder};

use super::Keys;
use crate::harness::Setup;

type Key<W> = <<W as Workload>::Grain as Resident>::Key;

/// A grain type, the messages for it, and what their replies must be.
pub trait Workload: Clone + Send + Sync + 'static {
    type Grain: Resident;
    type Argument: DeviceData;
    type Reply: DeviceData;
    const METHOD: Method<Self::Grain, Self::Argument, Self::Reply>;
    /// How many turns of `METHOD` a grain has taken.
    const TURNS: Method<Self::Grain, (), u64>;

    fn key(&self, grain: u32) -> Key<Self>;
    fn argument(&self, tag: u64) -> Self::Argument;
    fn check(&self, grain: u32, tag: u64, reply: &Self::Reply) -> Result<()>;

    /// Waits for what the turns have sent, of which so many were answered. It is part of a run's time.
    async fn sends_arrived(&self, _silo: &Silo, _answered: u64) -> Result<()> {
        Ok(())
    }

    /// Checks that it arrived as it was sent. `_all` has each grain's key.
    async fn audit_sends(&self, _silo: &Silo, _all: &[(Key<Self>, ())]) -> Result<()> {
        Ok(())
    }
}

/// A running silo in which all of a workload's grains are active.
#[derive(Clone)]
pub struct Load<W> {
    pub setup: Setup,
    pub silo: Silo,
    pub keys: Keys,
    pub run_time: Duration,
    /// The most messages that each sender makes bulk calls with in one run.
    pub most_each: u64,
    workload: W,
    answered: Arc<AtomicU64>,
}

impl<W: Workload> Load<W> {
    pub async fn start(setup: &Setup, workload: W, keys: Keys) -> Result<Self> {
        Self::start_on(setup.silo().resident::<W::Grain>(), setup, workload, keys).await
    }

    /// The same, in a silo that has the workload's type already.
    pub async fn start_on(
        silo: SiloBuilder,
        setup: &Setup,
        workload: W,
        keys: Keys,
    ) -> Result<Self> {
        Self::on(silo.start().await?, setup, workload, keys).await
    }

    /// The same, in a silo that runs already.
    pub async fn on(silo: Silo, setup: &Setup, workload: W, keys: Keys) -> Result<Self> {
        let load = Self {
            setup: setup.clone(),
            silo,
            keys,
            run_time: setup.run_time(),
            most_each: u64::MAX,
            workload,
            answered: Arc::default(),
        };
        load.audit().await?;
        Ok(load)
    }

    /// Messages a second in bulk calls, and then [`Self::finish`].
    pub async fn bulk(self) -> Result<f64> {
        self.rate(Self::send_batches).await
    }

    /// The rate of `send(load, first tag, end)`, which returns how many replies it checked, in a
    /// task for each core. Then [`Self::finish`].
    pub async fn rate<F>(self, send: impl Fn(Self, u64, Instant) -> F) -> Result<f64>
    where
        F: Future<Output = Result<u64>> + Send + 'static,
    {
        let run = async || {
            let start = Instant::now();
            let end = start + self.run_time;
            let spawn = |_| tokio::spawn(send(self.clone(), fastrand::u64(..1 << 60), end));
            let counts = try_join_all((0..self.setup.threads).map(spawn)).await?;
            let count = counts.into_iter().sum::<Result<u64>>()?;
            self.count(count);
            self.workload.sends_arrived(&self.silo, self.answered.load(Ordering::Relaxed)).await?;
            Ok(count as f64 / start.elapsed().as_secs_f64())
        };
        let rate = self.setup.median(run).await?;
        self.finish().await?;
        Ok(rate)
    }

    /// Notes that `replies` more turns were answered.
    pub fn count(&self, replies: u64) {
        self.answered.fetch_add(replies, Ordering::Relaxed);
    }

    /// Checks that the grains took as many turns as were answered, and stops the silo.
    pub async fn finish(self) -> Result<()> {
        self.audit().await?;
        Ok(self.silo.shutdown().await?)
    }

    async fn audit(&self) -> Result<()> {
        let all: Vec<_> =
            (0..self.keys.grains).map(|grain| (self.workload.key(grain), ())).collect();
        let turns: u64 = self.silo.call_many(W::TURNS, &all).await.into_result()?.iter().sum();
        let answered = self.answered.load(Ordering::Relaxed);
        ensure!(turns == answered, "the grains took {turns} turns for {answered} replies");
        self.workload.audit_sends(&self.silo, &all).await
    }

    async fn send_batches(self, first: u64, end: Instant) -> Result<u64> {
        let Self { setup, silo, keys, most_each, workload, .. } = self;
        let batch = setup.size(setup.batch, 64) as u64;
        let (mut next, mut messages, mut in_flight) = (first, Vec::new(), VecDeque::new());
        let goes_on = |sent: u64| sent == 0 || sent < most_each && Instant::now() < end;
        loop {
            while in_flight.len() < setup.batches && goes_on(next - first) {
                let message = |tag| (workload.key(keys.of(tag)), workload.argument(tag));
                messages.clear();
                messages.extend((next..next + batch).map(message));
                in_flight.push_back((next, silo.call_many(W::METHOD, &messages)));
                next += batch;
            }
            let Some((from, replies)) = in_flight.pop_front() else { return Ok(next - first) };
            let replies = replies.await;
            ensure!(replies.len() as u64 == batch, "a bulk call lost replies");
            (from..)
                .zip(replies.iter())
                .try_for_each(|(tag, reply)| workload.check(keys.of(tag), tag, &reply?))?;
        }
    }
}
