//! A grain's own subscriptions when its type gets a new name or key, or is retired.

use std::marker::PhantomData;

use warpgrain::store::MemoryStore;
use warpgrain::{
    Context, Device, DeviceData, IntoKey, Key, ResidentOptions, Silo, SiloBuilder, Subscriber,
    Topic, Turn, grain, resident,
};

use super::builder;
use crate::host::check;
use crate::storage::identity::refused;

const NEWS: Topic<u64> = Topic::new("news");

/// Volatile host types, so that subscriptions are all that the store has of them.
macro_rules! host_types {
    ($($name:ident)*) => {$(
        struct $name<K>(u64, PhantomData<K>);

        impl<K> Default for $name<K> {
            fn default() -> Self {
                Self(0, PhantomData)
            }
        }

        #[grain(key = K)]
        impl<K: Key> $name<K> {
            fn follow(&self, cx: &Context<Self>) {
                cx.subscribe(NEWS, Self::HEAR).unwrap();
            }

            fn hear(&mut self, news: u64) -> u64 {
                self.0 += news;
                self.0
            }
        }
    )*};
}
host_types!(Fan Follower);

macro_rules! resident_types {
    ($($name:ident($key:ty))*) => {$(
        #[derive(DeviceData, Default)]
        struct $name(u64);

        #[resident(key = $key)]
        impl $name {
            fn follow(&self, turn: &mut Turn<'_, $key>) {
                turn.subscribe(NEWS, Self::HEAR);
            }

            fn hear(&mut self, news: u64) -> u64 {
                self.0 += news;
                self.0
            }
        }
    )*};
}
resident_types!(Narrow(u32) Wide(u64));

fn on(store: &MemoryStore) -> SiloBuilder {
    builder(Device::Cpu).store(store.clone())
}

async fn with_fans() -> MemoryStore {
    let store = MemoryStore::new();
    let silo = on(&store).grain::<Fan<u32>>().start().await.unwrap();
    for key in [1, 2] {
        silo.grain::<Fan<u32>>(key).follow().await.unwrap();
    }
    silo.shutdown().await.unwrap();
    store
}

async fn publish(silo: &Silo) -> usize {
    let count = silo.topic(NEWS).publish(5).await.unwrap();
    silo.settle().await.unwrap();
    count
}

#[test]
fn they_go_to_a_new_name() {
    check(async || {
        let store = with_fans().await;
        let renamed = || on(&store).grain::<Follower<u32>>();
        refused(renamed().start().await, &["`Fan`", "renamed"]);
        let silo = renamed().renamed("Fan", "Follower").start().await.unwrap();
        assert_eq!(publish(&silo).await, 2);
        assert_eq!(silo.grain::<Follower<u32>>(2).hear(0).await.unwrap(), 5);
    });
}

#[test]
fn a_host_grains_get_its_new_key() {
    check(async || {
        let store = with_fans().await;
        let named = || on(&store).grain::<Fan<String>>();
        refused(named().start().await, &["`Fan`", "rekeyed"]);
        let merged = named().rekeyed::<Fan<String>, u32>(|_| "all".to_owned());
        refused(merged.start().await, &["give the same"]);
        let rekeyed = named().rekeyed::<Fan<String>, u32>(|old| format!("fan {old}"));
        let silo = rekeyed.start().await.unwrap();
        assert_eq!(publish(&silo).await, 2);
        assert_eq!(silo.grain::<Fan<String>>("fan 2").hear(0).await.unwrap(), 5);
    });
}

#[test]
fn a_resident_grains_get_its_new_key() {
    check(async || {
        for is_stored in [true, false] {
            let (narrow, wide) = match is_stored {
                true => (ResidentOptions::<Narrow>::durable(), ResidentOptions::<Wide>::durable()),
                false => (ResidentOptions::volatile(), ResidentOptions::volatile()),
            };
            let store = MemoryStore::new();
            let silo = on(&store).resident_with(narrow).start().await.unwrap();
            silo.grain::<Narrow>(7).follow().await.unwrap();
            silo.shutdown().await.unwrap();

            let wide = wide.rekeyed(|old: u32| u64::from(old) << 32);
            let silo = on(&store).resident_with(wide).renamed("Narrow", "Wide");
            let silo = silo.start().await.unwrap();
            assert_eq!(publish(&silo).await, 1);
            assert_eq!(silo.grain::<Wide>(7 << 32).hear(0).await.unwrap(), 5);
        }
    });
}

#[test]
fn they_rest_while_the_type_is_retired() {
    check(async || {
        let store = with_fans().await;
        for silo in [on(&store).retired("Fan"), on(&store)] {
            let silo = silo.start().await.unwrap();
            assert_eq!(publish(&silo).await, 0);
            silo.shutdown().await.unwrap();
        }
        assert_eq!(publish(&on(&store).grain::<Fan<u32>>().start().await.unwrap()).await, 2);
    });
}

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Seat(u32);

impl IntoKey<u64> for Seat {
    fn into_key(self) -> u64 {
        u64::from(self.0) + 100
    }
}

#[test]
fn a_subscriber_that_the_store_cannot_remember_is_taken_only_on_the_builder() {
    check(async || {
        const CALLS: Topic<u64, Seat> = Topic::new("calls");
        let keyed = || Subscriber::keyed(Fan::<u64>::HEAR);
        let stored = || on(&MemoryStore::new()).grain::<Fan<u64>>();
        let silo = stored().start().await.unwrap();
        let error = silo.subscribe(&CALLS, keyed()).await.unwrap_err().to_string();
        assert!(error.contains("on the builder"), "{error}");

        let storeless = builder(Device::Cpu).grain::<Fan<u64>>().start().await.unwrap();
        storeless.subscribe(&CALLS, keyed()).await.unwrap();
        for silo in [storeless, stored().subscribe(&CALLS, keyed()).start().await.unwrap()] {
            silo.topic(CALLS).publish(Seat(1), 5).await.unwrap();
            silo.settle().await.unwrap();
            assert_eq!(silo.grain::<Fan<u64>>(101).hear(0).await.unwrap(), 5);
        }
    });
}
