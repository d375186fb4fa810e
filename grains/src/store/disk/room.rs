//! Failing at once while the disk stays full.
//!
//! A write that fails costs a verification of the whole file, and a silo tries again each second.
//! So before a group of commits as large as one that has just failed, a trial write to another file
//! shows whether anything has changed. A smaller group may fit into the file's free pages, and so
//! may any group after a commit has freed some.

use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

/// The size of the last group, if writing it failed.
#[derive(Default)]
pub struct Room(Option<u64>);

impl Room {
    /// Fails if `bytes` more are known not to fit into `file`.
    pub fn check(&self, file: &Path, bytes: u64) -> io::Result<()> {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self.0.filter(|failed| bytes >= *failed).map(|_| try_writing(file, bytes)) {
            Some(Err(it)) if matches!(it.kind(), FileTooLarge | QuotaExceeded | StorageFull) => {
                Err(it)
            }
            _ => Ok(()),
        }
    }

    pub fn note(&mut self, bytes: u64, has_failed: bool) {
        self.0 = has_failed.then_some(bytes);
    }
}

/// Writes where `file` would grow, so that a limit on the size of files counts too.
fn try_writing(file: &Path, bytes: u64) -> io::Result<()> {
    let end = fs::metadata(file)?.len();
    let mut trial = tempfile::tempfile_in(file.parent().unwrap_or(file))?;
    trial.seek(SeekFrom::Start(end))?;
    io::copy(&mut io::repeat(1).take(bytes), &mut trial).map(drop)
}
