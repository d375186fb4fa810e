//! Values that travel with a call.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use warpgrain_bridge::CallErrorKind;

use crate::limits::LARGEST_REQUEST;

/// Named texts, such as a tenant or a trace id, that travel with a message to a host grain and on
/// with every message that its turn sends to host grains.
///
/// A caller sets them with [`Silo::with_request`](crate::Silo::with_request), and a turn reads them
/// with [`Context::request`](crate::Context::request). They do not pass through resident grains,
/// topics, timers or reminders. A message whose names and values pass 16 KiB, with 32 bytes for each
/// pair, is refused.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RequestContext(Option<Arc<BTreeMap<String, String>>>);

impl RequestContext {
    /// The value that has this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name).map(String::as_str)
    }

    /// Sets a value.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<String>) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(name.into(), value.into());
    }

    /// Every name and value, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|values| values.iter()).map(|(name, value)| (&**name, &**value))
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<String> {
        Arc::make_mut(self.0.as_mut().filter(|values| values.contains_key(name))?).remove(name)
    }

    /// Refuses values that are too large to travel.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), CallErrorKind> {
        let Some(values) = &self.0 else { return Ok(()) };
        match values.iter().map(|(name, value)| name.len() + value.len() + 32).sum() {
            ..=LARGEST_REQUEST => Ok(()),
            size => Err(CallErrorKind::RequestTooLarge { size, limit: LARGEST_REQUEST }),
        }
    }

    /// These values, with those of `over` in their place.
    pub(crate) fn under(mut self, over: &Self) -> Self {
        if self.0.is_none() {
            return over.clone();
        }
        over.iter().for_each(|(name, value)| self.insert(name, value));
        self
    }
}

impl fmt::Debug for RequestContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
