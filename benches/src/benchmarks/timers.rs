//! Grains whose timers set themselves again, for the next round.
//!
//! The time runs from the first watermark to the end of the last round. Each round fires every grain's timer once.

use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, EventTimer, resident};

use super::device_to_device::{self, Relay};
use crate::harness::{Row, Setup};

#[derive(Default, DeviceData)]
struct Metronome {
    beats: u64,
    next: EventTimer,
}

#[resident]
impl Metronome {
    /// Gives the beats so far.
    fn start(&mut self, time: u64) -> u64 {
        self.next.set(time);
        std::mem::replace(&mut self.beats, 0)
    }

    #[timer(next)]
    fn beat(&mut self, time: u64) {
        self.beats += 1;
        self.next.set(time + 1);
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline =
        device_to_device::rate(setup, setup.silo().resident::<Relay>().start().await?).await?;
    let silo = setup.silo().resident::<Metronome>().start().await?;
    let (rounds, mut now) = (setup.size(if setup.on_gpu() { 400 } else { 10 }, 5), 0);
    let start_at = async |time: u64| {
        let all = Vec::from_iter((0..setup.grains().into()).map(|key| (key, time)));
        silo.call_many(Metronome::START, &all).await.into_result()
    };
    start_at(1).await?;
    let beat = async || {
        let start = Instant::now();
        for _ in 0..rounds {
            now += 1;
            silo.advance_event_time(now).await?;
        }
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            start_at(now + 1).await?.iter().all(|&beats| beats == rounds),
            "a timer was lost or repeated"
        );
        Ok((u64::from(setup.grains()) * rounds) as f64 / seconds)
    };
    let ours = setup.median(beat).await?;
    silo.shutdown().await?;
    Ok(vec![Row::rate("timers", ours, baseline, "device-to-device")])
}
