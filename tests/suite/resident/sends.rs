//! Grains that send to each other.

use std::time::Duration;

use warpgrain_bridge::resident::{Limits, Runtime, SettleError};
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Overload, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::start_with;

const LONG: Duration = Duration::from_secs(250);

/// The grain that has a last word.
const LEAVING: u64 = 1 << 40;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
struct Node {
    turns: u64,
    digest: u64,
    stopped: bool,
}

#[resident]
impl Node {
    fn take(&mut self, number: u64) {
        self.turns += 1;
        self.digest = self.digest.wrapping_mul(1_000_003).wrapping_add(number);
    }

    /// Passes a token on, round a ring of `size` grains.
    fn pass(&mut self, size: u64, hops: u64, turn: &mut Turn) {
        self.turns += 1;
        if hops > 0 && !self.stopped {
            turn.send(Node::PASS, (turn.key() + 1) % size, (size, hops - 1));
        }
    }

    /// Sends the numbers below `count` to `receivers` grains in turn.
    fn spray(&mut self, first: u64, receivers: u64, count: u64, turn: &mut Turn) -> u64 {
        for number in 0..count {
            turn.send(Node::TAKE, first + number % receivers, number);
        }
        self.turns += 1;
        self.turns
    }

    fn double(&mut self, seed: u64, turn: &mut Turn) {
        self.turns += 1;
        let seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(turn.key());
        turn.send(Node::DOUBLE, seed >> 54, seed);
        turn.send(Node::DOUBLE, (seed >> 44) % 1024, seed ^ 1);
    }

    /// Reaches 16 to the power of `depth` leaves.
    fn spread(&mut self, depth: u64, turn: &mut Turn) {
        self.turns += (depth == 0) as u64;
        for way in 0..if depth == 0 { 0 } else { 16 } {
            turn.send(Node::SPREAD, (turn.key() * 16 + way) % 4096, depth - 1);
        }
    }

    fn relay(&mut self, first: u64, receivers: u64, count: u64, turn: &mut Turn) {
        turn.send(Node::SPRAY, turn.key(), (first, receivers, count));
    }

    fn on_deactivate(&mut self, turn: &mut Turn) {
        if turn.key() == LEAVING {
            turn.send(Node::TAKE, 0, u64::MAX);
        }
    }

    fn stop(&mut self) {
        self.stopped = true;
    }

    fn state(&self) -> (u64, u64) {
        (self.turns, self.digest)
    }
}

async fn start(device: Device, limits: Limits) -> Runtime {
    let capacity = if on_emulator() { 1 << 16 } else { 1 << 20 };
    start_with(device, Runtime::builder().grain_with_capacity::<Node>(capacity).limits(limits))
        .await
}

async fn states(runtime: &Runtime, keys: std::ops::Range<u64>) -> Vec<(u64, u64)> {
    let keys: Vec<_> = keys.map(|key| (key, ())).collect();
    runtime.sender().call_many(Node::STATE, &keys).await.into_result().unwrap()
}

fn small_queues() -> Limits {
    let mut limits = Limits::default();
    (limits.queue_bytes, limits.spill_bytes) = (Some(256 << 10), 1 << 20);
    limits
}

fn digest(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, |digest: u64, number| digest.wrapping_mul(1_000_003).wrapping_add(number))
}

