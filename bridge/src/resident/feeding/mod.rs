//! The queues that feed resident grains, and the tasks that empty them.
//!
//! A queue stays here until it is empty, even once its last subscription has ended. If its
//! subscriber has got a new queue by then, that one waits behind it, so publishers keep their order.

mod run;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::CallErrorKind;
use crate::resident::To;
use crate::resident::hub::Hub;
use crate::resident::routing::RouteKey;
use crate::resident::subscribers::Queue;

/// Each subscriber's queues, oldest first. One task runs for each entry.
#[derive(Default)]
pub(crate) struct Feeders(Mutex<HashMap<RouteKey, VecDeque<Arc<Queue>>>>);

impl Feeders {
    pub(crate) fn add(&self, hub: &Arc<Hub>, subscriber: RouteKey, queue: Arc<Queue>) {
        let mut lines = self.0.lock();
        let line = lines.entry(subscriber.clone()).or_default();
        if line.is_empty() {
            hub.tasks.spawn(Self::run(hub.clone(), subscriber, queue.clone()));
        }
        line.push_back(queue);
    }

    async fn run(hub: Arc<Hub>, subscriber: RouteKey, first: Arc<Queue>) {
        let mut next = Some(first);
        while let Some(queue) = next {
            if let Some(feed) = queue.feed() {
                feed.run(&hub, &queue).await;
            }
            next = hub.feeders.advance(&subscriber);
        }
    }

    /// Forgets a subscriber's oldest queue, and gives its next.
    fn advance(&self, subscriber: &RouteKey) -> Option<Arc<Queue>> {
        let mut lines = self.0.lock();
        let line = lines.get_mut(subscriber)?;
        line.pop_front();
        let next = line.front().cloned();
        if next.is_none() {
            lines.remove(subscriber);
        }
        next
    }

    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        self.0.lock().values().flatten().cloned().collect()
    }

    /// Shows each waiting message that a grain sent, in order for each subscriber.
    pub(crate) fn show_from_grains(&self, mut show: impl FnMut(To, &[u32])) {
        for queue in self.queues() {
            let Some(feed) = queue.feed() else { continue };
            queue.show_from_grains(|published| show(feed.target(), &feed.message(published)));
        }
    }

    /// Forgets all waiting messages, since the turns that sent them are lost.
    pub(crate) fn clear(&self, why: &CallErrorKind) {
        self.queues().iter().for_each(|queue| queue.clear(why));
    }
}
