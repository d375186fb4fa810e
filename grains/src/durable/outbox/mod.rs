//! The one way of a stored message, alone and in a cluster.
//!
//! The commit that stores a turn also writes that turn's messages, as records of one collection. The
//! commit that stores their effect removes them. So a record exists exactly while its messages have
//! not taken effect, whoever crashes and whenever.
//!
//! A sender's messages are put into records by `packing`, and `sending` follows their commit. The
//! `inbox` decides which record is due at this silo, from its own commits and from `reading` the
//! store, and `delivery` hands it to its grains with a `receipt`. `outputs` does the same for
//! resident senders, at each snapshot. What fails becomes a `dead` letter. `precedence` keeps the order
//! between messages and transactions.

mod backlog;
mod dead;
mod dead_letters;
mod delivery;
mod everyone;
mod forwarding;
mod held_back;
mod host_type;
mod in_flight;
pub(crate) mod inbox;
mod job_records;
mod limits;
mod memory;
mod origin;
mod outputs;
mod packing;
mod pages;
mod parts;
mod precedence;
mod reading;
mod receipt;
mod receivers;
pub(crate) mod relocation;
mod sending;

mod subscriptions;
mod tables;
mod upgrade;
mod wishes;
mod writer;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

pub(crate) use backlog::{Backlog, Weight};
pub(crate) use dead::Dead;
pub use dead_letters::{DeadLetter, DeadLetterError, DeadLetters};
pub(crate) use delivery::misfit;
pub(crate) use held_back::HostMessage;
pub use host_type::Access;
pub(crate) use host_type::{Crossing, Found, HostType, MethodInfo};
pub(crate) use limits::{DEAD_LETTER_BYTES, LARGEST_ARGUMENT, OUTBOX_BYTES, RETRY_PAUSE};
pub(crate) use origin::{Claim, Origin, Passage};
pub(crate) use outputs::{Sealed, Sent};
pub(crate) use packing::Packing;
use parking_lot::Mutex;
pub(crate) use parts::{Coordinator, Keys, Mailboxes, Peers, Refused};
pub(crate) use precedence::{Grain, order_of, round_named, sender_named};
pub(crate) use receipt::{Receipt, Rider};
pub(crate) use receivers::{Method, Place, Receivers, must_store};
pub(crate) use sending::Sending;
pub(crate) use subscriptions::subscription_record;
pub(crate) use tables::TableRows;
#[cfg(feature = "cluster")]
pub(crate) use tables::write_table;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use warpgrain_bridge::resident::Runtime;
pub(crate) use wishes::Deleted;

use crate::directory::Directory;
use crate::store::{StoreError, Timed};
use crate::time::{Clock, Time, to_nanos};

pub(crate) struct Outbox {
    pub receivers: Arc<Receivers>,
    pub directory: Arc<Directory>,
    transactions: Arc<dyn Coordinator>,
    pub forwarding: forwarding::Forwarding,
    pub backlog: Arc<Backlog>,
    runtime: Runtime,
    pub(super) clock: Clock,
    pub(super) time: Time,
    /// Given up at shutdown.
    store: Mutex<Option<Timed>>,
    hosts: OnceLock<Weak<dyn Mailboxes>>,
    peers: OnceLock<Weak<dyn Peers>>,
    /// Whether resident grains are stored only with the program's tags, which nothing may wait for.
    pub is_tagged: bool,
    source: u64,
    sequence: AtomicU64,
    /// Written while shards close.
    closing: parking_lot::RwLock<()>,
    /// Locked while records pass from the inbox to their grains, which keeps their order. Lock order:
    /// `closing`, `outputs`, `held_back`, `inbox`.
    held_back: held_back::HeldBack,
    inbox: Mutex<inbox::Inbox<delivery::Entry>>,
    reads: reading::Reads,
    precedence: precedence::Precedence,
    outputs: Mutex<outputs::Outputs>,
    /// Of the records that the device has, by their numbers, until a snapshot has their messages.
    injected: Mutex<HashMap<u64, Rider>>,
    subscriptions: Mutex<subscriptions::Subscriptions>,
    /// Locked after `outputs`.
    wishes: Mutex<wishes::Unstored>,
    recall: subscriptions::Recall,
    memory: memory::Memory,
    dead: Mutex<dead::Graveyard>,
    writer: mpsc::UnboundedSender<writer::Job>,
    expander: mpsc::UnboundedSender<delivery::Entry>,
    /// Changes when shards open.
    opened: watch::Sender<()>,
    /// Tells the outbox's tasks to end. Each holds a receiver until it has.
    stopped: watch::Sender<bool>,
}

