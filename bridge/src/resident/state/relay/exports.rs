//! The relay of a silo in a cluster, which takes all messages out of the runtime.
//!
//! Those for stored grains are *post*: the next cut takes them. The silo takes the others as they are
//! released. A publish can be both.

use std::sync::Arc;

use super::{Message, Relay};
use crate::resident::Export;
use crate::resident::hub::Hub;
use crate::resident::limits::MAX_HELD;
use crate::resident::snapshot::Target;

impl Relay {
    /// Keeps a message for the next cut, if it is post. Returns whether it is nothing else.
    pub(super) fn post(&self, hub: &Arc<Hub>, target: Target, words: &[u32], epoch: usize) -> bool {
        let count = match target {
            _ if !hub.plan.exports => 0,
            Target::Method(it) | Target::All(it) => {
                hub.state.is_stored(hub.program.methods[it].grain).into()
            }
            Target::Topic(id) => {
                self.fan_out.get().zip(hub.topic_number(id)).map_or(0, |(count, it)| count(it))
            }
        };
        if count > 0 {
            let cause = hub.epochs.cause_in(epoch);
            let mut messages = self.messages.lock();
            messages.post.0.push(Message { target, words: words.to_vec(), after: 0, cause });
            messages.post.1 += count;
            self.set_gate(&messages);
            drop(messages);
            hub.commits.want();
        }
        count > 0 && !matches!(target, Target::Topic(_))
    }

    pub(in crate::resident::state) fn take_post(&self, hub: &Hub) -> Vec<Export> {
        let mut messages = self.messages.lock();
        let (taken, _) = std::mem::take(&mut messages.post);
        self.set_gate(&messages);
        drop(messages);
        export(hub, taken)
    }

    /// Waits until the first message may go on.
    pub(in crate::resident) async fn has_released(&self) {
        while self.next().is_none() {
            self.released.notified().await;
        }
    }

    /// Takes up to `most` messages that may go on.
    pub(in crate::resident) fn take_released(&self, hub: &Hub, most: usize) -> Vec<Export> {
        let mut messages = self.messages.lock();
        let stored = messages.stored;
        let count = messages.queue.iter().take(most).take_while(|it| it.after <= stored).count();
        let taken = messages.queue.drain(..count).collect();
        self.set_gate(&messages);
        drop(messages);
        export(hub, taken)
    }

    pub(in crate::resident) fn refuse(&self, refuses: bool) {
        let mut messages = self.messages.lock();
        messages.refuses = refuses;
        self.set_gate(&messages);
    }

    pub(in crate::resident) fn crowding(&self) -> f64 {
        self.messages.lock().count() as f64 / MAX_HELD as f64
    }

    /// Drops the messages of turns that will never be stored.
    pub(in crate::resident::state) fn forget_unstored(&self) {
        let mut messages = self.messages.lock();
        let stored = messages.stored;
        messages.queue.retain(|it| it.after <= stored);
        messages.post = Default::default();
        self.set_gate(&messages);
        self.released.notify_one();
    }
}

fn export(hub: &Hub, messages: Vec<Message>) -> Vec<Export> {
    messages.into_iter().filter_map(|it| Export::new(hub, it.target, it.words, it.cause)).collect()
}
