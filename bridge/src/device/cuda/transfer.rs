//! Uploads and downloads, through a ring of pinned slots: the host copies one chunk while the GPU
//! copies the others.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use super::queue::{Lease, Queues, Slot};
use super::{Event, PinnedMemory};
use crate::compute::ComputeError;
use crate::device::{Access, Claims, DeviceError, Drain, Fill, Region, chunks};

/// Enough chunks in flight that the link stays busy while a task is being woken.
const SLOTS: usize = 4;

/// Small transfers share one size of slot, so that it is seldom replaced.
const SMALLEST_SLOT: usize = 64 << 10;

pub(super) async fn upload(
    queues: &Queues,
    to: &Region,
    fill: Fill<'_>,
) -> Result<(), ComputeError> {
    let mut lease = lease(queues, to, Access::Write).await?;
    for (index, chunk) in chunks(to).enumerate() {
        if index > 0 {
            tokio::task::yield_now().await;
        }
        if index >= SLOTS {
            copied(queues, &mut lease, index).await?;
        }
        let (address, bytes) = to.locate(&chunk);
        let slot = &lease.queue().staging[index % SLOTS];
        // SAFETY: the slot has room for any chunk, and the GPU is done with it.
        let staged = unsafe { slice::from_raw_parts_mut(slot.memory.host(), bytes) };
        fill(chunk.start, staged);
        lease.submit(|queue| {
            // SAFETY: the lease holds the region and the slot until the stream is idle.
            unsafe { queue.stream.upload(address, staged) }?;
            queue.staging[index % SLOTS].copied.record(&queue.stream)
        })?;
    }
    Ok(lease.finish().await?)
}

pub(super) async fn download(
    queues: &Queues,
    from: &Region,
    drain: Drain<'_>,
) -> Result<(), ComputeError> {
    let request = |lease: &mut Lease<'_>, (index, chunk): (usize, Range<usize>)| {
        let (address, bytes) = from.locate(&chunk);
        lease.submit(|queue| {
            let slot = &queue.staging[index % SLOTS];
            // SAFETY: the slot has room for any chunk, and has been drained. The lease holds it
            // and the region until the stream is idle.
            unsafe { queue.stream.download(slot.memory.host(), address, bytes) }?;
            slot.copied.record(&queue.stream)
        })
    };
    let mut lease = lease(queues, from, Access::Read).await?;
    let mut ahead = chunks(from).enumerate();
    ahead.by_ref().take(SLOTS).try_for_each(|next| request(&mut lease, next))?;
    for (index, chunk) in chunks(from).enumerate() {
        if index > 0 {
            tokio::task::yield_now().await;
        }
        copied(queues, &mut lease, index).await?;
        let slot = &lease.queue().staging[index % SLOTS];
        // SAFETY: the GPU has written the chunk to the slot, and is done with it.
        let staged = unsafe { slice::from_raw_parts(slot.memory.host(), from.locate(&chunk).1) };
        drain(chunk.start, staged);
        ahead.next().map_or(Ok(()), |next| request(&mut lease, next))?;
    }
    Ok(lease.finish().await?)
}

/// Claims the region, and leases a queue that has the slots for it.
async fn lease<'a>(
    queues: &'a Queues,
    region: &Region,
    access: Access,
) -> Result<Lease<'a>, DeviceError> {
    let mut lease = queues.lease(Claims::take(&mut [(region, access)]).await).await?;
    let staging = &mut lease.queue().staging;
    for (index, chunk) in chunks(region).take(SLOTS).enumerate() {
        // No later chunk is larger than the first that a slot takes.
        let bytes = region.locate(&chunk).1;
        if staging.get(index).is_none_or(|slot| slot.memory.bytes() < bytes) {
            let memory =
                PinnedMemory::new(&queues.gpu, bytes.next_power_of_two().max(SMALLEST_SLOT))?;
            match staging.get_mut(index) {
                Some(slot) => slot.memory = memory,
                None => staging.push(Slot { memory, copied: Arc::new(Event::new(&queues.gpu)?) }),
            }
        }
    }
    Ok(lease)
}

/// Waits until the GPU is done with the slot of this chunk.
async fn copied(queues: &Queues, lease: &mut Lease<'_>, index: usize) -> Result<(), DeviceError> {
    let event = lease.queue().staging[index % SLOTS].copied.clone();
    queues.watcher.until(move || event.is_done()).await
}
