//! Sharing memory with other CUDA code, whose kernels run on a stream of their own. Those kernels
//! are slow, and nothing here synchronises, so a missing event shows as a wrong value.

use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, CudaViewMut, DevicePtrMut, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use warpgrain::{
    ArgumentProblem, Bridge, ComputeBuffer, ComputeError, ComputeKernel, CudaSource, Device,
};

use super::fixtures::{self, CUDA, SLOW_ROUNDS, abandon, adding, refusal, slow};
use super::load::Load;

/// Other code on the GPU, and a bridge on its context.
struct Foreign {
    bridge: Bridge,
    stream: Arc<CudaStream>,
    slow: CudaFunction,
}

impl Foreign {
    fn new() -> Self {
        let context = CudaContext::new(0).unwrap();
        let (major, minor) = context.compute_capability().unwrap();
        let image = CudaSource::new(CUDA).compile((10 * major + minor) as u32).unwrap();
        let slow = context.load_module(Ptx::from_binary(image)).unwrap().load_function("slow");
        let stream = context.new_stream().unwrap();
        Self { bridge: Bridge::on_context(context).unwrap(), stream, slow: slow.unwrap() }
    }

    fn slowly_add_one(&self, mut values: CudaViewMut<'_, u32>) {
        let (n, mut launch) = (values.len() as u32, self.stream.launch_builder(&self.slow));
        let size = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: these are the kernel's parameters, and `n` is the length of `values`.
        unsafe { launch.arg(&mut values).arg(&SLOW_ROUNDS).arg(&n).launch(size) }.unwrap();
    }
}

#[warpgrain::kernel]
fn totals(index: usize, quads: &[[u32; 4]], total: &mut u32) {
    *total = quads[index].iter().sum();
}

macro_rules! on_cuda {
    ($(async fn $name:ident() $body:block)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs a GPU, or the emulator: see tests/run"]
            fn cuda() {
                warpgrain_tests::within(90, || async { $body });
            }

            mod under_load {
                use super::*;

                #[test]
                #[ignore = "needs a GPU, or the emulator: see tests/run"]
                fn cuda() {
                    warpgrain_tests::within(90, || async {
                        let load = Load::start(Device::Cuda).await;
                        $body
                        load.stop().await;
                    });
                }
            }
        }
    )*};
}

on_cuda! {
    async fn a_slice_is_borrowed_in_order() {
        let foreign @ Foreign { bridge, stream, .. } = &Foreign::new();
        let mut add = adding(bridge, 10).await;
        let sum = ComputeBuffer::<u32>::zeroed(bridge, 3).await.unwrap();
        let mut ours = slow(bridge, &sum).await;
        let mut slice = stream.clone_htod(&[1u32, 2, 3]).unwrap();

        foreign.slowly_add_one(slice.as_view_mut());
        let borrowed = ComputeBuffer::borrow(bridge, &mut slice).unwrap();
        add.set_argument(0, &*borrowed).unwrap().set_argument(2, &sum).unwrap();
        add.launch().await.unwrap();
        assert_eq!(sum.read().await.unwrap(), [12, 13, 14]);
        assert!(matches!(borrowed.lend(stream).await, Err(ComputeError::AlreadyBorrowed)));

        // The loan ends while our kernel still runs.
        abandon(ours.set_argument(0, &*borrowed).unwrap());
        drop(borrowed);
        assert_eq!(stream.clone_dtoh(&slice).unwrap(), [3, 4, 5]);
        assert!(matches!(add.launch().await, Err(ComputeError::LoanEnded)));
    }

    async fn an_address_is_borrowed_in_order() {
        let foreign @ Foreign { bridge, stream, .. } = &Foreign::new();
        let mut slice = stream.clone_htod(&[1u32, 2, 3, 4]).unwrap();
        let address = slice.device_ptr_mut(stream).0;
        // SAFETY: the slice outlives the buffer, and is used only on this stream.
        let pairs = unsafe { ComputeBuffer::<[u32; 2]>::from_address(bridge, address, 2, stream) };
        let pairs = pairs.unwrap();
        foreign.slowly_add_one(slice.as_view_mut());
        assert_eq!(pairs.read().await.unwrap(), [[2, 3], [4, 5]]);
        foreign.slowly_add_one(slice.as_view_mut());
        pairs.slice(1..).unwrap().write(&[[0, 0]]).await.unwrap();
        assert_eq!(stream.clone_dtoh(&slice).unwrap(), [3, 4, 0, 0]);
        assert_eq!(bridge.memory_used(), 0);

        // SAFETY: as above; it has no elements.
        let askew = unsafe { ComputeBuffer::<[u32; 4]>::from_address(bridge, address + 4, 0, stream) };
        let askew = askew.unwrap();
        for source in [fixtures::cuda("quads"), totals::KERNEL.into()] {
            let mut kernel = ComputeKernel::new(bridge, source).await.unwrap();
            let (_, problem) = refusal(kernel.set_argument(0, &askew));
            assert!(matches!(problem, ArgumentProblem::Misaligned { align: 16, .. }));
        }
    }

    async fn a_buffer_is_lent_in_order() {
        let foreign @ Foreign { bridge, stream, .. } = &Foreign::new();
        let buffer = ComputeBuffer::from_slice(bridge, &[1u32, 2, 3]).await.unwrap();
        abandon(&slow(bridge, &buffer).await);

        let mut lent = buffer.slice(1..).unwrap().lend(stream).await.unwrap();
        assert_eq!(stream.clone_dtoh(&lent.view()).unwrap(), [3, 4]);
        foreign.slowly_add_one(lent.view_mut());
        drop(lent);
        assert_eq!(buffer.read().await.unwrap(), [2, 4, 5]);
    }

    async fn the_cpu_device_shares_nothing() {
        let (Foreign { stream, .. }, cpu) = (Foreign::new(), Bridge::new(Device::Cpu).unwrap());
        let mut slice = stream.clone_htod(&[1u32]).unwrap();
        assert!(matches!(ComputeBuffer::borrow(&cpu, &mut slice), Err(ComputeError::OtherDevice)));
        assert_eq!(slice.len(), 1);
        let buffer = ComputeBuffer::<u32>::zeroed(&cpu, 1).await.unwrap();
        assert!(matches!(buffer.lend(&stream).await, Err(ComputeError::OtherDevice)));
    }
}
