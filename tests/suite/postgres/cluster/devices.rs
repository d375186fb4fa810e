//! One node on a GPU, and one on the CPU device.

use warpgrain::{CallErrorKind, Device, DeviceData, ResidentOptions, Silo, device, resident};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::grains::*;
use super::nodes::*;

/// Nothing on the CPU.
#[device(unsafe(cuda = "assert(amps <= 16);"))]
fn carry(amps: u32) {
    _ = amps;
}

#[derive(DeviceData, Default)]
struct Fuse(u64);

#[resident]
impl Fuse {
    fn draw(&mut self, amps: u32) -> u64 {
        carry(amps);
        self.0 += 1;
        self.0
    }
}

/// A node that is placed as its device says.
async fn plain_node(site: &Site, device: Device) -> Silo {
    let cluster = site.bare().await.insecure().listen(any_port());
    let fuses = ResidentOptions::<Fuse>::durable().active_capacity(1024);
    with_grains(builder(device)).resident_with(fuses).cluster(cluster).start().await.unwrap()
}

/// The error is sticky, and ends the GPU for the whole process.
mod resident_grains_are_on_the_gpu_until_it_fails {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL, and a GPU or the emulator: see tests/run"]
    fn cuda() {
        within(180, || async {
            let Some(directory) = given_directory() else {
                let directory = tempfile::tempdir().unwrap();
                std::fs::write(directory.path().join("url"), Site::new().0).unwrap();
                return pass_again(directory.path(), "");
            };
            let site = Site(std::fs::read_to_string(directory.join("url")).unwrap());
            let cpu = plain_node(&site, Device::Cpu).await;
            let draws = Vec::from_iter((0..100).map(|key| (key, 16)));
            assert_eq!(cpu.call_many(Fuse::DRAW, &draws).await.into_result().unwrap(), [1; 100]);

            let gpu = plain_node(&site, Device::Cuda).await;
            until(|| (own(&gpu).resident_shards, own(&gpu).host_shards) == (256, 128)).await;
            assert_ne!(own(&gpu).device, own(&cpu).device);
            assert_eq!(cpu.call_many(Fuse::DRAW, &draws).await.into_result().unwrap(), [2; 100]);
            for key in 0..10 {
                assert_eq!(gpu.grain::<Ledger>(key).forward(3).await.unwrap().unwrap(), 3);
            }

            let error = cpu.grain::<Fuse>(1).draw(17).await.unwrap_err();
            assert!(matches!(error.kind(), CallErrorKind::DeviceLost(_)), "{error}");
            until(|| own(&cpu).resident_shards == 256).await;
            assert_eq!(gpu.call_many(Fuse::DRAW, &draws).await.into_result().unwrap(), [3; 100]);
            // Its host grains go on.
            assert_eq!(own(&gpu).host_shards, 128);
            for key in 0..10 {
                assert_eq!(cpu.grain::<Ledger>(key).forward(3).await.unwrap().unwrap(), 6);
            }
        });
    }
}
