//! Steps over a million grains on a torus, each of which sends to its 8 neighbours.

use std::sync::Barrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Turn, device, resident};

use crate::harness::{Row, Setup};

/// A cell's next value, from its own key and the sum of its neighbours' values.
#[device]
#[inline]
fn next_value(key: u32, heard: u32) -> u32 {
    (heard ^ heard >> 15 ^ key).wrapping_mul(2_654_435_761)
}

#[derive(Default, DeviceData)]
struct Cell {
    value: u32,
    heard: u32,
}

#[resident]
impl Cell {
    /// The torus is `1 << bits` cells a side.
    fn tick(&mut self, _step: u64, bits: u32, turn: &mut Turn) {
        let (key, mask) = (turn.key(), (1_u64 << bits) - 1);
        self.value = next_value(key as u32, self.heard);
        self.heard = 0;
        for dy in 0..3_u64 {
            for dx in 0..3_u64 {
                if dx != 1 || dy != 1 {
                    let (x, y) = ((key + dx + mask) & mask, ((key >> bits) + dy + mask) & mask);
                    turn.send(Cell::HEAR, y << bits | x, self.value);
                }
            }
        }
    }

    fn hear(&mut self, value: u32) {
        self.heard = self.heard.wrapping_add(value);
    }

    /// Gives the value, and starts over.
    fn take(&mut self) -> u64 {
        self.heard = 0;
        self.value as u64
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (cells, steps) = (setup.grains(), setup.size(if setup.on_gpu() { 20 } else { 2 }, 3));
    let bits = cells.ilog2() / 2;
    let messages = |steps: u32| f64::from(cells) * 8.0 * f64::from(steps);

    let plain_steps = setup.size(200, 3);
    let plain = async || {
        let start = Instant::now();
        std::hint::black_box(plain_loop(1 << bits, plain_steps, setup.threads));
        Ok(messages(plain_steps) / start.elapsed().as_secs_f64())
    };
    let baseline = setup.median(plain).await?;
    let expected = plain_loop(1 << bits, steps, setup.threads);

    let silo = setup.silo().resident::<Cell>().start().await?;
    let all: Vec<_> = (0..cells.into()).map(|key| (key, ())).collect();
    let take = async || silo.call_many(Cell::TAKE, &all).await.into_result();
    take().await?;
    let simulate = async || {
        let start = Instant::now();
        for _ in 0..steps {
            silo.step_with(Cell::TICK, bits).await?;
        }
        let seconds = start.elapsed().as_secs_f64();
        let sum: u64 = take().await?.iter().sum();
        ensure!(sum == expected, "the grains' sum is {sum}, and the plain loop's {expected}");
        Ok(messages(steps) / seconds)
    };
    let ours = setup.median(simulate).await?;
    silo.shutdown().await?;
    Ok(vec![Row::rate("step", ours, baseline, "a plain loop on all cores")])
}

/// The sum of the values after `steps`. Each thread has a band of rows, and swaps its outer ones
/// with its neighbours'; a cell reads the cells around it, and nothing is sent.
fn plain_loop(side: usize, steps: u32, threads: usize) -> u64 {
    let threads = threads.min(side);
    let row = || (0..side).map(|_| AtomicU32::new(0)).collect::<Vec<_>>();
    // By the step's parity, then the thread: its top and bottom rows.
    let edges = [(); 2].map(|()| (0..threads).map(|_| [row(), row()]).collect::<Vec<_>>());
    let barrier = Barrier::new(threads);
    let band = |own: usize| {
        let (top, rows) = (own * side / threads, (own + 1) * side / threads - own * side / threads);
        let (mut old, mut new) = (vec![0; (rows + 2) * side], vec![0; (rows + 2) * side]);
        let mut columns = vec![0_u32; side + 2];
        for step in 0..steps {
            for y in 1..=rows {
                let [above, here, below] = [y - 1, y, y + 1].map(|y| &old[y * side..][..side]);
                for (x, column) in columns[1..=side].iter_mut().enumerate() {
                    *column = u32::wrapping_add(above[x], here[x]).wrapping_add(below[x]);
                }
                (columns[0], columns[side + 1]) = (columns[side], columns[1]);
                let [left, middle, right] = [0, 1, 2].map(|x| &columns[x..][..side]);
                for (x, value) in new[y * side..][..side].iter_mut().enumerate() {
                    let around = left[x].wrapping_add(middle[x]).wrapping_add(right[x]);
                    let key = ((top + y - 1) * side + x) as u32;
                    *value = next_value(key, around.wrapping_sub(here[x]));
                }
            }
            let edges = &edges[step as usize % 2];
            for (edge, y) in edges[own].iter().zip([1, rows]) {
                edge.iter().zip(&new[y * side..]).for_each(|(to, &from)| to.store(from, Relaxed));
            }
            barrier.wait();
            let beside = [&edges[(own + threads - 1) % threads][1], &edges[(own + 1) % threads][0]];
            for (edge, y) in beside.into_iter().zip([0, rows + 1]) {
                edge.iter()
                    .zip(&mut new[y * side..])
                    .for_each(|(from, to)| *to = from.load(Relaxed));
            }
            std::mem::swap(&mut old, &mut new);
        }
        old[side..][..rows * side].iter().map(|&value| u64::from(value)).sum::<u64>()
    };
    thread::scope(|scope| {
        let bands: Vec<_> = (0..threads).map(|own| scope.spawn(move || band(own))).collect();
        bands.into_iter().map(|band| band.join().expect("no panic")).sum()
    })
}
