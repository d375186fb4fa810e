//! Hooks, idle collection, pausing and the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use warpgrain_bridge::resident::{GrainOptions, Health, Limits, QueueOptions, Runtime};
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Outcome, Topic, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const FAREWELLS: Topic<u64> = Topic::new("farewells");

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
struct Guest {
    arrivals: u32,
    departures: u32,
    visits: u32,
}

#[resident]
impl Guest {
    fn on_activate(&mut self, turn: &mut Turn) {
        assert!(turn.key() != 13, "unlucky");
        self.arrivals += 1;
    }

    fn on_deactivate(&mut self, turn: &mut Turn) {
        self.departures += 1;
        turn.publish(FAREWELLS, turn.key());
    }

    fn visit(&mut self) -> (u32, u32) {
        self.visits += 1;
        (self.visits, self.arrivals - self.departures)
    }
}

async fn guests(device: Device, options: GrainOptions) -> Runtime {
    start_with(device, Runtime::builder().grain_with::<Guest>(options.capacity(100))).await
}

on_both_devices! {
    async fn hooks_run_around_each_activation(device: Device) {
        let runtime = guests(device, GrainOptions::new()).await;
        let farewells = runtime.subscribe_host(&FAREWELLS, QueueOptions::new()).await.unwrap();
        let first = runtime.sender().call_many(Guest::VISIT, &[(1, ()), (13, ()), (1, ())]).await;
        assert_eq!(first.iter().flatten().collect::<Vec<_>>(), [(1, 1), (2, 1)]);
        let error = first.get(1).unwrap().unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Failed(_)) && error.outcome() == Outcome::DidNotRun);
        assert_eq!(runtime.peek::<Guest>(13).await.unwrap(), None);

        runtime.deactivate::<Guest>(1).await.unwrap();
        assert_eq!(runtime.peek(1).await.unwrap(), Some(Guest { arrivals: 1, departures: 1, visits: 2 }));
        assert_eq!(runtime.sender().call(Guest::VISIT, 1, ()).await.unwrap(), (3, 1));
        runtime.shutdown().await;
        assert_eq!(farewells.map(|it| it.message).collect::<Vec<_>>().await, [1, 1]);
    }

    async fn an_idle_grain_leaves_and_comes_back(device: Device) {
        let runtime = guests(device, GrainOptions::new().idle(Duration::from_millis(30))).await;
        let mut farewells = runtime.subscribe_host(&FAREWELLS, QueueOptions::new()).await.unwrap();
        for visit in 1..=3 {
            assert_eq!(runtime.sender().call(Guest::VISIT, 7, ()).await.unwrap(), (visit, 1));
            assert_eq!(farewells.next().await.unwrap().message, 7);
        }
    }

    async fn a_message_that_races_a_deactivation_runs_once(device: Device) {
        let runtime = guests(device, GrainOptions::new()).await;
        let (sender, mut random) = (runtime.sender(), fastrand::Rng::with_seed(3));
        let mut visits = 0;
        for _ in 0..100 {
            let count = random.usize(1..20);
            let calls = sender.call_many(Guest::VISIT, &vec![(1, ()); count]);
            let (replies, deactivated) = tokio::join!(calls, runtime.deactivate::<Guest>(1));
            deactivated.unwrap();
            assert!(replies.iter().map(Result::unwrap).eq((1..=count as u32).map(|n| (visits + n, 1))));
            visits += count as u32;
        }
        assert!(runtime.peek::<Guest>(1).await.unwrap().unwrap().departures > 0);
    }

    async fn messages_wait_while_the_runtime_is_paused(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        sender.call(Counter::ADD, 1, 1).await.unwrap();
        runtime.pause().await;
        let mut call = sender.call(Counter::ADD, 1, 2);
        assert!(tokio::time::timeout(Duration::from_millis(100), &mut call).await.is_err());
        assert_eq!(runtime.peek(1).await.unwrap(), Some(counted([1])));
        runtime.resume();
        assert_eq!((call.await.unwrap(), runtime.health()), (3, Health::Healthy));
    }

    async fn a_paused_runtime_gives_its_counts_and_times_a_step_out(device: Device) {
        let mut limits = Limits::default();
        limits.call_timeout = Duration::from_millis(100);
        let runtime = start_with(device, builder().limits(limits)).await;
        let sender = runtime.sender().with_timeout(Duration::from_secs(60));
        assert_eq!(sender.publish(&FORWARDED, 1, 1).await.unwrap(), 0);
        sender.call(Counter::ADD, 1, 1).await.unwrap();
        runtime.pause().await;
        assert_eq!(runtime.stats().await.unwrap().unheard, 1);
        let error = runtime.step(Counter::ADD).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Timeout(_)), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        runtime.resume();
        assert_eq!(sender.call(Counter::STATE, 1, ()).await.unwrap(), counted([1]));
    }

    async fn turns_read_a_replaced_clock(device: Device) {
        let time = Arc::new(AtomicU64::new(0));
        let clock = Arc::new({
            let time = time.clone();
            move || time.load(Ordering::SeqCst)
        });
        let sender = start_with(device, builder().clock(clock)).await.sender();
        for now in [0, 5, 5, 1 << 60] {
            time.store(now, Ordering::SeqCst);
            assert_eq!(sender.call(Counter::TIME, 1, ()).await.unwrap(), now);
        }
    }
}
