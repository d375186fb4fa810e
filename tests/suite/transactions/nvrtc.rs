//! A kernel with transactions compiles.

use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program};
use warpgrain_tests::architecture;

use super::grains::{Account, BALANCES, TRANSFER};
use super::resident::{Card, Crate, PURCHASE, SHIP, Shop};

#[test]
#[ignore = "needs NVRTC"]
fn the_resident_kernel_compiles() {
    let types = [
        GrainType::of::<Account>(),
        GrainType::of::<Card>(),
        GrainType::of::<Shop>(),
        GrainType::of::<Crate>(),
    ];
    let all = [TRANSFER.describe(), BALANCES.describe(), PURCHASE.describe(), SHIP.describe()];
    let program = &Program::link(&types, &all).unwrap();
    let topic_ids = &vec![1; program.topics.len()];
    let source = KernelSource { program, topic_ids, threads: 256 }.to_string();
    let cubin = CudaSource::new(source).compile(architecture()).unwrap_or_else(|it| panic!("{it}"));
    assert!(cubin.starts_with(b"\x7fELF"));
}
