//! The grains of one type that are in memory.
//!
//! A message is posted under its key's lock, and an entry is removed under that lock only when its
//! mailbox holds nothing. So a message that races a deactivation either keeps the old activation
//! going or starts a new one, and there are never two.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;

use super::grain::{HostGrain, Options};
use super::mailbox::Mailbox;
use super::receiver::Operations;
use super::sharing::Callers;
use crate::durable::host_state::Durable;
use crate::durable::outbox::HostType;
use crate::limits::{DURABLE_IDLE, MOST_THREADS, WORKER_IDLE};
use crate::value::StateError;

/// Makes the grain that has a key.
type Factory<G, K> = Box<dyn Fn(&K) -> G + Send + Sync>;

pub(crate) struct Directory<G: HostGrain> {
    /// One map, or for a stateless type, one for each worker that a key may have.
    pub(super) workers: Vec<DashMap<G::Key, Arc<Mailbox>>>,
    pub(super) factory: Factory<G, G::Key>,
    pub(super) options: Options,
    pub(super) callers: Callers,
    pub(crate) durable: Option<Arc<Durable<G>>>,
}

impl<G: HostGrain> Directory<G> {
    pub fn new(factory: impl Fn(&G::Key) -> G + Send + Sync + 'static) -> Self {
        let (mut options, durable) = (G::options(), G::durable().map(Arc::new));
        // A volatile grain would lose its state, so it leaves only if its type says so.
        options.idle = options.idle.or(durable.as_ref().map(|_| DURABLE_IDLE));
        options.idle = options.idle.or(options.stateless.then_some(WORKER_IDLE));
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let workers = if options.stateless { options.workers.unwrap_or_else(cores) } else { 1 };
        // The builder refuses a number that is out of range.
        let workers = (0..workers.min(MOST_THREADS)).map(|_| DashMap::new()).collect();
        Self { workers, factory: Box::new(factory), options, callers: Callers::default(), durable }
    }

    /// A grain that is in no activation, with the state of a record.
    pub(super) fn grain_of(&self, key: &G::Key, record: &[u8]) -> Result<G, StateError> {
        let mut grain = (self.factory)(key);
        self.durable
            .as_ref()
            .expect("only a durable grain has a record")
            .restore(&mut grain, record)?;
        Ok(grain)
    }

    /// The worker for a message: the first that is idle or not there yet, or the least loaded.
    pub(super) fn choose(&self, key: &G::Key) -> usize {
        if self.workers.len() == 1 {
            return 0;
        }
        let mut least = (usize::MAX, 0);
        for (worker, mailboxes) in self.workers.iter().enumerate() {
            match mailboxes.get(key).map_or(0, |mailbox| mailbox.load()) {
                0 => return worker,
                load => least = least.min((load, worker)),
            }
        }
        least.1
    }

    /// Removes the grain's entry, unless a message has come for it.
    pub(super) fn retire(&self, worker: usize, key: &G::Key) -> bool {
        self.workers[worker].remove_if(key, |_, mailbox| mailbox.is_spent()).is_some()
    }

    /// Removes the entry of this very mailbox, whatever it holds.
    pub(super) fn evict(&self, worker: usize, key: &G::Key, mailbox: &Arc<Mailbox>) {
        self.workers[worker].remove_if(key, |_, listed| Arc::ptr_eq(listed, mailbox));
    }
}

/// A [`Directory`], for code that is not generic over it.
pub(crate) trait AnyDirectory: Any + Send + Sync {
    fn name(&self) -> &'static str;

    fn options(&self) -> Options;

    /// How many grains are in memory.
    fn active(&self) -> usize;

    /// The collection of a durable type.
    fn collection(&self) -> Option<&'static str>;

    /// How long its records last after a write.
    fn expire(&self) -> Option<Duration>;

    /// Closes every mailbox, so that each grain deactivates after the messages that it has.
    fn close(&self);
    /// Shows each mailbox, while no message is being posted to it.
    #[expect(private_interfaces, reason = "only this module calls it")]
    fn visit(&self, show: &mut dyn FnMut(&Mailbox));

    fn host_type(&self) -> HostType;

    fn operations(&self) -> Operations;
}

impl<G: HostGrain> AnyDirectory for Directory<G> {
    fn name(&self) -> &'static str {
        G::NAME
    }

    fn active(&self) -> usize {
        self.workers.iter().map(DashMap::len).sum()
    }

    fn options(&self) -> Options {
        self.options
    }

    fn collection(&self) -> Option<&'static str> {
        Some(self.durable.as_ref()?.name)
    }

    fn expire(&self) -> Option<Duration> {
        self.durable.as_ref()?.expire
    }

    fn close(&self) {
        self.workers.iter().flatten().for_each(|mailbox| mailbox.close());
    }

    #[expect(private_interfaces, reason = "only this module calls it")]
    fn visit(&self, show: &mut dyn FnMut(&Mailbox)) {
        self.workers.iter().flat_map(DashMap::iter_mut).for_each(|mailbox| show(&mailbox));
    }

    fn host_type(&self) -> HostType {
        HostType::of::<G>()
    }

    fn operations(&self) -> Operations {
        Operations::of::<G>()
    }
}
