//! Several runtimes on one device, which come and go.

use futures::future::join_all;
use warpgrain_bridge::Device;
use warpgrain_bridge::resident::{Limits, Runtime};
use warpgrain_tests::on_both_devices;

use super::grains::*;

/// Makes bulk calls, sends between grains and single calls, and checks them.
async fn work(runtime: &Runtime, rounds: u64) {
    let sender = runtime.sender();
    let before = state(runtime, 0).await.total;
    let adds: Vec<_> = (0..100).map(|key| (key, 1)).collect();
    for total in before + 1..=before + rounds {
        assert_eq!(
            sender.call_many(Counter::ADD, &adds).await.into_result().unwrap(),
            [total; 100]
        );
        sender.call(Counter::DIVIDE, 200, 1).await.unwrap();
        runtime.settle().await.unwrap();
        assert_eq!(state(runtime, 201).await.total, total);
    }
}

on_both_devices! {
    /// Five are more than a GPU has multiprocessors for.
    async fn each_is_served_as_their_number_changes(device: Device) within 200 {
        let mut limits = Limits::default();
        limits.queue_bytes = Some(1 << 20);
        let mut runtimes = Vec::new();
        for _ in 0..5 {
            let builder = Runtime::builder().grain_with_capacity::<Counter>(1000);
            runtimes.push(start_with(device, builder.limits(limits.clone())).await);
        }
        for busy in [1, 2, 5, 3] {
            join_all((1..).zip(&runtimes[..busy]).map(|(rank, it)| work(it, 2 * rank))).await;
        }
    }
}
