//! Grains that pass tokens to random grains, a million in flight, with no host in between.
//!
//! The time runs from the host's first token to the end of `settle`.

use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Silo, Turn, device, resident};

use crate::baselines;
use crate::harness::{Row, Setup};

#[derive(Clone, Copy, DeviceData)]
struct Token {
    /// A generator's state, which picks the grain that holds the token.
    random: u64,
    hops: u32,
    /// The number of grains, which is a power of two, less one.
    mask: u32,
}

#[device]
impl Token {
    fn holder(self) -> u64 {
        self.random >> 40 & self.mask as u64
    }
}

const MULTIPLIER: u64 = 0xD134_2543_DE82_EF95;

#[derive(Default, DeviceData)]
pub struct Relay {
    turns: u64,
    /// The sum of the tokens that ended here.
    ended: u64,
}

#[resident]
impl Relay {
    fn pass(&mut self, token: Token, turn: &mut Turn) {
        assert!(token.holder() == turn.key(), "a token reached the wrong grain");
        self.turns += 1;
        if token.hops == 0 {
            self.ended = self.ended.wrapping_add(token.random);
        } else {
            let random = token.random.wrapping_mul(MULTIPLIER);
            let next = Token { random, hops: token.hops - 1, mask: token.mask };
            turn.send(Relay::PASS, next.holder(), next);
        }
    }

    fn take(&mut self) -> (u64, u64) {
        let taken = (self.turns, self.ended);
        self.turns = 0;
        self.ended = 0;
        taken
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, of) = baselines::scatter(setup, setup.grains()).await?;
    let ours = rate(setup, setup.silo().resident::<Relay>().start().await?).await?;
    Ok(vec![Row::rate("device-to-device", ours, baseline, of)])
}

/// Hops a second, in a silo that has [`Relay`]. Then stops the silo.
pub async fn rate(setup: &Setup, silo: Silo) -> Result<f64> {
    let grains = setup.grains();
    let hops = setup.size(if setup.on_gpu() { 400 } else { 10 }, 5);
    let all: Vec<_> = (0..grains.into()).map(|key| (key, ())).collect();
    let token = |_| Token { random: fastrand::u64(..) | 1, hops, mask: grains - 1 };
    let tokens: Vec<_> = (0..grains).map(token).map(|token| (token.holder(), token)).collect();
    let sum = tokens.iter().fold(0_u64, |sum, (_, token)| sum.wrapping_add(token.random));
    let passed = u64::from(grains) * u64::from(hops);
    let expected = (passed + u64::from(grains), sum.wrapping_mul(MULTIPLIER.wrapping_pow(hops)));

    let relay = async || {
        let start = Instant::now();
        silo.call_many(Relay::PASS, &tokens).await.into_result()?;
        silo.settle().await?;
        let seconds = start.elapsed().as_secs_f64();
        let taken = silo.call_many(Relay::TAKE, &all).await.into_result()?;
        let add = |sum: (u64, u64), one: &(u64, u64)| (sum.0 + one.0, sum.1.wrapping_add(one.1));
        ensure!(taken.iter().fold((0, 0), add) == expected, "a token was lost or repeated");
        Ok(passed as f64 / seconds)
    };
    let ours = setup.median(relay).await?;
    silo.shutdown().await?;
    Ok(ours)
}
