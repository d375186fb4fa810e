//! The tables in a disk store's file.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use super::directory;
use super::handles::Handles;
use super::room::Room;
use crate::store::{Commit, Etag, Record, StoreError};

pub const NAME: &str = "warpgrain.redb";
const FORMAT: u64 = 1;

/// `format`, and `commits`, which is the last tag given out.
pub const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
pub const EPOCHS: TableDefinition<u32, u64> = TableDefinition::new("epochs");
pub const RECORDS: TableDefinition<CollectionAndKey, TagAndValue> = TableDefinition::new("records");

type CollectionAndKey<'a> = (&'a str, &'a [u8]);
type TagAndValue<'a> = (u64, &'a [u8]);

pub enum Change {
    Commit(Commit),
    Claim(u32),
}

impl Change {
    /// The bytes of its values.
    fn size(&self) -> u64 {
        let Self::Commit(commit) = self else { return 0 };
        commit.writes.iter().flat_map(|write| &write.value).map(|value| value.len() as u64).sum()
    }
}

pub struct File {
    pub directory: PathBuf,
    pub handles: Handles,
    /// Held while a savepoint is made.
    pub copying: Mutex<()>,
}

impl File {
    pub fn open(directory: &Path) -> Result<Self, StoreError> {
        let open = || {
            let path = directory.join(NAME);
            // redb writes its magic number last, and a file without it counts as damaged.
            directory::create(&path, |file| {
                Database::create(file).map(drop).map_err(redb::Error::from)
            })?;
            // The file is opened again after an error, whatever the working directory is by then.
            let handles = Handles::open(std::path::absolute(path)?)?;
            let format = handles.write(format)?;
            Ok((handles, format))
        };
        match open().map_err(|error| explain(directory, error))? {
            (handles, ..=FORMAT) => {
                Ok(Self { directory: directory.to_owned(), handles, copying: Mutex::new(()) })
            }
            (_, found) => Err(StoreError::NewerFormat { found, known: FORMAT }),
        }
    }

    fn explain(&self, error: redb::Error) -> StoreError {
        explain(&self.directory, error)
    }

    pub fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        let found = self.handles.read(|transaction| {
            let records = transaction.open_table(RECORDS)?;
            let found = records.get((collection, key))?;
            Ok(found.map(|found| record(key.into(), found.value())))
        });
        found.map_err(|error| self.explain(error))
    }

    pub fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let found = self.handles.read(|transaction| {
            let records = transaction.open_table(RECORDS)?;
            let mut found = Vec::new();
            for entry in records.range((collection, from)..)?.take(limit) {
                let (id, value) = entry?;
                match id.value() {
                    (own, key) if own == collection => {
                        found.push(record(key.into(), value.value()))
                    }
                    _ => break,
                }
            }
            Ok(found)
        });
        found.map_err(|error| self.explain(error))
    }

    /// Applies the changes in one transaction, and gives each one's tag, epoch or refusal.
    pub fn apply(
        &self,
        changes: &[Change],
        room: &mut Room,
    ) -> Result<Vec<Result<u64, StoreError>>, StoreError> {
        let (path, bytes) = (&self.handles.path, changes.iter().map(Change::size).sum());
        room.check(path, bytes).map_err(|error| {
            let path = path.display();
            StoreError::Unavailable(format!("{path}: no room for {bytes} more bytes: {error}"))
        })?;
        let mut committing = false;
        let results = self.handles.write(|database| {
            let mut transaction = database.begin_write()?;
            // Otherwise damage to the newest commit looks like a crash before it, and the file
            // goes back a commit without a word.
            transaction.set_two_phase_commit(true);
            let results = self.stage(&transaction, changes)?;
            committing = true;
            transaction.commit()?;
            Ok(results)
        });
        room.note(bytes, results.is_err());
        results.map_err(|error| match self.explain(error) {
            StoreError::Unavailable(why) | StoreError::Damaged(why) if committing => {
                StoreError::Uncertain(why)
            }
            certain => certain,
        })
    }

    fn stage(
        &self,
        transaction: &WriteTransaction,
        changes: &[Change],
    ) -> Result<Vec<Result<u64, StoreError>>, redb::Error> {
        let mut meta = transaction.open_table(META)?;
        let mut epochs = transaction.open_table(EPOCHS)?;
        let mut records = transaction.open_table(RECORDS)?;
        let mut commits = meta.get("commits")?.map_or(0, |commits| commits.value());
        let mut results = Vec::with_capacity(changes.len());
        for change in changes {
            let epoch_of = |shard| epochs.get(shard).map(|found| found.map_or(0, |n| n.value()));
            let commit = match change {
                Change::Commit(commit) => commit,
                Change::Claim(shard) => {
                    let number = epoch_of(*shard)? + 1;
                    epochs.insert(shard, number)?;
                    results.push(Ok(number));
                    continue;
                }
            };
            let checked = commit.check(
                |shard| epoch_of(shard).map_err(|error| self.explain(error.into())),
                |write| match records.get((&*write.collection, &*write.key)) {
                    Ok(found) => Ok(found.map(|found| Etag(found.value().0))),
                    Err(error) => Err(self.explain(error.into())),
                },
            );
            if checked.is_ok() {
                commits += 1;
                for write in &commit.writes {
                    let id = (&*write.collection, &*write.key);
                    match &write.value {
                        Some(value) => records.insert(id, (commits, &**value))?,
                        None => records.remove(id)?,
                    };
                }
            }
            results.push(checked.map(|()| commits));
        }
        meta.insert("commits", commits)?;
        Ok(results)
    }
}

/// The file's format. A new file gets this version's, and its tables.
fn format(database: &Database) -> Result<u64, redb::Error> {
    let format = match database.begin_read()?.open_table(META) {
        Err(redb::TableError::TableDoesNotExist(_)) => None,
        meta => meta?.get("format")?.map(|format| format.value()),
    };
    if format.is_none() {
        let transaction = database.begin_write()?;
        transaction.open_table(META)?.insert("format", FORMAT)?;
        transaction.open_table(RECORDS)?;
        transaction.commit()?;
    }
    Ok(format.unwrap_or(FORMAT))
}

fn explain(directory: &Path, error: redb::Error) -> StoreError {
    match error {
        redb::Error::DatabaseAlreadyOpen => StoreError::InUse(directory.to_owned()),
        other => explain_at(&directory.join(NAME), other),
    }
}

pub fn explain_at(file: &Path, error: redb::Error) -> StoreError {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    let text = format!("{}: {error}", file.display());
    match error {
        redb::Error::Corrupted(_) => StoreError::Damaged(text),
        redb::Error::Io(io) if matches!(io.kind(), InvalidData | UnexpectedEof) => {
            StoreError::Damaged(text)
        }
        _ => StoreError::Unavailable(text),
    }
}

fn record(key: Vec<u8>, (etag, value): TagAndValue<'_>) -> Record {
    Record::new(key, value.to_vec(), Etag(etag))
}
