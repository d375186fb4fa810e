//! Bare threads and loops, for runs on the CPU device.

use std::hint::black_box;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::ping::Line;
use crate::harness::{Latencies, Setup};

/// Round trips to a thread that adds each message to `states` counters.
pub fn fan_out(setup: &Setup, states: u32) -> Result<Latencies> {
    let lines = Arc::new([Line::default(), Line::default()]);
    let theirs = lines.clone();
    thread::spawn(move || {
        let mut states = vec![0_u64; states as usize];
        for tag in 1.. {
            let Ok(value) = theirs[0].receive(tag) else { break };
            black_box(&mut states).iter_mut().for_each(|state| *state += u64::from(value));
            theirs[1].send(tag, value + 1);
        }
    });
    lines[0].ping(&lines[1], setup)
}

/// Bytes a second that all cores copy, past their caches.
pub async fn bandwidth(setup: &Setup) -> Result<f64> {
    let bytes = setup.size(32 << 20, 1 << 16);
    let buffers = || (vec![7_u8; bytes], vec![0_u8; bytes]);
    on_all_cores(setup, buffers, |(from, to)| {
        black_box(to).copy_from_slice(from);
        bytes
    })
    .await
}

/// Random updates a second. Each core has its own share of the states.
pub async fn scatter(setup: &Setup, count: u32) -> Result<f64> {
    let share = (count as usize).div_ceil(setup.threads);
    let states = || (vec![[0_u64; 4]; share], fastrand::Rng::new());
    on_all_cores(setup, states, |(states, random)| {
        for _ in 0..share {
            let state = &mut states[random.usize(..share)];
            (state[0], state[2]) = (state[0] + 1, state[2] + state[1] + 1);
        }
        black_box(states).len()
    })
    .await
}

/// The rate of `work`, which returns how much it did, on a thread for each core.
async fn on_all_cores<T: Send>(
    setup: &Setup,
    make: impl Fn() -> T,
    work: impl Fn(&mut T) -> usize + Sync,
) -> Result<f64> {
    let mut own: Vec<T> = (0..setup.threads).map(|_| make()).collect();
    let (work, run_time) = (&work, setup.run_time());
    let run = async || {
        let start = Instant::now();
        let mut done = vec![0; own.len()];
        thread::scope(|scope| {
            for (own, done) in own.iter_mut().zip(&mut done) {
                scope.spawn(move || {
                    while *done == 0 || start.elapsed() < run_time {
                        *done += work(own);
                    }
                });
            }
        });
        Ok(done.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64())
    };
    setup.median(run).await
}
