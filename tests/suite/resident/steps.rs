//! Steps, against a plain loop that delivers in the promised order.

use futures::StreamExt;
use warpgrain_bridge::resident::{GrainOptions, Limits, QueueOptions, Runtime, Subscriber};
use warpgrain_bridge::{
    CallErrorKind, Device, DeviceData, FixedString, Overload, Topic, Turn, resident,
};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::start_with;

const HEAT: Topic<f64, u64> = Topic::new("physics.heat");
const WEATHER: Topic<f64> = Topic::new("physics.weather");

/// Each message is mixed in, so that any other order gives other bits.
#[derive(DeviceData, Default)]
struct Cell(f64);

#[resident]
impl Cell {
    fn set(&mut self, value: f64) {
        self.0 = value;
    }

    fn tick(&mut self, step: u64, grains: u64, turn: &mut Turn) -> f64 {
        let key = turn.key();
        turn.send(Cell::MIX, (key * 7 + step) % grains, self.0);
        turn.send(HEAT, (key + 1) % grains, self.0 + 1.0);
        turn.send(Cell::RELAY, key / 3, self.0 * 0.5);
        turn.send(Cell::MIX, (key + 1) % grains, 0.25);
        if step % 4 == 1 {
            turn.send(Cell::MIX, 0, self.0 + 2.0);
        }
        if step % 8 == 2 && key < 2 {
            turn.publish(WEATHER, self.0);
        }
        self.0
    }

    fn mix(&mut self, value: f64) {
        self.0 = self.0 * 0.7 + value * 0.3;
    }

    fn relay(&mut self, value: f64, turn: &mut Turn) {
        self.0 = self.0 * 0.9 + value * 0.2;
        turn.send(Cell::MIX, turn.key() / 2, self.0);
    }

    fn echo(&mut self, step: u64, turn: &mut Turn) {
        turn.send(Cell::ECHO, turn.key(), step);
    }

    fn divide(&mut self, step: u64, turn: &mut Turn) -> u64 {
        self.0 += 1.0;
        step / (turn.key() % 3)
    }
}

/// One step of the same program. Returns the replies, and what the weather was.
fn plain_step(cells: &mut [f64], step: u64) -> (Vec<f64>, Vec<f64>) {
    let (before, grains) = (cells.to_vec(), cells.len());
    let mix = |cell: &mut f64, value: f64| *cell = *cell * 0.7 + value * 0.3;
    let mut relayed = vec![Vec::new(); grains];
    for (key, &value) in before.iter().enumerate() {
        mix(&mut cells[(key * 7 + step as usize) % grains], value);
        mix(&mut cells[(key + 1) % grains], value + 1.0);
        cells[key / 3] = cells[key / 3] * 0.9 + value * 0.5 * 0.2;
        relayed[key / 3].push(cells[key / 3]);
        mix(&mut cells[(key + 1) % grains], 0.25);
        if step % 4 == 1 {
            mix(&mut cells[0], value + 2.0);
        }
    }
    let weather = if step % 8 == 2 { before[..2].to_vec() } else { Vec::new() };
    for &value in &weather {
        cells.iter_mut().for_each(|cell| mix(cell, value));
    }
    for (key, values) in relayed.into_iter().enumerate() {
        values.into_iter().for_each(|value| mix(&mut cells[key / 2], value));
    }
    (before, weather)
}

async fn start(device: Device, limits: Limits, grains: u64, on_device: u64) -> (Runtime, Vec<f64>) {
    let options = GrainOptions::new()
        .active_capacity(on_device as usize)
        .device_capacity(on_device.div_ceil(2) as usize);
    let runtime =
        start_with(device, Runtime::builder().grain_with::<Cell>(options).limits(limits)).await;
    let cells: Vec<_> = (0..grains).map(|key| (key as f64).sqrt()).collect();
    let mut messages: Vec<_> = (0..grains).zip(cells.iter().copied()).collect();
    fastrand::Rng::with_seed(grains).shuffle(&mut messages);
    runtime.sender().call_many(Cell::SET, &messages).await.into_result().unwrap();
    (runtime, cells)
}

