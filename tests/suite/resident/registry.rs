//! Registries that are built by hand.

use futures::StreamExt;
use warpgrain_bridge::resident::{QueueOptions, Subscriber};
use warpgrain_bridge::topic::{
    TopicError, TopicRegistryBuilder, TopicSubscription, fnv1a, kernel_id,
};
use warpgrain_bridge::{Bridge, Device, Topic};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const HIGH: u16 = TopicSubscription::HIGH_PRIORITY;
const WILD: u16 = TopicSubscription::WILDCARD;

on_both_devices! {
    async fn a_builder_sorts_by_topic_priority_and_call(device: Device) {
        let mut builder = TopicRegistryBuilder::new(&Bridge::new(device).unwrap());
        assert_eq!(builder.build().unwrap_err(), TopicError::NoSubscriptions);
        assert_eq!(builder.subscribe("physics.particles", 1, 10, 0), Ok(0));
        assert_eq!(builder.subscribe("physics.*", 2, 11, 0), Ok(1));
        assert_eq!(builder.subscribe_multiple("physics.particles", &[3, 4], &[12, 13], HIGH), Ok(2));
        assert_eq!(builder.subscribe("physics.particles", 5, 14, 0), Ok(4));

        let built = builder.build().unwrap();
        let particles = |kernel, queue, flags| TopicSubscription::new(0xC36D_927F, kernel, queue, flags);
        let wildcard = TopicSubscription::new(0x1419_4ACA, 2, 11, WILD);
        let expected =
            [wildcard, particles(3, 12, HIGH), particles(4, 13, HIGH), particles(1, 10, 0), particles(5, 14, 0)];
        assert_eq!(built.subscriptions(), expected);
        assert_eq!(built.subscribers("physics.particles"), &expected[1..]);
        assert_eq!(built.subscribers("physics.fluid"), []);
        let registry = built.registry();
        assert!(registry.validate());
        assert_eq!((registry.subscription_count, registry.hash_table_capacity), (5, 16));
    }

    async fn a_builder_refuses_and_adds_nothing(device: Device) {
        let mut builder = TopicRegistryBuilder::new(&Bridge::new(device).unwrap());
        assert_eq!(builder.subscribe("", 0, 0, 0), Err(TopicError::EmptyName));
        assert_eq!(builder.subscribe("a", 0, 0, 4), Err(TopicError::ReservedFlags(4)));
        assert_eq!(builder.subscribe("a", 0, 0, WILD), Err(TopicError::NotAWildcard("a".into())));
        for name in ["a*", "*.a", "a.*.b", "**", "a.*.*"] {
            assert_eq!(builder.subscribe(name, 0, 0, 0), Err(TopicError::MisplacedWildcard(name.into())));
        }
        let unequal = builder.subscribe_multiple("a", &[1, 2], &[1], 0);
        assert!(matches!(unequal, Err(TopicError::UnequalLengths { kernel_ids: 2, queue_indices: 1, .. })));

        let many = vec![0; 65_534];
        assert_eq!(builder.subscribe_multiple("a", &many, &many, 0), Ok(65_534));
        assert_eq!(builder.subscribe_multiple("b", &[1, 2], &[1, 2], 0), Err(TopicError::TooManySubscriptions));
        assert_eq!(builder.subscribe("*", 0, 0, 0), Ok(65_534));
        assert_eq!(builder.subscribe("b", 0, 0, 0), Err(TopicError::TooManySubscriptions));
        assert_eq!(builder.build().unwrap().registry().subscription_count, 65_535);
    }

    async fn messages_go_through_a_registry_built_by_hand(device: Device) {
        let runtime = start(device).await;
        let mut stream = runtime.host_subscriber::<u64, u64, ()>(QueueOptions::new()).unwrap();
        let to_host = runtime.add_route(&Subscriber::host(&stream)).unwrap();
        let keyed = runtime.add_route(&Subscriber::<_, _>::keyed(Counter::ADD)).unwrap();
        let fixed = runtime.add_route(&Subscriber::<_, u64>::grain(Counter::ADD, 99)).unwrap();

        assert_eq!((fnv1a("costarring"), fnv1a("zero.nsnyalff")), (fnv1a("liquid"), 0));
        let (mut builder, kernel) = (TopicRegistryBuilder::new(runtime.bridge()), kernel_id("add").unwrap());
        builder.subscribe_multiple("costarring", &[kernel; 2], &[keyed, to_host], 0).unwrap();
        builder.subscribe("liquid", kernel, fixed, 0).unwrap();
        builder.subscribe("zero.nsnyalff", kernel, keyed, 0).unwrap();
        runtime.install(builder.build().unwrap()).await.unwrap();

        let sender = runtime.sender();
        let publish = |name, key, amount| sender.publish(&Topic::<u64, u64>::new(name), key, amount);
        assert_eq!(publish("costarring", 1, 10).await.unwrap(), 2);
        assert_eq!(publish("liquid", 1, 200).await.unwrap(), 1);
        assert_eq!(publish("zero.nsnyalff", 2, 3000).await.unwrap(), 1);
        assert_eq!(publish("nobody", 1, 1).await.unwrap(), 0);
        let delivery = stream.next().await.unwrap();
        assert_eq!((&*delivery.topic, delivery.key, delivery.message), ("costarring", 1, 10));
        for (key, total) in [(1, 10), (99, 200), (2, 3000)] {
            assert_eq!(state(&runtime, key).await, counted([total]));
        }

        builder.subscribe("liquid", kernel, 500, 0).unwrap();
        assert_eq!(runtime.install(builder.build().unwrap()).await, Err(TopicError::NoSuchRoute(500)));
        assert_eq!(publish("liquid", 1, 1).await.unwrap(), 1);
    }
}
