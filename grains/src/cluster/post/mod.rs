//! A node's part in the [post](crate::checkpoint::Post), which takes messages to stored resident
//! grains through the database.
//!
//! After a commit with bags, their sender tells the nodes that have the shards. Each node also looks
//! by itself from time to time, since a sender may die before it tells.

mod backlog;
mod delivery;
mod sending;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_bridge::resident::Cause;

use super::Node;
use crate::checkpoint::Courier;
use crate::silo::Silo;

#[derive(Default)]
pub struct Office {
    /// Rung when the post may have something for this node.
    pub bell: Notify,
    has_packed: Notify,
    unstored: Mutex<Unstored>,
    /// Whether the node delivers no more. A round of delivery has the lock.
    is_closed: tokio::sync::Mutex<bool>,
}

/// What has been packed, and is not known to be in the store.
#[derive(Default)]
struct Unstored {
    /// One for each epoch, so that `settle` waits.
    causes: [Option<Cause>; 2],
    shards: BTreeSet<usize>,
    bytes: usize,
}

impl Node {
    /// Whether the program has a type that can get post.
    pub fn has_post(&self) -> bool {
        self.catalog.residents.iter().any(|it| it.is_stored)
    }

    /// For a node whose grains have had no turn yet.
    pub fn open_post(self: &Arc<Self>, silo: &Silo) {
        if !self.has_post() {
            return;
        }
        let node = Arc::downgrade(self);
        let courier: Weak<dyn Courier> = node.clone();
        silo.checkpoints().post.courier.get_or_init(|| courier);
        silo.runtime().count_post_with(move |topic| {
            let subscribers = node.upgrade().map(|node| node.stored_subscribers(topic));
            subscribers.iter().flatten().map(|(_, it)| it.messages()).sum()
        });
        self.tasks.spawn(self.clone().keep_weighing());
        self.tasks.spawn(self.clone().keep_delivering());
    }
}
