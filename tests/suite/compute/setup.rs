//! Finding the driver and NVRTC, and the disk cache. These read the environment, so each case runs
//! in a process of its own.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use warpgrain::{Bridge, CudaSource, Device, DeviceError};

const CHILD: &str = "WARPGRAIN_TEST_CHILD";

/// Runs the current test again, with a variable set, as the child that `CHILD` marks.
fn rerun(variable: &str, value: &Path) {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--include-ignored", "--exact", &test]).env(CHILD, "1").env(variable, value);
    let output = child.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

#[test]
fn devices_are_spelled_as_they_parse() {
    for device in [Device::Auto, Device::Cuda, Device::Gpu(3), Device::Cpu] {
        assert_eq!(device.to_string().parse(), Ok(device));
    }
    for wrong in ["", "gpu", "cuda:", "cuda:-1"] {
        assert!(wrong.parse::<Device>().unwrap_err().to_string().contains("cuda:N"));
    }
}

#[test]
fn an_absent_gpu_is_an_error_that_says_what_to_do() {
    let error = Bridge::new(Device::Gpu(usize::MAX)).unwrap_err();
    assert!(matches!(error, DeviceError::NoDriver { .. } | DeviceError::NoGpu { .. }));
    assert!(error.to_string().contains("or use the CPU device"), "{error}");
}

#[test]
fn without_its_compiler_auto_takes_the_cpu_and_says_why_once() {
    if env::var_os(CHILD).is_none() {
        let folder = tempfile::tempdir().unwrap();
        rerun("WARPGRAIN_NVRTC", folder.path());
        fs::write(folder.path().join("libnvrtc.so.13"), "no library").unwrap();
        return rerun("WARPGRAIN_NVRTC", folder.path());
    }
    let error = CudaSource::new("").compile(90).unwrap_err();
    assert!(
        matches!(error, DeviceError::NoNvrtc { .. }) && error.to_string().contains("pip install")
    );

    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).init();
    let [bridge, _] = [(); 2].map(|()| Bridge::new(Device::Auto).unwrap());
    let why = bridge.why_not_gpu().unwrap().to_string();
    assert_eq!(fs::read_to_string(&log).unwrap().matches(&why).count(), 1);
    assert_eq!(bridge.device(), Device::Cpu);
    assert_eq!(bridge.why_not_gpu(), Bridge::new(Device::Cuda).err().as_ref());
}

#[test]
#[ignore = "needs NVRTC: see tests/run"]
fn nvrtc_results_are_cached_and_rebuilt_when_damaged() {
    if env::var_os(CHILD).is_none() {
        return rerun("WARPGRAIN_CACHE_DIR", tempfile::tempdir().unwrap().path());
    }
    let entries = || -> Vec<_> {
        let folder = fs::read_dir(env::var_os("WARPGRAIN_CACHE_DIR").unwrap()).unwrap();
        folder.map(|entry| entry.unwrap().path()).collect()
    };
    let source = CudaSource::new("__global__ void set(int* x) { *x = 1; }");
    let cubin = source.compile(90).unwrap();
    let [entry] = &entries()[..] else { panic!("one compilation makes one entry") };
    let whole = fs::read(entry).unwrap();

    // A hit leaves the file in place, which a second name for it shows; a rebuild replaces it.
    let twin = entry.with_extension("twin");
    fs::hard_link(entry, &twin).unwrap();
    assert_eq!(source.compile(90).unwrap(), cubin);
    fs::write(&twin, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(fs::read(entry).unwrap().len(), whole.len() / 2);
    fs::remove_file(twin).unwrap();

    assert_eq!(source.compile(90).unwrap(), cubin);
    assert_eq!(fs::read(entry).unwrap(), whole);
    assert_ne!(source.compile(80).unwrap(), cubin);
    source.define("OTHER", 1).compile(90).unwrap();
    assert_eq!(entries().len(), 3);
}

mod the_resident_kernel_is_cached {
    use warpgrain::{DeviceData, Silo, resident};
    use warpgrain_tests::{DEADLINE_SECONDS, within};

    use super::*;

    #[derive(DeviceData, Default)]
    struct Total(u64);

    #[resident]
    impl Total {
        fn add(&mut self, amount: u64) -> u64 {
            self.0 += amount;
            self.0
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn cuda() {
        if env::var_os(CHILD).is_none() {
            return rerun("WARPGRAIN_CACHE_DIR", tempfile::tempdir().unwrap().path());
        }
        within(DEADLINE_SECONDS, || async {
            let mut counts = Vec::new();
            for _ in 0..2 {
                let builder = Silo::builder().device(Device::Cuda).resident::<Total>();
                let silo = builder.start().await.unwrap();
                assert_eq!(silo.grain::<Total>(1).add(2).await.unwrap(), 2);
                silo.shutdown().await.unwrap();
                let folder = env::var_os("WARPGRAIN_CACHE_DIR").unwrap();
                counts.push(fs::read_dir(folder).unwrap().count());
            }
            assert_eq!(counts, [1, 1]);
        });
    }
}
