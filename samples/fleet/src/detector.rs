//! The resident grain: the windowed Gaussian detector of the Numenta Anomaly Benchmark.
//!
//! A value's score says how far it lies from the mean of the 6,400 values before it. The window
//! slides by 100 at a time, so it is enough to keep the moments of each hundred.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use warpgrain::{DeviceData, Topic, Turn, device, erfc, resident};

/// Values by series. The reply is the value's score.
pub const READINGS: Topic<f64, u64, f64> = Topic::new("monitor.readings");
/// The readings that scored too high.
pub const ALERTS: Topic<Alert> = Topic::new("monitor.alerts");

const BLOCK: u64 = 100;
const BLOCKS: usize = 64;
const WINDOW: u64 = BLOCK * BLOCKS as u64;
/// About six standard deviations.
const ALERT_SCORE: f64 = 1.0 - 1e-9;
/// A series raises no alert until it has this many values: a few say little about its spread.
pub const SETTLED: u64 = 50;

/// A reading that stands out.
#[derive(Clone, Copy, Debug, DeviceData, Serialize, Deserialize)]
pub struct Alert {
    /// The detector's key.
    pub series: u64,
    /// How many readings the series had before this one.
    pub reading: u64,
    /// What was read.
    pub value: f64,
    /// The mean of the values before it.
    pub mean: f64,
}

/// The mean of some values, and the sum of their squared deviations from it.
#[derive(Clone, Copy, Default, DeviceData)]
struct Moments {
    mean: f64,
    squares: f64,
}

#[device]
impl Moments {
    /// Adds the `count`th value, as Welford does.
    fn add(&mut self, value: f64, count: u64) {
        let deviation = value - self.mean;
        self.mean += deviation / count as f64;
        self.squares += deviation * (value - self.mean);
    }

    /// Adds a block to the `before` blocks here, as Chan does.
    fn merge(&mut self, block: Moments, before: usize) {
        let deviation = block.mean - self.mean;
        let share = 1.0 / (before + 1) as f64;
        self.mean += deviation * share;
        self.squares +=
            block.squares + (before as f64 * BLOCK as f64 * share * deviation) * deviation;
    }
}

/// One series.
#[derive(DeviceData)]
pub struct Detector {
    seen: u64,
    window: Moments,
    gathering: Moments,
    blocks: [Moments; BLOCKS],
}

impl Default for Detector {
    fn default() -> Self {
        let none = Moments::default();
        Self { seen: 0, window: none, gathering: none, blocks: [none; BLOCKS] }
    }
}

#[resident]
impl Detector {
    /// Scores `value` from 0.5 to 1, or 0 if it is the first, and then learns it.
    pub fn observe(&mut self, value: f64, turn: &mut Turn) -> f64 {
        let score = self.score(value);
        if score > ALERT_SCORE && self.seen >= SETTLED {
            let mean = self.window.mean;
            turn.publish(ALERTS, Alert { series: turn.key(), reading: self.seen, value, mean });
        }
        self.learn(value);
        score
    }

    #[device]
    fn score(&self, value: f64) -> f64 {
        if self.seen == 0 {
            return 0.0;
        }
        let spread = (self.window.squares / self.seen.min(WINDOW) as f64).sqrt();
        let spread = if spread == 0.0 { 1e-6 } else { spread };
        1.0 - 0.5 * erfc((value - self.window.mean).abs() / (spread * SQRT_2))
    }

    #[device]
    fn learn(&mut self, value: f64) {
        let block = (self.seen / BLOCK) as usize % BLOCKS;
        self.gathering.add(value, self.seen % BLOCK + 1);
        self.seen += 1;
        if self.seen <= WINDOW {
            self.window.add(value, self.seen);
        }
        if !self.seen.is_multiple_of(BLOCK) {
            return;
        }
        self.blocks[block] = self.gathering;
        self.gathering = Moments { mean: 0.0, squares: 0.0 };
        if self.seen > WINDOW {
            self.window = self.blocks[0];
            for before in 1..BLOCKS {
                self.window.merge(self.blocks[before], before);
            }
        }
    }
}
