//! Transactions that one device cannot run by itself, and calls with an id.
//!
//! The silo at which such a transaction starts coordinates it. The [`queue`] keeps each sender's order, and puts
//! many into one [`round`]. A round has the [`holder`] of each grain stop it and give a copy of its state, runs the
//! functions on the copies, and stores all that they have changed and sent in one commit. That has a host grain's
//! record itself, and for a resident grain a message with its new state. The holders then look at the store, and let
//! their grains go on.
//!
//! The commit is tied to the epochs of all held shards, and to the round's [`verdict`]. So it cannot be applied once
//! a grain may have taken another turn, whoever crashes.

mod acquiring;
mod api;
mod definition;
mod execution;
#[cfg(feature = "cluster")]
mod forwarding;
mod holder;
mod host_function;
pub(crate) mod ids;
mod limits;
mod order;
mod queue;
mod request;
mod round;
mod submission;
mod verdict;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use api::call_once;
pub use api::{BulkTransaction, GrainTransaction, IntoKeys};
pub(crate) use definition::Definitions;
pub use host_function::{
    Copier, GrainInfo, HostFunction, HostTransaction, IsOther, IsResult, Reply, TransactionContext,
    at_once,
};
pub(crate) use limits::ID_LIFETIME;
pub(crate) use order::{Behind, Failure, Unfinished, behind_transactions, may_be_behind};
pub(crate) use round::coordinate;

pub(crate) struct Transactions {
    pub definitions: Definitions,
    pub ids: ids::Ids,
    queue: Arc<queue::Queue>,
    holders: holder::Holders,
    patient: acquiring::Patient,
    /// The keys of verdicts that nobody needs any more. The next commit removes them.
    spent: parking_lot::Mutex<Vec<verdict::RoundId>>,
    sweeps_verdicts: OnceLock<()>,
}

impl Transactions {
    pub fn new(definitions: Definitions, id_lifetime: Duration) -> Self {
        let (queue, holders, patient, spent, sweeps_verdicts) = Default::default();
        Self {
            definitions,
            ids: ids::Ids::new(id_lifetime),
            queue,
            holders,
            patient,
            spent,
            sweeps_verdicts,
        }
    }
}