/// What an outbox is made from.
pub(crate) struct Parts {
    pub receivers: Receivers,
    pub transactions: Arc<dyn Coordinator>,
    pub runtime: Runtime,
    pub clock: Clock,
    pub time: Time,
    pub store: Option<Timed>,
    pub is_tagged: bool,
    pub outbox_bytes: usize,
    pub dead_letter_bytes: usize,
}

impl Outbox {
    /// One whose shards are all closed.
    pub fn new(parts: Parts) -> Arc<Self> {
        let (writer, jobs) = mpsc::unbounded_channel();
        let (expander, to_all) = mpsc::unbounded_channel();
        let outbox = Arc::new(Self {
            backlog: Backlog::new(parts.outbox_bytes, parts.runtime.clone()),
            directory: Arc::new(Directory::new(&parts.receivers.program)),
            receivers: parts.receivers.into(),
            transactions: parts.transactions,
            runtime: parts.runtime,
            clock: parts.clock,
            time: parts.time,
            store: Mutex::new(parts.store),
            hosts: OnceLock::new(),
            peers: OnceLock::new(),
            is_tagged: parts.is_tagged,
            source: RandomState::new().hash_one(()),
            sequence: to_nanos(SystemTime::now()).into(),
            closing: Default::default(),
            held_back: Default::default(),
            inbox: Default::default(),
            reads: Default::default(),
            precedence: Default::default(),
            outputs: Default::default(),
            injected: Default::default(),
            subscriptions: Default::default(),
            wishes: Default::default(),
            recall: Default::default(),
            forwarding: Default::default(),
            memory: Default::default(),
            dead: Mutex::new(dead::Graveyard::new(parts.dead_letter_bytes)),
            writer,
            expander,
            opened: watch::Sender::new(()),
            stopped: watch::Sender::new(false),
        });
        outbox.spawn(outbox.clone().keep_writing(jobs));
        outbox.spawn(outbox.clone().keep_expanding(to_all));
        outbox.spawn(outbox.clone().keep_taking_outputs());
        outbox.spawn(outbox.clone().keep_remembering());
        outbox.spawn(outbox.clone().keep_announcing());
        outbox
    }

    pub fn serve(&self, hosts: Weak<dyn Mailboxes>) {
        self.hosts.get_or_init(|| hosts);
    }

    #[cfg(feature = "cluster")]
    pub fn join(&self, peers: Weak<dyn Peers>) {
        self.peers.get_or_init(|| peers);
    }

    /// Ends the outbox's tasks, and lets go of the store. What is stored stays there.
    pub async fn stop(self: &Arc<Self>) {
        self.stopped.send_replace(true);
        self.stopped.closed().await;
        self.transactions.close();
        self.close(&[true; crate::envelope::SLOTS]);
        self.forget_residents();
        let store = self.store.lock().take();
        _ = tokio::task::spawn_blocking(|| drop(store)).await;
    }

    pub fn store(&self) -> Result<Timed, StoreError> {
        let store = self.store.lock().clone();
        store.ok_or_else(|| {
            StoreError::Unavailable("the silo has no store, or has shut down".into())
        })
    }

    pub fn has_store(&self) -> bool {
        self.store.lock().is_some()
    }

    fn hosts(&self) -> Option<Arc<dyn Mailboxes>> {
        self.hosts.get()?.upgrade()
    }

    fn peers(&self) -> Option<Arc<dyn Peers>> {
        self.peers.get()?.upgrade()
    }

    pub fn is_in_cluster(&self) -> bool {
        self.peers.get().is_some()
    }

    /// This silo's id, and a number that it gives out once.
    pub fn new_id(&self) -> (u64, u64) {
        (self.source, self.next_sequence())
    }

    fn next_sequence(&self) -> u64 {
        self.sequence.fetch_add(1, SeqCst)
    }

    /// Runs a task until it ends, or the outbox stops.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let mut stopped = self.stopped.subscribe();
        self.clock.runtime().spawn(async move {
            tokio::select! {
                biased;
                _ = stopped.wait_for(|stopped| *stopped) => None,
                output = task => Some(output),
            }
        })
    }
}

/// Tries until the store lets `attempt` through.
pub(crate) async fn insist<T, F: Future<Output = Result<T, StoreError>>>(
    mut attempt: impl FnMut() -> F,
) -> T {
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => {
                warpgrain_bridge::throttled!(warn, "stored messages have to wait: {error}");
            }
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
