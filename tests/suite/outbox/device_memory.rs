//! A checkpoint needs no second copy of a table in the GPU's memory.

use warpgrain::store::MemoryStore;
use warpgrain::{ComputeBuffer, Device, DeviceData, Health, Silo, resident};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::rig::*;

/// 64 MiB of states.
const PAGES: u64 = 1 << 13;
/// What is left of the GPU's memory, to within one more of these.
const FREE: usize = 16 << 20;

#[derive(DeviceData)]
struct Page([u64; 1024]);

impl Default for Page {
    fn default() -> Self {
        Self([0; 1024])
    }
}

#[resident]
impl Page {
    fn stamp(&mut self, mark: u64) -> u64 {
        std::mem::replace(&mut self.0[1023], mark)
    }
}

async fn stamp_all(silo: &Silo, offset: u64) -> Vec<u64> {
    let stamps = Vec::from_iter((0..PAGES).map(|key| (key, key + offset)));
    silo.call_many(Page::STAMP, &stamps).await.into_result().unwrap()
}

/// Takes all of the GPU's memory but [`FREE`].
async fn fill_the_device(silo: &Silo) -> Vec<ComputeBuffer<u8>> {
    let spare = ComputeBuffer::<u8>::zeroed(silo.bridge(), FREE).await.unwrap();
    let mut ballast = Vec::new();
    for bytes in [1 << 30, FREE] {
        while let Ok(buffer) = ComputeBuffer::zeroed(silo.bridge(), bytes).await {
            ballast.push(buffer);
        }
    }
    drop(spare);
    ballast
}

async fn save_on_a_full_device() {
    let store = MemoryStore::new();
    let start = async |device| {
        let pages = checkpointed::<Page>().device_capacity(PAGES as usize);
        let silo = builder(device).store(store.clone()).resident_with(pages);
        silo.tagged_checkpoints().start().await.unwrap()
    };
    let silo = start(Device::Cuda).await;
    stamp_all(&silo, 1).await;
    let ballast = fill_the_device(&silo).await;
    silo.checkpoint("full").await.unwrap();
    assert_eq!(silo.health(), Health::Healthy);
    drop(ballast);
    silo.shutdown().await.unwrap();
    assert!(stamp_all(&start(Device::Cpu).await, 0).await.into_iter().eq(1..=PAGES));
}

mod a_table_larger_than_the_free_memory_is_stored {
    use super::*;

    /// In a process of its own, since a memory pool may keep what it has once had.
    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        within(180, || async {
            match given_directory() {
                Some(_) => save_on_a_full_device().await,
                None => pass_again(tempfile::tempdir().unwrap().path(), ""),
            }
        });
    }
}
