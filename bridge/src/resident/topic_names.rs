//! The names of the topics that have an id.

use std::sync::Arc;

use dashmap::DashMap;

use crate::topic::directory::Named;

#[derive(Default)]
pub(crate) struct TopicNames(pub DashMap<u32, Arc<Named>>);

impl TopicNames {
    pub(crate) fn of(&self, id: u32) -> Arc<str> {
        self.0.get(&id).map_or_else(|| "".into(), |named| named.name.clone())
    }
}
