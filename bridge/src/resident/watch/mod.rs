//! What a runtime shows of itself to the silo's metrics, and to `tracing`.
//!
//! Nothing here is done for each message. Turns are counted by the device, queues are read when
//! somebody asks, and keys and latencies come from a [`Sampler`], which is off until then.

mod census;
mod key_text;
mod sampler;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};
use warpgrain_kernels::grain::DeviceKey;
use warpgrain_kernels::runtime::Program;

pub use self::census::{Census, DeviceCounts, GrainCensus, Moves, TopicCensus};
pub use self::key_text::as_typed;
pub use self::sampler::{Sampler, Samples, Tally};
use super::plan::{self, Plan};
use super::routing::Routing;

/// What a message is sent to.
pub(crate) enum Target {
    Method(u32),
    Topic(u32),
    Unknown(Box<str>),
}

/// Topics share so many samplers, which bounds the picks however many topics there are.
const TOPIC_SAMPLERS: usize = 16;

/// Writes the key that has these bytes as `Debug` does.
pub type ShowKey = fn(&[u8]) -> String;

/// Empty until the runtime is observed.
#[derive(Default)]
pub(crate) struct Watch(pub OnceLock<Samplers>);

pub(crate) struct Samplers {
    pub grains: Box<[Arc<Sampler>]>,
    pub topics: [Arc<Sampler>; TOPIC_SAMPLERS],
    /// Of the publishes that pass no sender, and are only counted.
    pub counted: [Sampler; TOPIC_SAMPLERS],
    /// For each topic that handlers name, what a GPU's turns had published at the last census.
    pub published_on_gpu: Box<[AtomicU64]>,
}

/// A call that is traced or timed, until its future is dropped.
pub(crate) struct Watched {
    _span: Span,
    timed: Option<(Arc<Sampler>, u32, Instant)>,
}

impl Watch {
    /// Counts publishes that pass no sender, and that no GPU counts.
    #[inline]
    pub(crate) fn published(&self, topic: u32, count: usize) {
        if let Some(samplers) = self.0.get() {
            samplers.counted[topic as usize % TOPIC_SAMPLERS]
                .offer_shown(topic, count, |_| String::new());
        }
    }

    /// Counts the publishes among what a turn or a hook has sent on the host.
    #[inline]
    pub(crate) fn sent_by_turn(&self, targets: impl IntoIterator<Item = plan::Target>) {
        for target in targets {
            if let plan::Target::Topic(topic) = target {
                self.published(topic, 1);
            }
        }
    }

    /// Sees a call on its way. With `answered`, its future ends with the reply, and can be timed.
    #[inline(always)]
    pub(crate) fn sent<K: DeviceKey, M>(
        &self,
        (plan, routing): (&Plan, &Routing),
        target: &Target,
        messages: &[(K, M)],
        answered: bool,
    ) -> Option<Box<Watched>> {
        let is_on = self.0.get().is_some() || LevelFilter::current() >= Level::DEBUG;
        if is_on { self.see((plan, routing), target, messages, answered) } else { None }
    }

    #[inline(never)]
    fn see<K: DeviceKey, M>(
        &self,
        (plan, routing): (&Plan, &Routing),
        target: &Target,
        messages: &[(K, M)],
        answered: bool,
    ) -> Option<Box<Watched>> {
        let picked = self.0.get().and_then(|samplers| {
            let (sampler, subject) = match *target {
                Target::Method(method) => {
                    (&samplers.grains[plan.program.methods[method as usize].grain], 0)
                }
                Target::Topic(id) => (&samplers.topics[id as usize % TOPIC_SAMPLERS], id),
                Target::Unknown(_) => return None,
            };
            let picked = sampler.offer(subject, messages.len(), |index| &messages[index].0);
            (picked && answered).then(|| (sampler.clone(), subject, Instant::now()))
        });
        if picked.is_none() && !tracing::span_enabled!(Level::DEBUG) {
            return None;
        }
        let key = match messages {
            [(key, _)] => Some(key as &dyn std::fmt::Debug),
            _ => None,
        };
        Some(Box::new(Watched {
            _span: span(&plan.program, routing, target, key, messages.len()),
            timed: picked,
        }))
    }

    /// As [`sent`](Self::sent), for a call to the program's `method` whose keys are bytes.
    pub(crate) fn sent_as_bytes<'a>(
        &self,
        program: &Program,
        method: usize,
        count: usize,
        key: impl Fn(usize) -> &'a [u8],
        answered: bool,
    ) -> Option<Box<Watched>> {
        let sampler = &self.0.get()?.grains[program.methods[method].grain];
        let show = program.grain_of(method).grain.show_key;
        let timed = Some((sampler.clone(), 0, Instant::now()));
        let picked = sampler.offer_shown(0, count, |index| show(key(index)));
        (picked && answered).then(|| Box::new(Watched { _span: Span::none(), timed }))
    }
}

#[doc(hidden)]
impl super::Runtime {
    /// The sampler of the type that has the program's `method`, if the runtime is observed.
    pub fn sampler_of(
        &self,
        method: impl FnOnce() -> Option<usize>,
    ) -> Option<(&Sampler, ShowKey)> {
        let (samplers, program) = (self.hub().watch.0.get()?, &self.hub().program);
        let grain = program.methods[method()?].grain;
        Some((&samplers.grains[grain], program.grains[grain].grain.show_key))
    }
}

#[cold]
fn span(
    program: &Program,
    routing: &Routing,
    target: &Target,
    key: Option<&dyn std::fmt::Debug>,
    messages: usize,
) -> Span {
    let key = key.map(tracing::field::debug);
    match *target {
        Target::Method(method) => {
            let method = || program.describe(method as usize, None);
            tracing::debug_span!("call", method = %method(), key, messages)
        }
        Target::Topic(id) => {
            tracing::debug_span!("publish", topic = %routing.names.of(id), key, messages)
        }
        Target::Unknown(_) => Span::none(),
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some((sampler, subject, sent)) = &self.timed {
            sampler.time(*subject, sent.elapsed());
        }
    }
}
