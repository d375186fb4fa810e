//! The `savina` sample, against known answers.

use warpgrain::{Bridge, Device};
use warpgrain_samples::savina::{self, Args};
use warpgrain_tests::{on_emulator, sized};

async fn result(device: Device, args: Args) -> u64 {
    let mut out = Vec::new();
    savina::run(args, Bridge::new(device).unwrap(), &mut out).await.unwrap();
    String::from_utf8(out).unwrap().trim_end().parse().unwrap()
}

warpgrain_tests::on_both_devices! {
    async fn counting(device: Device) {
        for n in [0, 1000, if on_emulator() { 3001 } else { sized(100_001, 10_000_000) }] {
            assert_eq!(result(device, Args::Counting { n }).await, n);
        }
    }

    async fn ring(device: Device) {
        let long = if on_emulator() { 237 } else { sized(10_037, 100_037) };
        for (actors, hops) in [(1, 5), (3, 0), (100, long)] {
            assert_eq!(result(device, Args::Ring { actors, hops }).await, hops % actors);
        }
    }

    async fn nqueens(device: Device) {
        for (n, solutions) in [(1, 1), (3, 0), (4, 2), (5, 10), sized((10, 724), (12, 14_200))] {
            assert_eq!(result(device, Args::Nqueens { n }).await, solutions, "{n} queens");
        }
    }
}
