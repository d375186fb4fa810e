//! A resident grain subscribes itself in a turn.

use std::time::Duration;

use warpgrain::resident::Runtime;
use warpgrain::store::MemoryStore;
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{
    Bridge, Device, DeviceData, FixedString, ResidentOptions, Silo, SiloBuilder, Subscriber, Topic,
    Turn, device, resident,
};
use warpgrain_tests::on_both_devices;
use warpgrain_tests::proxy::{Link, Proxy, reserved_address};

use super::{builder, cluster};
use crate::host::check;
use crate::postgres::cluster::nodes::Site;

const ALERTS: Topic<u64, (), u64> = Topic::new("alerts");
const DRILLS: Topic<bool> = Topic::new("drills");

#[derive(DeviceData, Default)]
struct Sensor {
    is_armed: bool,
    heard: u64,
}

#[device]
fn listen(is_on: bool, turn: &mut Turn<'_>) {
    if is_on {
        turn.subscribe(ALERTS, Sensor::HEAR);
    } else {
        turn.unsubscribe(ALERTS, Sensor::HEAR);
    }
}

#[resident]
impl Sensor {
    fn arm(&mut self, is_armed: bool, turn: &mut Turn<'_>) {
        self.is_armed = is_armed;
        listen(is_armed, turn);
    }

    fn arm_and_fail(&mut self, divisor: u64, turn: &mut Turn<'_>) {
        listen(true, turn);
        self.heard /= divisor;
    }

    /// Arms itself for just one alert, which it raises.
    fn blink(&self, alert: u64, turn: &mut Turn<'_>) {
        turn.publish(ALERTS, 1000);
        listen(true, turn);
        turn.publish(ALERTS, alert);
        listen(false, turn);
        turn.publish(ALERTS, 1000);
    }

    fn arm_if_odd(&self, _step: u64, turn: &mut Turn<'_>) {
        listen(turn.key() % 2 == 1, turn);
    }

    fn raise(&self, alert: u64, turn: &mut Turn<'_>) {
        turn.publish(ALERTS, alert);
    }

    fn hear(&mut self, alert: u64) -> u64 {
        self.heard += alert;
        self.heard
    }
}

/// Its key is longer than a sensor's.
#[derive(DeviceData, Default)]
struct Siren(u64);

#[resident(key = FixedString<21>)]
impl Siren {
    fn on_activate(&mut self, turn: &mut Turn<'_, FixedString<21>>) {
        turn.subscribe(ALERTS, Self::HEAR);
    }

    fn hear(&mut self, alert: u64) -> u64 {
        self.0 += alert;
        self.0
    }
}

fn durable(silo: SiloBuilder) -> SiloBuilder {
    silo.resident_with::<Sensor>(ResidentOptions::durable()).resident::<Siren>()
}

async fn publish(silo: &Silo, alert: u64) -> usize {
    silo.topic(ALERTS).publish(alert).await.unwrap()
}

async fn heard(silo: &Silo, key: u64) -> u64 {
    silo.settle().await.unwrap();
    silo.grain::<Sensor>(key).hear(0).await.unwrap()
}

on_both_devices! {
    async fn it_holds_from_the_reply_on_until_it_is_ended(device: Device) {
        let silo = builder(device).resident::<Sensor>().resident::<Siren>().start().await.unwrap();
        let sensor = silo.grain::<Sensor>(1);
        sensor.arm_and_fail(0).await.unwrap_err();
        silo.grain::<Sensor>(2).raise(1).await.unwrap();
        assert_eq!((heard(&silo, 1).await, silo.stats().await.unwrap().unheard), (0, 1));
        for round in 1..=20 {
            sensor.arm(true).await.unwrap();
            assert_eq!(publish(&silo, 1).await, 1);
            silo.grain::<Sensor>(2).raise(1).await.unwrap();
            sensor.arm(false).await.unwrap();
            assert_eq!(publish(&silo, 1000).await, 0);
            sensor.blink(1).await.unwrap();
            assert_eq!(heard(&silo, 1).await, 3 * round);
        }

        let name = FixedString::try_from("north gate, 2nd floor").unwrap();
        silo.grain::<Siren>(name).hear(7).await.unwrap();
        silo.deactivate::<Siren>(name).await.unwrap();
        sensor.arm(true).await.unwrap();
        let answers = silo.topic(ALERTS).ask(1).await.unwrap();
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [8, 61]);
    }

        async fn a_grain_that_is_deleted_as_it_subscribes_has_both_or_neither(device: Device) {
        let silo = builder(device).resident::<Siren>().store(MemoryStore::new()).start().await.unwrap();
        let name = FixedString::try_from("racing").unwrap();
        for round in 0..60 {
            let (called, deleted) = tokio::join!(silo.grain::<Siren>(name).hear(1), silo.delete::<Siren>(name));
            (_, ()) = (called.unwrap(), deleted.unwrap());
            let exists = silo.peek::<Siren>(name).await.unwrap().is_some();
            assert_eq!(publish(&silo, 0).await, usize::from(exists), "{round}");
        }
    }

    async fn a_step_and_a_publish_can_subscribe_and_no_grain_hears_twice(device: Device) {
        let silo = durable(builder(device)).store(MemoryStore::new()).start().await.unwrap();
        let all = Vec::from_iter((0..200).map(|key| (key, 0)));
        silo.call_many(Sensor::HEAR, &all).await.into_result().unwrap();
        silo.step(Sensor::ARM_IF_ODD).await.unwrap();
        assert_eq!(publish(&silo, 1).await, 100);

        silo.subscribe(&DRILLS, Subscriber::grain(Sensor::ARM, 0)).await.unwrap();
        silo.topic(DRILLS).publish(true).await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Sensor::HEAR, 1)).await.unwrap();
        assert_eq!(publish(&silo, 1).await, 101);
        silo.grain::<Sensor>(2).raise(1).await.unwrap();
        silo.settle().await.unwrap();
        let heard = silo.call_many(Sensor::HEAR, &all[..4]).await.into_result().unwrap();
        assert_eq!(heard, [2, 3, 0, 3]);
    }
}

