//! The figures that Prometheus gets.

use std::path::Path;

use metrics_exporter_prometheus::PrometheusBuilder;
use warpgrain::store::MemoryStore;
use warpgrain::{Overflow, QueueOptions, ResidentOptions, Subscriber, Topic, Turn};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::{on_both_devices, within};

use super::*;

const NEWS: Topic<u64> = Topic::new("news");
pub const ECHOES: Topic<u64> = Topic::new("echoes");

#[derive(DeviceData, Default)]
pub struct Crier(u64);

#[resident]
impl Crier {
    pub fn cry(&mut self, times: u64, turn: &mut Turn) {
        for time in 0..times {
            turn.publish(ECHOES, time);
        }
        assert!(times != 13);
    }
}

#[derive(DeviceData, Default)]
struct Greeter(u64);

#[resident]
impl Greeter {
    fn on_activate(&mut self, turn: &mut Turn) {
        turn.publish(ECHOES, 0);
    }

    fn wake(&mut self) {}
}

/// The sum of a metric's series that have this among their labels.
pub fn sum(text: &str, metric: &str, label: &str) -> f64 {
    let start = format!("warpgrain_{metric}{{");
    let series = text.lines().filter(|line| line.starts_with(&start) && line.contains(label));
    let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.reduce(|a, b| a + b).unwrap_or(f64::NAN)
}

/// Waits until each metric has its value.
pub async fn expect(silo: &Silo, values: &[(&str, &str, f64)]) -> String {
    let holds = |text: &str| values.iter().all(|it| sum(text, it.0, it.1) == it.2);
    body_once(silo, "/metrics", holds).await
}

on_both_devices! {
    async fn turns_grains_and_errors_are_counted_exactly(device) {
        let silo = observed(device).resident::<Counter>().start().await.unwrap();
        let messages: Vec<_> = (0..600).map(|number| (number % 50, 1)).collect();
        silo.call_many(Counter::ADD, &messages).await.into_result().unwrap();
        for amount in 10..15 {
            assert_eq!(silo.grain::<Clerk>("a").note(amount).await.is_err(), amount == 13);
        }
        silo.grain::<Clerk>("secret").note(1).await.unwrap();
        let text = expect(&silo, &[
            ("turns_total", "Counter", 600.0),
            ("active_grains", "Counter", 50.0),
            ("call_seconds_count", "Counter", 1.0),
            ("turns_total", "Clerk", 6.0),
            ("call_seconds_count", "Clerk", 6.0),
            ("active_grains", "Clerk", 2.0),
            ("activations_total", "Clerk", 3.0),
            ("errors_total", "Clerk", 1.0),
            ("mailbox_messages", "Clerk", 0.0),
            ("ready", "", 1.0),
        ]).await;
        assert!(sum(&text, "call_seconds_sum", "Counter") > 0.0 && !text.contains("secret"));
        assert_eq!(sum(&text, "memory_bytes", "gpu_used") > 0.0, device != Device::Cpu);
        silo.shutdown().await.unwrap();
    }

    async fn what_turns_publish_is_counted_once(device) {
        for options in [ResidentOptions::volatile(), ResidentOptions::durable()] {
            let silo = observed(device).store(MemoryStore::new()).resident::<Counter>();
            let silo = silo.resident::<Greeter>().resident_with::<Crier>(options).start().await.unwrap();
            silo.subscribe(&ECHOES, Subscriber::grain(Counter::ADD, 1)).await.unwrap();
            let crier = silo.grain::<Crier>(1);
            // The second turn's messages outgrow a GPU thread's stage, and the third turn fails.
            for times in [2, 50, 13] {
                assert_eq!(crier.cry(times).await.is_err(), times == 13);
            }
            expect(&silo, &[("turns_total", "Counter", 52.0), ("published_total", "", 52.0)]).await;
            silo.grain::<Greeter>(1).wake().await.unwrap();
            expect(&silo, &[("turns_total", "Counter", 53.0), ("published_total", "", 53.0)]).await;
            let has_rate = |it: &Value| it["topics"]["busiest"][0]["rate"].as_f64() > Some(0.0);
            under_load(async || crier.cry(1).await.unwrap(), snapshot_once(&silo, has_rate)).await;
            silo.shutdown().await.unwrap();
        }
    }

    async fn paging_and_checkpoints_are_counted(device) {
        let options = ResidentOptions::checkpointed().active_capacity(16);
        let silo = observed(device).store(MemoryStore::new()).tagged_checkpoints();
        let silo = silo.resident_with::<Counter>(options).start().await.unwrap();
        let messages: Vec<_> = (0..40).map(|key| (key, 1)).collect();
        for _ in 0..2 {
            silo.call_many(Counter::ADD, &messages).await.into_result().unwrap();
        }
        silo.checkpoint("tag").await.unwrap();
        let text = body_once(&silo, "/metrics", |text| {
            sum(text, "active_grains", "Counter") + sum(text, "cold_grains", "") == 40.0
                && sum(text, "checkpoints_total", "stored") == 1.0
        }).await;
        let paged = |direction| sum(&text, "paged_grains_total", direction);
        assert!(paged("\"in\"") >= 24.0, "{text}");
        assert_eq!(paged("\"out\"") - paged("\"in\""), sum(&text, "cold_grains", ""));
        silo.shutdown().await.unwrap();
    }

    async fn queues_and_drops_show_while_the_device_is_paused(device) {
        let silo = observed(device).resident::<Counter>().start().await.unwrap();
        silo.topic(NEWS).publish(0).await.unwrap();
        expect(&silo, &[("lost_messages_total", "unheard", 1.0)]).await;
        let options = QueueOptions::new().capacity(4).overflow(Overflow::DropNewest);
        let _stream = silo.stream_with(&NEWS, options).await.unwrap();
        silo.topic(NEWS).publish_many(&[((), 1); 7]).await.into_result().unwrap();
        let (open, gate) = tokio::sync::oneshot::channel();
        let clerk = silo.grain::<Clerk>("a");
        let (first, second) = (clerk.wait(gate), clerk.note(1));
        silo.pause().await;
        let held_up = silo.call_many(Counter::ADD, &[(1, 1); 10]);
        expect(&silo, &[
            ("subscriber_messages", "", 4.0),
            ("lost_messages_total", "dropped", 3.0),
            ("published_total", "", 8.0),
            ("subscriptions", "", 1.0),
            ("mailbox_messages", "", 2.0),
            ("turns_total", "Counter", 0.0),
            ("ready", "", 0.0),
        ]).await;
        body_once(&silo, "/metrics", |text| sum(text, "lane_bytes", "") >= 320.0).await;
        silo.resume();
        open.send(()).unwrap();
        tokio::try_join!(first, second).unwrap();
        held_up.await.into_result().unwrap();
        let turns = ("turns_total", "Counter", 10.0);
        expect(&silo, &[turns, ("lane_bytes", "", 0.0), ("mailbox_messages", "", 0.0)]).await;
    }
}

