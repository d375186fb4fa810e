//! The parts above the outbox, as it sees them.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Batch, Cause};
use warpgrain_bridge::{CallError, CallErrorKind};

use super::{Grain, HostMessage, HostType, Method, Origin, Outbox, Receipt};
use crate::directory::Id;
use crate::envelope::{Address, Envelope, RecordKey};
use crate::store::{self, StoreError};
use crate::value::Payload;

pub type Refused = (CallError, Box<HostMessage>);
pub type Keys = BTreeSet<Vec<u8>>;

/// The silo's host grains.
pub(crate) trait Mailboxes: Send + Sync {
    /// Puts an accepted message into its mailbox. Gives what ends once it has room, unless it has some now.
    fn accept(&self, message: HostMessage) -> Result<Option<BoxFuture<'static, ()>>, Refused>;

    /// Takes the last one-way messages that `can_wait` out of the mailboxes.
    fn take_back(&self, can_wait: &dyn Fn(&Method, &Payload, &Origin) -> bool) -> Vec<HostMessage>;

    /// The keys of the grains that are in this silo's memory, or have a stored state or subscription.
    fn keys(&self, host: &HostType) -> BoxFuture<'_, Result<Keys, StoreError>>;

    /// Makes known a failure that no caller will see.
    fn report(&self, error: CallError);
}

/// What runs the transactions that one device cannot.
pub(crate) trait Coordinator: Send + Sync {
    /// Whether the program has any transaction.
    fn has_any(&self) -> bool;

    fn has(&self, address: &Address) -> bool;

    /// The grains of a one-way transaction, or none if it does not fit the program.
    fn grains_of(&self, outbox: &Outbox, envelope: &Envelope) -> Vec<Grain>;

    /// Takes a one-way transaction of a sender. Gives its record back if it does not fit the program.
    fn accept(
        &self,
        outbox: &Outbox,
        sent: (&Envelope, u64),
        receipt: Option<Receipt>,
        cause: (Cause, bool),
    ) -> Result<(), (CallErrorKind, Box<Option<Receipt>>)>;

    /// The new states of resident grains that an envelope has.
    fn states_in(&self, envelope: &Envelope) -> Option<Batch>;

    /// Fails what waits, and refuses what comes.
    fn close(&self);
}

/// The rest of a cluster.
#[async_trait]
pub(crate) trait Peers: Send + Sync {
    /// The keys of the chosen shards' records, as of one moment.
    async fn list(&self, chosen: &[bool]) -> Result<Vec<RecordKey>, StoreError>;

    /// Those of these records that are still there.
    async fn fetch(&self, keys: &[RecordKey]) -> Result<Vec<store::Record>, StoreError>;

    /// Tells the owners of these shards that there are new records. It may get lost. They are `later` if
    /// they all come after a cut of `settle`.
    fn hint(&self, shards: BTreeSet<usize>, later: bool);

    /// Makes the nodes that this silo's durable turns call from now on read the store first.
    fn doubt_reads(&self);

    /// The id of such a cut after which this work began, or else 0.
    fn cut_before(&self, cause: &Cause) -> u32;

    /// The cause of a record that has been read, and has that id.
    fn cause_from_afar(&self, after: u32) -> Cause;

    /// Tells all silos at once what the directory has of these subscriptions. The future says whether
    /// they have confirmed it in time.
    fn tell_of(self: Arc<Self>, subscriptions: &[Id]) -> BoxFuture<'static, bool>;
}
