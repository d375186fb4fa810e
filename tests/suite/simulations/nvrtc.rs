//! Both kernels of a program with all that simulations have compile.

use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program, StepSource};
use warpgrain_tests::architecture;

use super::merges::{Urn, Voter};
use super::offers::Dot;
use super::predators::{Fox, Rabbit};
use super::resting::Worker;

#[test]
#[ignore = "needs NVRTC"]
fn the_resident_kernel_and_the_step_kernel_compile() {
    let types = [
        GrainType::of::<Dot>(),
        GrainType::of::<Voter>(),
        GrainType::of::<Urn>(),
        GrainType::of::<Rabbit>(),
        GrainType::of::<Fox>(),
        GrainType::of::<Worker>(),
    ];
    let program = &Program::link(&types, &[]).unwrap();
    let kernel = || KernelSource { program, topic_ids: &[], threads: 256 };
    for source in [kernel().to_string(), StepSource(kernel()).to_string()] {
        let cubin =
            CudaSource::new(source).compile(architecture()).unwrap_or_else(|it| panic!("{it}"));
        assert!(cubin.starts_with(b"\x7fELF"));
    }
}