#[test]
fn the_programs_own_recorder_has_the_last_figures_after_a_shutdown() {
    if given_directory().is_none() {
        return pass_again(Path::new("."), "");
    }
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    within(60, move || async move {
        for (observes, turns) in [(false, 5), (true, 1), (true, 2)] {
            let silo = Silo::builder().device(Device::Cpu).grain::<Clerk>();
            let silo = if observes { silo.metrics() } else { silo }.start().await.unwrap();
            for _ in 0..turns {
                silo.grain::<Clerk>("a").note(1).await.unwrap();
            }
            silo.shutdown().await.unwrap();
        }
        let turns = |label| sum(&recorder.render(), "turns_total", label);
        assert_eq!([turns("silo=\"0\""), turns("silo=\"1\""), turns("")], [1.0, 2.0, 3.0]);
    });
}

#[tokio::test]
async fn dead_letters_are_counted_and_shown_until_they_are_discarded() {
    let silo = observed(Device::Cpu).start().await.unwrap();
    silo.grain::<Clerk>("zoë").one_way().note(13).await.unwrap();
    silo.settle().await.unwrap_err();
    expect(&silo, &[("dead_letters", "", 1.0)]).await;
    let shown = snapshot_once(&silo, |it| it["dead_letters"]["oldest"][0].is_object()).await;
    let row = &shown["dead_letters"]["oldest"][0];
    assert_eq!([&row["grain"], &row["key"], &row["method"]], ["Clerk", "\"zoë\"", "note"]);
    assert!(row["cause"].as_str().unwrap().contains("unlucky"), "{row}");

    let letters = silo.dead_letters();
    letters.discard(&letters.list(1).await.unwrap()[0]).await.unwrap();
    expect(&silo, &[("dead_letters", "", 0.0)]).await;
    snapshot_once(&silo, |it| it["dead_letters"]["oldest"][0].is_null()).await;
}
