//! Finding NVRTC, and what a user is told who lacks it.

use std::path::Path;

use warpgrain::{DeviceError, StartError, Survey};
use warpgrain_samples::doctor;
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::{on_both_devices, within};

use super::*;

async fn examine(device: Device) -> (bool, String) {
    let mut out = Vec::new();
    let passed = doctor::run(device, &mut out).await.is_ok();
    (passed, String::from_utf8(out).unwrap())
}

on_both_devices! {
    async fn the_doctor_tests_a_round_trip(device) {
        let (passed, said) = examine(device).await;
        assert!(passed && said.contains(&format!("round trip  on {device} (")), "{said}");
        assert!(device == Device::Cpu || !said.contains("missing"), "{said}");
    }
}

mod without_its_compiler {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        if given_directory().is_none() {
            let empty = tempfile::tempdir().unwrap();
            return pass_again(empty.path(), "export WARPGRAIN_NVRTC=$WARPGRAIN_TEST_STORE;");
        }
        within(90, || async {
            let start = |device| Silo::builder().device(device).resident::<Counter>().start();
            let error = start(Device::Cuda).await.unwrap_err();
            assert!(matches!(error, StartError::Device(DeviceError::NoNvrtc { .. })), "{error}");
            assert!(error.to_string().contains("pip install"), "{error}");

            let silo = start(Device::Auto).await.unwrap();
            assert!(matches!(silo.bridge().why_not_gpu(), Some(DeviceError::NoNvrtc { .. })));
            assert_eq!(silo.grain::<Counter>(1).add(2).await.unwrap(), 2);

            for (device, passes) in [(Device::Auto, true), (Device::Cuda, false)] {
                let (passed, said) = examine(device).await;
                assert_eq!(passed, passes, "{said}");
                for line in ["ok       GPU 0", "missing  NVRTC", "pip install", "conda install"] {
                    assert!(said.contains(line), "{said}");
                }
            }
        });
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs NVRTC: see tests/run"]
fn nvrtc_is_found_where_pip_and_conda_put_it() {
    let found = Survey::take().nvrtc.unwrap();
    let library = Path::new(found.split_once(", ").unwrap().1);
    if let Some(home) = given_directory() {
        assert!(library.starts_with(&home), "{found}");
        warpgrain::CudaSource::new("__global__ void nothing() {}").compile(90).unwrap();
        return;
    }
    for (folder, setup) in [
        ("env/lib/python3.12/site-packages/nvidia/cu13/lib", "PATH=$HOME/env/bin:$PATH"),
        (".pyenv/versions/3.12.1/lib/python3.12/site-packages/nvidia/cu13/lib", ""),
        ("miniforge3/envs/work/lib", ""),
    ] {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(folder);
        std::fs::create_dir_all(folder.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(library.parent().unwrap(), folder).unwrap();
        let others = "WARPGRAIN_NVRTC LD_LIBRARY_PATH XDG_CACHE_HOME VIRTUAL_ENV CONDA_PREFIX";
        let setup = format!("unset {others}; HOME=$WARPGRAIN_TEST_STORE {setup};");
        pass_again(home.path(), &setup);
    }
}
