//! Kernels from CUDA C, PTX and cubins, and their twins on the CPU.

use warpgrain::{
    ArgumentProblem, Bridge, ComputeBuffer, ComputeError, ComputeKernel, CudaSource, Device,
    DeviceData, DeviceError, KernelSource, LaunchSize, f16,
};

use super::fixtures::{CUDA, cuda, refusal, saxpy};

const HALVES: &str = "#include <cuda_fp16.h>
    __global__ void halves(__half* x, __half gain, unsigned n) {
        if (threadIdx.x < n) x[threadIdx.x] = x[threadIdx.x] * gain + __float2half(0.25f);
    }";

#[derive(DeviceData)]
struct Affine {
    on: u8,
    gain: f64,
    offset: i16,
}

fn bump() -> KernelSource {
    let text = "#include \"step.cuh\"\nnamespace tools { template <class T, int TIMES>
            __global__ void bump(T* x) { if (threadIdx.x == 0) *x += TIMES * step() + EXTRA; } }";
    let source = CudaSource::new(text)
        .header("step.cuh", "__device__ int step() { return STEP; }")
        .define("STEP", 10)
        .option("-DEXTRA=4")
        .option("--std=c++20")
        .option("--fmad=true");
    // SAFETY: one thread writes the first element of a buffer that has one.
    let source = unsafe { KernelSource::cuda(source, "tools::bump<long long, 3>") };
    source.cpu_twin(|x: &mut [i64]| x[0] += 34)
}

fn halves() -> KernelSource {
    // SAFETY: `n` is the buffer's length.
    unsafe { KernelSource::cuda(HALVES, "halves") }.cpu_twin(|x: &mut [f16], gain: f16, _: u32| {
        x.iter_mut().for_each(|x| *x = *x * gain + f16::from_f32(0.25));
    })
}

