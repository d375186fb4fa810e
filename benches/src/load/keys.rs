//! Random grains, drawn before the clock starts: a Zipf draw costs more than a message.

use std::iter::repeat_with;
use std::sync::Arc;

/// A long list of grain numbers, which each sender reads from a place of its own.
#[derive(Clone)]
pub struct Keys {
    pub grains: u32,
    drawn: Arc<[u32]>,
}

impl Keys {
    pub fn uniform(grains: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self::draw(grains, || random.u32(..grains))
    }

    /// The grain of rank `r` has a share in proportion to `1 / r^exponent`.
    pub fn zipf(grains: u32, exponent: f64) -> Self {
        let mut total = 0.0;
        let mut add = |rank: u32| {
            total += f64::from(rank).powf(-exponent);
            total
        };
        let below: Vec<f64> = (1..=grains).map(&mut add).collect();
        let mut random = fastrand::Rng::with_seed(1);
        // Popular grains are not neighbours.
        let mut by_rank: Vec<u32> = (0..grains).collect();
        random.shuffle(&mut by_rank);
        Self::draw(grains, || {
            let point = random.f64() * total;
            by_rank[below.partition_point(|&sum| sum < point)]
        })
    }

    fn draw(grains: u32, one: impl FnMut() -> u32) -> Self {
        let count = (grains as usize * 8).min(1 << 26).next_power_of_two();
        Self { grains, drawn: repeat_with(one).take(count).collect() }
    }

    /// The grain that the message with `tag` goes to.
    #[inline]
    pub fn of(&self, tag: u64) -> u32 {
        self.drawn[tag as usize & (self.drawn.len() - 1)]
    }
}

#[cfg(test)]
mod tests {
    use super::Keys;

    #[test]
    fn the_most_popular_grain_gets_its_zipf_share() {
        let keys = Keys::zipf(4096, 0.99);
        let mut counts = vec![0_u32; 4096];
        keys.drawn.iter().for_each(|&grain| counts[grain as usize] += 1);
        let share = f64::from(*counts.iter().max().unwrap()) / keys.drawn.len() as f64;
        let expected = 1.0 / (1..=4096).map(|rank| f64::from(rank).powf(-0.99)).sum::<f64>();
        assert!((share / expected - 1.0).abs() < 0.05, "{share} is not near {expected}");
    }
}
