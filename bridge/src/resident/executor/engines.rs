//! A runtime's device, and the CPU that takes over if that fails.

use std::sync::OnceLock;

use super::Executor;
use crate::Bridge;

/// An executor, and its device.
pub(crate) struct Engine {
    pub executor: Box<dyn Executor>,
    pub bridge: Bridge,
}

pub(crate) struct Engines {
    first: Engine,
    /// The CPU, once it has taken over from a GPU that failed.
    pub spare: OnceLock<Engine>,
}

impl Engines {
    pub(crate) fn new(first: Engine) -> Self {
        Self { first, spare: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn current(&self) -> &Engine {
        self.spare.get().unwrap_or(&self.first)
    }

    pub(crate) fn is_on_spare(&self) -> bool {
        self.spare.get().is_some()
    }

    /// How many turns of a grain type have run, on both devices if the CPU has taken over.
    pub(crate) fn turns(&self, grain: usize) -> u64 {
        [&self.first].into_iter().chain(self.spare.get()).map(|it| it.executor.turns(grain)).sum()
    }

    pub(crate) fn published_on_gpu(&self, topic: usize) -> u64 {
        self.first.executor.published(topic)
    }
}
