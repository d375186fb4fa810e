//! Keeping the post within its limit.
//!
//! Past the limit there is a storm, as on a lone device: turns that send fail, so the post drains.
//! The storm lasts until it has, or handlers that multiply their messages would go on for ever.

use std::sync::Arc;
use std::time::Instant;

use crate::checkpoint::POST;
use crate::cluster::Node;
use crate::cluster::limits::{BAG_WEIGHT, POST_LIMIT, STORM_PATIENCE, WEIGH_PERIOD};
use crate::store::StoreError;

#[derive(Default)]
struct Backlog {
    /// In a storm, the least that the post has weighed, and when.
    storm: Option<(u64, Instant)>,
}

impl Backlog {
    /// Takes the post's weight, and returns whether there is a storm.
    fn note(&mut self, weight: u64, limit: u64, now: Instant) -> bool {
        self.storm = match self.storm {
            None => (weight > limit).then_some((weight, now)),
            Some(_) if weight == 0 => None,
            Some((least, _)) if weight < least => Some((weight, now)),
            // What is left is for shards that nobody serves.
            Some((_, since)) if weight <= limit && now - since >= STORM_PATIENCE => None,
            storm => storm,
        };
        self.storm.is_some()
    }
}

impl Node {
    /// What the post weighs, for all nodes together.
    pub async fn weigh_post(&self) -> Result<u64, StoreError> {
        self.database.weigh(POST, BAG_WEIGHT).await
    }

    pub(super) async fn keep_weighing(self: Arc<Self>) {
        let (runtime, mut backlog) = (&self.hosts.site.runtime, Backlog::default());
        let limit = runtime.queue_bytes().unwrap_or(POST_LIMIT) as u64;
        let mut stored = 0;
        loop {
            if backlog.storm.is_none() {
                self.office.has_packed.notified().await;
            }
            let unstored = self.office.unstored.lock().bytes as u64;
            stored = self.weigh_post().await.unwrap_or(stored);
            runtime.refuse_sends(backlog.note(stored + unstored, limit, Instant::now()));
            tokio::time::sleep(WEIGH_PERIOD).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_lasts_until_the_post_is_empty_or_has_stopped_shrinking() {
        let start = Instant::now();
        let check = |steps: &[(u64, u32, bool)]| {
            let mut backlog = Backlog::default();
            for &(weight, time, storms) in steps {
                let now = start + time * STORM_PATIENCE;
                assert_eq!(backlog.note(weight, 100, now), storms, "{weight} at {time}");
            }
        };
        check(&[(100, 0, false), (101, 0, true), (50, 2, true), (1, 4, true), (0, 4, false)]);
        check(&[(200, 0, true), (200, 5, true), (30, 6, true), (30, 6, true), (30, 7, false)]);
    }
}
