//! Medians and percentiles.

use std::time::{Duration, Instant};

/// The middle one of several runs' figures.
pub fn median(mut values: Vec<f64>) -> f64 {
    percentile(&mut values, 50)
}

fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().unwrap_or(f64::NAN)
}

/// The times of single operations, in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Latencies {
    pub median: f64,
    pub p99: f64,
}

impl Latencies {
    pub fn of(mut micros: Vec<f64>) -> Self {
        Self { median: percentile(&mut micros, 50), p99: percentile(&mut micros, 99) }
    }

    /// Times `once(i)` for each of [`Laps::new`].
    pub async fn measure(
        count: usize,
        limit: Duration,
        mut once: impl AsyncFnMut(usize) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut laps = Laps::new(count, limit);
        for lap in &mut laps {
            once(lap as usize).await?;
        }
        Ok(laps.latencies())
    }
}

/// Counts from 0, and times the body of the loop that runs over it.
pub struct Laps {
    micros: Vec<f64>,
    count: usize,
    end: Instant,
    lap_began: Option<Instant>,
    pauses: bool,
}

impl Laps {
    /// Up to `count` laps, or fewer if they take longer than `limit`.
    pub fn new(count: usize, limit: Duration) -> Self {
        let micros = Vec::with_capacity(count);
        Self { micros, count, end: Instant::now() + limit, lap_began: None, pauses: false }
    }

    /// Waits up to 2 µs at random before each lap. Laps that follow each other at once fall in step
    /// with the device's polls, so that a little more work costs either nothing or a whole poll.
    pub fn out_of_step(self) -> Self {
        Self { pauses: true, ..self }
    }

    /// How many laps were run.
    pub fn done(&self) -> u64 {
        self.micros.len() as u64
    }

    /// The first tenth of the laps is left out, as a warm-up.
    pub fn latencies(mut self) -> Latencies {
        Latencies::of(self.micros.split_off(self.micros.len() / 10))
    }
}

impl Iterator for Laps {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        let now = Instant::now();
        self.micros
            .extend(self.lap_began.replace(now).map(|then| (now - then).as_secs_f64() * 1e6));
        if self.pauses {
            let pause = Duration::from_nanos(fastrand::u64(..2000));
            while now.elapsed() < pause {}
            self.lap_began = Some(Instant::now());
        }
        let more = self.micros.len() < self.count && (now < self.end || self.done() < 10);
        more.then(|| self.done())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_ignore_the_order_of_runs() {
        assert_eq!(median(vec![9.0, 1.0, 4.0]), 4.0);
        let mut values: Vec<f64> = (0..1000).rev().map(f64::from).collect();
        assert_eq!(percentile(&mut values, 99), 990.0);
    }
}
