//! The emulator itself, through cudarc alone: other tests are only as good as it is.

use std::sync::Arc;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::compile_ptx;

fn stream() -> Arc<CudaStream> {
    let context = CudaContext::new(0).unwrap();
    assert!(context.name().unwrap().contains("emulator"));
    context.new_stream().unwrap()
}

fn kernel(stream: &CudaStream, source: &str, name: &str) -> CudaFunction {
    let module = stream.context().load_module(compile_ptx(source).unwrap()).unwrap();
    module.load_function(name).unwrap()
}

fn blocks_of_eight(blocks: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (8, 1, 1), shared_mem_bytes: 32 }
}

#[test]
#[ignore = "needs the emulator"]
fn blocks_run_at_once_and_hand_over_in_order() {
    let source = concat!(
        include_str!("../../../kernels/src/runtime/hardware.cuh"),
        include_str!("relay.cu")
    );
    let stream = stream();
    let relay = kernel(&stream, source, "relay");
    let [mut turn, mut total] = [(); 2].map(|()| stream.alloc_zeros::<u32>(1).unwrap());
    // SAFETY: the arguments match the kernel, and it has a word of shared memory for each thread.
    unsafe {
        stream.launch_builder(&relay).arg(&mut turn).arg(&mut total).launch(blocks_of_eight(6))
    }
    .unwrap();
    assert_eq!(stream.clone_dtoh(&total).unwrap(), [(0..48).sum::<u32>()]);
}

#[test]
#[ignore = "needs the emulator"]
fn a_large_grid_has_shared_memory_for_each_block() {
    let stream = stream();
    let reverse = kernel(&stream, include_str!("reverse.cu"), "reverse");
    let mut values = stream.clone_htod(&(0..400).collect::<Vec<u32>>()).unwrap();
    // SAFETY: the array has an element for each thread.
    unsafe { stream.launch_builder(&reverse).arg(&mut values).launch(blocks_of_eight(50)) }
        .unwrap();
    assert_eq!(stream.clone_dtoh(&values).unwrap(), (0..400).map(|i| i ^ 7).collect::<Vec<u32>>());
}

#[test]
#[ignore = "needs the emulator"]
fn memory_is_garbage_when_fresh_and_runs_out() {
    let stream = stream();
    // SAFETY: any bits are a `u64`.
    let fresh = unsafe { stream.alloc::<u64>(100) }.unwrap();
    assert!(stream.clone_dtoh(&fresh).unwrap().iter().all(|&word| word != 0));
    let error = stream.alloc_zeros::<u8>(257 << 20).unwrap_err();
    assert_eq!(error.0, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
}

#[test]
#[ignore = "needs the emulator"]
fn what_is_not_emulated_is_refused() {
    assert_eq!(stream().context().uuid().unwrap_err().0, CUresult::CUDA_ERROR_NOT_SUPPORTED);
    let error = compile_ptx("\n__global__ void broken() { missing(); }").unwrap_err();
    assert!(error.to_string().contains("(2): error"), "{error}");
}
