//! The time of a single call: under an offered load, beside bulk calls, and after quiet.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use futures::poll;

use super::traffic::Traffic;
use crate::harness::{Laps, Latencies, Row, Setup, Sweep};

/// A load whose median call takes this many microseconds is past what the silo can carry.
const OVERLOADED: f64 = 5000.0;

/// The calls that one sender has in flight at most. Later ones are sent late, and that counts.
const MOST_IN_FLIGHT: usize = 8192;

/// Open loop: calls fall due at random moments, whether or not earlier ones have been answered, and
/// each is timed from that moment. The load rises until the silo falls behind.
pub async fn offered_load(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep = Sweep {
        name: "offered-load",
        title: "A single call, by offered load",
        varied: "calls a second",
    };
    let (traffic, mut points) = (Traffic::plain(setup).await?, Vec::new());
    // Senders spin until a call is due, so they leave the silo's own threads some cores.
    let most_senders = (setup.threads * 3 / 4).max(1);
    for &rate in setup.size(&[1e4, 1e5, 1e6, 3e6, 1e7, 3e7, 1e8][..], &[1e3]) {
        let senders = ((rate / 5e5) as usize).clamp(1, most_senders);
        let sender = |_| tokio::spawn(offer(traffic.clone(), rate / senders as f64));
        let micros = try_join_all((0..senders).map(sender)).await?;
        let latencies = Latencies::of(micros.into_iter().collect::<Result<Vec<_>>>()?.concat());
        points.push((rate, latencies));
        if latencies.median > OVERLOADED {
            break;
        }
    }
    traffic.stop().await?;
    Ok(SWEEP.latencies(&points))
}

/// The microseconds of some of the calls, without those of the first tenth.
async fn offer(traffic: Traffic, rate: f64) -> Result<Vec<f64>> {
    let (mut random, start) = (fastrand::Rng::new(), Instant::now());
    let (first, end) = (random.u64(..1 << 60), traffic.setup.run_time().as_secs_f64());
    let timed = ((rate * end / 20_000.0) as u64).next_power_of_two() - 1;
    let (mut tag, mut due, mut micros) = (first, 0.0, Vec::new());
    let mut in_flight = VecDeque::new();
    loop {
        let now = start.elapsed().as_secs_f64();
        // A few at a time, so that a sender who is behind still takes its replies.
        for _ in 0..256.min(MOST_IN_FLIGHT - in_flight.len()) {
            if due > now || (now > end && tag > first) {
                break;
            }
            in_flight.push_back((tag, due, traffic.call(tag)));
            (tag, due) = (tag + 1, due - (1.0 - random.f64()).ln() / rate);
        }
        while let Some((tag, due, call)) = in_flight.front_mut() {
            let Poll::Ready(checked) = poll!(call) else { break };
            checked?;
            if *tag & timed == 0 {
                micros.push((start.elapsed().as_secs_f64() - *due) * 1e6);
            }
            in_flight.pop_front();
        }
        if now > end && in_flight.is_empty() {
            return Ok(micros.split_off(micros.len() / 10));
        }
        tokio::task::yield_now().await;
    }
}

/// One awaited call at a time, while half of the cores send bulk calls.
pub async fn beside_bulk(setup: &Setup) -> Result<Vec<Row>> {
    let (traffic, time) = (Traffic::plain(setup).await?, setup.run_time());
    let lone = || {
        let (traffic, mut laps) = (traffic.clone(), Laps::new(50_000, time));
        tokio::spawn(async move {
            for tag in &mut laps {
                traffic.call(tag).await?;
            }
            anyhow::Ok(laps.latencies())
        })
    };
    let alone = lone().await??;
    let bulk = traffic.run(setup.threads.div_ceil(2), time + time / 8);
    let (beside, bulk) = futures::join!(lone(), bulk);
    bulk?;
    traffic.stop().await?;
    Ok(vec![Row::latency("beside-bulk", beside??, alone, "the same call alone")])
}

/// The first call after a time without any.
pub async fn after_idle(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep = Sweep {
        name: "after-idle",
        title: "The first call after quiet",
        varied: "milliseconds of quiet",
    };
    let (traffic, mut points) = (Traffic::plain(setup).await?, Vec::new());
    for &millis in setup.size(&[1, 3, 10, 30, 100][..], &[1]) {
        let (traffic, calls) = (traffic.clone(), setup.size((300 / millis).max(11), 2));
        let caller = tokio::spawn(async move {
            let mut micros = Vec::new();
            for tag in 0..calls {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                let start = Instant::now();
                traffic.call(tag).await?;
                micros.push(start.elapsed().as_secs_f64() * 1e6);
            }
            anyhow::Ok(Latencies::of(micros))
        });
        points.push((millis as f64, caller.await??));
    }
    traffic.stop().await?;
    Ok(SWEEP.latencies(&points))
}
