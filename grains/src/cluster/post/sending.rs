//! Posting what the turns of a cut have sent.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::SeqCst;

use warpgrain_bridge::resident::{Addressee, Export};

use super::Unstored;
use crate::checkpoint::{Courier, Packing, Post};
use crate::cluster::Node;
use crate::cluster::limits::COURTESY;
use crate::cluster::topics::Subscriber;
use crate::cluster::wire::Chore;
use crate::host::Deadline;
use crate::store::Commit;

impl Node {
    /// Those of the program's topic with this number, each with its method.
    pub(super) fn stored_subscribers(&self, topic: usize) -> Vec<(usize, Subscriber)> {
        let topic = &self.catalog.program.topics[topic];
        let all = self.interests.subscribers(&topic.name, [topic.message, topic.key, topic.reply]);
        let stored = |it: &Subscriber| Some((it.stored_method(&self.catalog)?, it.clone()));
        // A publish that is refused is reported where it goes to the other subscribers.
        all.map(|all| all.iter().filter_map(stored).collect()).unwrap_or_default()
    }
}

impl Courier for Node {
    fn pack(&self, post: &Post, sent: Vec<Export>) -> Commit {
        let (program, mut topics) = (&self.catalog.program, HashMap::new());
        let mut packing = Packing::new(post, self.view().me.unwrap_or_default());
        let mut unstored = self.office.unstored.lock();
        for export in sent {
            let (key, argument) = export.parts(program);
            match export.to {
                Addressee::Method(method) => packing.add(method, Some(key), argument),
                Addressee::Topic(topic) => {
                    let known =
                        topics.entry(topic).or_insert_with(|| self.stored_subscribers(topic));
                    known
                        .iter()
                        .for_each(|(method, it)| packing.add(*method, it.key(key), argument));
                }
            }
            unstored.causes[export.epoch].get_or_insert(export.cause);
        }
        unstored.shards.extend((0..packing.shards.len()).filter(|&shard| packing.shards[shard]));
        let commit = packing.finish();
        unstored.bytes +=
            commit.writes.iter().flat_map(|it| &it.value).map(Vec::len).sum::<usize>();
        self.office.has_packed.notify_one();
        commit
    }

    fn conclude(&self) {
        let Unstored { causes: _causes, shards, .. } =
            std::mem::take(&mut *self.office.unstored.lock());
        let Some(node) = self.silo.upgrade().and_then(|silo| silo.node().cloned()) else { return };
        if shards.is_empty() {
            return;
        }
        self.sent_by_turns.fetch_add(1, SeqCst);
        self.office.bell.notify_one();
        let view = self.view();
        let owners = shards.iter().filter_map(|&shard| view.slots[shard].owner);
        let others: BTreeSet<_> = owners.filter(|&owner| Some(owner) != view.me).collect();
        drop(node.tell(&Vec::from_iter(others), Chore::Post, Deadline::after(COURTESY)));
    }
}
