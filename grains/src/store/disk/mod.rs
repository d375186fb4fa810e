//! A store in one file, on redb.
//!
//! redb has one writer, and each of its commits waits for the disk. So a thread takes all the
//! commits that are waiting and makes them one transaction, in which each stands or falls alone.

mod directory;
mod file;
mod handles;
mod room;
mod savepoint;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use file::{Change, File};
use room::Room;
use tokio::sync::{mpsc, oneshot};

use super::{Commit, Epoch, Etag, Record, Store, StoreError};
use crate::limits::COMMIT_GROUP;

/// An embedded store, in a directory that one process uses at a time.
///
/// A commit returns when it is on the disk. Reads need a tokio runtime.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// use warpgrain::{Silo, store::DiskStore};
///
/// let silo = Silo::builder().store(DiskStore::open(&directory)?).start().await?;
/// # Ok(silo.shutdown().await?)
/// # }
/// ```
pub struct DiskStore {
    file: Arc<File>,
    /// Taken on drop, which ends the writer.
    writer: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
}

/// A change, and who waits for its number.
type Request = (Change, oneshot::Sender<Result<u64, StoreError>>);

impl DiskStore {
    /// Opens the store in `directory`, or makes both, for their owner alone. This reads the whole
    /// file to check it, and blocks meanwhile.
    ///
    /// A name that looks like a database's URL or connection string is refused, unless it starts
    /// with `./`.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::check_name(directory.as_ref())?;
        let file = Arc::new(File::open(directory.as_ref())?);
        let (requests, queue) = mpsc::channel(COMMIT_GROUP);
        let own = file.clone();
        let thread = thread::Builder::new().name("warpgrain-store".into());
        let thread = thread.spawn(move || write_in_groups(&own, queue));
        let thread = thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { file, writer: Some((requests, thread)) })
    }

    /// Makes a store in `directory`, which must have none, from the file of a
    /// [savepoint](crate::Silo::savepoint), and opens it. That file is `savepoints/NAME.redb` in its store's
    /// directory, and stays as it is.
    pub fn restore(
        savepoint: impl AsRef<Path>,
        directory: impl AsRef<Path>,
    ) -> Result<Self, StoreError> {
        Self::check_name(directory.as_ref())?;
        savepoint::restore(savepoint.as_ref(), directory.as_ref())?;
        Self::open(directory)
    }

    fn check_name(directory: &Path) -> Result<(), StoreError> {
        if Self::names_a_database(&directory.to_string_lossy()) {
            let why = "its directory looks like a database's URL or connection string; \
                if it is a directory, write ./ before it";
            return Err(StoreError::Misconfigured(why.into()));
        }
        Ok(())
    }

    /// Whether `open` refuses this text as no directory.
    pub(crate) fn names_a_database(text: &str) -> bool {
        directory::names_a_database(text)
    }

    async fn change(&self, change: Change) -> Result<u64, StoreError> {
        let stopped = || "its writer has stopped; open it again".to_owned();
        let (requests, _) = self.writer.as_ref().expect("the writer is taken only on drop");
        let (reply, replied) = oneshot::channel();
        requests.send((change, reply)).await.map_err(|_| StoreError::Unavailable(stopped()))?;
        replied.await.map_err(|_| StoreError::Uncertain(stopped()))?
    }
}

fn write_in_groups(file: &File, mut queue: mpsc::Receiver<Request>) {
    let mut group = Vec::new();
    let mut room = Room::default();
    while queue.blocking_recv_many(&mut group, COMMIT_GROUP) > 0 {
        let (changes, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
        let results = file.apply(&changes, &mut room);
        let results = results.unwrap_or_else(|error| vec![Err(error); changes.len()]);
        for (reply, result) in replies.into_iter().zip(results) {
            _ = reply.send(result);
        }
    }
}

#[async_trait]
impl Store for DiskStore {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        let (collection, key) = (collection.to_owned(), key.to_vec());
        self.reading(move |file| file.read(&collection, &key)).await
    }

    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let (collection, from) = (collection.to_owned(), from.to_vec());
        self.reading(move |file| file.scan(&collection, &from, limit)).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.change(Change::Commit(commit)).await.map(Etag)
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.change(Change::Claim(shard)).await.map(|number| Epoch { shard, number })
    }

    async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        super::check_savepoint_name(name)?;
        let name = name.to_owned();
        self.reading(move |file| file.savepoint(&name)).await
    }
}

impl DiskStore {
    async fn reading<T: Send + 'static>(
        &self,
        read: impl FnOnce(&File) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let unavailable = |error: &dyn fmt::Display| StoreError::Unavailable(error.to_string());
        let runtime = tokio::runtime::Handle::try_current().map_err(|error| unavailable(&error))?;
        let file = self.file.clone();
        runtime.spawn_blocking(move || read(&file)).await.map_err(|error| unavailable(&error))?
    }
}

impl Drop for DiskStore {
    /// Waits for the commits under way, so that the directory is free afterwards.
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.writer.take() {
            drop(requests);
            _ = thread.join();
        }
    }
}

impl fmt::Debug for DiskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DiskStore").field(&self.file.directory).finish()
    }
}
