//! Transfers, slices and the memory budget.

use futures::FutureExt;
use warpgrain::{
    Bridge, ComputeBuffer, ComputeError, Device, DeviceData, DeviceError, PinnedBuffer,
};

#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
struct Odd {
    flag: bool,
    value: u32,
    rest: [u16; 1],
}

super::load::alone_and_under_load! {
    async fn random_operations_match_a_vector(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        let mut model = vec![Odd { flag: false, value: 0, rest: [0] }; 300];
        let buffer = ComputeBuffer::<Odd>::zeroed(&bridge, model.len()).await.unwrap();
        for _ in 0..300 {
            let len = random.usize(..=100);
            let [to, from] = [(); 2].map(|()| random.usize(..=model.len() - len));
            let part = |start| buffer.slice(start..).unwrap().slice(..len).unwrap();
            match random.u8(..3) {
                0 => {
                    let odd = || Odd { flag: random.bool(), value: random.u32(..), rest: [random.u16(..)] };
                    model[to..][..len].fill_with(odd);
                    part(to).write(&model[to..][..len]).await.unwrap();
                }
                1 if to.abs_diff(from) < len => {
                    assert!(matches!(part(to).copy_from(&part(from)).await, Err(ComputeError::Overlap)));
                }
                1 => {
                    model.copy_within(from..from + len, to);
                    part(to).copy_from(&part(from)).await.unwrap();
                }
                _ => assert_eq!(part(to).read().await.unwrap(), model[to..][..len]),
            }
        }
        assert_eq!(buffer.read().await.unwrap(), model);
    }

    async fn a_transfer_of_many_chunks_arrives_whole(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        // More than the staging ring holds, and a multiple of nothing.
        let values: Vec<u64> = (0..6_000_011).collect();
        let buffer = ComputeBuffer::from_slice(&bridge, &values).await.unwrap();
        let copy = ComputeBuffer::zeroed(&bridge, values.len()).await.unwrap();
        copy.copy_from(&buffer).await.unwrap();
        let mut back = vec![0; values.len() - 3];
        copy.slice(3..).unwrap().read_into(&mut back).await.unwrap();
        assert!(back == values[3..]);

        let structs: Vec<_> = (0..800_001).map(|value| Odd { flag: true, value, rest: [7] }).collect();
        let buffer = ComputeBuffer::from_slice(&bridge, &structs).await.unwrap();
        assert!(buffer.read().await.unwrap() == structs);
    }

    async fn pinned_memory_goes_up_and_comes_down(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let buffer = ComputeBuffer::from_slice(&bridge, &[1u32, 2, 3, 4]).await.unwrap();
        let mut pinned = PinnedBuffer::<u32>::zeroed(&bridge, 2).await.unwrap();
        assert_eq!(pinned.elements().await.unwrap(), [0, 0]);
        assert_eq!(bridge.memory_used(), 24);
        pinned.elements_mut().await.unwrap().copy_from_slice(&[20, 30]);
        pinned.upload_to(&buffer.slice(1..3).unwrap()).await.unwrap();
        assert_eq!(buffer.read().await.unwrap(), [1, 20, 30, 4]);
        pinned.download_from(&buffer.slice(2..).unwrap()).await.unwrap();
        assert_eq!(pinned.elements().await.unwrap(), [30, 4]);

        assert!(matches!(pinned.upload_to(&buffer).await, Err(ComputeError::LengthMismatch { .. })));
        assert!(PinnedBuffer::<u64>::zeroed(&bridge, usize::MAX).await.is_err());
        let empty = PinnedBuffer::<u32>::zeroed(&bridge, 0).await.unwrap();
        empty.upload_to(&buffer.slice(..0).unwrap()).await.unwrap();
        assert!(empty.elements().await.unwrap().is_empty());
    }

    async fn pinned_memory_is_not_given_out_during_a_dropped_upload(device: Device) {
        let (bridge, len) = (Bridge::new(device).unwrap(), 16 << 20);
        let buffer = ComputeBuffer::<u8>::zeroed(&bridge, len).await.unwrap();
        let mut pinned = PinnedBuffer::<u8>::zeroed(&bridge, len).await.unwrap();
        pinned.elements_mut().await.unwrap().fill(1);
        let _ = pinned.upload_to(&buffer).now_or_never();
        pinned.elements_mut().await.unwrap()[len - 1] = 2;
        drop(pinned);
        assert_ne!(buffer.slice(len - 1..).unwrap().read().await.unwrap(), [2]);
    }

    async fn a_long_download_lands_at_any_address_and_nowhere_else(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut bytes = vec![0_u8; (8 << 20) + 1001];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let buffer = ComputeBuffer::from_slice(&bridge, &bytes).await.unwrap();
        let mut back = vec![0xAA; bytes.len() + 6];
        buffer.read_into(&mut back[3..][..bytes.len()]).await.unwrap();
        assert!(back == [&[0xAA; 3], &bytes[..], &[0xAA; 3]].concat());
    }

    async fn empty_buffers_work(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let empty = ComputeBuffer::<f64>::from_slice(&bridge, &[]).await.unwrap();
        empty.copy_from(&empty).await.unwrap();
        assert!(empty.is_empty() && empty.slice(..).unwrap().read().await.unwrap().is_empty());
    }

    async fn new_buffers_hold_nothing_of_old_ones(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        for _ in 0..20 {
            let buffer = ComputeBuffer::<u8>::zeroed(&bridge, 1000).await.unwrap();
            assert_eq!(buffer.read().await.unwrap(), [0; 1000]);
            buffer.write(&[0xFF; 1000]).await.unwrap();
        }
    }

    async fn wrong_ranges_lengths_and_bridges_are_refused(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let buffer = ComputeBuffer::from_slice(&bridge, &[1, 2, 3]).await.unwrap();
        for (start, end) in [(0, 4), (4, 4), (2, 1), (1, usize::MAX)] {
            assert!(matches!(buffer.slice(start..end), Err(ComputeError::OutOfRange { len: 3, .. })));
        }
        assert!(buffer.slice(..=usize::MAX).is_err());
        let short = buffer.write(&[9]).await;
        assert!(matches!(short, Err(ComputeError::LengthMismatch { from: 1, to: 3, .. })));
        assert!(matches!(buffer.read_into(&mut [0; 4]).await, Err(ComputeError::LengthMismatch { .. })));
        let other = ComputeBuffer::zeroed(&Bridge::new(Device::Cpu).unwrap(), 3).await.unwrap();
        assert!(matches!(buffer.copy_from(&other).await, Err(ComputeError::OtherDevice)));
        assert_eq!(buffer.read().await.unwrap(), [1, 2, 3]);
    }

    async fn the_budget_refuses_and_recovers(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        bridge.set_memory_budget(1000);
        let part = ComputeBuffer::<u32>::zeroed(&bridge, 200).await.unwrap().slice(..1).unwrap();
        let refused = ComputeBuffer::<u32>::zeroed(&bridge, 51).await;
        assert!(matches!(refused, Err(ComputeError::OverBudget { requested: 204, used: 800, .. })));
        assert!(ComputeBuffer::<u64>::zeroed(&bridge, usize::MAX).await.is_err());
        drop(part);
        assert_eq!(bridge.memory_used(), 0);
        assert_eq!(ComputeBuffer::<u32>::zeroed(&bridge, 250).await.unwrap().len(), 250);
    }

    async fn a_read_never_sees_half_of_a_write(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let buffer = ComputeBuffer::<u32>::zeroed(&bridge, 20_000).await.unwrap();
        let tasks = (0..8).map(|task| {
            let buffer = buffer.clone();
            tokio::spawn(async move {
                for round in 0..20 {
                    buffer.write(&vec![100 * task + round; buffer.len()]).await.unwrap();
                    let seen = buffer.read().await.unwrap();
                    assert!(seen == vec![seen[0]; seen.len()]);
                }
            })
        });
        futures::future::try_join_all(tasks).await.unwrap();
    }
}

warpgrain_tests::on_both_devices! {
    async fn the_bridge_works_on_after_the_device_runs_out(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let is_out = |error| matches!(error, ComputeError::Device(DeviceError::OutOfMemory { .. }));
        let eighth = bridge.memory_budget() / 8 + 1;
        bridge.set_memory_budget(usize::MAX);
        assert!(is_out(ComputeBuffer::<u8>::zeroed(&bridge, 1 << 60).await.unwrap_err()));
        if device == Device::Cuda {
            let mut held = Vec::new();
            let error = loop {
                match ComputeBuffer::<u8>::zeroed(&bridge, eighth).await {
                    Ok(buffer) => held.push(buffer),
                    Err(error) => break error,
                }
            };
            assert!(is_out(error) && !held.is_empty());
            drop(held);
            ComputeBuffer::<u8>::zeroed(&bridge, eighth).await.unwrap();
        }
        assert_eq!(bridge.memory_used(), 0);
        assert_eq!(ComputeBuffer::from_slice(&bridge, &[5]).await.unwrap().read().await.unwrap(), [5]);
    }
}
