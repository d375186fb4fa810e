//! NVRTC compiles every handler of the corpus, down to machine code.

use std::fmt::Write;

use warpgrain_bridge::CudaSource;
use warpgrain_kernels::print::CudaHandler;
use warpgrain_tests::architecture;

use super::grains::GRAINS;
use super::print;

fn compile(group: &str) {
    let printed = print::cuda(GRAINS.iter().filter(|grain| grain.group == group));
    let mut source = [include_str!("opaque_turn.cuh"), &printed.source].concat();
    let handlers = printed.grains.iter().flat_map(|(_, handlers)| handlers);
    for (n, CudaHandler { function, state, argument, reply, .. }) in handlers.enumerate() {
        let parameters = format!("wg::Turn* t, {state}* s, {argument}* a, {reply}* r, unsigned* f");
        let body = format!("*f = {function}(*t, *s, *a, *r);");
        writeln!(source, "extern \"C\" __global__ void entry{n}({parameters}) {{ {body} }}")
            .unwrap();
    }
    assert!(source.contains("entry0"), "the group {group} is empty");
    if let Err(error) = CudaSource::new(source).compile(architecture()) {
        panic!("{error}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn compiles_the_language() {
    compile("language");
}

#[test]
#[ignore = "needs NVRTC"]
fn compiles_the_realistic_handlers() {
    compile("realistic");
}

#[test]
#[ignore = "needs NVRTC"]
fn compiles_the_random_programs() {
    compile("random");
}
