//! `transfer`: a large array from ordinary or pinned memory to a buffer, and back.

use std::time::Instant;

use anyhow::{Context, ensure};
use cudarc::driver::{DevicePtrMut, result};
use warpgrain::{ComputeBuffer, PinnedBuffer};

use crate::harness::{Row, Setup};

pub async fn run(setup: &Setup) -> anyhow::Result<Vec<Row>> {
    let len = setup.size(if setup.on_gpu() { 1 << 27 } else { 1 << 25 }, 1 << 12);
    let from: Vec<u64> = (0..len as u64).collect();
    let mut back = vec![u64::MAX; len];
    let buffer = ComputeBuffer::zeroed(&setup.bridge, len).await?;

    let bytes = size_of_val(&from[..]);
    let up = rate(setup, bytes, async || Ok(buffer.write(&from).await?)).await?;
    let down = rate(setup, bytes, async || Ok(buffer.read_into(&mut back).await?)).await?;
    ensure!(back == from, "the array came back changed");

    // Other numbers than the buffer holds, so that a transfer that does nothing is caught.
    let mut host = PinnedBuffer::<u64>::zeroed(&setup.bridge, len).await?;
    host.elements_mut().await?.iter_mut().zip(&from).for_each(|(to, from)| *to = !from);
    let pinned_up = rate(setup, bytes, async || Ok(host.upload_to(&buffer).await?)).await?;
    host.elements_mut().await?.fill(0);
    let pinned_down = rate(setup, bytes, async || Ok(host.download_from(&buffer).await?)).await?;
    let is_same = host.elements().await?.iter().zip(&from).all(|(back, from)| *back == !from);
    ensure!(is_same, "the pinned array came back changed");

    let ([bare_up, bare_down], name) = if setup.on_gpu() {
        (pinned(setup, bytes).await?, "one copy of pinned memory")
    } else {
        let copy = async || {
            std::hint::black_box(&mut back).copy_from_slice(&from);
            Ok(())
        };
        ([rate(setup, bytes, copy).await?; 2], "a copy on one thread")
    };
    Ok(vec![
        Row::new("upload", up, "GB/s", bare_up, name),
        Row::new("download", down, "GB/s", bare_down, name),
        Row::new("upload-pinned", pinned_up, "GB/s", bare_up, name),
        Row::new("download-pinned", pinned_down, "GB/s", bare_down, name),
    ])
}

/// The link's own rates, up and down.
async fn pinned(setup: &Setup, bytes: usize) -> anyhow::Result<[f64; 2]> {
    let stream = setup.bridge.context().context("the device is no GPU")?.new_stream()?;
    let mut device = stream.alloc_zeros::<u8>(bytes)?;
    let (address, _use) = device.device_ptr_mut(&stream);
    // SAFETY: the bytes are written before they are read. Both ends of each copy have `bytes` bytes,
    // each copy ends before the next use, and the memory is freed after the last.
    unsafe {
        let start = result::malloc_host(bytes, 0)?;
        start.cast::<u8>().write_bytes(1, bytes);
        let host = std::slice::from_raw_parts_mut(start.cast::<u8>(), bytes);
        let up = rate(setup, bytes, async || {
            result::memcpy_htod_async(address, host, stream.cu_stream())?;
            Ok(stream.synchronize()?)
        });
        let up = up.await?;
        let down = rate(setup, bytes, async || {
            result::memcpy_dtoh_async(host, address, stream.cu_stream())?;
            Ok(stream.synchronize()?)
        });
        let down = down.await?;
        result::free_host(start)?;
        Ok([up, down])
    }
}

/// In GB/s.
async fn rate(
    setup: &Setup,
    bytes: usize,
    mut transfer: impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    let timed = async || {
        let start = Instant::now();
        transfer().await?;
        Ok(bytes as f64 / start.elapsed().as_secs_f64() / 1e9)
    };
    setup.median(timed).await
}