super::load::alone_and_under_load! {
    async fn lengths_need_not_fill_a_block(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut kernel = ComputeKernel::new(&bridge, saxpy()).await.unwrap();
        for len in [0, 1, 255, 257, 1001] {
            let x: Vec<f32> = (0..len).map(|i| i as f32 / 7.0).collect();
            let y = ComputeBuffer::from_slice(&bridge, &vec![0.1f32; len + 1]).await.unwrap();
            kernel.set_argument(0, &ComputeBuffer::from_slice(&bridge, &x).await.unwrap()).unwrap();
            kernel.set_argument(1, 0.3f32).unwrap().set_argument(3, len as u32).unwrap();
            kernel.set_argument(2, &y.slice(..len).unwrap()).unwrap().launch().await.unwrap();
            // Equal bits show that the multiplication and the addition were not fused.
            let expected: Vec<_> = x.iter().map(|x| 0.1 + 0.3 * x).chain([0.1]).collect();
            assert_eq!(y.read().await.unwrap(), expected);
        }
    }

    async fn launches_have_up_to_three_dimensions(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let code = |at: u32, [width, height]: [u32; 2]| {
            10_000 * (at / width / height) + 100 * (at / width % height) + at % width
        };
        let source = cuda("coordinates").cpu_twin(move |out: &mut [u32], width: u32, height: u32, _: u32| {
            (0..).zip(out).for_each(|(at, out)| *out = code(at, [width, height]));
        });
        let mut kernel = ComputeKernel::new(&bridge, source).await.unwrap();
        for extents in [[19, 1, 1], [19, 17, 1], [9, 10, 5]] {
            let out = ComputeBuffer::<u32>::zeroed(&bridge, extents.iter().product()).await.unwrap();
            kernel.set_argument(0, &out).unwrap();
            for (index, extent) in (1..).zip(extents) {
                kernel.set_argument(index, extent as u32).unwrap();
            }
            kernel.launch_with(LaunchSize::threads(extents)).await.unwrap();
            let expected = (0..out.len() as u32).map(|at| code(at, [extents[0] as u32, extents[1] as u32]));
            assert_eq!(out.read().await.unwrap(), expected.collect::<Vec<_>>());
        }
    }

    async fn shared_memory_may_pass_the_default_limit(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let source = cuda("reverse")
            .cpu_twin(|values: &mut [i32], _: u32| values.chunks_mut(4).for_each(<[_]>::reverse));
        let values = ComputeBuffer::from_slice(&bridge, &[1, 2, 3, 4, 5, 6, 7, 8]).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, source).await.unwrap();
        kernel.set_argument(0, &values).unwrap().set_argument(1, 15_000u32).unwrap();
        kernel.launch_with(LaunchSize::blocks(2, 4).shared_memory(60_000)).await.unwrap();
        assert_eq!(values.read().await.unwrap(), [4, 3, 2, 1, 8, 7, 6, 5]);
    }

    async fn templates_take_headers_defines_and_options(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let x = ComputeBuffer::from_slice(&bridge, &[-100i64]).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, bump()).await.unwrap();
        kernel.set_argument(0, &x).unwrap().launch().await.unwrap();
        assert_eq!(x.read().await.unwrap(), [-66]);
    }

    async fn half_floats_are_buffers_and_scalars(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let x = ComputeBuffer::from_slice(&bridge, &[1.5, -3.0].map(f16::from_f32)).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, halves()).await.unwrap();
        kernel.set_argument(0, &x).unwrap().set_argument(1, f16::from_f32(2.0)).unwrap();
        kernel.set_argument(2, 2u32).unwrap().launch().await.unwrap();
        assert_eq!(x.read().await.unwrap(), [3.25, -5.75].map(f16::from_f32));
    }

    async fn ptx_is_launched(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        // SAFETY: `n` is the buffer's length.
        let source = unsafe { KernelSource::ptx(include_str!("scale.ptx"), "scale") }
            .cpu_twin(|x: &mut [f32], gain: f32, _: u32| x.iter_mut().for_each(|x| *x *= gain));
        let x = ComputeBuffer::from_slice(&bridge, &[1.0f32, 2.0, 3.0]).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, source).await.unwrap();
        assert!(matches!(refusal(kernel.set_argument(1, 2u32)).1, ArgumentProblem::WrongType { .. }));
        kernel.set_argument(0, &x).unwrap().set_argument(1, 2.0f32).unwrap();
        kernel.set_argument(2, 3u32).unwrap().launch().await.unwrap();
        assert_eq!(x.read().await.unwrap(), [2.0, 4.0, 6.0]);
    }
}

#[tokio::test]
async fn the_cpu_device_wants_a_twin_and_survives_its_panic() {
    let bridge = Bridge::new(Device::Cpu).unwrap();
    let refused = ComputeKernel::new(&bridge, cuda("saxpy")).await;
    assert!(matches!(refused, Err(ComputeError::NoCpuTwin { .. })));

    let source =
        cuda("slow").cpu_twin(|values: &mut [u32], at: u32, _: u32| values[at as usize] = 1);
    let values = ComputeBuffer::<u32>::zeroed(&bridge, 1).await.unwrap();
    let mut kernel = ComputeKernel::new(&bridge, source).await.unwrap();
    kernel.set_argument(0, &values).unwrap().set_argument(2, 1u32).unwrap();
    let failed = kernel.set_argument(1, 1u32).unwrap().launch().await;
    assert!(matches!(failed, Err(ComputeError::Panicked { .. })));
    kernel.set_argument(1, 0u32).unwrap().launch().await.unwrap();
    assert_eq!(values.read().await.unwrap(), [1]);
}

