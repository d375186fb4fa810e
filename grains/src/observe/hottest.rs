//! Finds the grains that got the most messages in the last few periods.

use std::collections::VecDeque;

use warpgrain_bridge::resident::watch::Samples;

use super::snapshot::{GrainRow, HotGrain};
use crate::limits::{HOTTEST_GRAINS, HOTTEST_PERIODS, PICKS_OF_A_HOT_GRAIN};

/// Each period's seconds, and its samples of each type.
#[derive(Default)]
pub struct Hottest(VecDeque<(f64, Vec<Samples>)>);

impl Hottest {
    /// Adds a period. Gives only grains that were counted exactly, or picked too often for chance.
    pub fn after(&mut self, rows: &[GrainRow], samples: &[Samples], seconds: f64) -> Vec<HotGrain> {
        if self.0.len() == HOTTEST_PERIODS {
            self.0.pop_front();
        }
        self.0.push_back((seconds, samples.to_vec()));
        let seconds: f64 = self.0.iter().map(|(seconds, _)| seconds).sum();
        let mut hot = Vec::new();
        for (place, row) in rows.iter().enumerate() {
            let mut all = Samples::default();
            let keys = self.0.iter().flat_map(|(_, samples)| &samples[place].keys);
            keys.for_each(|(key, tally)| all.add(key.clone(), *tally));
            let total = all.total();
            let fewest = if total.picks == total.messages { 1 } else { PICKS_OF_A_HOT_GRAIN };
            for (key, tally) in all.keys.into_iter().filter(|(_, tally)| tally.picks >= fewest) {
                let messages = tally.messages as f64;
                let (rate, share) = (messages / seconds, messages / total.messages as f64);
                hot.push(HotGrain { grain: row.name, key, rate, share });
            }
        }
        hot.sort_by(|a, b| b.rate.total_cmp(&a.rate).then_with(|| a.key.cmp(&b.key)));
        hot.truncate(HOTTEST_GRAINS);
        hot
    }
}
