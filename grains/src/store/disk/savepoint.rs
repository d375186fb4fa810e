//! A disk store's savepoints. Each is a file like the store's own, which gets its name once it is whole.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use redb::{
    Builder, Database, Key, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition,
    TableError, Value,
};

use super::directory;
use super::file::{EPOCHS, File, META, NAME, RECORDS, explain_at};
use crate::limits::{SAVEPOINT_PART, STORE_CACHE};
use crate::store::StoreError;

impl File {
    pub fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        let _alone = self.copying.lock();
        let path = self.handles.path.with_file_name("savepoints").join(format!("{name}.redb"));
        make_whole(&path, |partial| {
            // The copy's errors are kept apart, or the store would be opened again for them.
            self.handles.read(|from| Ok(copy_all(&from, partial)))?
        })
    }
}

/// Makes the file of the store in `directory` from a savepoint's.
pub fn restore(savepoint: &Path, directory: &Path) -> Result<(), StoreError> {
    let mut from = fs::File::open(savepoint).map_err(|error| match error.kind() {
        ErrorKind::NotFound => StoreError::NoSavepoint(format!("at {}", savepoint.display())),
        _ => explain_at(savepoint, error.into()),
    })?;
    let restored = make_whole(&directory.join(NAME), |partial| {
        io::copy(&mut from, &mut fs::File::options().write(true).open(partial)?)?;
        let copy = options().set_check_integrity_on_open(true).open(partial)?;
        match copy.begin_read()?.open_table(META) {
            Err(TableError::Storage(error)) => Err(error.into()),
            Err(_) => Err(redb::Error::Corrupted("it is no warpgrain store".to_owned())),
            Ok(_) => Ok(()),
        }
    });
    restored.map_err(|error| match error {
        StoreError::Damaged(why) => {
            StoreError::Damaged(format!("the copy of {}: {why}", savepoint.display()))
        }
        other => other,
    })
}

/// Has `fill` write an empty file, which becomes `path` if that succeeds.
fn make_whole(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<(), redb::Error>,
) -> Result<(), StoreError> {
    if path.exists() {
        return Err(StoreError::Exists(path.display().to_string()));
    }
    // One name serves all, so a crash leaves no more than one such file behind.
    let partial = path.with_file_name("partial");
    let make = || {
        directory::create(&partial, |_| std::io::Result::Ok(()))?;
        let file = fs::File::options().write(true).truncate(true).open(&partial)?;
        fill(&partial)?;
        file.sync_all()?;
        fs::rename(&partial, path)?;
        directory::create(path, |_| Ok(()))
    };
    make().map_err(|error| {
        _ = fs::remove_file(&partial);
        explain_at(path, error)
    })
}

fn options() -> Builder {
    let mut options = Builder::new();
    options.set_cache_size(STORE_CACHE);
    options
}

fn copy_all(from: &ReadTransaction, path: &Path) -> Result<(), redb::Error> {
    let to = options().create(path)?;
    copy(from, &to, META)?;
    copy(from, &to, EPOCHS)?;
    copy(from, &to, RECORDS)
}

fn copy<K: Key + 'static, V: Value + 'static>(
    from: &ReadTransaction,
    to: &Database,
    table: TableDefinition<K, V>,
) -> Result<(), redb::Error> {
    let from = match from.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => return Ok(()),
        from => from?,
    };
    let mut entries = from.iter()?.peekable();
    loop {
        let mut transaction = to.begin_write()?;
        transaction.set_two_phase_commit(true);
        let (mut part, mut bytes) = (transaction.open_table(table)?, 0);
        while let Some(entry) = entries.next_if(|_| bytes < SAVEPOINT_PART) {
            let (key, value) = entry?;
            bytes += K::as_bytes(&key.value()).as_ref().len()
                + V::as_bytes(&value.value()).as_ref().len();
            part.insert(key.value(), value.value())?;
        }
        drop(part);
        transaction.commit()?;
        if entries.peek().is_none() {
            return Ok(());
        }
    }
}