async fn compare(device: Device, grains: u64, on_device: u64, steps: u64) {
    let (runtime, mut cells) = start(device, Limits::default(), grains, on_device).await;
    runtime
        .subscribe(&Topic::<f64, u64>::new("physics.*"), Subscriber::keyed(Cell::MIX))
        .await
        .unwrap();
    runtime.subscribe(&WEATHER, Subscriber::all(Cell::MIX)).await.unwrap();
    let mut forecasts = runtime.subscribe_host(&WEATHER, QueueOptions::new()).await.unwrap();
    for number in 0..steps {
        let step = runtime.step_with(Cell::TICK, grains).await.unwrap();
        let (replies, weather) = plain_step(&mut cells, number);
        assert_eq!((step.number(), step.grains()), (number, grains as usize));
        assert!(step.replies().eq((0..grains).zip(replies.iter().copied())), "step {number}");
        assert!(step.clone().into_iter().eq(step.replies()));
        assert_eq!(step.sum().to_bits(), replies.iter().sum::<f64>().to_bits());
        for value in weather {
            assert_eq!(forecasts.next().await.unwrap().message, value);
        }
    }
    runtime.settle().await.unwrap();
}

type Name = FixedString<24>;

#[derive(DeviceData, Default)]
struct Voter(u64);

#[resident(key = Name)]
impl Voter {
    fn vote(&mut self, _step: u64, chair: Name, turn: &mut Turn<Name>) -> u64 {
        turn.send(Voter::COUNT, chair, self.0);
        self.0
    }

    fn count(&mut self, vote: u64) {
        self.0 = self.0.wrapping_mul(1_000_003).wrapping_add(vote);
    }
}

on_both_devices! {
    async fn a_thousand_steps_give_the_bits_of_a_plain_loop(device: Device) within 300 {
        compare(device, 40, 40, if on_emulator() { 20 } else { 1000 }).await;
    }

    /// One grain gets a letter from every other.
    async fn many_grains_give_the_bits_of_a_plain_loop(device: Device) within 300 {
        let grains = if on_emulator() { 700 } else { sized(5000, 1_100_000) as u64 };
        compare(device, grains, 4 * grains, 4).await;
    }

    async fn grains_that_are_paged_out_give_the_same_bits(device: Device) within 300 {
        compare(device, 200, 20, 4).await;
    }

    /// The letters reach keys that are new, and there is no room for them on the device.
    async fn a_step_that_outgrows_the_device_keeps_its_order(device: Device) {
        let mut runs = Vec::new();
        for on_device in [16, 1000] {
            let (runtime, _) = start(device, Limits::default(), 16, on_device).await;
            runtime.subscribe(&HEAT, Subscriber::keyed(Cell::MIX)).await.unwrap();
            for _ in 0..3 {
                runtime.step_with(Cell::TICK, 100).await.unwrap();
            }
            runs.push(runtime.step_with(Cell::TICK, 100).await.unwrap().replies().collect::<Vec<_>>());
        }
        assert!(runs[0].len() > 50 && runs[0] == runs[1]);
    }

    async fn long_keys_are_ordered_whole(device: Device) {
        let runtime = start_with(device, Runtime::builder().grain_with_capacity::<Voter>(100)).await;
        let name = |n: u64| Name::try_from(format!("{} and the same long end", (b'a' + n as u8) as char).as_str());
        let messages: Vec<_> = (0..26).map(|n| n * 11 % 26).map(|n| (name(n).unwrap(), n)).collect();
        runtime.sender().call_many(Voter::COUNT, &messages).await.into_result().unwrap();
        let chair = name(0).unwrap();
        assert!(runtime.step_with(Voter::VOTE, chair).await.unwrap().replies().map(|it| it.1).eq(0..26));
        let counted = runtime.step_with(Voter::VOTE, chair).await.unwrap().replies().next();
        let expected = (0..26).fold(0, |all: u64, vote| all.wrapping_mul(1_000_003).wrapping_add(vote));
        assert_eq!(counted, Some((chair, expected)));
    }

    async fn a_step_with_failures_runs_to_its_end(device: Device) {
        let (runtime, cells) = start(device, Limits::default(), 9, 9).await;
        let error = runtime.step(Cell::DIVIDE).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Failed(_)));
        assert!(runtime.settle().await.unwrap_err().to_string().starts_with("2 messages"));
        let step = runtime.step_with(Cell::TICK, 9).await.unwrap();
        let expected = (0..9).map(|key| (key, cells[key as usize] + f64::from(key % 3 > 0)));
        assert!(step.number() == 1 && step.replies().eq(expected));
    }

    async fn a_step_that_is_too_large_or_endless_fails(device: Device) {
        let mut limits = Limits::default();
        (limits.step_bytes, limits.call_timeout) = (Some(64 << 10), std::time::Duration::from_secs(3));
        let (runtime, _) = start(device, limits, 1500, 4000).await;
        let full = CallErrorKind::Overloaded(Overload::Step);
        assert_eq!(runtime.step_with(Cell::TICK, 1500).await.unwrap_err().kind(), &full);
        assert_eq!(runtime.step(Cell::ECHO).await.unwrap_err().kind(), &full);
        runtime.sender().call(Cell::SET, 1, 1.0).await.unwrap();
    }
}
