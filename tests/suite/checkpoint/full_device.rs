//! A checkpoint needs no room on the GPU for a copy of its grains.

use warpgrain::store::MemoryStore;
use warpgrain::{ComputeBuffer, Device, DeviceData, Silo, resident};
use warpgrain_tests::{DEADLINE_SECONDS, within};

use super::grains::*;

const PAGES: u64 = 1500;
const WORDS: usize = 512;

#[derive(DeviceData)]
struct Page([u64; WORDS]);

impl Default for Page {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

#[resident]
impl Page {
    fn write(&mut self, value: u64) {
        self.0[0] += value;
        self.0[WORDS - 1] += value;
    }
}

/// Takes the device's free memory, down to less than 64 KiB.
async fn fill_device(silo: &Silo) -> Vec<ComputeBuffer<u8>> {
    let mut buffers = Vec::new();
    for bytes in (16..=34).rev().map(|bits| 1 << bits) {
        while let Ok(buffer) = ComputeBuffer::zeroed(silo.bridge(), bytes).await {
            buffers.push(buffer);
        }
    }
    buffers
}

#[test]
#[ignore = "needs a GPU, or the emulator: see tests/run"]
fn cuda() {
    within(DEADLINE_SECONDS, || async {
        let store = MemoryStore::new();
        let start = |device| {
            let options = checkpointed().capacity(PAGES as usize);
            builder(device).store(store.clone()).resident_with::<Page>(options).start()
        };
        let silo = start(Device::Cuda).await.unwrap();
        let write = async |pages: u64| {
            let writes: Vec<_> = (0..pages).map(|key| (key, key + 1)).collect();
            silo.call_many(Page::WRITE, &writes).await.into_result().unwrap();
            silo.save().await.unwrap();
        };
        let half_a_table = ComputeBuffer::<u8>::zeroed(silo.bridge(), 3 << 20).await.unwrap();
        let _rest = fill_device(&silo).await;
        write(PAGES).await;
        drop(half_a_table);
        write(PAGES).await;
        let _all = fill_device(&silo).await;
        write(100).await;
        assert_eq!(all::<Page>(&silo).await.len() as u64, PAGES);
        silo.shutdown().await.unwrap();

        let stored = all::<Page>(&start(Device::Cpu).await.unwrap()).await;
        let ends = stored.iter().map(|(&key, page)| (key, page.0[0], page.0[WORDS - 1]));
        let sum = |key: u64| (key + 1) * if key < 100 { 3 } else { 2 };
        assert!(ends.eq((0..PAGES).map(|key| (key, sum(key), sum(key)))));
    });
}