#[test]
fn it_lasts_through_restarts_until_the_grain_is_deleted() {
    check(async || {
        let mut silo = TestSilo::start(durable).await.unwrap();
        let arming = Vec::from_iter((1..=4).map(|key| (key, true)));
        silo.call_many(Sensor::ARM, &arming).await.into_result().unwrap();
        silo.grain::<Siren>(FixedString::try_from("volatile").unwrap()).hear(0).await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, 1).await, 5);
        silo.grain::<Sensor>(1).arm(false).await.unwrap();
        silo.delete::<Sensor>(2).await.unwrap();
        assert_eq!(publish(&silo, 1).await, 3);
        silo.crash().await.unwrap();
        silo.grain::<Sensor>(1).raise(1).await.unwrap();
        assert_eq!(
            [heard(&silo, 1).await, heard(&silo, 2).await, heard(&silo, 3).await],
            [1, 0, 3]
        );
        silo.clear::<Sensor>().await.unwrap();
        silo.clear::<Siren>().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, 1).await, 0);
    });
}

#[test]
fn it_is_stored_exactly_if_its_turns_change_is() {
    check(async || {
        let checkpointed = |silo: SiloBuilder| {
            silo.resident_with::<Sensor>(ResidentOptions::checkpointed())
                .checkpoint_every(Duration::from_secs(3600))
        };
        let mut silo = TestSilo::start(checkpointed).await.unwrap();
        silo.call_many(Sensor::ARM, &[(1, true), (2, true)]).await.into_result().unwrap();
        silo.save().await.unwrap();
        silo.call_many(Sensor::ARM, &[(2, false), (3, true), (4, true)])
            .await
            .into_result()
            .unwrap();
        silo.delete::<Sensor>(4).await.unwrap();
        assert_eq!(publish(&silo, 1).await, 2);
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, 1).await, 2);
        assert_eq!(
            [heard(&silo, 1).await, heard(&silo, 2).await, heard(&silo, 3).await],
            [1, 1, 0]
        );

        for (key, fault) in
            (10..).zip([StoreFault::RefuseCommit, StoreFault::LoseCommit, StoreFault::LoseAnswer])
        {
            silo.grain::<Sensor>(key).arm(true).await.unwrap();
            silo.store().fail_next(fault);
            _ = silo.save().await;
            silo.crash().await.unwrap();
            let is_armed = silo.peek::<Sensor>(key).await.unwrap().is_some_and(|it| it.is_armed);
            publish(&silo, 1).await;
            assert_eq!(heard(&silo, key).await, u64::from(is_armed), "{fault:?}");
        }
    });
}

