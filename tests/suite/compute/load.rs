//! Runs tests while resident grains are under load on the same device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::task::JoinHandle;
use warpgrain::{Device, DeviceData, Silo, resident};
use warpgrain_tests::on_emulator;

/// As `on_both_devices!`, and each test once more, in `under_load`, beside a [`Load`].
macro_rules! alone_and_under_load {
    ($(async fn $name:ident($device:ident: $type:ty) $body:block)*) => {
        warpgrain_tests::on_both_devices! { $(async fn $name($device: $type) $body)* }

        mod under_load {
            warpgrain_tests::on_both_devices! {$(
                async fn $name(device) {
                    let load = crate::compute::load::Load::start(device).await;
                    super::$name(device).await;
                    load.stop().await;
                }
            )*}
        }
    };
}
pub(super) use alone_and_under_load;

#[derive(DeviceData, Default)]
struct Counter {
    count: u64,
}

#[resident]
impl Counter {
    fn add(&mut self, amount: u64) -> u64 {
        self.count += amount;
        self.count
    }
}

/// Bulk calls to resident grains, without a pause, each reply checked.
pub struct Load {
    silo: Silo,
    progress: Arc<Progress>,
    senders: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    rounds: AtomicU64,
    stopping: AtomicBool,
}

impl Load {
    /// Returns once calls are being answered.
    pub async fn start(device: Device) -> Self {
        let silo = Silo::builder().device(device).resident::<Counter>().start().await.unwrap();
        let on_gpu = device == Device::Cuda && !on_emulator();
        let (senders, grains) = if on_gpu { (4, 10_000) } else { (1, 50) };
        let progress = Arc::<Progress>::default();
        let senders = (0..senders).map(|sender| {
            let (silo, progress) = (silo.clone(), progress.clone());
            let calls: Vec<(u64, u64)> =
                (0..grains).map(|key| (sender * grains + key, 1)).collect();
            tokio::spawn(async move {
                for round in (1..).take_while(|_| !progress.stopping.load(Relaxed)) {
                    let counts = silo.call_many(Counter::ADD, &calls).await.into_result().unwrap();
                    assert!(counts == vec![round; calls.len()]);
                    progress.rounds.fetch_add(1, Relaxed);
                    tokio::task::yield_now().await;
                }
            })
        });
        let load = Self { senders: senders.collect(), silo, progress };
        load.more_rounds(1).await;
        load
    }

    pub fn silo(&self) -> &Silo {
        &self.silo
    }

    /// Waits until this many more bulk calls have been answered.
    pub async fn more_rounds(&self, rounds: u64) {
        let goal = self.progress.rounds.load(Relaxed) + rounds;
        while self.progress.rounds.load(Relaxed) < goal {
            assert!(!self.senders.iter().any(JoinHandle::is_finished), "a resident call failed");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub async fn stop(self) {
        self.progress.stopping.store(true, Relaxed);
        futures::future::try_join_all(self.senders).await.unwrap();
        self.silo.shutdown().await.unwrap();
    }
}
