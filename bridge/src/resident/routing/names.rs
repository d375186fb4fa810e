//! Topics' names and ids, from their first use until no message can have them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Routing;
use crate::topic::TopicError;
use crate::topic::directory::Named;
use crate::topic::types::Types;

impl Routing {
    /// Reads what is known of a topic, if it has been [named](Self::name).
    #[inline]
    pub(crate) fn look_up<R>(&self, name: &str, read: impl FnOnce(&Arc<Named>) -> R) -> Option<R> {
        self.by_name.get(name).map(|named| read(&named))
    }

    /// Makes a name known, and reads it. The version rises if a wildcard matches it.
    pub(crate) fn name<R>(
        &self,
        name: &str,
        types: Types,
        read: impl FnOnce(&Arc<Named>) -> R,
    ) -> Result<R, TopicError> {
        let mut model = self.model.lock();
        let named = model.directory.name(name, types, 0, self.version() + 1)?;
        if named.since > self.version() {
            self.changed(&mut model);
        }
        self.publish_name(&named);
        Ok(read(&named))
    }

    pub(super) fn publish_name(&self, named: &Arc<Named>) {
        self.names.0.insert(named.id, named.clone());
        self.by_name.insert(named.name.clone(), named.clone());
    }

    /// Hides unused names from publishers, but for those with the ids `kept`.
    pub(crate) fn hide_unused(&self, kept: &[u32]) -> Vec<Arc<Named>> {
        let mut model = self.model.lock();
        let mut unused = model.directory.take_unused();
        unused.retain(|named| !kept.contains(&named.id));
        unused.retain(|named| {
            let is_idle = |_: &_, it: &Arc<Named>| Arc::strong_count(&it.publishers) == 1;
            let is_hidden = self.by_name.remove_if(&named.name, is_idle).is_some();
            if !is_hidden {
                model.directory.doubt(named);
            }
            is_hidden
        });
        for named in unused.iter().filter(|named| named.matches.load(Ordering::Relaxed) == 0) {
            model.directory.forget(&named.name);
        }
        unused
    }

    /// Forgets hidden names whose messages have all run, unless they have been used again.
    pub(crate) fn forget(&self, hidden: Vec<Arc<Named>>) {
        let mut model = self.model.lock();
        for named in &hidden {
            if self.by_name.contains_key(&named.name) {
                model.directory.doubt(named);
                continue;
            }
            self.names.0.remove_if(&named.id, |_, own| Arc::ptr_eq(own, named));
            let is_same = model.directory.get(&named.name).is_some_and(|it| Arc::ptr_eq(it, named));
            if is_same && model.directory.forget(&named.name) {
                self.changed(&mut model);
            }
        }
    }
}
