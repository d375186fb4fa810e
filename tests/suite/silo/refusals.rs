//! Each mistake gets a typed error that says what to do.

use warpgrain::resident::{ProgramError, StartError as ResidentError};
use warpgrain::{CallError, CallErrorKind, Device, DeviceData, Outcome, ResidentOptions, Silo};
use warpgrain::{StartError, Subscriber, TableError, Topic, TopicError, resident};
use warpgrain_tests::on_both_devices;

use super::fleet::{self, ALERTS, Desk, Meter, PRICES, READINGS};
use crate::host::check;

#[derive(DeviceData)]
struct Hoarder([u8; 1 << 17]);

impl Default for Hoarder {
    fn default() -> Self {
        Self([0; 1 << 17])
    }
}

#[resident]
impl Hoarder {
    fn first(&self) -> u8 {
        self.0[0]
    }
}

#[derive(DeviceData, Default)]
struct Glutton(u8);

#[resident]
impl Glutton {
    fn eat(&mut self, meal: [u8; 1 << 17]) {
        self.0 = meal[0];
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, CallError>, kind: CallErrorKind) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (&kind, Outcome::DidNotRun), "{error}");
}

on_both_devices! {
    async fn an_unregistered_type_is_refused_wherever_it_is_named(device) {
        let silo = Silo::builder().device(device).threads(1).start().await.unwrap();
        refused(silo.grain::<Meter>(1).add(1).await, CallErrorKind::Unregistered);
        refused(silo.grain::<Meter>(1).one_way().add(1).await, CallErrorKind::Unregistered);
        refused(silo.call_many(Meter::ADD, &[(1, 1)]).await.into_result(), CallErrorKind::Unregistered);
        refused(silo.call_many(Desk::NOTE, &[(1, 1)]).await.into_result(), CallErrorKind::Unregistered);
        refused(silo.step(Meter::TICK).await, CallErrorKind::Unregistered);
        for (subscriber, name) in [(Subscriber::keyed(Meter::ADD), "Meter"), (Subscriber::keyed(Desk::NOTE), "Desk")] {
            assert_eq!(silo.subscribe(&READINGS, subscriber).await.unwrap_err(), TopicError::Unregistered(name));
        }
        assert!(matches!(silo.set_table(PRICES, vec![1]).await, Err(TableError::Unread { .. })));

        let alone = Silo::builder().device(device).queue_bytes(1 << 20);
        let alone = alone.resident_with::<Meter>(ResidentOptions::volatile().capacity(1));
        let error = alone.start().await.unwrap_err();
        assert!(matches!(&error, StartError::Unregistered(path) if path.contains("Desk::")), "{error}");
    }

    async fn a_state_or_message_past_its_limit_is_refused_at_start(device) {
        let builder = || Silo::builder().device(device).threads(1);
        let cases = [
            (builder().resident::<Hoarder>(), "the state of `Hoarder`"),
            (builder().resident::<Glutton>(), "the argument of `Glutton::eat`"),
        ];
        for (builder, named) in cases {
            let error = builder.start().await.unwrap_err();
            let StartError::Resident(ResidentError::Program(ProgramError::TooLarge { what, .. })) = &error else {
                panic!("{error}");
            };
            assert_eq!(what, named);
        }
    }

    async fn a_full_table_refuses_new_grains_and_serves_the_old(device) {
        let silo = fleet::with_room(device, 3).start().await.unwrap();
        silo.call_many(Meter::ADD, &[(1, 1), (2, 1), (3, 1)]).await.into_result().unwrap();
        refused(silo.grain::<Meter>(4).add(1).await, CallErrorKind::TableFull { capacity: 3 });
        assert_eq!(silo.grain::<Meter>(3).add(1).await.unwrap(), 2);
    }

    async fn everything_is_refused_after_shutdown(device) {
        let silo = fleet::start(device).await;
        silo.shutdown().await.unwrap();
        refused(silo.grain::<Meter>(1).add(1).await, CallErrorKind::ShutDown);
        refused(silo.clone().grain::<Desk>(1).note(1).await, CallErrorKind::ShutDown);
        refused(silo.topic(ALERTS).publish(1).await, CallErrorKind::ShutDown);
        refused(silo.step(Meter::TICK).await, CallErrorKind::ShutDown);
        for subscriber in [Subscriber::keyed(Meter::ADD), Subscriber::keyed(Desk::NOTE)] {
            assert_eq!(silo.subscribe(&READINGS, subscriber).await.unwrap_err(), TopicError::ShutDown);
        }
        assert_eq!(silo.stream(&ALERTS).await.unwrap_err(), TopicError::ShutDown);
        assert_eq!(silo.set_table(PRICES, vec![1]).await, Err(TableError::ShutDown));
        assert!(silo.settle().await.is_err());
    }
}

#[test]
fn a_gpu_that_is_not_there_is_a_device_error() {
    check(async || {
        let error = Silo::builder().device(Device::Gpu(4096)).start().await.unwrap_err();
        assert!(matches!(error, StartError::Device(_)), "{error}");
    });
}

#[test]
fn a_host_subscriber_that_does_not_fit_is_refused_and_changes_nothing() {
    check(async || {
        let silo = Silo::builder().device(Device::Cpu).grain::<Desk>().start().await.unwrap();
        let subscribe = async |name, capacity| {
            let subscriber = Subscriber::grain(Desk::NOTE, 0).capacity(capacity);
            silo.subscribe(&Topic::<u64>::new(name), subscriber).await
        };
        assert!(matches!(subscribe("a*", 1).await, Err(TopicError::MisplacedWildcard(_))));
        assert!(matches!(subscribe("a", 0).await, Err(TopicError::Capacity(_))));
        let floats = Topic::<u64, u64, f32>::new("floats");
        let error = silo.subscribe(&floats, Subscriber::keyed(Desk::NOTE)).await.unwrap_err();
        assert!(matches!(error, TopicError::TypeMismatch { part: "reply", .. }), "{error}");
        subscribe("a", 1).await.unwrap();
        assert_eq!(silo.topic(Topic::<u64>::new("a")).publish(5).await.unwrap(), 1);
        silo.settle().await.unwrap();
        assert_eq!(fleet::notes(&silo, 0).await, [5]);
    });
}
