//! Constants that hold a NaN, which keep their bits and need nothing of a newer NVRTC.

use warpgrain::resident::Runtime;
use warpgrain::service::{Language, TranslationService};
use warpgrain::{Bridge, CudaSource, DeviceData, device, handler, resident};
use warpgrain_tests::{architecture, on_both_devices};

const SINGLES: [f32; 3] = [f32::NAN, f32::from_bits(0xFFC0_0007), 1.0];
const UNSET: [f32; 64] = [f32::NAN; 64];

#[derive(DeviceData, Clone, Copy)]
struct Mean {
    count: u8,
    value: Option<f64>,
}

const NO_MEAN: Mean = Mean { count: 0, value: Some(f64::NAN) };

#[device]
fn bits(index: usize) -> [u64; 4] {
    let (mean, nan) = (NO_MEAN, &f32::NAN);
    [
        SINGLES[index].to_bits().into(),
        UNSET[index].to_bits().into(),
        mean.value.unwrap_or(0.0).to_bits() + u64::from(mean.count),
        nan.to_bits().into(),
    ]
}

#[derive(DeviceData, Default)]
struct NanHandler;

#[handler]
impl NanHandler {
    fn process_message(index: usize) -> [u64; 4] {
        bits(index)
    }
}

#[derive(DeviceData, Default)]
struct Nans;

#[resident]
impl Nans {
    fn read(&self, index: usize) -> [u64; 4] {
        bits(index)
    }
}

on_both_devices! {
    async fn a_nan_in_a_constant_keeps_its_bits(device) {
        let bridge = Bridge::new(device).unwrap();
        let runtime = Runtime::builder().grain::<Nans>().start(&bridge).await.unwrap();
        for index in 0..SINGLES.len() {
            assert_eq!(runtime.sender().call(Nans::READ, 1, index).await.unwrap(), bits(index));
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_a_nan_in_a_constant() {
    let source = TranslationService::new(Language::Cuda).translate_handler("NanRequest");
    let source = source.unwrap().unwrap();
    assert!(!source.contains("__builtin_bit_cast"), "NVRTC before 12.3 lacks it");
    CudaSource::new(source).compile(architecture()).unwrap_or_else(|error| panic!("{error}"));
}
