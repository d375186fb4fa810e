//! Counts the messages of each host grain type, in a silo that is observed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use warpgrain_bridge::resident::watch::Sampler;

use super::mailbox::Owner;
use super::ticket::Stage;
use crate::durable::outbox::MethodInfo;

/// The counts of one type, since the silo started.
#[derive(Default)]
pub(crate) struct Meter {
    pub name: &'static str,
    pub activations: AtomicU64,
    pub turns: AtomicU64,
    pub errors: AtomicU64,
    /// The messages that wait or run now.
    pub open: AtomicU64,
    pub sampler: Sampler,
}

/// One message's part in its type's counts.
pub(super) struct Metered {
    meter: Arc<Meter>,
    /// When it was sent, if it was picked to be timed.
    sent: Option<Instant>,
}

impl Meter {
    /// Types of the same name share a meter, since nothing that shows them could tell them apart.
    pub fn for_each(names: impl Iterator<Item = &'static str>) -> Vec<Arc<Self>> {
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(|name| Arc::new(Self { name, ..Self::default() })).collect()
    }
}

impl Metered {
    /// None if the type has no meter, and for the silo's own turns.
    pub fn begin(meters: &[Arc<Meter>], owner: &Owner, method: MethodInfo) -> Option<Self> {
        let meter = meters.iter().find(|meter| meter.name == owner.grain)?;
        if method.is_own() {
            meter.activations.fetch_add((method.name == "on_activate").into(), Relaxed);
            return None;
        }
        meter.open.fetch_add(1, Relaxed);
        let sent = meter.sampler.offer(0, 1, |_| &owner.key).then(Instant::now);
        Some(Self { meter: meter.clone(), sent })
    }

    pub fn reach(&self, stage: Stage) {
        match stage {
            Stage::Waiting | Stage::Queued => {}
            Stage::Running => _ = self.meter.turns.fetch_add(1, Relaxed),
            Stage::Over => {
                self.meter.open.fetch_sub(1, Relaxed);
                self.sent.inspect(|sent| self.meter.sampler.time(0, sent.elapsed()));
            }
        }
    }

    pub fn fail(&self) {
        self.meter.errors.fetch_add(1, Relaxed);
    }
}
