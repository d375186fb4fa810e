//! A slow receiver loses nothing, and holds up only those who send to it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};
use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, QueueOptions, ResidentOptions, Topic, Turn, grain, resident};
use warpgrain_tests::{on_both_devices, sized};

use super::rig::*;

const SLOW: u64 = 0;
const IDLE: u64 = 1;
const ROWS: Topic<u64> = Topic::new("rows");

struct Clerk {
    notes: u64,
    brake: Brake,
}

#[grain]
impl Clerk {
    async fn note(&mut self, milliseconds: u64) {
        self.brake.delay(milliseconds).await;
        self.notes += 1;
    }

    fn notes(&self) -> u64 {
        self.notes
    }
}

#[derive(Default, DeviceData)]
struct Sensor(u64);

#[resident]
impl Sensor {
    fn report(&mut self, clerk: u64, turn: &mut Turn) {
        self.0 += 1;
        turn.send(Clerk::NOTE, clerk, if clerk == SLOW { 1000 } else { 0 });
    }
}

async fn an_idle_grain_is_not_held_up(device: Device, sensors: ResidentOptions<Sensor>) {
    let (brake, silo) = (Brake::default(), builder(device).store(MemoryStore::new()));
    let shared = brake.clone();
    let silo = silo.grain_with::<Clerk>(move |_| Clerk { notes: 0, brake: shared.clone() });
    let silo = silo.resident_with(sensors).start().await.unwrap();
    let reports = Vec::from_iter((0..1500).map(|key| (key, SLOW)));
    silo.call_many(Sensor::REPORT, &reports).await.into_result().unwrap();
    silo.grain::<Sensor>(1500).report(IDLE).await.unwrap();

    // The slow grain has work for 25 minutes.
    let has_arrived = async || silo.grain::<Clerk>(IDLE).notes().await.unwrap() == 1;
    let has_arrived = comes_true(Duration::from_secs(10), has_arrived).await;
    brake.release();
    assert!(has_arrived, "the idle grain's message waits behind the slow grain's");
    silo.settle().await.unwrap();
    assert_eq!(silo.grain::<Clerk>(SLOW).notes().await.unwrap(), 1500);
}

#[derive(Default, DeviceData)]
struct Window {
    total: u64,
}

#[resident]
impl Window {
    fn close(&mut self, turn: &mut Turn) {
        self.total = 0;
        turn.publish(ROWS, turn.key());
    }
}

async fn each_grain_gives_its_row_or_is_unchanged(device: Device, kind: ResidentOptions<Window>) {
    let (grains, room, stall) = sized((1000, 64, 200), (100_000, 65_536, 5000));
    let (stall, silo) = (Duration::from_millis(stall), builder(device).store(MemoryStore::new()));
    let silo = silo.stall_timeout(stall).step_bytes(16 << 20).resident_with(kind.capacity(grains));
    let silo = silo.start().await.unwrap();
    silo.load((0..grains as u64).map(|key| (key, Window { total: 1 }))).await.unwrap();
    let mut stream = silo.stream_with(&ROWS, QueueOptions::new().capacity(room)).await.unwrap();

    // The step may fail, or wait for the reader.
    let step = async {
        let has_failed = silo.step(Window::CLOSE).await.is_err();
        _ = silo.settle().await;
        let windows = all::<Window>(&silo).await.into_iter();
        let reset = BTreeSet::from_iter(windows.filter(|it| it.1.total == 0).map(|it| it.0));
        assert!(has_failed || reset.len() == grains, "the step left grains out, and said nothing");
        reset
    };
    let step = step.shared();
    let read = async {
        sleep(stall + Duration::from_secs(2)).await;
        let rows = stream.by_ref().take_until(step.clone());
        rows.map(|row| row.message).collect::<Vec<u64>>().await
    };
    let (reset, mut rows) = tokio::join!(step.clone(), read);
    while rows.len() < reset.len()
        && let Ok(Some(row)) = timeout(Duration::from_secs(5), stream.next()).await
    {
        rows.push(row.message);
    }
    assert_eq!(rows.len(), reset.len(), "rows, and grains that were reset");
    assert!(BTreeSet::from_iter(rows) == reset, "the rows are those of other grains");
    assert!(stream.next().now_or_never().is_none(), "a row of an unchanged grain");
}

on_both_devices! {
    async fn a_volatile_grains_message_passes_those_for_a_slow_grain(device: Device) {
        an_idle_grain_is_not_held_up(device, volatile()).await;
    }

    async fn a_durable_grains_message_passes_those_for_a_slow_grain(device: Device) {
        an_idle_grain_is_not_held_up(device, durable()).await;
    }

    async fn a_volatile_steps_rows_wait_for_a_late_reader(device: Device) {
        each_grain_gives_its_row_or_is_unchanged(device, volatile()).await;
    }

    async fn a_durable_steps_rows_wait_for_a_late_reader(device: Device) {
        each_grain_gives_its_row_or_is_unchanged(device, durable()).await;
    }
}
