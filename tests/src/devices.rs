//! One test body for both devices.

/// Makes the tests `name::cpu` and `name::cuda`, the latter ignored, from each async function.
///
/// A test runs on a multi-threaded tokio runtime of its own, and fails after
/// [`DEADLINE_SECONDS`](crate::DEADLINE_SECONDS), or the seconds given after its arguments.
/// Attributes such as `#[ignore]` go to both tests.
///
/// ```
/// use warpgrain_bridge::Device;
///
/// warpgrain_tests::on_both_devices! {
///     async fn opens(device: Device) {}
///
///     async fn takes_its_time(device: Device) within 300 {}
/// }
/// ```
#[macro_export]
macro_rules! on_both_devices {
    ($(
        $(#[$attribute:meta])*
        async fn $name:ident($device:ident $(: $type:ty)? $(,)?) $(within $seconds:literal)? $body:block
    )*) => {$(
        async fn $name($device: $crate::on_both_devices!(@type $($type)?)) $body

        mod $name {
            const SECONDS: u64 = [$($seconds,)? $crate::DEADLINE_SECONDS][0];

            #[test]
            $(#[$attribute])*
            fn cpu() {
                $crate::within(SECONDS, || super::$name($crate::Device::Cpu));
            }

            #[test]
            #[allow(unused_attributes)]
            #[ignore = "needs a GPU, or the emulator: see tests/run"]
            $(#[$attribute])*
            fn cuda() {
                $crate::within(SECONDS, || super::$name($crate::Device::Cuda));
            }
        }
    )*};
    (@type) => { $crate::Device };
    (@type $type:ty) => { $type };
}

/// What the tests of NVRTC compile for: `sm_90`, or the number in `WARPGRAIN_TEST_ARCHITECTURE`.
pub fn architecture() -> u32 {
    let chosen = std::env::var("WARPGRAIN_TEST_ARCHITECTURE");
    chosen.map_or(90, |number| number.parse().expect("an architecture such as 86"))
}
