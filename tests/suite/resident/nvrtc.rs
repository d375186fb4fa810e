//! The real kernel compiles for the oldest and the newest architectures in use.

use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program};
use warpgrain_tests::architecture;

use super::grains::{Badge, Counter, Ledger};

#[test]
#[ignore = "needs NVRTC"]
fn the_resident_kernel_compiles() {
    let all = [GrainType::of::<Counter>(), GrainType::of::<Ledger>(), GrainType::of::<Badge>()];
    let usual = architecture();
    let cases = [(&all[..0], usual), (&all[2..], usual), (&all[..], usual), (&all[..], 75)];
    for (types, architecture) in cases {
        let program = &Program::link(types, &[]).unwrap();
        let topic_ids = &vec![1; program.topics.len()];
        let source = KernelSource { program, topic_ids, threads: 256 }.to_string();
        let cubin =
            CudaSource::new(source).compile(architecture).unwrap_or_else(|it| panic!("{it}"));
        assert!(cubin.starts_with(b"\x7fELF"));
    }
}
