//! redb's handles on a store's file, and coming back from an I/O error.
//!
//! After an I/O error, such as that of a full disk, a handle refuses everything, and opening it
//! again verifies the whole file. So a second, read-only handle stands by. It serves the reads
//! until the writer's is back.

use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};
use redb::{
    Builder, ConcurrencyMode, Database, Error, ReadOnlyDatabase, ReadTransaction, ReadableDatabase,
};

use crate::limits::STORE_CACHE;

pub struct Handles {
    pub path: PathBuf,
    /// Held while the others are replaced. Lock order: this, then one of the others.
    reopening: Mutex<()>,
    /// None after an I/O error, until the file has been opened again.
    writer: RwLock<Option<Database>>,
    spare: RwLock<ReadOnlyDatabase>,
}

impl Handles {
    /// Verifies the whole file, and repairs what a crash has left.
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let (writer, spare) = open_both(&path)?;
        let (writer, spare) = (RwLock::new(Some(writer)), RwLock::new(spare));
        Ok(Self { path, reopening: Mutex::new(()), writer, spare })
    }

    pub fn read<T>(&self, work: impl Fn(ReadTransaction) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(writer) = &*self.writer.read() {
            let result = writer.begin_read().map_err(Error::from).and_then(&work);
            if !is_io(&result) {
                return result;
            }
        }
        let result = {
            let spare = self.spare.read();
            spare.begin_read().map_err(Error::from).and_then(&work)
        };
        if is_io(&result) {
            _ = self.reopen();
        }
        result
    }

    pub fn write<T>(&self, work: impl FnOnce(&Database) -> Result<T, Error>) -> Result<T, Error> {
        let result = loop {
            if let Some(writer) = &*self.writer.read() {
                break work(writer);
            }
            self.reopen()?;
        };
        // At once, so that no other process takes the file, and so that the reads which follow the
        // error show what has become of the commit.
        if is_io(&result) {
            _ = self.reopen();
        }
        result
    }

    fn reopen(&self) -> Result<(), Error> {
        let _reopening = self.reopening.lock();
        let failed = self.writer.write().take();
        drop(failed);
        // A file that has been moved away must not come back as an empty store.
        std::fs::metadata(&self.path)?;
        let (writer, spare) = open_both(&self.path)?;
        *self.writer.write() = Some(writer);
        *self.spare.write() = spare;
        Ok(())
    }
}

fn open_both(path: &Path) -> Result<(Database, ReadOnlyDatabase), Error> {
    let mut options = Builder::new();
    options.set_cache_size(STORE_CACHE).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    let writer = options.set_check_integrity_on_open(true).create(path)?;
    Ok((writer, options.set_check_integrity_on_open(false).open_read_only(path)?))
}

fn is_io<T>(result: &Result<T, Error>) -> bool {
    matches!(result, Err(Error::Io(_) | Error::PreviousIo))
}
