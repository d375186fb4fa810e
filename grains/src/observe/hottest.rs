//! Finds the grains that stand out by their messages in the last few periods.

use std::collections::VecDeque;

use warpgrain_bridge::resident::watch::{Samples, Tally};

use super::snapshot::{GrainRow, HotGrain};
use crate::limits::{HOTTEST_GRAINS, HOTTEST_PERIODS};

/// A grain stands out if it has this share of all the silo's messages,
const LARGE_SHARE: f64 = 0.05;
/// or this many times the mean of the other grains of its type that got any.
const TIMES_THE_OTHERS: f64 = 2.0;

/// The root of a count of picks has a standard deviation of one half, whatever the count. This
/// margin is four of those, on top of the factor above.
const MARGIN: f64 = 2.0;
/// A sampled share rests on at least so many picks.
const FEWEST_PICKS: f64 = 8.0;

#[derive(Default)]
pub struct Hottest(VecDeque<Period>);

struct Period {
    seconds: f64,
    turns: f64,
    /// Of each type.
    samples: Vec<Samples>,
}

impl Hottest {
    /// Adds a period, and gives the grains that stand out, the busiest first.
    pub fn after(
        &mut self,
        rows: &[GrainRow],
        samples: Vec<Samples>,
        seconds: f64,
    ) -> Vec<HotGrain> {
        if self.0.len() == HOTTEST_PERIODS {
            self.0.pop_front();
        }
        let turns = rows.iter().map(|row| row.rate * seconds).sum();
        self.0.push_back(Period { seconds, turns, samples });
        let seconds: f64 = self.0.iter().map(|period| period.seconds).sum();
        let types: Vec<_> = (0..rows.len()).map(|place| self.samples_of(place)).collect();
        // A backlog has its messages in one period, and its turns in later ones.
        let sent: u64 = types.iter().map(|samples| samples.total().messages).sum();
        let of_silo = f64::max(sent as f64, self.0.iter().map(|period| period.turns).sum());
        let mut hot = Vec::new();
        for (row, samples) in rows.iter().zip(types) {
            let (of_type, grains) = (samples.total(), samples.keys.len());
            for (key, tally) in samples.keys {
                let messages = tally.messages as f64;
                if stands_out(messages, of_type, grains, of_silo) {
                    let (rate, share) = (messages / seconds, messages / of_type.messages as f64);
                    hot.push(HotGrain { grain: row.name, key, rate, share });
                }
            }
        }
        hot.sort_by(|a, b| b.rate.total_cmp(&a.rate).then_with(|| a.key.cmp(&b.key)));
        hot.truncate(HOTTEST_GRAINS);
        hot
    }

    fn samples_of(&self, place: usize) -> Samples {
        let mut all = Samples::default();
        for (key, tally) in self.0.iter().flat_map(|period| &period.samples[place].keys) {
            all.add(key.clone(), *tally);
        }
        all
    }
}

/// Judges a grain with so many `messages`, among the `grains` of its type that were picked.
fn stands_out(messages: f64, of_type: Tally, grains: usize, of_silo: f64) -> bool {
    // What a pick stands for, where picks of different strides count by their messages.
    let stride = of_type.variance as f64 / of_type.messages as f64;
    let picks = messages / stride;
    let is_exact = of_type.picks == of_type.messages;
    if messages >= LARGE_SHARE * of_silo && (is_exact || picks >= FEWEST_PICKS) {
        return true;
    }
    let others = || (of_type.messages as f64 - messages) / (grains - 1) as f64 / stride;
    grains > 1 && picks.sqrt() - MARGIN >= (TIMES_THE_OTHERS * others()).max(1.0).sqrt()
}
