//! What the dashboard and the metrics show when a GPU is lost. That ends the GPU for the whole
//! process, so each test has a process of its own.

use std::path::Path;

use warpgrain::device;
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::metrics::sum;
use super::*;

/// Nothing on the CPU.
#[device(unsafe(cuda = "assert(amps <= 16);"))]
fn carry(amps: u32) {
    _ = amps;
}

#[derive(DeviceData, Default)]
struct Breaker(u32);

#[resident]
impl Breaker {
    fn draw(&mut self, amps: u32) {
        carry(amps);
    }
}

/// Loses a GPU with 20 grains on it, and waits until nothing of it is shown as current.
async fn lose_gpu(silo: SiloBuilder, status: &str) -> (Silo, Value) {
    let silo = silo.resident::<Breaker>().start().await.unwrap();
    let draws: Vec<_> = (0..20).map(|key| (key, 1)).collect();
    silo.call_many(Breaker::DRAW, &draws).await.into_result().unwrap();
    let device = snapshot_once(&silo, |it| it["grains"][1]["active"] == 20).await["device"].take();
    assert_eq!(device["kind"], "cuda");
    let [used, total] = [0, 1].map(|at| device["memory"][at].as_u64().unwrap());
    assert!(0 < used && used < total, "{device}");

    silo.grain::<Breaker>(1).draw(17).await.unwrap_err();
    let has_followed = |it: &Value| {
        it["health"]["status"] == status
            && it["grains"][1]["active"] == 0
            && it["device"]["memory"].is_null()
            && it["device"]["lost"] == silo.bridge().name()
    };
    let shown = snapshot_once(&silo, has_followed).await;
    body_once(&silo, "/metrics", |text| sum(text, "memory_bytes", "gpu_") == 0.0).await;
    (silo, shown)
}

fn alone<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    match given_directory() {
        Some(_) => within(120, test),
        None => pass_again(Path::new("."), ""),
    }
}

mod a_lost_gpu_has_no_grains_and_no_memory {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        alone(|| async {
            let (silo, shown) = lose_gpu(observed(Device::Cuda), "failed").await;
            assert_eq!(shown["not_ready"], "the device has failed");
            assert_eq!(get(silo.dashboard_address().unwrap(), "/health").await.0, 503);
        });
    }
}

mod after_a_fall_back_the_device_is_the_cpu {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        alone(|| async {
            let (silo, _) = lose_gpu(observed(Device::Cuda).fall_back_to_cpu(), "on_cpu").await;
            silo.grain::<Breaker>(1).draw(17).await.unwrap();
            let shown = snapshot_once(&silo, |it| it["grains"][1]["active"] == 1).await;
            assert_eq!(shown["device"]["kind"], "cpu");
            assert_ne!(shown["device"]["name"], silo.bridge().name());
        });
    }
}
