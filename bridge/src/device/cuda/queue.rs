//! The streams that operations run on, each leased to one operation at a time.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::fault::FaultWord;
use super::watcher::Watcher;
use super::{Event, ForeignMemory, Gpu, PinnedMemory, Stream};
use crate::compute::ComputeError;
use crate::device::{Claims, DeviceError};

/// Enough to overlap an upload, two kernels and a download. A GPU has eight hardware queues by
/// default, and a stream that shared one with the resident kernel would wait behind its launches.
const QUEUES: usize = 4;

/// A GPU's queues, made when first needed.
pub(super) struct Queues {
    pub gpu: Arc<Gpu>,
    pub watcher: Watcher,
    idle: Arc<Mutex<Vec<Queue>>>,
    permits: Arc<Semaphore>,
}

/// A stream, with the host memory that work on it needs.
pub(super) struct Queue {
    pub stream: Arc<Stream>,
    /// Pinned memory for transfers, kept from one to the next.
    pub staging: Vec<Slot>,
    /// Where a kernel from Rust reports a fault.
    pub fault: FaultWord,
    /// Orders the stream against those of other code.
    fence: Event,
}

/// Room for one chunk of a transfer.
pub(super) struct Slot {
    pub memory: PinnedMemory,
    /// Passed once the GPU is done with the memory.
    pub copied: Arc<Event>,
}

/// One operation's use of a queue. If it is dropped early, the watcher keeps the queue and all
/// that the operation holds until the GPU is done.
pub(super) struct Lease<'a> {
    queues: &'a Queues,
    held: Option<Held>,
    busy: bool,
}

struct Held {
    claims: Claims,
    code: Option<Arc<dyn Any + Send + Sync>>,
    queue: Option<Queue>,
    idle: Arc<Mutex<Vec<Queue>>>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Queues {
    pub(super) fn new(gpu: Arc<Gpu>) -> Result<Self, DeviceError> {
        let permits = Arc::new(Semaphore::new(QUEUES));
        Ok(Self { gpu, watcher: Watcher::start()?, idle: Arc::default(), permits })
    }

    /// Waits for a queue, in turn.
    pub(super) async fn lease(&self, claims: Claims) -> Result<Lease<'_>, DeviceError> {
        let _permit = self.permits.clone().acquire_owned().await.ok();
        let idle = self.idle.lock().pop();
        let queue = Some(idle.map_or_else(|| Queue::new(&self.gpu), Ok)?);
        let held = Held { claims, code: None, queue, idle: self.idle.clone(), _permit };
        Ok(Lease { queues: self, held: Some(held), busy: false })
    }
}

impl Queue {
    fn new(gpu: &Arc<Gpu>) -> Result<Self, DeviceError> {
        let stream = Stream::new(gpu)?;
        Ok(Self {
            staging: Vec::new(),
            fault: FaultWord::new(gpu, &stream)?,
            fence: Event::new(gpu)?,
            stream,
        })
    }
}

impl Lease<'_> {
    pub(super) fn queue(&mut self) -> &mut Queue {
        self.held().queue.as_mut().expect("a queue is held until the drop")
    }

    /// Keeps code loaded until the GPU is done.
    pub(super) fn keep_loaded(&mut self, code: Arc<dyn Any + Send + Sync>) {
        self.held().code = Some(code);
    }

    /// Queues work on the claimed memory. If other code has lent any of it, the work runs after
    /// what that code's stream holds now, and before what it is given later.
    pub(super) fn submit<R>(
        &mut self,
        work: impl FnOnce(&Queue) -> Result<R, DeviceError>,
    ) -> Result<R, ComputeError> {
        self.busy = true;
        let Held { claims, queue, .. } = self.held();
        let queue = queue.as_ref().expect("a queue is held until the drop");
        let foreign = claims.memories().filter_map(|memory| (memory as &dyn Any).downcast_ref());
        let streams = foreign.map(ForeignMemory::stream).collect::<Result<Vec<_>, _>>()?;

        for stream in &streams {
            queue.fence.record_foreign(stream)?;
            queue.stream.wait_for(&queue.fence)?;
        }
        let outcome = work(queue);
        for stream in &streams {
            queue.fence.record(&queue.stream)?;
            queue.fence.hold_back(stream)?;
        }
        Ok(outcome?)
    }

    /// Waits for all that was submitted.
    pub(super) async fn finish(&mut self) -> Result<(), DeviceError> {
        let stream = self.queue().stream.clone();
        self.queues.watcher.until(move || stream.is_idle()).await?;
        self.busy = false;
        Ok(())
    }

    fn held(&mut self) -> &mut Held {
        self.held.as_mut().expect("a lease holds until its drop")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(held) = self.held.take().filter(|_| self.busy) {
            let is_idle =
                |held: &Held| held.queue.as_ref().map_or(Ok(true), |it| it.stream.is_idle());
            self.queues.watcher.keep(held, is_idle);
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.idle.lock().extend(self.queue.take());
    }
}
