//! Compiles and loads kernels, off the async threads.

use std::sync::{Arc, LazyLock};

use futures::channel::oneshot;
use tokio::sync::Semaphore;

use super::KernelSource;
use crate::compute::ComputeError;
use crate::device::{Bridge, Code, DeviceError, cpu};

/// Loads on a thread of its own, since loading waits for the resident kernel. The future holds no
/// bridge, so a bridge may keep it.
pub(crate) fn load(
    bridge: &Bridge,
    source: KernelSource,
) -> impl Future<Output = Result<Arc<dyn Code>, ComputeError>> + use<> {
    static COMPILERS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cpu::threads()));

    let backend = bridge.backend().clone();
    async move {
        let permit = COMPILERS.acquire().await;
        let (name, (done, outcome)) = (source.name().to_owned(), oneshot::channel());
        let work = move || {
            let loaded = backend.load(&source);
            match &loaded {
                Ok(_) => tracing::debug!(kernel = source.name(), device = backend.name(), "loaded"),
                Err(error) => tracing::debug!(kernel = source.name(), %error, "not loaded"),
            }
            drop((permit, done.send(loaded)));
        };
        let thread = std::thread::Builder::new().name("warpgrain-compile".into());
        // NVRTC recurses deeply on long expressions.
        let thread = thread.stack_size(16 << 20);
        thread.spawn(work).map_err(|error| DeviceError::NoThread(error.to_string()))?;
        let panicked = |_| ComputeError::Panicked { name, message: "while it was loaded".into() };
        outcome.await.map_err(panicked)?
    }
}
