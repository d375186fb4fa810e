//! Reads a runtime's counters and queues.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::runtime::{Program, cell};

use crate::resident::Runtime;
use crate::resident::hub::Hub;
use crate::resident::plan::CELL_BYTES;
use crate::resident::routing::Receiver;
use crate::resident::watch::{
    Census, DeviceCounts, GrainCensus, Samplers, Samples, TopicCensus, as_typed,
};

impl Runtime {
    /// Starts sampling.
    #[doc(hidden)]
    pub fn observe(&self) {
        let program = &self.hub().program;
        self.hub().watch.0.get_or_init(|| Samplers {
            grains: program.grains.iter().map(|_| Arc::default()).collect(),
            topics: Default::default(),
            counted: Default::default(),
            published_on_gpu: program.topics.iter().map(|_| 0.into()).collect(),
        });
    }

    /// Asks the device, which wakes it. None if it has stopped.
    #[doc(hidden)]
    pub async fn count_on_device(&self) -> Option<DeviceCounts> {
        let hub = self.hub();
        let probes = (0..hub.program.grains.len()).map(|grain| hub.probe(grain, 0, 0));
        let probes = futures::future::try_join_all(probes).await.ok()?;
        let records = probes.iter().map(|it| it[cell::PROBE_GRAINS as usize] as usize).collect();
        self.stats().await.ok()?;
        Some(DeviceCounts { records, unheard: self.hub().failures.unheard.load(Relaxed) })
    }

    /// Leaves the device alone, but blocks while grains are being moved.
    #[doc(hidden)]
    pub fn census(&self) -> Census {
        let hub = self.hub();
        let samplers = hub.watch.0.get();
        let mut grains = Vec::new();
        for (grain, entry) in hub.program.grains.iter().enumerate() {
            let samples =
                samplers.and_then(|it| it.grains[grain].take().remove(&0)).unwrap_or_default();
            let tier = hub.state.cold_tier(grain);
            let (removed, cold, moves) = (tier.numbering().0, tier.cold_count(), tier.moves);
            let (name, turns) = (entry.grain.name, hub.engines.turns(grain));
            grains.push(GrainCensus { name, turns, samples, removed, cold, moves });
        }
        let sampled = samplers.iter().flat_map(|it| &it.topics).flat_map(|it| it.take()).collect();
        let published = samplers.map(|it| published(hub, it, &sampled)).unwrap_or_default();
        let topics = topics(hub, &sampled, &published, &mut grains);
        let lanes = hub.lanes.iter().map(|lane| lane.progress());
        let lane_bytes =
            lanes.map(|(tail, reaped)| tail.saturating_sub(reaped) * CELL_BYTES as u64).sum();
        Census {
            grains,
            topics,
            lane_bytes,
            held: hub.stash.count(),
            losses: hub.failures.stats(0),
        }
    }
}

/// What each topic has got since the last census, by its id.
fn published(hub: &Hub, samplers: &Samplers, sampled: &HashMap<u32, Samples>) -> HashMap<u32, u64> {
    let mut published = HashMap::new();
    let mut add = |topic: u32, count: u64| *published.entry(topic).or_default() += count;
    for (topic, samples) in sampled {
        add(*topic, samples.total().messages);
    }
    for (topic, samples) in samplers.counted.iter().flat_map(|sampler| sampler.take()) {
        add(topic, samples.total().messages);
    }
    for (number, before) in samplers.published_on_gpu.iter().enumerate() {
        let total = hub.engines.published_on_gpu(number);
        add(hub.plan.topic_ids[number], total.saturating_sub(before.swap(total, Relaxed)));
    }
    published
}

/// Describes the topics, and adds their samples to those of their resident subscribers.
fn topics(
    hub: &Hub,
    samples: &HashMap<u32, Samples>,
    published: &HashMap<u32, u64>,
    grains: &mut [GrainCensus],
) -> Vec<TopicCensus> {
    let describe = |(&id, &published): (&u32, &u64)| {
        let (name, receivers) = hub.routing.receivers_of(id)?;
        if let Some(samples) = samples.get(&id) {
            let mut timed = Vec::new();
            receivers.iter().for_each(|it| pass_on(&hub.program, samples, it, grains, &mut timed));
        }
        Some(TopicCensus { name, published })
    };
    published.iter().filter_map(describe).collect()
}

/// `timed` lists the types that have the topic's latencies already.
fn pass_on(
    program: &Program,
    samples: &Samples,
    receiver: &Receiver,
    grains: &mut [GrainCensus],
    timed: &mut Vec<usize>,
) {
    let (method, key) = match receiver {
        Receiver::Keyed { method } => (*method, None),
        Receiver::Grain { method, key } => (*method, Some(key)),
        Receiver::All { .. } | Receiver::Host { .. } => return,
    };
    let grain = program.methods[method].grain;
    let own = &mut grains[grain].samples;
    match key {
        None => samples.keys.iter().for_each(|(key, tally)| own.add(key.clone(), *tally)),
        Some(key) => {
            let show = program.grains[grain].grain.show_key;
            own.add(as_typed(&show(bytemuck::cast_slice(key))), samples.total());
        }
    }
    if !timed.contains(&grain) {
        timed.push(grain);
        own.latencies.extend(&samples.latencies);
    }
}