mod every_scalar_arrives {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    async fn cuda() -> Result<(), ComputeError> {
        let bridge = Bridge::new(Device::Cuda)?;
        let out = ComputeBuffer::<f64>::zeroed(&bridge, 12).await?;
        let mut kernel = ComputeKernel::new(&bridge, super::cuda("every_scalar")).await?;
        kernel.set_argument(0, &out)?.set_argument(1, -1i8)?.set_argument(2, -300i16)?;
        kernel.set_argument(3, -70_000i32)?.set_argument(4, -5_000_000_000i64)?;
        kernel
            .set_argument(5, 255u8)?
            .set_argument(6, 65_535u16)?
            .set_argument(7, 4_000_000_000u32)?;
        kernel
            .set_argument(8, 6_000_000_000usize)?
            .set_argument(9, 0.5f32)?
            .set_argument(10, 0.1f64)?;
        kernel
            .set_argument(11, true)?
            .set_argument(12, Affine { on: 2, gain: 1.25, offset: -9 })?;
        kernel.launch().await?;
        let expected = [-1.0, -300.0, -7e4, -5e9, 255.0, 65_535.0, 4e9, 6e9, 0.5, 0.1, 1.0, -6.5];
        assert_eq!(out.read().await?, expected);
        Ok(())
    }
}

mod a_cubin_is_launched {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    async fn cuda() -> Result<(), ComputeError> {
        let bridge = Bridge::new(Device::Cuda)?;
        let (major, minor) = bridge.context().unwrap().compute_capability().unwrap();
        let image = CudaSource::new(CUDA).compile((10 * major + minor) as u32)?;
        // SAFETY: the image is whole, and `n` is the length of both buffers.
        let source = |entry| unsafe { KernelSource::cubin(image.clone(), entry) };
        let absent = ComputeKernel::new(&bridge, source("absent")).await;
        assert!(matches!(absent, Err(ComputeError::NotLoaded { .. })), "{absent:?}");

        let mut kernel = ComputeKernel::new(&bridge, source("saxpy")).await?;
        assert!(matches!(
            refusal(kernel.set_argument(1, 2.0f64)).1,
            ArgumentProblem::WrongType { .. }
        ));
        assert!(matches!(
            refusal(kernel.set_argument(4, 0)).1,
            ArgumentProblem::NoSuchParameter { .. }
        ));
        let y = ComputeBuffer::from_slice(&bridge, &[1.0f32, 2.0]).await?;
        kernel.set_argument(0, &y)?.set_argument(1, 2.0f32)?.set_argument(2, &y)?;
        kernel.set_argument(3, 2u32)?.launch().await?;
        assert_eq!(y.read().await?, [3.0, 6.0]);
        Ok(())
    }
}

mod a_compile_error_has_its_line {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    async fn cuda() {
        let bridge = Bridge::new(Device::Cuda).unwrap();
        let text = CudaSource::new("__global__ void bad(int* x) {\n\n  *x = unheard_of;\n}");
        for (text, entry, line) in
            [(text.file_name("bad.cu"), "bad", Some(3)), (CUDA.into(), "unheard_of", None)]
        {
            // SAFETY: neither is launched.
            match unsafe { ComputeKernel::from_cuda(&bridge, text, entry) }.await {
                Err(ComputeError::Device(DeviceError::Compile(error))) => {
                    assert!(error.log().contains("unheard_of"), "{error}");
                    assert!(line.is_none() || error.line() == line, "{error}");
                }
                other => panic!("{other:?}"),
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC: see tests/run"]
fn nvrtc_reports_the_signatures_that_the_twins_have() {
    let scalars =
        |_: &mut [f64], _: i8, _: i16, _: i32, _: i64, _: u8, _: u16, _: u32, _: usize| {};
    let error = cuda("every_scalar").cpu_twin(scalars).check(90).unwrap_err();
    assert!(error.to_string().contains("it has 9 parameters, and the kernel 13"), "{error}");
    let error = cuda("saxpy").cpu_twin(|_: &[f32], _: f32, _: &mut [f32], _: i32| {}).check(90);
    assert!(error.unwrap_err().to_string().contains("(`n`) of kernel `saxpy` takes u32"));

    let quads = cuda("quads").cpu_twin(|_: &[[f32; 4]], _: &[u8]| {});
    for source in [saxpy(), halves(), bump(), quads] {
        source.check(90).unwrap();
    }
    assert!(matches!(CudaSource::new("int a\0;").compile(90), Err(DeviceError::Compile(_))));
    let error = cuda("unheard_of").check(90).unwrap_err();
    assert!(error.to_string().contains("unheard_of"), "{error}");
}
