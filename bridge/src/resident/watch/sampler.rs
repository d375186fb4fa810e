//! Picks a bounded number of messages from a stream of any rate.
//!
//! Each message is picked with the chance `1 / stride`, and then stands for `stride` messages. The
//! stride doubles as a window fills, so a burst costs little more than a trickle, and a trickle is
//! counted exactly. Between picks a sender only reads the stride, and shares no counter.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::key_text::as_typed;

/// The stride doubles after each so many picks in one window.
const PICKS_FOR_A_STRIDE: u64 = 512;
/// The most picks from one bulk call.
const PICKS_IN_A_CALL: usize = 64;
/// The most latencies that are kept of one subject in one window.
const LATENCIES: usize = 8192;

/// Samples the messages of some subjects, such as topics.
#[derive(Debug)]
#[repr(align(128))]
pub struct Sampler {
    /// Alone in its cache line, which all senders read.
    stride: AtomicUsize,
    window: Box<Mutex<Window>>,
}

#[derive(Debug, Default)]
struct Window {
    picks: u64,
    subjects: HashMap<u32, Samples>,
}

/// What was picked of one subject's messages.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// By key, as people see it.
    pub keys: HashMap<String, Tally>,
    /// How long the calls took that had a message picked.
    pub latencies: Vec<Duration>,
}

/// How often something was picked, and how many messages that stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The picks.
    pub picks: u64,
    /// An estimate of the messages.
    pub messages: u64,
    /// The sum of the picks' squared strides, which estimates the variance of `messages`.
    pub variance: u64,
}

impl Samples {
    /// All keys together.
    pub fn total(&self) -> Tally {
        self.keys.values().fold(Tally::default(), |sum, tally| sum.plus(*tally))
    }

    /// Counts more messages for a key.
    pub fn add(&mut self, key: String, tally: Tally) {
        let sum = self.keys.entry(key).or_default();
        *sum = sum.plus(tally);
    }
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            picks: self.picks + other.picks,
            messages: self.messages + other.messages,
            variance: self.variance.saturating_add(other.variance),
        }
    }
}

impl Default for Sampler {
    fn default() -> Self {
        Self { stride: AtomicUsize::new(1), window: Box::default() }
    }
}

impl Sampler {
    /// Looks at a call of `total` messages. Returns whether it picked any.
    #[inline]
    pub fn offer<'a>(
        &self,
        subject: u32,
        total: usize,
        key: impl Fn(usize) -> &'a dyn Debug,
    ) -> bool {
        self.offer_shown(subject, total, |index| format!("{:?}", key(index)))
    }

    /// As [`offer`](Self::offer), where `key` gives what `Debug` would write.
    #[inline]
    pub fn offer_shown(&self, subject: u32, total: usize, key: impl Fn(usize) -> String) -> bool {
        let stride = self.stride.load(Relaxed).max(total.div_ceil(PICKS_IN_A_CALL));
        let first = fastrand::usize(..stride);
        if first < total {
            self.note(subject, stride, first, total, &key);
        }
        first < total
    }

    #[cold]
    fn note(
        &self,
        subject: u32,
        stride: usize,
        first: usize,
        total: usize,
        key: &dyn Fn(usize) -> String,
    ) {
        // A new draw for each stretch: even steps would hit one key of a call whose keys repeat.
        let later = (stride..total).step_by(stride).map(|start| start + fastrand::usize(..stride));
        let picked = [first].into_iter().chain(later).filter(|&index| index < total);
        let keys: Vec<String> = picked.map(|index| as_typed(&key(index))).collect();
        let mut window = self.window.lock();
        let before = window.picks / PICKS_FOR_A_STRIDE;
        window.picks += keys.len() as u64;
        if window.picks / PICKS_FOR_A_STRIDE > before {
            self.stride.store(stride.saturating_mul(2), Relaxed);
        }
        let samples = window.subjects.entry(subject).or_default();
        let messages = stride as u64;
        let tally = Tally { picks: 1, messages, variance: messages.saturating_mul(messages) };
        keys.into_iter().for_each(|key| samples.add(key, tally));
    }

    /// Notes how long a call took that had a message picked.
    pub fn time(&self, subject: u32, latency: Duration) {
        let mut window = self.window.lock();
        let latencies = &mut window.subjects.entry(subject).or_default().latencies;
        if latencies.len() < LATENCIES {
            latencies.push(latency);
        }
    }

    /// Ends the window, and fits the stride to the traffic that it had.
    pub fn take(&self) -> HashMap<u32, Samples> {
        let subjects = std::mem::take(&mut *self.window.lock()).subjects;
        let messages: u64 = subjects.values().map(|samples| samples.total().messages).sum();
        let stride = usize::try_from(messages / (PICKS_FOR_A_STRIDE - 1)).unwrap_or(usize::MAX);
        self.stride.store(stride.max(1), Relaxed);
        subjects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_is_counted_and_a_flood_estimated_from_few_picks() {
        fastrand::seed(7);
        let sampler = Sampler::default();
        (0..100).for_each(|_| assert!(sampler.offer(0, 1, |_| &"only")));
        assert_eq!(
            sampler.take()[&0].keys["\"only\""],
            Tally { picks: 100, messages: 100, variance: 100 }
        );

        let keys: Vec<u32> = (0..4096).map(|_| fastrand::u32(..4).min(1)).collect();
        for _window in 0..2 {
            (0..10_000).for_each(|_| _ = sampler.offer(0, keys.len(), |index| &keys[index]));
            let samples = &sampler.take()[&0];
            let share = |key: &str| samples.keys[key].messages as f64 / 40_960_000.0;
            assert!((share("0") - 0.25).abs() < 0.07 && (share("1") - 0.75).abs() < 0.1);
            assert!(samples.total().picks < 8192, "{:?}", samples.total());
        }
    }
}
