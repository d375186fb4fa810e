//! Tests that need a second process. The test binary runs itself, since it travels to a GPU alone.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use warpgrain::store::{DiskStore, StoreError};

const DIRECTORY: &str = "WARPGRAIN_TEST_STORE";

/// Runs the current test in a process of its own, after the shell commands `setup`, with its
/// output piped. There, [`given_directory`] is `directory`.
pub fn again(directory: &Path, setup: &str) -> Command {
    let thread = std::thread::current();
    let test = thread.name().filter(|name| name.contains("::")).expect("the thread of a test");
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{setup} exec \"$0\" \"$@\"")])
        .arg(std::env::current_exe().expect("the path of the test binary"))
        .args(["--exact", test, "--include-ignored", "--nocapture"])
        .env(DIRECTORY, directory)
        .stdout(Stdio::piped());
    command
}

/// Runs [`again`] to its end, and panics unless the test passed there.
pub fn pass_again(directory: &Path, setup: &str) {
    let output = again(directory, setup).output().expect("a process for the test");
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}\n{errors}");
}

/// In the process that [`again`] started, the store's directory.
pub fn given_directory() -> Option<PathBuf> {
    std::env::var_os(DIRECTORY).map(PathBuf::from)
}

/// Opens a store, waiting a little if it is in use: another test's starting child shares this
/// process's files, and their locks, until it has loaded its program.
pub fn open_store(directory: &Path) -> Result<DiskStore, StoreError> {
    for _ in 0..200 {
        match DiskStore::open(directory) {
            Err(StoreError::InUse(_)) => std::thread::sleep(Duration::from_millis(5)),
            opened => return opened,
        }
    }
    DiskStore::open(directory)
}
