//! The real kernel compiles with timers, events and deletion.

use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program};

use super::deleting::{Cart, Member};
use super::event_time::{Digest, Trace};
use super::timers::{Alarm, Lease};

#[test]
#[ignore = "needs NVRTC"]
fn the_resident_kernel_compiles() {
    let types = [
        GrainType::of::<Cart>(),
        GrainType::of::<Member>(),
        GrainType::of::<Alarm>(),
        GrainType::of::<Lease>(),
        GrainType::of::<Trace>(),
        GrainType::of::<Digest>(),
    ];
    let program = &Program::link(&types, &[]).unwrap();
    let source = KernelSource { program, topic_ids: &vec![1; program.topics.len()], threads: 512 }
        .to_string();
    let cubin = CudaSource::new(source)
        .compile(warpgrain_tests::architecture())
        .unwrap_or_else(|it| panic!("{it}"));
    assert!(cubin.starts_with(b"\x7fELF"));
}
