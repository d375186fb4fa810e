//! Prices European options in closed form and by simulation.

use std::f64::consts::SQRT_2;

use crate::prelude::*;

const RATE: f64 = 0.03;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Contract {
    pub is_call: bool,
    pub strike_cents: u16,
    pub days: u8,
}

#[derive(DeviceData, Debug)]
pub struct OptionPricer {
    spot: f64,
    variance: f64,
}

impl Default for OptionPricer {
    fn default() -> Self {
        Self { spot: 1.0, variance: 0.04 }
    }
}

#[device]
fn normal_cdf(x: f64) -> f64 {
    0.5 * erfc(-x / SQRT_2)
}

#[device]
impl Contract {
    fn strike(&self) -> f64 {
        f64::from(self.strike_cents) / 100.0
    }

    fn years(&self) -> f64 {
        self.days as f64 / 365.0
    }

    fn payoff(&self, price: f64) -> f64 {
        let gain = price - self.strike();
        f64::max(if self.is_call { gain } else { -gain }, 0.0)
    }
}

#[resident]
impl OptionPricer {
    /// Takes a trade into the moving estimate of the variance.
    pub fn trade(&mut self, price: f64) -> bool {
        if !(0.01..1000.0).contains(&price) {
            return false;
        }
        let change = (price / self.spot - 1.0).clamp(-0.2, 0.2);
        self.variance = 0.94 * self.variance + 0.06 * change * change;
        self.spot = price;
        true
    }

    pub fn black_scholes(&self, contract: Contract) -> f64 {
        let (strike, years) = (contract.strike(), contract.years());
        if contract.days == 0 || contract.strike_cents == 0 {
            return contract.payoff(self.spot);
        }
        let spread = (self.variance * years).sqrt();
        let d1 = ((self.spot / strike).ln() + (RATE + self.variance / 2.0) * years) / spread;
        let discounted = strike * (-RATE * years).exp();
        let call = self.spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
        if contract.is_call { call } else { call - self.spot + discounted }
    }

    pub fn monte_carlo(&self, contract: Contract, seed: u64) -> f64 {
        const PATHS: u32 = 24;
        let mut rng = Rng::new(seed);
        let years = contract.years();
        let drift = (RATE - self.variance / 2.0) * years;
        let mut total = 0.0;
        for _ in 0..PATHS {
            let radius = (-2.0 * (1.0 - rng.next_f64()).ln()).sqrt();
            let shock = radius * (std::f64::consts::TAU * rng.next_f64()).cos();
            let price = self.spot * (drift + (self.variance * years).sqrt() * shock).exp();
            total += contract.payoff(price);
        }
        (-RATE * years).exp() * total / PATHS as f64
    }
}
