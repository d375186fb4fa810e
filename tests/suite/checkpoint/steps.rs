//! Nothing that a durable grain sends in a step is heard of before the step is stored.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio::time::timeout;
use warpgrain::testing::StoreFault;
use warpgrain::{CallErrorKind, Deliveries, Device, DeviceData, QueueOptions, Silo, Topic, Turn};
use warpgrain::{Health, resident};
use warpgrain_tests::on_both_devices;

use super::grains::{builder, durable, until, volatile};
use crate::storage::gated::Gated;

const NEWS: Topic<u64> = Topic::new("news");
const MINTS: u64 = 6;

#[derive(DeviceData, Default)]
struct Mint(u64);

#[resident]
impl Mint {
    fn strike(&mut self, _step: u64, turn: &mut Turn) {
        self.0 += 1;
        turn.publish(NEWS, turn.key());
        turn.send(Gossip::HEAR, 0, 1);
    }
}

/// A volatile grain, through which a step could get out.
#[derive(DeviceData, Default)]
struct Gossip(u64);

#[resident]
impl Gossip {
    fn hear(&mut self, coins: u64) {
        self.0 += coins;
    }

    fn tell(&self, turn: &mut Turn) -> u64 {
        turn.publish(NEWS, 100 + self.0);
        self.0
    }
}

async fn start(device: Device) -> (Silo, Gated, Deliveries<u64>) {
    let store = Gated::default();
    let silo = builder(device).step_bytes(1 << 20).store(store.clone());
    let silo = silo.stall_timeout(Duration::MAX).resident_with::<Mint>(durable());
    let silo = silo.resident_with::<Gossip>(volatile()).start().await.unwrap();
    silo.load((0..MINTS).map(|key| (key, Mint(0)))).await.unwrap();
    // Less room than one step needs.
    let news = silo.stream_with(&NEWS, QueueOptions::new().capacity(2)).await.unwrap();
    (silo, store, news)
}

async fn read(news: &mut Deliveries<u64>, count: u64) -> Vec<u64> {
    news.take(count as usize).map(|delivery| delivery.message).collect().await
}

on_both_devices! {
    async fn letters_replies_and_reads_wait_for_the_commit(device: Device) {
        let (silo, store, mut news) = start(device).await;
        store.shut();
        let step = tokio::spawn({
            let silo = silo.clone();
            async move { silo.step(Mint::STRIKE).await }
        });
        store.reached().await;
        let mut told = silo.grain::<Gossip>(0).tell();
        let mut peeked = Box::pin(silo.peek::<Gossip>(0));
        let any = async {
            tokio::select! {
                _ = &mut told => "a reply",
                _ = &mut peeked => "a read",
                _ = news.next() => "a publish",
            }
        };
        assert_eq!(timeout(Duration::from_millis(300), any).await.ok(), None);

        store.open();
        let mut heard = read(&mut news, MINTS + 1).await;
        heard.retain(|&message| message != 100 + MINTS);
        assert_eq!(heard, Vec::from_iter(0..MINTS));
        step.await.unwrap().unwrap();
        assert_eq!((told.await.unwrap(), peeked.await.unwrap().unwrap().0), (MINTS, MINTS));

        // Afterwards a volatile grain waits for no store.
        silo.save().await.unwrap();
        store.shut();
        silo.grain::<Gossip>(0).tell().await.unwrap();
        assert_eq!(read(&mut news, 1).await, [100 + MINTS]);
        store.open();
    }

    async fn a_step_whose_commit_fails_is_heard_of_once_it_is_stored(device: Device) {
        let (silo, store, mut news) = start(device).await;
        store.inner.fail_all(StoreFault::RefuseCommit);
        let error = silo.step(Mint::STRIKE).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::MaybeStored(_)), "{error}");
        assert!(news.next().now_or_never().is_none());

        store.inner.heal();
        assert_eq!(read(&mut news, MINTS).await, Vec::from_iter(0..MINTS));
        until(|| silo.health() == Health::Healthy).await;
        silo.settle().await.unwrap();
    }
}
