//! The host's side of a bare round trip through shared memory.

use std::hint::spin_loop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::harness::{Latencies, Setup};

/// The tag that makes the other side leave.
const STOP: u32 = u32::MAX;

/// One message on a cache line of its own. Its tag counts from 1, and is written last.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Line {
    tag: AtomicU32,
    value: AtomicU32,
}

impl Line {
    pub fn send(&self, tag: u32, value: u32) {
        self.value.store(value, Relaxed);
        self.tag.store(tag, Release);
    }

    /// Spins for the message with `tag`. Fails if told to stop, or after seconds without it.
    pub fn receive(&self, tag: u32) -> Result<u32> {
        let mut since = None;
        loop {
            for _ in 0..4096 {
                match self.tag.load(Acquire) {
                    seen if seen == tag => return Ok(self.value.load(Relaxed)),
                    STOP => bail!("told to stop"),
                    _ => spin_loop(),
                }
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            ensure!(waited < Duration::from_secs(5), "the baseline gave no reply in {waited:?}");
            std::thread::yield_now();
        }
    }

    /// Times round trips to a poller that answers each value plus one on `reply`, then stops it.
    pub fn ping(&self, reply: &Line, setup: &Setup) -> Result<Latencies> {
        let mut laps = setup.laps();
        let outcome = laps.try_for_each(|lap| {
            let tag = lap as u32 + 1;
            self.send(tag, tag * 3);
            ensure!(reply.receive(tag)? == tag * 3 + 1, "the baseline gave a wrong reply");
            Ok(())
        });
        self.send(STOP, 0);
        outcome.map(|()| laps.latencies())
    }
}
