//! What all of a node's links share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::watch;

use super::line::Lines;
use crate::cluster::outbox::SharedOutbox;
use crate::cluster::subscriptions::Announcements;
use crate::cluster::tables::Tables;
use crate::cluster::{Node, Tls};

pub struct Links {
    pub(super) node: Arc<Node>,
    pub(super) announcements: Arc<Announcements>,
    pub(super) outbox: Arc<SharedOutbox>,
    pub(super) tables: Arc<Tables>,
    /// The cluster's.
    pub(super) name: String,
    pub(super) tls: Option<Tls>,
    /// The number by which the node dials.
    pub(super) dialler: u64,
    pub(super) lines: Lines,
    /// Tells the links to this node to end.
    pub closing: watch::Sender<bool>,
    /// Whether any other node has been a member beside it.
    pub has_had_peers: AtomicBool,
}

impl Links {
    pub fn new(
        node: &Arc<Node>,
        announcements: &Arc<Announcements>,
        outbox: &Arc<SharedOutbox>,
        tables: &Arc<Tables>,
        name: String,
        tls: Option<Tls>,
    ) -> Arc<Self> {
        Arc::new(Self {
            node: node.clone(),
            announcements: announcements.clone(),
            outbox: outbox.clone(),
            tables: tables.clone(),
            name,
            tls,
            dialler: RandomState::new().hash_one(()),
            lines: Lines::default(),
            closing: watch::Sender::new(false),
            has_had_peers: false.into(),
        })
    }
}
