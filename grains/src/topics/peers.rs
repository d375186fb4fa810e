//! The cluster, as topics see it.

use futures::future::BoxFuture;
use warpgrain_bridge::resident::QueueOptions;

use crate::directory::Change;

pub(crate) trait Peers: Send + Sync {
    /// None for a client.
    fn node(&self) -> Option<u64>;

    /// Makes changes of this silo's. The future gives whether every node and client has them in time.
    fn announce(&self, changes: Vec<Change>) -> BoxFuture<'static, bool>;

    /// Gives the options for a new stream's queue in this silo. A client's stream has another on a node.
    fn open_stream(&self, stream: u64, options: QueueOptions) -> QueueOptions;

    fn close_stream(&self, stream: u64);
}
