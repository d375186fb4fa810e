//! Several silos as one, on PostgreSQL. This needs the cargo feature `cluster`.
//!
//! Give each silo's builder a [`Cluster`], and the same grain code runs on all of them: each grain
//! lives on one node, and any node or client can call it. `docs/cluster.md` has the guarantees.

// `membership` says which node owns which shard, and `shards` takes and gives them with their
// grains. The `front` puts a user's calls into the router's batches, `route` takes each message to its
// node over `transport`, and the router serves it there, with `serve` for what only a node knows. Stored
// messages go through the database, by way of `outbox`. All nodes run `steps` together.
//
// `node` has what every job needs. Each job is a type of its own on top of it, and `services` lists them.

mod client_publishes;
mod client_streams;
mod crossing;
mod cut;
mod detour;
mod event_time;
mod frame;
mod front;
mod leave;
mod limits;
mod member;
mod membership;
mod node;
mod observed;
mod outbox;
mod ports;
mod role;
mod route;
mod scans;
mod serve;
mod services;
mod settings;
mod settle;
mod shards;
#[cfg(test)]
mod simulation;
mod steps;
mod subscriptions;
mod tables;
mod tls;
mod transport;

use std::time::Duration;

pub(crate) use event_time::Survey;
pub(crate) use front::Via;
pub use member::Member;
pub(crate) use member::members;
pub(crate) use node::Node;
pub(crate) use role::follow_catalog;
pub(crate) use services::Services;
pub use settings::Cluster;
pub use tls::Tls;

/// Waits until `holds`, for at most `patience`. Returns whether it does.
async fn until(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let end = crate::time::after(patience);
    while !holds() {
        if end <= std::time::Instant::now() {
            return false;
        }
        tokio::time::sleep(limits::GLANCE).await;
    }
    true
}
