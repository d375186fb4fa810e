//! The GPU fails between a step and its commit. That ends the GPU for the whole process, so the
//! test has a process of its own.

use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use warpgrain::{Device, DeviceData, Health, Topic, Turn, device, resident};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::rig::*;
use crate::storage::gated::Gated;

const NEWS: Topic<u64> = Topic::new("news");

#[derive(Default, DeviceData)]
struct Mint(u64);

#[resident]
impl Mint {
    fn strike(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.publish(NEWS, 1);
        turn.send(Gossip::HEAR, 0, 1);
    }
}

/// Nothing on the CPU.
#[device(unsafe(cuda = "assert(amps <= 16);"))]
fn carry(amps: u32) {
    _ = amps;
}

/// A volatile grain, through which the step could get out.
#[derive(Default, DeviceData)]
struct Gossip(u64);

#[resident]
impl Gossip {
    fn hear(&mut self, coins: u64) {
        self.0 += coins;
    }

    fn tell(&self) -> u64 {
        self.0
    }

    fn draw(&self, amps: u32) {
        carry(amps);
    }
}

async fn lose_the_device() {
    let store = Gated::default();
    let silo = builder(Device::Cuda).store(store.clone()).resident_with::<Mint>(durable());
    let silo = silo.resident_with::<Gossip>(volatile()).start().await.unwrap();
    silo.load([(0, Mint(0))]).await.unwrap();
    silo.grain::<Gossip>(1).draw(16).await.unwrap();
    let mut news = silo.stream(&NEWS).await.unwrap();
    store.shut();
    let stepper = silo.clone();
    let step = tokio::spawn(async move { stepper.step(Mint::STRIKE).await });
    store.reached().await;

    // Some callers wait for their replies, and others look only once the GPU has failed.
    let tell = |_| silo.grain::<Gossip>(0).tell();
    let waiting = JoinSet::from_iter((0..16).map(tell));
    let late = Vec::from_iter((0..16).map(tell));
    // Time for their turns to run.
    tokio::time::sleep(Duration::from_millis(500)).await;
    silo.clone().grain::<Gossip>(1).draw(17).await.unwrap_err();
    assert_ne!(silo.health(), Health::Healthy);

    let replies = [waiting.join_all().await, join_all(late).await].concat();
    let shown = replies.into_iter().flatten().filter(|&coins| coins > 0).count();
    assert_eq!(shown, 0, "replies that show the step");
    assert!(news.next().now_or_never().flatten().is_none(), "a publish shows the step");
    step.abort();
}

mod no_reply_shows_the_step {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        within(120, || async {
            match given_directory() {
                Some(_) => lose_the_device().await,
                None => pass_again(tempfile::tempdir().unwrap().path(), ""),
            }
        });
    }
}
