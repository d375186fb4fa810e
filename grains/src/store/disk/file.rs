//! The tables in a disk store's file.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use crate::limits::STORE_CACHE;
use crate::store::{Commit, Etag, Record, StoreError};

const NAME: &str = "warpgrain.redb";
const FORMAT: u64 = 1;

/// `format`, and `commits`, which is the last tag given out.
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const EPOCHS: TableDefinition<u32, u64> = TableDefinition::new("epochs");
const RECORDS: TableDefinition<CollectionAndKey, TagAndValue> = TableDefinition::new("records");

type CollectionAndKey<'a> = (&'a str, &'a [u8]);
type TagAndValue<'a> = (u64, &'a [u8]);

pub enum Change {
    Commit(Commit),
    Claim(u32),
}

pub struct File {
    pub directory: PathBuf,
    /// After an I/O error redb refuses everything, so the database is closed, and opened again by
    /// its next user. That is how the store comes back when a full disk has room again.
    database: RwLock<Option<Database>>,
}

impl File {
    pub fn open(directory: &Path) -> Result<Self, StoreError> {
        let file = Self { directory: directory.to_owned(), database: RwLock::new(None) };
        std::fs::create_dir_all(directory).map_err(|error| file.explain(error.into()))?;
        file.with(|_| Ok(()))?;
        Ok(file)
    }

    fn connect(&self) -> Result<Database, StoreError> {
        let open = || {
            let mut options = Database::builder();
            options.set_cache_size(STORE_CACHE).set_check_integrity_on_open(true);
            let database = options.create(self.directory.join(NAME))?;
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
            Ok((database, format.unwrap_or(FORMAT)))
        };
        match open().map_err(|error| self.explain(error))? {
            (database, ..=FORMAT) => Ok(database),
            (_, found) => Err(StoreError::NewerFormat { found, known: FORMAT }),
        }
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T, StoreError> {
        let result = loop {
            if let Some(database) = &*self.database.read() {
                break work(database);
            }
            if let closed @ None = &mut *self.database.write() {
                *closed = Some(self.connect()?);
            }
        };
        if let Err(redb::Error::Io(_) | redb::Error::PreviousIo) = result {
            *self.database.write() = None;
        }
        result.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: redb::Error) -> StoreError {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        let text = format!("{}: {error}", self.directory.join(NAME).display());
        match error {
            redb::Error::DatabaseAlreadyOpen => StoreError::InUse(self.directory.clone()),
            redb::Error::Corrupted(_) => StoreError::Damaged(text),
            redb::Error::Io(io) if matches!(io.kind(), InvalidData | UnexpectedEof) => {
                StoreError::Damaged(text)
            }
            _ => StoreError::Unavailable(text),
        }
    }

    pub fn read(&self, collection: &str, key: Vec<u8>) -> Result<Option<Record>, StoreError> {
        self.with(|database| {
            let records = database.begin_read()?.open_table(RECORDS)?;
            let found = records.get((collection, &*key))?;
            Ok(found.map(|found| record(key, found.value())))
        })
    }

    pub fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.with(|database| {
            let records = database.begin_read()?.open_table(RECORDS)?;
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
        })
    }

    /// Applies the changes in one transaction, and gives each one's tag, epoch or refusal.
    pub fn apply(&self, changes: &[Change]) -> Result<Vec<Result<u64, StoreError>>, StoreError> {
        let mut committing = false;
        let results = self.with(|database| {
            let mut transaction = database.begin_write()?;
            // Otherwise damage to the newest commit looks like a crash before it, and the file
            // goes back a commit without a word.
            transaction.set_two_phase_commit(true);
            let results = self.stage(&transaction, changes)?;
            committing = true;
            transaction.commit()?;
            Ok(results)
        });
        results.map_err(|error| match error {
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

fn record(key: Vec<u8>, (etag, value): TagAndValue<'_>) -> Record {
    Record::new(key, value.to_vec(), Etag(etag))
}
