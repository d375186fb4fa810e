//! Helpers and resident methods whose GPU side is written in CUDA C.

use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{
    Bridge, CallErrorKind, ComputeBuffer, ComputeKernel, Device, DeviceData, FaultCause, device,
    kernel, resident,
};
use warpgrain_tests::on_both_devices;

/// The two sides differ on purpose, to show which one ran.
#[device(unsafe(cuda = "return true;"))]
fn on_gpu() -> bool {
    false
}

/// The CPU side may be any Rust.
#[device(unsafe(cuda = "
    unsigned digits = 1;
    while (n /= 10) ++digits;
    return digits;
"))]
fn digits(n: u64) -> u32 {
    n.to_string().len() as u32
}

#[derive(DeviceData, Default)]
struct Tally {
    total: u8,
    bins: [u32; 4],
}

#[resident]
impl Tally {
    fn count(&mut self, n: u64) -> (u8, bool) {
        self.total += 10 * digits(n) as u8;
        (self.total, on_gpu())
    }

    #[device(unsafe(cuda = "return self->bins.at[bin & 3] += amount;"))]
    fn add(&mut self, bin: u32, amount: u32) -> u32 {
        let bin = &mut self.bins[bin as usize & 3];
        *bin = bin.wrapping_add(amount);
        *bin
    }
}

#[kernel]
fn count_digits(index: usize, out: &mut (u32, bool)) {
    *out = (digits(index as u64), on_gpu());
}

on_both_devices! {
    async fn each_device_runs_its_own_side(device: Device) {
        let gpu = device != Device::Cpu;
        let builder = Runtime::builder().grain_with_capacity::<Tally>(16);
        let runtime = builder.start(&Bridge::new(device).unwrap()).await.unwrap();
        let sender = runtime.sender();
        assert_eq!(sender.call(Tally::COUNT, 1, u64::MAX).await.unwrap(), (200, gpu));

        // The Rust around it keeps its checks.
        let error = sender.call(Tally::COUNT, 1, 123_456).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Failed(f) if f.cause == FaultCause::Overflow));
        assert_eq!(sender.call(Tally::COUNT, 1, 0).await.unwrap(), (210, gpu));

        assert_eq!(sender.call(Tally::ADD, 1, (2, 5)).await.unwrap(), 5);
        assert_eq!(sender.call(Tally::ADD, 1, (6, u32::MAX)).await.unwrap(), 4);
        assert_eq!(sender.call(Tally::ADD, 1, (1, 1)).await.unwrap(), 1);
    }

    async fn a_kernel_calls_such_a_helper(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let out = ComputeBuffer::<(u32, bool)>::zeroed(&bridge, 101).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, count_digits::KERNEL).await.unwrap();
        kernel.set_argument(0, &out).unwrap().launch().await.unwrap();
        let (out, gpu) = (out.read().await.unwrap(), device != Device::Cpu);
        assert_eq!([out[9], out[10], out[100]], [(1, gpu), (2, gpu), (3, gpu)]);
    }
}
