//! Kernels from `#[kernel]` functions.

use warpgrain::{
    ArgumentProblem, Bridge, ComputeBuffer, ComputeError, ComputeKernel, Device, DeviceData,
    FaultCause, LaunchSize, kernel,
};

use super::fixtures::{add, refusal};

#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
struct Particle {
    alive: bool,
    position: f64,
    speed: f32,
}

#[kernel]
fn in_two_stages(index: usize, stage: &mut u8, stages: &mut [u8]) {
    (*stage, stages[0]) = (1, 1);
    assert!(index % 100 != 1);
    (*stage, stages[1]) = (2, 2);
}

#[kernel]
fn advance(index: usize, wind: Particle, particle: &mut Particle, trail: &mut [u16]) {
    if particle.alive {
        particle.position += (particle.speed + wind.speed) as f64;
    }
    for (step, mark) in trail.iter_mut().enumerate() {
        *mark += (10 * index + step) as u16;
    }
}

#[kernel]
fn rows(index: usize, row: &mut [u32]) {
    for cell in row.iter_mut() {
        *cell = index as u32;
    }
}

super::load::alone_and_under_load! {
    async fn every_length_gets_a_thread_for_each_element(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut kernel = ComputeKernel::new(&bridge, add::KERNEL).await.unwrap();
        for len in [0, 1, 7, 255, 257, 3001] {
            let a = ComputeBuffer::from_slice(&bridge, &(0..len).collect::<Vec<u32>>()).await.unwrap();
            let sum = ComputeBuffer::<u32>::zeroed(&bridge, a.len() + 1).await.unwrap();
            kernel.set_argument(0, &a).unwrap().set_argument(1, 5u32).unwrap();
            kernel.set_argument(2, &sum.slice(..a.len()).unwrap()).unwrap().launch().await.unwrap();
            assert_eq!(sum.read().await.unwrap(), (5..len + 5).chain([0]).collect::<Vec<_>>());
        }
    }

    async fn threads_own_structs_and_chunks(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let particle = |alive, position| Particle { alive, position, speed: 0.5 };
        let particles = [particle(true, 1.0), particle(false, 2.0), particle(true, 3.0)];
        let particles = ComputeBuffer::from_slice(&bridge, &particles).await.unwrap();
        let trails = ComputeBuffer::from_slice(&bridge, &[100u16; 6]).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, advance::KERNEL).await.unwrap();
        kernel.set_argument(0, particle(true, 0.0)).unwrap().set_argument(1, &particles).unwrap();
        let uneven = kernel.set_argument(2, &trails.slice(1..).unwrap()).unwrap().launch().await;
        assert!(matches!(refusal(uneven), (name, ArgumentProblem::Uneven { .. }) if name == "trail"));

        kernel.set_argument(2, &trails).unwrap().launch().await.unwrap();
        let moved = [particle(true, 2.0), particle(false, 2.0), particle(true, 4.0)];
        assert_eq!(particles.read().await.unwrap(), moved);
        assert_eq!(trails.read().await.unwrap(), [100, 101, 110, 111, 120, 121]);
    }

    async fn chunks_alone_need_a_launch_size(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let table = ComputeBuffer::<u32>::zeroed(&bridge, 12).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, rows::KERNEL).await.unwrap();
        let unsized_launch = kernel.set_argument(0, &table).unwrap().launch().await;
        assert!(matches!(unsized_launch, Err(ComputeError::LaunchSize { .. })));
        kernel.launch_with(LaunchSize::threads([3, 2])).await.unwrap();
        assert_eq!(table.read().await.unwrap(), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
    }

    async fn a_fault_stops_its_own_thread_and_no_other(device: Device) {
        const THREADS: usize = 10_000;
        let bridge = Bridge::new(device).unwrap();
        let stage = ComputeBuffer::<u8>::zeroed(&bridge, THREADS).await.unwrap();
        let stages = ComputeBuffer::<u8>::zeroed(&bridge, 2 * THREADS).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, in_two_stages::KERNEL).await.unwrap();
        kernel.set_argument(0, &stage).unwrap().set_argument(1, &stages).unwrap();
        let error = kernel.launch().await.unwrap_err();
        assert!(matches!(error, ComputeError::Fault { thread: 1, .. }), "{error}");

        let (stage, stages) = (stage.read().await.unwrap(), stages.read().await.unwrap());
        for index in 0..THREADS {
            let expected = if index % 100 == 1 { [1, 1, 0] } else { [2, 1, 2] };
            assert_eq!([stage[index], stages[2 * index], stages[2 * index + 1]], expected, "{index}");
        }
    }

    async fn a_fault_names_its_thread_and_line_and_passes(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut a = vec![0u32; 900];
        (a[700], a[300]) = (u32::MAX, u32::MAX);
        let a = ComputeBuffer::from_slice(&bridge, &a).await.unwrap();
        let sum = ComputeBuffer::<u32>::zeroed(&bridge, 1000).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, add::KERNEL).await.unwrap();
        kernel.set_argument(0, &a).unwrap().set_argument(2, &sum).unwrap();

        for (b, first, cause) in [(1u32, 300, FaultCause::Overflow), (0, 900, FaultCause::IndexOutOfRange)] {
            match kernel.set_argument(1, b).unwrap().launch().await {
                Err(ComputeError::Fault { thread, fault, .. }) => {
                    assert_eq!((thread, &fault.cause), (first, &cause));
                    assert!(fault.file.ends_with("fixtures.rs"), "{fault}");
                }
                other => panic!("{other:?}"),
            }
        }
        kernel.launch_with(LaunchSize::threads(900)).await.unwrap();
        assert_eq!(sum.read().await.unwrap()[..900], a.read().await.unwrap());
    }
}

#[test]
#[ignore = "needs NVRTC: see tests/run"]
fn nvrtc_compiles_these_kernels() {
    for kernel in [add::KERNEL, advance::KERNEL, rows::KERNEL] {
        warpgrain::KernelSource::from(kernel).check(90).unwrap();
    }
}
