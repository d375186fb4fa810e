//! Launched kernels and resident grains on one device: neither side starves the other.

use std::time::Duration;

use futures::future::join_all;
use warpgrain::{ComputeBuffer, ComputeKernel, Device, kernel};
use warpgrain_tests::on_emulator;

use super::load::Load;

#[kernel]
fn churn(index: usize, rounds: u32, cell: &mut (u32, u32)) {
    let mut value = index as u32;
    for _ in 0..rounds {
        value = value.wrapping_mul(value).wrapping_add(1);
    }
    *cell = (cell.0 + 1, value);
}

warpgrain_tests::on_both_devices! {
    async fn launches_that_fill_the_device_and_resident_calls_both_go_on(device: Device) {
        let load = Load::start(device).await;
        let bridge = load.silo().bridge();
        let on_gpu = device == Device::Cuda && !on_emulator();
        let (threads, rounds) = if on_gpu { (4_000_000, 2000u32) } else { (500, 100) };
        let kernel = ComputeKernel::new(bridge, churn::KERNEL).await.unwrap();

        // Each of these launches without a pause until both sides have done their share. The time
        // spans many of the resident kernel's stays.
        let launchers = (0..4).map(async |_| {
            let cells = ComputeBuffer::<(u32, u32)>::zeroed(bridge, threads).await.unwrap();
            let (mut kernel, mut launches) = (kernel.clone(), 0);
            kernel.set_argument(0, rounds).unwrap().set_argument(1, &cells).unwrap();
            let residents = async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                load.more_rounds(50).await;
            };
            let mut residents = std::pin::pin!(futures::future::maybe_done(residents));
            while futures::poll!(&mut residents).is_pending() || launches < 20 {
                kernel.launch().await.unwrap();
                launches += 1;
            }
            assert_eq!(cells.slice(threads - 1..).unwrap().read().await.unwrap()[0].0, launches);
        });
        join_all(launchers).await;
        load.stop().await;
    }
}
