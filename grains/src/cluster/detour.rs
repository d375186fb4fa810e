//! Takes a node's [subscriptions](super::subscriptions) through the store to the peers whose links to it are down.
//!
//! A resident turn that has subscribed cannot be undone, and its node commits nothing until all nodes know. A node
//! that reaches neither its peer nor the store loses its lease, so with this way that wait always ends.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::sleep;

use super::Node;
use super::limits::{DETOUR_PERIOD, LINK_PATIENCE};
use super::membership::NodeId;
use super::subscriptions::Announcements;
use crate::directory::Change;
use crate::store::{Commit, Expect, StoreError};
use crate::value::portable;

/// Under a node's id, the version of its subscriptions and all of them. Under that id and a peer's, the version that
/// the peer has.
const ANNOUNCEMENTS: &str = "warpgrain.announcements";

fn key_of(nodes: &[NodeId]) -> Vec<u8> {
    nodes.iter().flat_map(|node| node.to_be_bytes()).collect()
}

#[derive(Clone)]
pub struct Detour {
    node: Arc<Node>,
    announcements: Arc<Announcements>,
}

impl Detour {
    /// Starts both directions, unless the node is a client.
    pub fn open(node: &Arc<Node>, announcements: &Arc<Announcements>) {
        if let Some(me) = node.id() {
            let detour = Self { node: node.clone(), announcements: announcements.clone() };
            node.tasks.spawn(detour.clone().keep_telling(me));
            node.tasks.spawn(detour.keep_hearing(me));
        }
    }

    async fn keep_telling(self, me: NodeId) {
        let (mut known, mut written) = (self.announcements.announced(), None);
        loop {
            let version = self.announcements.announced();
            sleep(LINK_PATIENCE).await;
            if version == known {
                let removal = Commit::new().remove(ANNOUNCEMENTS, &key_of(&[me]), Expect::Any);
                if written.is_some() && self.node.store.commit(removal).await.is_ok() {
                    written = None;
                }
                continue;
            }
            while !self.announcements.unaware_of(version).is_empty() {
                if let Err(error) = self.tell(me, version, &mut written).await {
                    warpgrain_bridge::throttled!(warn, "a subscription has to wait: {error}");
                }
                sleep(DETOUR_PERIOD).await;
            }
            known = version;
        }
    }

    /// `written` is the version that the store has.
    async fn tell(
        &self,
        me: NodeId,
        version: u64,
        written: &mut Option<u64>,
    ) -> Result<(), StoreError> {
        if written.is_none_or(|written| written < self.announcements.announced()) {
            let present = self.announcements.present_subscriptions();
            // A peer finds the subscriptions of volatile grains only in their own records.
            self.node.outbox().store_memory().await?;
            let value = portable::to_bytes(&present);
            self.node
                .store
                .commit(Commit::new().put(ANNOUNCEMENTS, &key_of(&[me]), value, Expect::Any))
                .await?;
            *written = Some(present.0);
        }
        for peer in self.announcements.unaware_of(version) {
            let record = self.node.store.read(ANNOUNCEMENTS, &key_of(&[me, peer])).await?;
            if let Some(noted) = record.and_then(|it| portable::from_bytes(&it.value)) {
                self.announcements.note_confirmed(peer, noted);
            }
        }
        Ok(())
    }

    async fn keep_hearing(self, me: NodeId) {
        // The last version of each peer that this node has confirmed here.
        let mut confirmed = HashMap::new();
        loop {
            sleep(DETOUR_PERIOD).await;
            if let Err(error) = self.hear(me, &mut confirmed).await {
                tracing::debug!("another node's subscriptions cannot be read: {error}");
            }
        }
    }

    async fn hear(
        &self,
        me: NodeId,
        confirmed: &mut HashMap<NodeId, u64>,
    ) -> Result<(), StoreError> {
        let mut unlinked = self.node.peers();
        unlinked.retain(|&peer| {
            self.node.routes.read().link(peer).is_none() && !self.node.is_excused(peer)
        });
        for peer in unlinked {
            let record = self.node.store.read(ANNOUNCEMENTS, &key_of(&[peer])).await?;
            let told = record.and_then(|it| portable::from_bytes::<(u64, Vec<Change>)>(&it.value));
            if let Some((version, all)) = told.filter(|it| confirmed.get(&peer) != Some(&it.0)) {
                self.announcements.hear_all(peer, version, all);
                // It may have left during the read.
                if !self.node.is_member(peer) {
                    self.announcements.forget_subscriptions(peer);
                }
                self.node.outbox().recall_subscriptions().await?;
                let (key, value) = (key_of(&[peer, me]), portable::to_bytes(&version));
                self.node
                    .store
                    .commit(Commit::new().put(ANNOUNCEMENTS, &key, value, Expect::Any))
                    .await?;
                confirmed.insert(peer, version);
            }
        }
        for peer in Vec::from_iter(confirmed.keys().copied().filter(|&it| !self.node.is_member(it)))
        {
            let keys = [key_of(&[peer]), key_of(&[peer, me])];
            let remove = |all: Commit, key: &Vec<u8>| all.remove(ANNOUNCEMENTS, key, Expect::Any);
            self.node.store.commit(keys.iter().fold(Commit::new(), remove)).await?;
            confirmed.remove(&peer);
        }
        Ok(())
    }
}
