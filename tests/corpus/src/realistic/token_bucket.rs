//! A rate limiter that refills without losing fractions of a token.

use crate::prelude::*;

const MILLIS_PER_SECOND: u64 = 1_000;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Policy {
    pub burst: u32,
    pub per_second: u32,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Verdict {
    Allowed { remaining: u32 },
    RetryAfter { millis: u64 },
    Never,
}

#[derive(DeviceData, Debug)]
pub struct TokenBucket {
    policy: Policy,
    millitokens: u64,
    refilled_at: Option<u64>,
    denied: u16,
}

impl Default for TokenBucket {
    fn default() -> Self {
        let policy = Policy { burst: 10, per_second: 300 };
        Self { policy, millitokens: 10 * MILLIS_PER_SECOND, refilled_at: None, denied: 0 }
    }
}

#[device]
impl TokenBucket {
    fn capacity(&self) -> u64 {
        u64::from(self.policy.burst) * MILLIS_PER_SECOND
    }

    fn refill(&mut self, now: u64) {
        let elapsed = self.refilled_at.map_or(0, |then| now.saturating_sub(then));
        let earned = elapsed.saturating_mul(self.policy.per_second.into());
        self.millitokens = self.millitokens.saturating_add(earned).min(self.capacity());
        self.refilled_at = Some(self.refilled_at.unwrap_or(now).max(now));
    }
}

#[resident]
impl TokenBucket {
    pub fn acquire(&mut self, now: u64, tokens: u32) -> Verdict {
        self.refill(now);
        let wanted = tokens as u64 * MILLIS_PER_SECOND;
        match self.millitokens.checked_sub(wanted) {
            Some(left) => {
                self.millitokens = left;
                Verdict::Allowed { remaining: (left / MILLIS_PER_SECOND) as u32 }
            }
            None if wanted > self.capacity() => Verdict::Never,
            None => {
                self.denied = self.denied.saturating_add(1);
                let missing = wanted - self.millitokens;
                Verdict::RetryAfter { millis: missing.div_ceil(self.policy.per_second as u64) }
            }
        }
    }

    pub fn configure(&mut self, policy: Policy) -> Policy {
        let old = std::mem::replace(&mut self.policy, policy);
        self.millitokens = self.millitokens.min(self.capacity());
        old
    }
}