#[test]
fn a_runtime_without_a_silo_refuses_such_handlers() {
    check(async || {
        let bridge = Bridge::new(Device::Cpu).unwrap();
        let error = Runtime::builder().grain::<Sensor>().start(&bridge).await.unwrap_err();
        assert!(error.to_string().contains("only a `Silo`"), "{error}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_holds_on_every_node_and_through_moves_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let start =
            async |cluster| durable(builder(Device::Cpu)).cluster(cluster).start().await.unwrap();
        let nodes = [start(cluster(&url).await).await, start(cluster(&url).await).await];
        halved(&nodes).await;
        let client = start(cluster(&url).await.client()).await;
        for key in 0..8 {
            nodes[0].grain::<Sensor>(key).arm(true).await.unwrap();
            assert_eq!(publish([&nodes[1], &client][key as usize % 2], 1).await, key as usize + 1);
        }
        client.grain::<Sensor>(7).arm(false).await.unwrap();
        client.delete::<Sensor>(6).await.unwrap();
        client.grain::<Siren>(FixedString::try_from("volatile").unwrap()).hear(0).await.unwrap();
        assert_eq!(publish(&nodes[0], 0).await, 7);

        let last = start(cluster(&url).await).await;
        for node in nodes {
            node.shutdown().await.unwrap();
        }
        last.grain::<Sensor>(7).raise(100).await.unwrap();
        for (key, expected) in (0..).zip([108, 107, 106, 105, 104, 103, 0, 1]) {
            assert_eq!(heard(&last, key).await, expected, "{key}");
        }
        assert_eq!(last.clear::<Sensor>().await.unwrap(), 8);
        assert_eq!(publish(&last, 0).await, 1);
    });
}

async fn halved(nodes: &[Silo]) {
    while nodes.iter().any(|node| node.members().iter().any(|it| it.resident_shards != 128)) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn a_turn_cannot_subscribe_a_grain_of_another_type() {
    #[derive(DeviceData, Default)]
    struct Meddler;

    #[resident]
    impl Meddler {
        fn meddle(&self, turn: &mut Turn<'_>) {
            turn.subscribe(ALERTS, Sensor::HEAR);
        }
    }

    check(async || {
        let silo = builder(Device::Cpu).resident::<Sensor>().resident::<Meddler>();
        let error = silo.start().await.unwrap_err().to_string();
        assert!(error.contains("`Meddler::meddle`") && error.contains("`Sensor::hear`"), "{error}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn its_end_holds_for_new_members_before_it_is_stored_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let start = async |cluster| {
            let silo =
                builder(Device::Cpu).resident_with::<Sensor>(ResidentOptions::checkpointed());
            silo.checkpoint_every(Duration::from_secs(3600)).cluster(cluster).start().await.unwrap()
        };
        let node = start(cluster(&url).await).await;
        node.call_many(Sensor::ARM, &[(1, true), (2, true), (3, true)])
            .await
            .into_result()
            .unwrap();
        node.save().await.unwrap();
        node.grain::<Sensor>(1).arm(false).await.unwrap();
        node.delete::<Sensor>(2).await.unwrap();
        let client = start(cluster(&url).await.client()).await;
        assert_eq!([publish(&client, 1).await, publish(&node, 1).await], [1, 1]);
        node.grain::<Sensor>(1).arm(true).await.unwrap();
        node.save().await.unwrap();
        let second = start(cluster(&url).await).await;
        assert_eq!([publish(&client, 1).await, publish(&second, 1).await], [2, 2]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_whose_link_is_cut_hears_of_it_through_the_store_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let address = reserved_address();
        let proxy = Proxy::to(address).await;
        let start = async |cluster| {
            let silo = durable(builder(Device::Cpu)).timeout(Duration::from_secs(12));
            silo.cluster(cluster).start().await.unwrap()
        };
        let hidden = cluster(&url).await.listen(address).advertise(proxy.address.to_string());
        let nodes = [start(cluster(&url).await).await, start(hidden).await];
        halved(&nodes).await;
        let (all, arming) =
            (0..16).map(|key| ((key, 0), (key, true))).collect::<(Vec<_>, Vec<_>)>();
        nodes[0].call_many(Sensor::HEAR, &all).await.into_result().unwrap();

        proxy.set(Link::Cut);
        let hasty = nodes[0].with_timeout(Duration::from_millis(200));
        while hasty.call_many(Sensor::HEAR, &all).await.into_result().is_ok() {}
        let armed = nodes[1].call_many(Sensor::ARM, &arming);
        for _ in 0..20 {
            nodes[1].call_many(Sensor::HEAR, &all).await.into_result().unwrap();
        }
        // Those calls were committed behind the subscriptions, so this publish is for all 16.
        let published = nodes[0].topic(ALERTS).publish(1);
        proxy.set(Link::Open);
        assert_eq!(published.await.unwrap(), 16);
        armed.await.into_result().unwrap();

        while nodes[0].call_many(Sensor::ARM, &arming).await.into_result().is_err() {}
        assert_eq!(publish(&nodes[0], 1).await, 16);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_whose_link_is_back_confirms_only_what_it_has_read_postgres() {
    warpgrain_tests::within(180, async || {
        let site = Site::new();
        let ((slow, database), (hidden, link)) =
            (site.through_proxy().await, site.behind_proxy().await);
        let start =
            async |cluster| durable(builder(Device::Cpu)).cluster(cluster).start().await.unwrap();
        let (owner, other) =
            (start(hidden).await, start(slow.cluster().await.resident_weight(0)).await);
        other.grain::<Sensor>(0).hear(0).await.unwrap();

        link.set(Link::Cut);
        let hasty = other.with_timeout(Duration::from_millis(200));
        while hasty.grain::<Sensor>(0).hear(0).await.is_ok() {}
        database.set(Link::Stalled);
        let subscribed = async {
            owner.grain::<Siren>(FixedString::try_from("new").unwrap()).hear(0).await.unwrap();
            publish(&other, 1).await
        };
        let mended = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            link.set(Link::Open);
            tokio::time::sleep(Duration::from_secs(2)).await;
            database.set(Link::Open);
        };
        assert_eq!(tokio::join!(subscribed, mended).0, 1);
    });
}
