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
    /// Times `once(i)` for `i` from 0, up to `count` times or for `limit`, whichever ends first.
    /// The first tenth warms up.
    pub async fn measure(
        count: usize,
        limit: Duration,
        mut once: impl AsyncFnMut(usize) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut micros = Vec::with_capacity(count);
        let end = Instant::now() + limit;
        for i in 0..count {
            let start = Instant::now();
            once(i).await?;
            let now = Instant::now();
            micros.push((now - start).as_secs_f64() * 1e6);
            if now > end && i >= 10 {
                break;
            }
        }
        let warm = micros.len() / 10;
        let micros = &mut micros[warm..];
        Ok(Self { median: percentile(micros, 50), p99: percentile(micros, 99) })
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
