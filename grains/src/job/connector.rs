//! The traits of sources and sinks.

use async_trait::async_trait;

use super::ConnectorError;
use crate::topics::Entry;

/// Records in partitions, each of which can be read again from any position that it has given.
///
/// Its futures must not block. Partitions are opened and read on a tokio runtime that ends with the job. Test a source
/// with [`check_source`](super::check_source).
#[async_trait]
pub trait Source<R>: Send + Sync + 'static {
    /// The names of its partitions, up to 4,096, under which their positions are stored. A job asks
    /// again every 2 s, and reads the new ones too.
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError>;

    /// Opens a partition after a [`Chunk::position`], or at its start.
    async fn open(
        &self,
        partition: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<R>>, ConnectorError>;
}

/// One sequence of a [`Source`]'s records.
#[async_trait]
pub trait Partition<R>: Send {
    /// Waits for the next records, or gives none at the end. Thousands at a time are fastest.
    async fn read(&mut self) -> Result<Option<Chunk<R>>, ConnectorError>;
}

/// Records that follow each other in a partition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Chunk<R> {
    /// The records, in order.
    pub records: Vec<R>,
    /// Where the partition goes on after them, in up to 1,024 bytes.
    pub position: Vec<u8>,
    /// Those that could not be parsed, which become dead letters.
    pub unreadable: Vec<Unreadable>,
    /// No later record of the partition has an earlier time than this. 0 says nothing.
    pub watermark: u64,
}

impl<R> Chunk<R> {
    /// One with no unreadable record and no watermark.
    pub fn new(records: Vec<R>, position: Vec<u8>) -> Self {
        Self { records, position, unreadable: Vec::new(), watermark: 0 }
    }
}

/// A record that could not be parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// Where it is, and what is wrong with it.
    pub cause: String,
    /// The record as it came.
    pub bytes: Vec<u8>,
}

/// Where the messages of a [`NamedStream`](crate::NamedStream) are written.
///
/// A *mark* says how much the sink holds, in up to 1,024 bytes. It is stored together with the stream's
/// acknowledgement, and what was written after the stored mark is written again. So a sink that can go back to
/// a mark has each message once. Any other can tell repeats by their [`position`](Entry::position).
///
/// Its futures run on a tokio runtime of the silo's, and must not block. Test one with
/// [`check_sink`](super::check_sink).
#[async_trait]
pub trait Sink<M, K = ()>: Send + 'static {
    /// Drops what was written after a mark, and gives the mark of what is left. There is none the first time.
    async fn open(&mut self, mark: Option<&[u8]>) -> Result<Vec<u8>, ConnectorError>;

    /// Writes messages so that they outlive a crash, and gives the new mark.
    async fn write(&mut self, messages: Vec<Entry<M, K>>) -> Result<Vec<u8>, ConnectorError>;

    /// Lets go of what another node's sink would need, such as a lock. It may be opened again.
    async fn close(&mut self) {}
}
