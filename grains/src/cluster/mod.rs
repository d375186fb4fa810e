//! Several silos as one, on PostgreSQL. This needs the cargo feature `cluster`.
//!
//! Give each silo's builder a [`Cluster`], and the same grain code runs on all of them: each grain
//! lives on one node, and any node or client can call it. `docs/cluster.md` has the guarantees.

// `membership` says which node owns which shard, and `shards` takes and gives them with their
// grains. The `front` puts a user's calls into the batches of `wire`, `route` takes each message to
// its node over `transport`, and `serve` runs it there. Stored messages go through the
// database, by way of `outbox`; what resident turns send and need not store leaves through `forward`.

mod catalog;

mod forward;
mod front;
mod leave;
mod limits;
mod member;
mod membership;
mod node;
mod observed;
mod outbox;
mod route;
mod serve;
mod settings;
mod shards;
mod tables;
mod tls;
mod topics;
mod transport;
mod wire;

pub(crate) use front::Via;
pub use member::Member;
pub(crate) use node::Node;
pub(crate) use route::Op;
pub use settings::Cluster;
pub(crate) use shards::{Holds, Phase, Term};
pub use tls::Tls;
pub(crate) use topics::Wish;
pub(crate) use wire::Kind;

use std::time::Duration;

/// Waits until `holds`, for at most `patience`. Returns whether it does.
async fn until(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let end = crate::host::after(patience);
    while !holds() {
        if end <= std::time::Instant::now() {
            return false;
        }
        tokio::time::sleep(limits::GLANCE).await;
    }
    true
}
