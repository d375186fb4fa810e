//! Dropping things while the device uses them, deadlines, and leaks.

use std::time::Duration;

use futures::poll;
use warpgrain::{Bridge, ComputeBuffer, ComputeError, ComputeKernel, Device, DeviceError};
use warpgrain_tests::{on_emulator, sized};

use super::fixtures::{abandon, adding, saxpy, slow};

/// What the driver says is free, once it has done what is queued.
fn free_on_gpu(bridge: &Bridge) -> usize {
    bridge.context().map_or(0, |context| {
        context.synchronize().unwrap();
        context.mem_get_info().unwrap().0
    })
}

super::load::alone_and_under_load! {
    async fn a_dropped_launch_keeps_its_memory_and_its_place(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        // Until the memory is seen to be kept, which a kernel that has ended does not show.
        loop {
            let kept = ComputeBuffer::from_slice(&bridge, &[7u32; 100]).await.unwrap();
            let dropped = ComputeBuffer::<u32>::zeroed(&bridge, 100).await.unwrap();
            for kernel in [slow(&bridge, &kept).await, slow(&bridge, &dropped).await] {
                abandon(&kernel);
            }
            drop(dropped);
            let used = bridge.memory_used();

            // This would be given the dropped buffer's memory, had that been freed.
            let fresh = ComputeBuffer::<u32>::zeroed(&bridge, 100).await.unwrap();
            assert_eq!(kept.read().await.unwrap(), [8; 100]);
            while bridge.memory_used() > 800 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            assert_eq!(fresh.read().await.unwrap(), [0; 100]);
            if used == 800 {
                break;
            }
        }
    }

    async fn every_wait_has_a_deadline(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        // Until the kernel outlasts both waits, which it does not if this thread is held up.
        loop {
            let values = ComputeBuffer::<u32>::zeroed(&bridge, 4).await.unwrap();
            let (kernel, usual) = (slow(&bridge, &values).await, bridge.compute_timeout());
            bridge.set_compute_timeout(Duration::from_millis(1));
            let outcomes = [kernel.launch().await, values.write(&[9; 4]).await];
            bridge.set_compute_timeout(usual);
            for late in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
                assert!(matches!(late, ComputeError::Device(DeviceError::TimedOut(_))), "{late:?}");
            }
            if outcomes.iter().all(Result::is_err) && values.read().await.unwrap() == [1; 4] {
                break;
            }
        }
    }

    async fn dropped_transfers_leave_the_buffer_usable(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let values = vec![3u64; 3 << 20];
        let buffer = ComputeBuffer::zeroed(&bridge, values.len()).await.unwrap();
        for _ in 0..3 {
            assert!(poll!(Box::pin(buffer.write(&values))).is_pending());
            assert!(poll!(Box::pin(buffer.read())).is_pending());
        }
        buffer.write(&values).await.unwrap();
        assert!(buffer.read().await.unwrap() == values);
    }
}

warpgrain_tests::on_both_devices! {
    async fn cycles_leave_memory_level(device: Device) within 200 {
        let bridge = Bridge::new(device).unwrap();
        let kernel = adding(&bridge, 1).await;
        let on_gpu = device == Device::Cuda && !on_emulator();
        let cycles = if on_gpu { 100_000 } else { sized(2_000, 100_000) };
        let mut level = 0;
        for cycle in 0..cycles {
            // A leak of one such buffer in a hundred would show in the driver's count.
            let a = ComputeBuffer::<u32>::zeroed(&bridge, 16_384 + cycle % 1000).await.unwrap();
            let sum = ComputeBuffer::<u32>::zeroed(&bridge, 8).await.unwrap();
            let mut kernel = kernel.clone();
            let launch = kernel.set_argument(0, &a).unwrap().set_argument(2, &sum).unwrap().launch();
            launch.await.unwrap();
            if cycle % (cycles / 20) == 0 {
                assert_eq!(sum.read().await.unwrap(), [1; 8]);
                drop(ComputeKernel::new(&bridge, saxpy()).await.unwrap());
            }
            if cycle == cycles / 10 {
                level = free_on_gpu(&bridge);
            }
        }
        assert_eq!(bridge.memory_used(), 0);
        let lost = level.saturating_sub(free_on_gpu(&bridge));
        assert!(lost <= 32 << 20, "{lost} bytes of the GPU are gone");
    }
}
