//! Bare threads and loops, on the host's cores.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};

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
    let buffers = |_| (vec![7_u8; bytes], vec![0_u8; bytes]);
    on_all_cores(setup, buffers, |(from, to)| {
        black_box(to).copy_from_slice(from);
        bytes
    })
    .await
}

/// Random updates a second. Each core has its own share of the states.
pub async fn scatter(setup: &Setup, count: u32) -> Result<f64> {
    let share = (count as usize).div_ceil(setup.threads);
    let states = |_| (vec![[0_u64; 4]; share], fastrand::Rng::new());
    on_all_cores(setup, states, |(states, random)| {
        for _ in 0..share {
            let state = &mut states[random.usize(..share)];
            (state[0], state[2]) = (state[0] + 1, state[2] + state[1] + 1);
        }
        black_box(states).len()
    })
    .await
}

/// Turns a second on `grains` states in a hash map for each core, whose keys are drawn and routed beforehand. A turn is
/// given a state, its key and a tag. It adds one to the state, and says whether its reply is right.
pub async fn maps(
    setup: &Setup,
    grains: u32,
    turn: impl Fn(&mut u64, u64, u64) -> bool + Sync,
) -> Result<f64> {
    struct Core {
        states: foldhash::HashMap<u64, u64>,
        keys: Vec<u32>,
        turns: u64,
    }

    let (cores, batch, wrong) =
        (setup.threads as u32, setup.size(1 << 14, 64), AtomicBool::new(false));
    let own = |core: usize| {
        let (mut random, share) = (fastrand::Rng::with_seed(core as u64), grains.div_ceil(cores));
        let key = |place: u32| place * cores + core as u32;
        let keys = (0..(2 * share as usize).next_multiple_of(batch).max(16 * batch))
            .map(|_| key(random.u32(..share)))
            .collect();
        Core { states: (0..share).map(|place| (key(place).into(), 0)).collect(), keys, turns: 0 }
    };
    let work = |Core { states, keys, turns }: &mut Core| {
        let (keys, mut right) = (&keys[*turns as usize % keys.len()..][..batch], true);
        for (tag, &key) in (*turns..).zip(keys) {
            right &= turn(states.entry(key.into()).or_default(), key.into(), tag);
        }
        if !right {
            wrong.store(true, Relaxed);
        }
        *turns += batch as u64;
        batch
    };
    let rate = on_all_cores(setup, own, work).await?;
    ensure!(!wrong.into_inner(), "a hash map gave a wrong reply");
    Ok(rate)
}

/// The rate of `work`, which returns how much it did, on a thread for each core.
async fn on_all_cores<T: Send>(
    setup: &Setup,
    make: impl Fn(usize) -> T + Sync,
    work: impl Fn(&mut T) -> usize + Sync,
) -> Result<f64> {
    let mut own: Vec<T> = thread::scope(|scope| {
        let (make, cores) = (&make, 0..setup.threads);
        let making = Vec::from_iter(cores.map(|core| scope.spawn(move || make(core))));
        making.into_iter().map(|it| it.join().expect("making does not panic")).collect()
    });
    let (work, run_time) = (&work, setup.run_time());
    let run = async || {
        let start = Instant::now();
        let mut done = vec![0; own.len()];
        thread::scope(|scope| {
            for (own, done) in own.iter_mut().zip(&mut done) {
                scope.spawn(move || {
                    // Neighbours in a list share cache lines.
                    let mut count = 0;
                    while count == 0 || start.elapsed() < run_time {
                        count += work(own);
                    }
                    *done = count;
                });
            }
        });
        Ok(done.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64())
    };
    setup.median(run).await
}
