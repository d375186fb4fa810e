//! Arguments are checked against the kernel's signature, before anything runs.

use warpgrain::ArgumentProblem::{self, *};
use warpgrain::{Bridge, ComputeBuffer, ComputeError, ComputeKernel, Device, LaunchSize};

use super::fixtures::{add, cuda, refusal, saxpy};

#[track_caller]
fn wrong_type<T: std::fmt::Debug>(result: Result<T, ComputeError>) -> String {
    match refusal(result) {
        (name, WrongType { expected, given, .. }) => format!("{name}: {expected}, not {given}"),
        other => panic!("expected a wrong type, not {other:?}"),
    }
}

fn named(name: &str, problem: ArgumentProblem) -> (String, ArgumentProblem) {
    (name.to_owned(), problem)
}

warpgrain_tests::on_both_devices! {
    async fn each_mistake_names_its_parameter(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let floats = ComputeBuffer::from_slice(&bridge, &[1.0f32; 4]).await.unwrap();
        let integers = ComputeBuffer::<i32>::zeroed(&bridge, 4).await.unwrap();
        let elsewhere = Bridge::new(Device::Cpu).unwrap();
        let elsewhere = ComputeBuffer::<f32>::zeroed(&elsewhere, 4).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, saxpy()).await.unwrap();
        assert_eq!(kernel.name(), "saxpy");

        assert!(matches!(refusal(kernel.set_argument(4, 1u32)).1, NoSuchParameter { count: 4, .. }));
        assert_eq!(wrong_type(kernel.set_argument(1, 1.0f64)), "gain: f32, not f64");
        assert_eq!(wrong_type(kernel.set_argument(3, 4i32)), "n: u32, not i32");
        assert_eq!(wrong_type(kernel.set_argument(1, &floats)), "gain: f32, not a buffer of f32");
        assert_eq!(wrong_type(kernel.set_argument(0, 1.0f32)), "x: a buffer of f32, not f32");
        assert_eq!(refusal(kernel.set_argument(2, &elsewhere)), named("y", OtherDevice));
        assert_eq!(
            kernel.set_argument(2, &integers).unwrap_err().to_string(),
            "parameter 2 (`y`) of kernel `saxpy` takes a buffer of f32, but was given a buffer of i32",
        );

        kernel.set_argument(0, &floats).unwrap().set_argument(2, &floats).unwrap();
        kernel.set_argument(3, 4u32).unwrap();
        assert_eq!(refusal(kernel.launch().await), named("gain", Missing));
        kernel.set_argument(1, 1.0f32).unwrap();
        assert!(matches!(refusal(kernel.launch().await), (name, Overlap { other: 0, .. }) if name == "y"));
        assert_eq!(floats.read().await.unwrap(), [1.0; 4]);
    }

    async fn parts_of_one_buffer_may_be_input_and_output(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let both = ComputeBuffer::from_slice(&bridge, &[1u32, 2, 0, 0, 9]).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, add::KERNEL).await.unwrap();
        kernel.set_argument(0, &both.slice(..2).unwrap()).unwrap().set_argument(1, 10u32).unwrap();
        kernel.set_argument(2, &both.slice(1..3).unwrap()).unwrap();
        assert!(matches!(refusal(kernel.launch().await).1, Overlap { .. }));
        kernel.set_argument(2, &both.slice(2..4).unwrap()).unwrap().launch().await.unwrap();
        assert_eq!(both.read().await.unwrap(), [1, 2, 11, 12, 9]);
        assert!(matches!(refusal(kernel.launch_with(LaunchSize::threads(3)).await).1, TooShort { .. }));
    }

    async fn impossible_sizes_are_refused(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut kernel = ComputeKernel::new(&bridge, saxpy()).await.unwrap();
        for index in [0, 2] {
            kernel.set_argument(index, &ComputeBuffer::<f32>::zeroed(&bridge, 1).await.unwrap()).unwrap();
        }
        kernel.set_argument(1, 1.0f32).unwrap().set_argument(3, 1u32).unwrap();
        for size in [
            LaunchSize::blocks(1, 1025),
            LaunchSize::threads(1).block(0),
            LaunchSize::blocks(1, [1, 1, 65]),
            LaunchSize::blocks([1, 65_536], 1),
            LaunchSize::threads(usize::MAX),
            LaunchSize::threads(1).shared_memory(usize::MAX),
        ] {
            let refused = kernel.launch_with(size).await;
            assert!(matches!(refused, Err(ComputeError::LaunchSize { .. })), "{size:?}: {refused:?}");
        }
        kernel.launch().await.unwrap();
    }
}

/// Without a twin, the types are those that NVRTC reports.
mod as_the_compiler_sees_them {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    async fn cuda() {
        let bridge = Bridge::new(Device::Cuda).unwrap();
        let load = async |entry| ComputeKernel::new(&bridge, super::cuda(entry)).await.unwrap();
        let rows = ComputeBuffer::from_slice(&bridge, &[[1.0f32; 4]; 2]).await.unwrap();
        let doubles = ComputeBuffer::<f64>::zeroed(&bridge, 4).await.unwrap();

        let mut saxpy = load("saxpy").await;
        let wrong = wrong_type(saxpy.set_argument(0, &doubles));
        assert_eq!(wrong, "x: a buffer of f32, not a buffer of f64");
        assert_eq!(wrong_type(saxpy.set_argument(3, 8i32)), "n: u32, not i32");
        assert_eq!(wrong_type(saxpy.set_argument(1, 8u32)), "gain: f32, not u32");
        // Rows pass as their elements, and CUDA code may work in place.
        saxpy.set_argument(0, &rows).unwrap().set_argument(2, &rows).unwrap();
        saxpy.set_argument(1, 2.0f32).unwrap().set_argument(3, 8u32).unwrap();
        saxpy.launch_with(LaunchSize::threads(8)).await.unwrap();
        assert_eq!(rows.read().await.unwrap(), [[3.0; 4]; 2]);

        let mut scalars = load("every_scalar").await;
        assert_eq!(wrong_type(scalars.set_argument(11, 1u8)), "k: bool, not u8");
        let wrong = wrong_type(scalars.set_argument(12, [0u64; 2]));
        assert_eq!(wrong, "affine: a struct of 24 bytes, not [u64; 2]");

        let mut quads = load("quads").await;
        quads.set_argument(0, &rows).unwrap().set_argument(1, &doubles).unwrap();
        assert!(wrong_type(quads.set_argument(0, &doubles)).contains("a struct of 16 bytes"));
        let shared = LaunchSize::threads(1).shared_memory(1 << 20);
        assert!(matches!(quads.launch_with(shared).await, Err(ComputeError::LaunchSize { .. })));

        for wrong_twin in [
            super::cuda("saxpy").cpu_twin(|_: &[f32], _: f32| {}),
            super::cuda("saxpy").cpu_twin(|_: &[f32], _: f64, _: &mut [f32], _: u32| {}),
            super::cuda("saxpy").cpu_twin(|_: &mut [f32], _: f32, _: &mut [f32], _: u32| {}),
        ] {
            let error = ComputeKernel::new(&bridge, wrong_twin).await.unwrap_err();
            assert!(error.to_string().contains("twin has another signature"), "{error}");
        }
    }
}
