//! Many senders at once: nothing is lost, repeated, misrouted or out of order.
//!
//! Every ring starts just before its position wraps, so each of these tests crosses that point.

use std::time::Duration;

use warpgrain_bridge::resident::{Runtime, Sender};
use warpgrain_bridge::{Device, DeviceData, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::{self, Counter, counted, start_with};

const TASKS: usize = 16;

/// Expects each task's messages to be numbered 0, 1, 2…
#[derive(DeviceData, Default)]
struct Auditor {
    next: [u32; TASKS],
    turns: u64,
    out_of_order: u64,
}

#[derive(DeviceData, Debug, PartialEq)]
struct Receipt {
    key: u64,
    task: u32,
    number: u32,
}

#[resident]
impl Auditor {
    fn note(&mut self, task: u32, number: u32, turn: &mut Turn) -> Receipt {
        if self.next[task as usize] != number {
            self.out_of_order += 1;
        }
        self.next[task as usize] = number + 1;
        self.turns += 1;
        Receipt { key: turn.key(), task, number }
    }

    /// The same, in a message of several cells.
    fn note_at_length(&mut self, words: [u32; 20], turn: &mut Turn) -> Receipt {
        if self.next[words[0] as usize] != words[19] {
            self.out_of_order += 1;
        }
        self.next[words[0] as usize] = words[19] + 1;
        self.turns += 1;
        Receipt { key: turn.key(), task: words[0], number: words[19] }
    }

    fn report(&self) -> (u64, u64) {
        (self.turns, self.out_of_order)
    }
}

/// One task's messages, numbered for each grain.
struct Task {
    sender: Sender,
    id: u32,
    next: Vec<u32>,
    random: fastrand::Rng,
    sent: usize,
}

impl Task {
    /// One message in eight goes to one of four hot grains.
    fn draw(&mut self) -> (u64, (u32, u32)) {
        let grains = if self.random.u8(..8) == 0 { 4 } else { self.next.len() };
        let key = self.random.usize(..grains);
        self.next[key] += 1;
        self.sent += 1;
        (key as u64, (self.id, self.next[key] - 1))
    }

    async fn run(mut self, messages: usize, largest: usize) -> usize {
        let receipt = |&(key, (task, number)): &(u64, (u32, u32))| Receipt { key, task, number };
        while self.sent < messages {
            // A bulk call that may not fit the lane, with single calls in line behind it.
            let size = if self.random.bool() {
                self.random.usize(..largest)
            } else {
                self.random.usize(..64)
            };
            let batch: Vec<_> = (0..size).map(|_| self.draw()).collect();
            let bulk = self.sender.call_many(Auditor::NOTE, &batch);
            let singles: Vec<_> = (0..self.random.usize(1..40)).map(|_| self.draw()).collect();
            let mut calls = Vec::new();
            for &(key, (task, number)) in &singles {
                let mut words = [task; 20];
                words[19] = number;
                calls.push(match self.random.u8(..4) {
                    0 => self.sender.call(Auditor::NOTE_AT_LENGTH, key, words),
                    _ => self.sender.call(Auditor::NOTE, key, (task, number)),
                });
            }

            // The last reply shows that all before it are in the lane, so a drop loses none.
            for (call, message) in calls
                .into_iter()
                .zip(&singles)
                .rev()
                .enumerate()
                .filter_map(|(nth, pair)| (nth % 3 == 0).then_some(pair))
            {
                assert_eq!(call.await.unwrap(), receipt(message));
            }
            if self.random.u8(..8) > 0 {
                let replies = bulk.await;
                assert_eq!(replies.len(), batch.len());
                assert!(replies.iter().map(Result::unwrap).eq(batch.iter().map(receipt)));
            }
        }
        self.sent
    }
}

on_both_devices! {
    async fn nothing_is_lost_repeated_misrouted_or_reordered(device: Device) within 300 {
        let (messages, grains) = if on_emulator() { (60_000, 300) } else { (sized(1_000_000, 100_000_000), sized(5_000, 200_000)) };
        let largest = if on_emulator() { 3_000 } else { 50_000 };
        let runtime = start_with(device, Runtime::builder().grain_with_capacity::<Auditor>(grains)).await;
        let spawn = |id| {
            let runtime = runtime.clone();
            tokio::spawn(async move {
                let random = fastrand::Rng::with_seed(u64::from(id));
                let task = Task { sender: runtime.sender(), id, next: vec![0; grains], random, sent: 0 };
                task.run(messages / TASKS, largest).await
            })
        };
        let tasks = futures::future::try_join_all((0..TASKS as u32).map(spawn)).await;
        let sent: usize = tasks.unwrap().into_iter().sum();
        runtime.settle().await.unwrap();

        let all: Vec<_> = (0..grains as u64).map(|key| (key, ())).collect();
        let reports = runtime.sender().call_many(Auditor::REPORT, &all).await.into_result().unwrap();
        assert!(sent >= messages);
        assert_eq!(reports.iter().map(|report| report.0).sum::<u64>(), sent as u64);
        assert_eq!(reports.iter().map(|report| report.1).sum::<u64>(), 0);
    }

    async fn a_bulk_call_longer_than_the_lane_keeps_its_place_unpolled(device: Device) {
        let runtime = grains::start(device).await;
        let sender = runtime.sender();
        let messages: Vec<_> = (0..40_000).map(|n| (n % 16, n)).collect();
        let bulk = sender.call_many(Counter::ADD, &messages);
        let after = sender.call(Counter::STATE, 15, ()).await.unwrap();
        assert_eq!(after, counted((15..40_000).step_by(16)));
        assert_eq!(bulk.await.get(39_999).unwrap().unwrap(), after.total);
    }

    async fn a_dropped_bulk_call_runs_a_prefix(device: Device) {
        let runtime = grains::start(device).await;
        let (sender, messages) = (runtime.sender(), vec![(1, 1); 200_000]);
        drop(sender.call_many(Counter::ADD, &messages));
        let total = sender.call(Counter::ADD, 1, 0).await.unwrap();
        runtime.settle().await.unwrap();
        assert!(total > 0);
        assert_eq!(grains::state(&runtime, 1).await, counted((0..total).map(|_| 1).chain([0])));
    }

    /// The pauses straddle the moment at which the executor parks.
    async fn no_message_is_missed_while_parking(device: Device) {
        let runtime = grains::start(device).await;
        let sender = runtime.sender().with_timeout(Duration::from_secs(10));
        let mut random = fastrand::Rng::with_seed(1);
        for turn in 1..=sized(40, 300) as u64 {
            assert_eq!(sender.call(Counter::ADD, 1, 1).await.unwrap(), turn);
            std::thread::sleep(Duration::from_micros(random.u64(15_000..45_000)));
        }
    }

    /// A grain's tickets have 16 bits.
    async fn a_grain_outlives_its_tickets(device: Device) within 300 {
        let sender = grains::start(device).await.sender();
        for turn in 1..=if on_emulator() { 300 } else { 70_000 } {
            assert_eq!(sender.call(Counter::ADD, 1, 1).await.unwrap(), turn);
        }
    }
}
