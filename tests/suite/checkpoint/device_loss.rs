//! A sticky device error, from a real `assert` in a handler. It ends the GPU for the whole process,
//! so each test has a process of its own.

use std::path::Path;

use futures::StreamExt;
use warpgrain::{CallErrorKind, Device, DeviceData, Health, Outcome, Silo, SiloBuilder};
use warpgrain::{CudaSource, Table, Topic, Turn, device, resident};
use warpgrain_bridge::GrainType;
use warpgrain_kernels::runtime::{KernelSource, Program};
use warpgrain_tests::process::{given_directory, open_store, pass_again};
use warpgrain_tests::within;

use super::grains::*;

const FACTOR: Table<u64> = Table::new("factor");
const COUNTS: Topic<u64> = Topic::new("fuse.counts");

/// Nothing on the CPU.
#[device(unsafe(cuda = "assert(amps <= 16);"))]
fn carry(amps: u32) {
    _ = amps;
}

#[derive(DeviceData, Default)]
struct Fuse {
    count: u64,
}

#[resident]
impl Fuse {
    fn draw(&mut self, amps: u32, turn: &mut Turn) {
        carry(amps);
        self.count += 1;
        turn.publish(COUNTS, self.count * turn.table(FACTOR)[0]);
    }
}

fn stored(device: Device, directory: &Path) -> SiloBuilder {
    let silo = builder(device).store(open_store(directory).unwrap());
    silo.resident_with::<Account>(durable()).resident_with::<Holder>(checkpointed())
}

/// Leaves a balance of 5 and 3 tokens in the store, and 40 more tokens on the device alone.
async fn start(silo: SiloBuilder) -> Silo {
    let silo = silo.resident_with::<Fuse>(volatile()).start().await.unwrap();
    silo.set_table(FACTOR, vec![10]).await.unwrap();
    silo.grain::<Holder>(1).take(3).await.unwrap();
    deposit(&silo, 1, 5).await;
    silo.grain::<Holder>(1).take(40).await.unwrap();
    assert_eq!(silo.health(), Health::Healthy);
    silo
}

async fn blow(silo: &Silo) {
    let error = silo.grain::<Fuse>(1).draw(17).await.unwrap_err();
    assert!(matches!(error.kind(), CallErrorKind::DeviceLost(_)), "{error}");
    assert_eq!(error.outcome(), Outcome::MayHaveRun);
    assert_ne!(silo.health(), Health::Healthy);
}

/// Runs `lose` in a second process, and then expects this balance and these tokens in the store.
fn check(lose: impl AsyncFnOnce(&Path) + Send + 'static, balance: u64, tokens: u64) {
    within(120, move || async move {
        if let Some(directory) = given_directory() {
            return lose(&directory).await;
        }
        let directory = tempfile::tempdir().unwrap();
        pass_again(directory.path(), "");
        let silo = stored(Device::Cpu, directory.path()).start().await.unwrap();
        assert_eq!((balances(&silo).await, held_tokens(&silo).await), (vec![(1, balance)], tokens));
    });
}

mod the_grains_stop {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        let lose = async |directory: &Path| {
            let silo = start(stored(Device::Cuda, directory)).await;
            blow(&silo).await;
            let error = silo.grain::<Account>(1).deposit(1).await.unwrap_err();
            assert_eq!(error.outcome(), Outcome::DidNotRun, "{error}");
            assert!(matches!(silo.health(), Health::Failed(CallErrorKind::DeviceLost(_))));
            silo.save().await.unwrap_err();
            silo.shutdown().await.unwrap_err();
        };
        check(lose, 5, 3);
    }
}

mod the_grains_go_on_from_the_store_on_the_cpu {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        let lose = async |directory: &Path| {
            let silo = start(stored(Device::Cuda, directory).fall_back_to_cpu()).await;
            let mut counts = silo.stream(&COUNTS).await.unwrap();
            let (account, fuse) = (silo.grain::<Account>(1), silo.grain::<Fuse>(1));
            fuse.draw(16).await.unwrap();
            assert_eq!(counts.next().await.unwrap().message, 10);
            blow(&silo).await;
            until(|| matches!(silo.health(), Health::OnCpu(CallErrorKind::DeviceLost(_)))).await;

            assert_eq!(held_tokens(&silo).await, 3);
            assert_eq!(account.deposit(1).await.unwrap(), 6);
            // The volatile grain starts anew, and has its table and its subscriber.
            fuse.draw(17).await.unwrap();
            assert_eq!(counts.next().await.unwrap().message, 10);
            silo.grain::<Holder>(1).take(500).await.unwrap();
            silo.shutdown().await.unwrap();
        };
        check(lose, 6, 503);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_takes_the_assert() {
    let program = &Program::link(&[GrainType::of::<Fuse>()], &[]).unwrap();
    let source = KernelSource { program, topic_ids: &[1], threads: 256 }.to_string();
    let cubin = CudaSource::new(source).compile(90).unwrap_or_else(|error| panic!("{error}"));
    assert!(cubin.windows(12).any(|name| name == b"__assertfail"));
}