on_both_devices! {
    async fn cycles_and_self_sends_complete(device: Device) within 300 {
        let runtime = start(device, Limits::default()).await;
        let hops = if on_emulator() { 999 } else { 19_999 };
        runtime.sender().call(Node::PASS, 0, (100, hops)).await.unwrap();
        runtime.settle_within(LONG).await.unwrap();
        assert_eq!(states(&runtime, 0..100).await, [((hops + 1) / 100, 0); 100]);
        runtime.sender().call(Node::PASS, 0, (1, 500)).await.unwrap();
        runtime.settle_within(LONG).await.unwrap();
        assert_eq!(states(&runtime, 0..1).await[0].0, (hops + 1) / 100 + 501);
    }

    async fn one_turn_sends_to_ten_thousand(device: Device) {
        let runtime = start(device, Limits::default()).await;
        assert_eq!(runtime.sender().call(Node::SPRAY, 0, (1, 10_000, 10_000)).await.unwrap(), 1);
        runtime.settle_within(LONG).await.unwrap();
        assert!(states(&runtime, 1..10_001).await.into_iter().eq((0..10_000).map(|n| (1, n))));
    }

    async fn a_grain_keeps_its_order_at_each_receiver(device: Device) {
        let runtime = start(device, Limits::default()).await;
        let counts = [1, 3, 30, 900, 6, 300];
        let calls: Vec<_> = (0..counts.len() * 8)
            .map(|n| (n as u64 % 8, (100 + 3 * (n as u64 % 8), 3, counts[n / 8])))
            .collect();
        runtime.sender().call_many(Node::SPRAY, &calls).await.into_result().unwrap();
        runtime.settle_within(LONG).await.unwrap();
        for (at, state) in (0..).zip(states(&runtime, 100..124).await) {
            let numbers = || counts.iter().flat_map(|&count| (at % 3..count).step_by(3));
            assert_eq!(state, (numbers().count() as u64, digest(numbers())));
        }
    }

    async fn very_many_grains_all_send_to_one(device: Device) within 300 {
        let runtime = start(device, Limits::default()).await;
        let grains = if on_emulator() { 10_000 } else { sized(100_000, 1_000_000) as u64 };
        let calls: Vec<_> = (1..=grains).map(|key| (key, (0, 1, 1))).collect();
        runtime.sender().call_many(Node::SPRAY, &calls).await.into_result().unwrap();
        runtime.settle_within(LONG).await.unwrap();
        assert_eq!(states(&runtime, 0..1).await[0].0, grains);
    }

    async fn a_fan_out_that_outgrows_the_rings_arrives_whole(device: Device) within 300 {
        let mut limits = Limits::default();
        let (depth, queue_bytes) = sized((4, 64 << 10), (6, 64 << 20));
        limits.queue_bytes = Some(queue_bytes);
        let runtime = start(device, limits).await;
        runtime.sender().call(Node::SPREAD, 0, depth.into()).await.unwrap();
        runtime.settle_within(LONG).await.unwrap();
        assert_eq!(states(&runtime, 0..4096).await.iter().map(|it| it.0).sum::<u64>(), 16_u64.pow(depth));
    }

    async fn a_ring_that_overflows_keeps_its_order(device: Device) {
        let runtime = start(device, small_queues()).await;
        let counts = [5000, 3, 700, 9000, 1];
        let calls = counts.map(|count| (7, (100, 2, count)));
        runtime.sender().call_many(Node::RELAY, &calls).await.into_result().unwrap();
        runtime.settle_within(LONG).await.unwrap();
        for (at, state) in (0..).zip(states(&runtime, 100..102).await) {
            assert_eq!(state.1, digest(counts.iter().flat_map(|&count| (at..count).step_by(2))));
        }
    }

    async fn a_hook_sends_behind_its_grains_turns(device: Device) {
        let runtime = start(device, small_queues()).await;
        runtime.sender().call(Node::SPRAY, LEAVING, (0, 1, 20_000)).await.unwrap();
        runtime.deactivate::<Node>(LEAVING).await.unwrap();
        runtime.settle_within(LONG).await.unwrap();
        assert_eq!(states(&runtime, 0..1).await, [(20_001, digest((0..20_000).chain([u64::MAX])))]);
    }

    async fn calls_wait_for_room_between_grains(device: Device) {
        let runtime = start(device, small_queues()).await;
        let calls: Vec<_> = (0..300).map(|n| (n % 20, (100, 10, 100))).collect();
        let replies = runtime.sender().call_many(Node::SPRAY, &calls).await.into_result().unwrap();
        assert!(replies.into_iter().eq((0..300).map(|n| n / 20 + 1)));
        runtime.settle_within(LONG).await.unwrap();
        assert!(states(&runtime, 100..110).await.iter().all(|state| state.0 == 3000));

        let error = runtime.sender().call(Node::SPRAY, 0, (100, 10, 40_000)).await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::Overloaded(Overload::Storm));
        assert_eq!(states(&runtime, 0..1).await[0].0, 15);
    }

    async fn a_storm_ends_in_an_error_and_the_runtime_serves_on(device: Device) within 300 {
        let limits = if on_emulator() || sized(1, 0) == 1 { small_queues() } else { Limits::default() };
        let runtime = start(device, limits).await;
        runtime.sender().call(Node::DOUBLE, 0, 1).await.unwrap();
        let work = runtime.cause();
        while runtime.stats().await.unwrap().failed == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let early = runtime.settle_within(Duration::from_millis(1)).await.unwrap_err();
        assert!(matches!(early, SettleError::Unsettled(CallErrorKind::Overloaded(Overload::Storm))));
        drop(work);
        let Err(SettleError::Failed { count, first, .. }) = runtime.settle_within(LONG).await else { panic!() };
        assert_eq!(first[0].kind(), &CallErrorKind::Overloaded(Overload::Storm));
        // Each turn that succeeds adds one message, and each that fails ends one.
        let doubled: u64 = states(&runtime, 0..1024).await.iter().map(|state| state.0).sum();
        assert!(count > 1024);
        assert_eq!((count, runtime.stats().await.unwrap().failed), (doubled + 1, doubled + 1));

        runtime.sender().call(Node::SPRAY, 2000, (2001, 1, 10)).await.unwrap();
        runtime.settle().await.unwrap();
        assert_eq!(states(&runtime, 2001..2002).await, [(10, digest(0..10))]);
    }

    async fn settle_does_not_wait_for_later_traffic(device: Device) {
        let runtime = start(device, Limits::default()).await;
        let (sender, earlier) = (runtime.sender(), runtime.cause());
        let mut settled = Box::pin(runtime.settle());
        assert!(tokio::time::timeout(Duration::from_secs(2), &mut settled).await.is_err());

        sender.call(Node::PASS, 0, (1, u64::MAX)).await.unwrap();
        sender.clone().with_cause(&earlier).call(Node::SPRAY, 1, (2, 1, 50)).await.unwrap();
        drop(earlier);
        settled.await.unwrap();
        assert_eq!(states(&runtime, 2..3).await[0].0, 50);

        let error = runtime.settle_within(Duration::from_millis(100)).await.unwrap_err();
        assert!(matches!(error, SettleError::Unsettled(CallErrorKind::Timeout(_))));
        sender.call(Node::STOP, 0, ()).await.unwrap();
        runtime.settle().await.unwrap();
    }
}
