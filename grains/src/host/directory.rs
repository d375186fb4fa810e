//! The grains of one type that are in memory.
//!
//! A letter is posted under its key's lock, and an entry is removed under that lock only when its
//! mailbox holds nothing. So a message that races a deactivation either keeps the old activation
//! going or starts a new one, and there are never two.

use std::any::Any;
use std::sync::Arc;

use dashmap::DashMap;

use super::grain::{HostGrain, Options};
use super::mailbox::Mailbox;
use crate::limits::DURABLE_IDLE;
use crate::state::Durable;

/// Makes the grain that has a key.
type Factory<G, K> = Box<dyn Fn(&K) -> G + Send + Sync>;

pub(crate) struct Directory<G: HostGrain> {
    pub(super) mailboxes: DashMap<G::Key, Arc<Mailbox>>,
    pub(super) factory: Factory<G, G::Key>,
    pub(super) options: Options,
    pub(super) durable: Option<Arc<Durable<G>>>,
}

impl<G: HostGrain> Directory<G> {
    pub fn new(factory: impl Fn(&G::Key) -> G + Send + Sync + 'static) -> Self {
        let (mut options, durable) = (G::options(), G::durable().map(Arc::new));
        // A volatile grain would lose its state, so it leaves only if its type says so.
        options.idle = options.idle.or(durable.as_ref().map(|_| DURABLE_IDLE));
        Self { mailboxes: DashMap::new(), factory: Box::new(factory), options, durable }
    }

    /// Removes the grain's entry, unless a message has come for it.
    pub(super) fn retire(&self, key: &G::Key) -> bool {
        self.mailboxes.remove_if(key, |_, mailbox| mailbox.is_spent()).is_some()
    }

    /// Removes the entry of this very mailbox, whatever it holds.
    pub(super) fn evict(&self, key: &G::Key, mailbox: &Arc<Mailbox>) {
        self.mailboxes.remove_if(key, |_, listed| Arc::ptr_eq(listed, mailbox));
    }
}

/// A [`Directory`], for code that is not generic over it.
pub(crate) trait AnyDirectory: Any + Send + Sync {
    fn name(&self) -> &'static str;

    fn options(&self) -> Options;

    /// The collection of a durable type.
    fn collection(&self) -> Option<&'static str>;

    /// Closes every mailbox, so that each grain deactivates after the messages that it has.
    fn close(&self);
}

impl<G: HostGrain> AnyDirectory for Directory<G> {
    fn name(&self) -> &'static str {
        G::NAME
    }

    fn options(&self) -> Options {
        self.options
    }

    fn collection(&self) -> Option<&'static str> {
        Some(self.durable.as_ref()?.name)
    }

    fn close(&self) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.close());
    }
}
