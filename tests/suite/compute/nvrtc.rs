//! Choosing among several NVRTCs, with stand-ins whose cubins say which one made them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use warpgrain::{CudaSource, DeviceError};
use warpgrain_tests::process::{given_directory, pass_again};

/// Leaves the search nothing of the machine's own before the test's folders.
const ALONE: &str = "unset WARPGRAIN_NVRTC WARPGRAIN_CACHE_DIR XDG_CACHE_HOME VIRTUAL_ENV \
                     CONDA_PREFIX CUDA_HOME CUDA_PATH; export HOME=$WARPGRAIN_TEST_STORE;";

/// Builds the library `file`, whose name for the loader is `file`'s too.
fn install(folder: &Path, file: &str, minor: u32, known: u32, cubin: &str) {
    fs::create_dir_all(folder).unwrap();
    let source = folder.join("stand_in.cpp");
    fs::write(&source, include_str!("stand_in.cpp")).unwrap();
    let mut compiler = Command::new("g++");
    compiler.args(["-shared", "-fPIC", &format!("-Wl,-soname,{file}")]);
    compiler.args([format!("-DMINOR={minor}"), format!("-DKNOWN={known}")]);
    compiler.arg(format!("-DCUBIN=\"{cubin}\"")).arg(source).arg("-o").arg(folder.join(file));
    assert!(compiler.status().unwrap().success());
}

fn compiled(architecture: u32) -> Result<String, DeviceError> {
    CudaSource::new("").compile(architecture).map(|cubin| String::from_utf8_lossy(&cubin).into())
}

#[test]
#[ignore = "needs g++: see tests/run"]
fn the_first_one_that_knows_the_gpu_is_chosen() {
    if given_directory().is_some() {
        assert_eq!(compiled(90).unwrap(), "older");
        assert_eq!(compiled(120).unwrap(), "newer");
        return;
    }
    let home = tempfile::tempdir().unwrap();
    install(&home.path().join("older"), "libnvrtc.so.13", 4, 90, "older");
    install(&home.path().join("newer"), "libnvrtc.so.13", 9, 120, "newer");
    for second in ["CUDA_HOME", "LD_LIBRARY_PATH"] {
        let setup = format!("{ALONE} export VIRTUAL_ENV=$HOME/older {second}=$HOME/newer;");
        pass_again(home.path(), &setup);
    }
}

#[test]
#[ignore = "needs g++: see tests/run"]
fn one_that_does_not_know_the_gpu_is_named_with_the_way_to_a_newer() {
    if given_directory().is_some() {
        let error = compiled(120).unwrap_err();
        assert!(matches!(error, DeviceError::NoNvrtc { package: "nvidia-cuda-nvrtc", .. }));
        for words in ["version 12.4, which does not know sm_120", "pip install --upgrade"] {
            assert!(error.to_string().contains(words), "{error}");
        }
        return;
    }
    let home = tempfile::tempdir().unwrap();
    install(home.path(), "libnvrtc.so.12", 4, 90, "older");
    pass_again(home.path(), &format!("{ALONE} export WARPGRAIN_NVRTC=$HOME;"));
}

#[test]
#[ignore = "needs g++: see tests/run"]
fn an_upgrade_on_the_library_path_leaves_the_cached_code_behind() {
    if let Some(home) = given_directory() {
        assert_eq!(compiled(90).unwrap(), env::var("EXPECTED").unwrap());
        assert!(home.join(".cache/warpgrain/kernels").is_dir());
        return;
    }
    let home = tempfile::tempdir().unwrap();
    for patch in ["first", "the_second"] {
        install(&home.path().join("system"), "libnvrtc.so.13", 4, 90, patch);
        let setup = format!("{ALONE} export LD_LIBRARY_PATH=$HOME/system EXPECTED={patch};");
        pass_again(home.path(), &setup);
    }
}

mod the_doctor_reports_one_that_does_not_know_the_gpu {
    use warpgrain::Device;
    use warpgrain_tests::{DEADLINE_SECONDS, within};

    use super::*;

    #[test]
    #[ignore = "needs g++, and a GPU or the emulator: see tests/run"]
    fn cuda() {
        if given_directory().is_none() {
            let folder = tempfile::tempdir().unwrap();
            install(folder.path(), "libnvrtc.so.12", 4, 50, "older");
            return pass_again(folder.path(), "export WARPGRAIN_NVRTC=$WARPGRAIN_TEST_STORE;");
        }
        within(DEADLINE_SECONDS, || async {
            let mut said = Vec::new();
            warpgrain_samples::doctor::run(Device::Cuda, &mut said).await.unwrap_err();
            let said = String::from_utf8(said).unwrap();
            for words in ["missing  NVRTC", "which does not know sm_", "pip install --upgrade"] {
                assert!(said.contains(words), "{said}");
            }
        });
    }
}
