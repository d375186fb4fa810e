//! `monitor --store postgres://…`.

use std::fmt::Write;
use std::ops::Range;

use warpgrain::{Bridge, Device};
use warpgrain_samples::monitor::{self, Args};
use warpgrain_tests::{DEADLINE_SECONDS, postgres, within};

/// The rows that the sample writes for these lines of one endless file.
async fn score(lines: Range<u64>, store: Option<&str>) -> Vec<String> {
    let text = lines.fold("series,timestamp,value\n".to_owned(), |mut text, line| {
        let mut rng = fastrand::Rng::with_seed(line);
        writeln!(text, "s{},{line},{}", rng.u64(..=line / 100), rng.f64()).unwrap();
        text
    });
    let (file, mut out) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    std::fs::write(&file, text).unwrap();
    let args =
        Args { files: vec![file.path().into()], store: store.map(Into::into), ..Args::default() };
    monitor::run(args, Bridge::new(Device::Cpu).unwrap(), &mut out).await.unwrap();
    String::from_utf8(out).unwrap().lines().skip(1).map(String::from).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_runs_score_as_one() {
    within(DEADLINE_SECONDS, || async {
        let url = postgres::url();
        let parts = [score(0..450, Some(&url)).await, score(450..900, Some(&url)).await];
        let whole = score(0..900, None).await;
        assert!(whole.len() == 900 && parts.concat() == whole);
    });
}
