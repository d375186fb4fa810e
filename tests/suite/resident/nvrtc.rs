//! The real kernel compiles for the oldest and the newest architectures in use.

use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program};

use super::grains::{Badge, Counter, Ledger};

#[test]
#[ignore = "needs NVRTC"]
fn the_resident_kernel_compiles() {
    let all = [GrainType::of::<Counter>(), GrainType::of::<Ledger>(), GrainType::of::<Badge>()];
    for (types, architecture) in [(&all[..0], 90), (&all[2..], 90), (&all[..], 90), (&all[..], 75)]
    {
        let program = &Program::link(types).unwrap();
        let topic_ids = &vec![1; program.topics.len()];
        let source = KernelSource { program, topic_ids, threads: 256 }.to_string();
        let cubin =
            CudaSource::new(source).compile(architecture).unwrap_or_else(|it| panic!("{it}"));
        assert!(cubin.starts_with(b"\x7fELF"));
    }
}
