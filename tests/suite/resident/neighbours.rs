//! A busy runtime leaves room for other CUDA work in the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::{result, sys};
use warpgrain_bridge::{CudaSource, Device};
use warpgrain_tests::{DEADLINE_SECONDS, within};

use super::grains::*;

#[test]
#[ignore = "needs a GPU"]
fn cuda() {
    within(DEADLINE_SECONDS, || async {
        let (runtime, stop) = (start(Device::Cuda).await, Arc::new(AtomicBool::new(false)));
        let load = tokio::spawn({
            let (sender, stop) = (runtime.sender(), stop.clone());
            async move {
                let (messages, mut rounds): (Vec<_>, _) =
                    ((0..1000).map(|key| (key, 1)).collect(), 0);
                while !stop.load(Ordering::Relaxed) {
                    rounds += 1;
                    let replies = sender.call_many(Counter::ADD, &messages).await;
                    assert_eq!(replies.into_result().unwrap(), [rounds; 1000]);
                }
            }
        });
        while state(&runtime, 0).await.turns == 0 {}

        let context = runtime.bridge().context().unwrap().clone();
        let others = tokio::task::spawn_blocking(move || {
            let (major, minor) = context.compute_capability().unwrap();
            let source = CudaSource::new("extern \"C\" __global__ void nothing() {}");
            let cubin = source.compile((10 * major + minor).cast_unsigned()).unwrap();
            context.bind_to_thread().unwrap();
            for _ in 0..10 {
                // SAFETY: the memory and the module are made, never used, and released once.
                unsafe {
                    result::free_sync(result::malloc_sync(1 << 20).unwrap()).unwrap();
                    let module = result::module::load_data(cubin.as_ptr().cast()).unwrap();
                    result::module::unload(module).unwrap();
                    sys::cuCtxSynchronize().result().unwrap();
                }
            }
        });
        others.await.unwrap();
        assert!(!load.is_finished());
        stop.store(true, Ordering::Relaxed);
        load.await.unwrap();
    });
}
