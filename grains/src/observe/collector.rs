//! Makes a snapshot from the silo's counters and samples.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use warpgrain_bridge::resident::watch::{GrainCensus, Samples, as_typed};

use super::device::{Counts, device_row};
use super::hottest::Hottest;
use super::snapshot::*;
use crate::DeadLetter;
use crate::host::Meter;
use crate::limits::{CAUSE_SHOWN, DEAD_LETTERS_SHOWN, HISTORY_POINTS};
use crate::silo::Silo;
use crate::topics::census::Kind;

pub struct Collector {
    silo: Silo,
    period: Duration,
    device: Counts,
    hottest: Hottest,
    started: Instant,
    last: Instant,
    /// Of each type, at the last snapshot.
    turns: Vec<u64>,
    published: u64,
    dead_letters: DeadRows,
    history: VecDeque<Point>,
}

impl Collector {
    pub fn new(silo: &Silo, period: Duration) -> Self {
        let (device, now) = (Counts::new(silo.runtime().clone()), Instant::now());
        let (silo, turns, history) = (silo.own(), Vec::new(), VecDeque::new());
        let hottest = Hottest::default();
        Self {
            silo,
            period,
            device,
            hottest,
            started: now,
            last: now,
            turns,
            published: 0,
            dead_letters: DeadRows::default(),
            history,
        }
    }

    pub async fn collect(&mut self) -> Snapshot {
        // Both can block, and this thread must go on answering `/health`.
        let silo = self.silo.own();
        let read = move || {
            let census = silo.runtime().census();
            let device = device_row(&silo, !census.grains.is_empty());
            (census, device)
        };
        let read = tokio::task::spawn_blocking(read).await;
        let (census, device) = read.unwrap_or_else(|error| resume_unwind(error.into_panic()));
        let elapsed = std::mem::replace(&mut self.last, Instant::now()).elapsed();
        let seconds = elapsed.max(self.period / 2).as_secs_f64();

        let meters = self.silo.hosts().site.meters.iter();
        let hosts: Vec<_> = meters.map(|meter| self.host_row(meter)).collect();
        self.device.refresh(&census, device.lost.is_some(), self.period / 2).await;
        let residents = census.grains.into_iter().enumerate().map(|it| self.resident_row(it));
        let (mut grains, mut samples): (Vec<_>, Vec<_>) =
            hosts.into_iter().chain(residents).unzip();
        self.turns.resize(grains.len(), 0);
        for ((row, samples), before) in grains.iter_mut().zip(&mut samples).zip(&mut self.turns) {
            row.rate = row.turns.saturating_sub(std::mem::replace(before, row.turns)) as f64;
            row.rate /= seconds;
            row.latency = Latency::of(samples.latencies.iter().copied());
            row.latencies = std::mem::take(&mut samples.latencies);
        }
        let hottest = self.hottest.after(&grains, samples, seconds);
        self.remember(&grains);

        let (mut topics, subscribers) = self.silo.topics().census(census.topics, seconds);
        self.published += topics.published;
        topics.published = self.published;
        let lane_bytes = census.lane_bytes;
        Snapshot {
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            period_seconds: self.period.as_secs_f64(),
            status: self.silo.status(),
            grains,
            hottest,
            topics,
            queues: Queues { lane_bytes, held: census.held, subscribers },
            lost: [
                ("dropped", census.losses.dropped),
                ("undeliverable", census.losses.undeliverable),
                ("failed", census.losses.failed),
                ("unheard", self.device.latest.unheard + census.losses.unheard),
            ],
            dead_letters: self.dead_letters().await,
            checkpoints: self.silo.checkpoints().saves(),
            device,
            members: members(&self.silo),
            history: self.history.clone(),
        }
    }

    /// Lists them only when their number has changed, since that reads the store.
    async fn dead_letters(&mut self) -> DeadRows {
        let letters = self.silo.dead_letters();
        let count = letters.count();
        if count != self.dead_letters.count
            && let Ok(Ok(oldest)) = timeout(self.period / 2, letters.list(DEAD_LETTERS_SHOWN)).await
        {
            let row = |DeadLetter { grain, key, method, cause, count, .. }| DeadRow {
                grain,
                key: as_typed(&key),
                method,
                cause: cause.chars().take(CAUSE_SHOWN).collect(),
                count,
            };
            self.dead_letters = DeadRows { count, oldest: oldest.into_iter().map(row).collect() };
        }
        DeadRows { count, ..self.dead_letters.clone() }
    }

    fn host_row(&self, meter: &Meter) -> (GrainRow, Samples) {
        let row = GrainRow {
            name: meter.name,
            kind: Kind::Host,
            active: self.silo.hosts().active(meter.name),
            turns: meter.turns.load(Relaxed),
            activations: meter.activations.load(Relaxed),
            errors: meter.errors.load(Relaxed),
            queued: meter.open.load(Relaxed),
            ..GrainRow::default()
        };
        (row, meter.sampler.take().remove(&0).unwrap_or_default())
    }

    fn resident_row(&self, (place, grain): (usize, GrainCensus)) -> (GrainRow, Samples) {
        let counts = &self.device.latest;
        let row = GrainRow {
            name: grain.name,
            kind: Kind::Resident,
            active: counts.records.get(place).map_or(0, |all| all.saturating_sub(grain.removed)),
            turns: grain.turns,
            cold: grain.cold,
            paged_in: grain.moves.paged_in,
            paged_out: grain.moves.paged_out,
            ..GrainRow::default()
        };
        (row, grain.samples)
    }

    fn remember(&mut self, grains: &[GrainRow]) {
        let kinds = [Kind::Host, Kind::Resident];
        let rows = |kind| grains.iter().filter(move |row| row.kind == kind);
        let latency = |kind| Latency::of(rows(kind).flat_map(|row| row.latencies.iter().copied()));
        let rates = kinds.map(|kind| rows(kind).fold(0.0, |sum, row| sum + row.rate));
        if self.history.len() == HISTORY_POINTS {
            self.history.pop_front();
        }
        self.history.push_back(Point { rates, latencies: kinds.map(latency) });
    }
}

#[cfg(feature = "cluster")]
fn members(silo: &Silo) -> usize {
    silo.members().len()
}

#[cfg(not(feature = "cluster"))]
fn members(_: &Silo) -> usize {
    0
}
