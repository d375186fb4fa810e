//! Resident grains under a clock that a test moves.

use std::time::{Duration, SystemTime};

use warpgrain::{Device, DeviceData, SiloBuilder, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const SECOND: Duration = Duration::from_secs(1);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(DeviceData, Default)]
struct Watch {
    wound: u64,
    left: u64,
    departures: u64,
}

#[resident]
impl Watch {
    fn wind(&mut self, turn: &mut Turn) -> u64 {
        self.wound = turn.now();
        self.wound
    }

    fn on_deactivate(&mut self, turn: &mut Turn) {
        self.left = turn.now();
        self.departures += 1;
    }
}

fn watches(silo: SiloBuilder) -> SiloBuilder {
    silo.checkpoint_every(10 * SECOND).resident_with::<Watch>(checkpointed().idle(60 * SECOND))
}

fn nanos(date: SystemTime) -> u64 {
    date.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64
}

on_both_devices! {
    async fn turns_see_the_virtual_time(device: Device) {
        let silo = kit(device, watches).await;
        let (began, watch) = (silo.clock().now(), silo.grain::<Watch>(1));
        assert_eq!(watch.wind().await.unwrap(), nanos(began));
        silo.after(5 * SECOND, Watch::WIND, 2, ());
        silo.advance(YEAR).await;
        assert_eq!(silo.peek::<Watch>(2).await.unwrap().unwrap().wound, nanos(began + 5 * SECOND));
        assert_eq!(watch.wind().await.unwrap(), nanos(began + YEAR));
    }

    async fn checkpoints_are_taken_as_the_clock_moves(device: Device) {
        let mut silo = kit(device, watches).await;
        for (key, passing) in [(1, 9 * SECOND), (2, 10 * SECOND)] {
            silo.grain::<Watch>(key).wind().await.unwrap();
            silo.advance(passing).await;
            silo.crash().await.unwrap();
        }
        assert_eq!(Vec::from_iter(all::<Watch>(&silo).await.into_keys()), [2]);

        // A year has three million periods, and those in which nothing happens cost nothing.
        silo.after(YEAR / 2, Watch::WIND, 3, ());
        silo.advance(YEAR).await;
        silo.crash().await.unwrap();
        assert_eq!(Vec::from_iter(all::<Watch>(&silo).await.into_keys()), [2, 3]);
    }

    async fn idle_grains_leave_as_the_clock_moves(device: Device) {
        let silo = kit(device, watches).await;
        let peek = async |key| silo.peek::<Watch>(key).await.unwrap().unwrap();
        silo.grain::<Watch>(1).wind().await.unwrap();
        for _ in 0..6 {
            silo.grain::<Watch>(2).wind().await.unwrap();
            silo.advance(50 * SECOND).await;
        }
        assert_eq!((peek(1).await.departures, peek(2).await.departures), (1, 0));
        silo.advance(YEAR).await;
        for watch in [peek(1).await, peek(2).await] {
            let idle = Duration::from_nanos(watch.left - watch.wound);
            assert!(watch.departures == 1 && (60..=120).contains(&idle.as_secs()), "{idle:?}");
        }
        silo.grain::<Watch>(1).wind().await.unwrap();
        silo.pause().await;
        silo.advance(YEAR).await;
        assert_eq!(peek(1).await.departures, 1);
    }
}
