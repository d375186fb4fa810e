//! A disk store is made whole or not at all.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use warpgrain::store::DiskStore;
use warpgrain_tests::process::{again, given_directory, open_store};

#[test]
fn a_store_that_was_killed_while_it_was_made_opens() {
    if let Some(directory) = given_directory() {
        for number in 0..1000 {
            drop(DiskStore::open(directory.join(number.to_string())).unwrap());
            println!("made");
        }
        return;
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let directory = tempfile::tempdir().unwrap();
        let mut child = again(directory.path(), "").spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("made")));
        std::thread::sleep(Duration::from_micros(rng.u64(..8000)));
        child.kill().and_then(|()| child.wait()).unwrap();
        for entry in directory.path().read_dir().unwrap() {
            open_store(&entry.unwrap().path()).unwrap();
        }
    }
}
