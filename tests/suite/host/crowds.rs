//! A reentrant grain with many running turns takes its messages in batches.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use futures::future::try_join_all;
use tokio::sync::Semaphore;
use warpgrain::{Context, Device, Silo, grain};

use super::check;

/// Knows which activation it is.
struct Hall(u64);

#[grain(reentrant)]
impl Hall {
    async fn wait(&self, door: Arc<Semaphore>) -> u64 {
        drop(door.acquire().await);
        self.0
    }

    fn block(&self, until: mpsc::Receiver<()>) {
        _ = until.recv();
    }

    fn leave(&self, panics: bool, cx: &Context<Self>) {
        assert!(!panics, "it was told to");
        cx.deactivate();
    }

    fn activation(&self) -> u64 {
        self.0
    }
}

#[test]
fn messages_behind_its_last_turn_go_to_the_next_activation() {
    check(async || {
        for panics in [false, true] {
            let made = AtomicU64::new(0);
            let silo = Silo::builder().device(Device::Cpu).threads(1);
            let silo = silo.grain_with(move |_: &u64| Hall(made.fetch_add(1, SeqCst)));
            let silo = silo.start().await.unwrap();
            let (hall, door) = (silo.grain::<Hall>(0), Arc::new(Semaphore::new(0)));
            let crowd = Vec::from_iter((0..200).map(|_| hall.wait(door.clone())));
            assert_eq!(hall.activation().await.unwrap(), 0);

            let (unblock, until) = mpsc::channel();
            let (blocked, left) = (hall.block(until), hall.leave(panics));
            let behind = Vec::from_iter((0..100).map(|_| hall.activation()));
            drop(unblock);
            blocked.await.unwrap();
            assert_eq!(left.await.is_err(), panics);
            door.add_permits(200);
            assert_eq!(try_join_all(crowd).await.unwrap(), [0; 200]);
            assert_eq!(try_join_all(behind).await.unwrap(), [1; 100]);
        }
    });
}
