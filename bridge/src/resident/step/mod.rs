//! Steps: a sweep, and then rounds that deliver what its turns sent, in a fixed order.
//!
//! Each round runs the envelopes of the round before. A grain gets its envelopes ordered by the
//! sender's type and key, and then in the order in which that sender wrote them. Envelopes for host
//! subscribers, and for all grains of a type, follow in the same order at the end of their round.
//!
//! The device orders envelopes by itself while all their receivers are on it. Once one is not, the
//! host orders all envelopes for the rest of the step, so that grains are free to come and go.

pub(crate) mod number;
pub(crate) mod sweep;

use std::collections::HashMap;
use std::fmt;
use std::iter::Sum;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use warpgrain_kernels::grain::DeviceKey;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::{self, words_for};

use self::sweep::{Swept, over_range, sweep};
use super::executor::event::Sender;
use super::hub::Hub;
use super::lane::{Part, Request};
use super::memory::words;
use super::pause::paused;
use super::routing::sending::sent_flags;
use super::settle::Cause;
use super::snapshot::batch::Run;
use super::subscribers::Queue;
use super::{Durability, Loss, To};
use crate::{CallError, CallErrorKind, Outcome, Overload};

/// A step that has run: its number, and its grains' replies.
#[derive(Clone)]
pub struct Step<K, R> {
    ran: Ran,
    types: PhantomData<fn() -> (K, R)>,
}

#[derive(Clone)]
struct Ran {
    number: u64,
    grains: usize,
    /// Keys and replies, and their indices in the order of the keys.
    entries: Vec<u32>,
    order: Arc<[u32]>,
}

impl<K: DeviceKey, R: DeviceData> Step<K, R> {
    /// The step's number. Each grain type counts its own, from 0.
    pub fn number(&self) -> u64 {
        self.ran.number
    }

    /// How many grains took a turn.
    pub fn grains(&self) -> usize {
        self.ran.grains
    }

    /// Each grain's key and reply, in the order of the keys. Replies of `()` are not kept.
    pub fn replies(&self) -> impl ExactSizeIterator<Item = (K, R)> + '_ {
        self.ran.order.iter().map(|&index| {
            let entry = &self.ran.entries[index as usize * words::count::<K, R>()..];
            (words::load(entry), words::load(&entry[words_for(K::SIZE)..]))
        })
    }

    /// Reduces the replies in the order of the keys, so that even floats give the same bits in
    /// every run.
    pub fn fold<T>(&self, first: T, combine: impl FnMut(T, R) -> T) -> T {
        self.replies().map(|(_, reply)| reply).fold(first, combine)
    }

    /// Adds the replies up, in the order of the keys.
    pub fn sum(&self) -> R
    where
        R: Sum,
    {
        self.replies().map(|(_, reply)| reply).sum()
    }
}

impl<K, R> fmt::Debug for Step<K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ran { number, grains, .. } = &self.ran;
        f.debug_struct("Step").field("number", number).field("grains", grains).finish()
    }
}

/// Whom an envelope that the host delivers is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpillTarget {
    Grain {
        method: usize,
    },
    Host {
        topic: u32,
        subscriber: u32,
    },
    /// A publish that only leaves the runtime.
    Output {
        topic: u32,
    },
}

/// An envelope that the host delivers. It sorts as envelopes are ordered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spill {
    grain: usize,
    /// Its most significant word first.
    key: Vec<u32>,
    sequence: u32,
    to: SpillTarget,
    message: Vec<u32>,
}

impl Spill {
    pub(crate) fn new(from: &Sender<'_>, to: SpillTarget, message: &[u32]) -> Self {
        let key = from.key.iter().rev().copied().collect();
        Self { grain: from.grain, key, sequence: from.sequence, to, message: message.to_vec() }
    }

    fn run(&self, hub: &Hub, cause: &Cause, words: usize) -> Run<'_> {
        Run::one(cause.generation(), sent_flags(hub, self.grain, 0), &self.message[..words])
    }

    /// Whether it is for a grain of this runtime.
    fn stays(&self, hub: &Hub) -> bool {
        matches!(self.to, SpillTarget::Grain { method } if hub.owns(method, &self.message))
    }

    /// Readdresses an envelope for one grain behind a queue, so that it is ordered among that
    /// grain's other envelopes, and never dropped.
    fn pass_queue(&mut self, hub: &Hub) {
        if let SpillTarget::Host { subscriber, .. } = self.to
            && let Some(queue) = hub.hosts.get(subscriber)
            && let Some(feed) = queue.feed()
            && let To::Method(method) = feed.target()
        {
            (self.to, self.message) = (SpillTarget::Grain { method }, feed.message(&self.message));
        }
    }
}

pub(crate) struct Steps {
    /// For each grain type.
    types: Mutex<Vec<Stepped>>,
    /// Envelopes that the running round has sent, and those that it is to deliver.
    spills: Mutex<[Vec<Spill>; 2]>,
}

#[derive(Clone, Default)]
struct Stepped {
    count: u64,
    /// The records in the order of their keys, as long as none has been added or has moved.
    order: Arc<[u32]>,
    numbering: u64,
}

impl Steps {
    pub(crate) fn new(types: usize) -> Self {
        Self { types: vec![Stepped::default(); types].into(), spills: Mutex::default() }
    }

    pub(crate) fn spill(&self, spill: Spill, is_due: bool) {
        self.spills.lock()[usize::from(is_due)].push(spill);
    }

    fn take_spills(&self, due: bool) -> Vec<Spill> {
        std::mem::take(&mut self.spills.lock()[usize::from(due)])
    }
}

/// Runs a step to its end, even if the caller stops waiting.
pub(crate) async fn step<K: DeviceKey, R: DeviceData>(
    hub: &Arc<Hub>,
    method: usize,
    argument: impl FnOnce(u64) -> Vec<u32> + Send + 'static,
) -> Result<Step<K, R>, CallError> {
    let (own, cause) = (hub.clone(), hub.generations.cause_in(hub.generations.current()));
    let task = async move {
        let patience = own.limits.call_timeout;
        let late =
            |_| own.error(CallErrorKind::Timeout(patience), Outcome::DidNotRun, method, None);
        if own.program.sends {
            let kind = CallErrorKind::Overloaded(Overload::Waiting);
            let relieved = tokio::time::timeout(patience, own.budget.until(0)).await;
            relieved.map_err(|_| own.error(kind, Outcome::DidNotRun, method, None))?;
        }
        // Grains that have deleted themselves are not to be counted.
        _ = tokio::time::timeout(patience, own.outputs.wishes.granted()).await;
        // A paused runtime keeps this lock.
        let alone = tokio::time::timeout(patience, own.pauses.begin_walk()).await.map_err(late)?;
        if own.program.sends {
            let prepared = own.executor().prepare_steps().await.map_err(CallErrorKind::Device);
            prepared.map_err(|kind| own.error(kind, Outcome::DidNotRun, method, None))?;
        }
        let grain = own.program.methods[method].grain;
        let number = own.steps.types.lock()[grain].count;
        own.steps.types.lock()[grain].count += 1;
        let has_durable = own.state.highest_durability() == Durability::Durable;
        if has_durable && own.program.sends {
            own.commits.begin_step();
        }
        let mut served = HashMap::new();
        let swept = run(&own, method, &argument(number), &cause, &mut served).await;
        own.state.pin(false);
        drop((alone, own.steps.take_spills(false), own.steps.take_spills(true)));

        let failed = |kind| own.error(kind, Outcome::MayHaveRun, method, None);
        let swept = swept.map_err(failed)?;
        if has_durable {
            own.commits
                .request(&own)
                .await
                .unwrap_or_else(|_| Err(own.why_closed()))
                .map_err(failed)?;
        }
        own.outputs.wishes.granted().await;
        // The rows are in their queues, however full. A reader that gets on paces the steps.
        for queue in served.into_values() {
            queue.until_room(true).await;
        }
        finish::<K>(&own, swept, words::count::<K, R>(), number, &mut own.steps.types.lock()[grain])
    };
    let ran = hub.run(task).await;
    let ran = ran.map_err(|kind| hub.error(kind, Outcome::MayHaveRun, method, None))??;
    Ok(Step { ran, types: PhantomData })
}

/// The queues that have been given envelopes, by their ids.
type Served = HashMap<u32, Arc<Queue>>;

async fn run(
    hub: &Arc<Hub>,
    method: usize,
    argument: &[u32],
    cause: &Cause,
    served: &mut Served,
) -> Result<Swept, CallErrorKind> {
    let (generation, began) = (cause.generation(), Instant::now());
    let gather = if hub.program.methods[method].handler.reply.size > 0 { cell::GATHER } else { 0 };
    hub.state.pin(true);
    let has_cold = (0..hub.program.grains.len()).any(|grain| hub.state.cold_tier(grain).has_cold());
    let mut flags = if has_cold { cell::STEP | cell::BY_HOST } else { cell::STEP };
    let mut swept = sweep(hub, method, argument, generation, flags | gather).await?;
    if !hub.program.sends {
        return Ok(swept);
    }
    loop {
        let probe = hub.probe(0, generation, flags).await?;
        hub.events_handled(probe[cell::PROBE_EVENTS as usize]).await;
        let (receivers, mut spills) =
            (probe[cell::PROBE_RECEIVERS as usize], hub.steps.take_spills(false));
        spills.iter_mut().for_each(|spill| spill.pass_queue(hub));
        if spills.iter().any(|spill| spill.stays(hub)) {
            flags |= cell::BY_HOST;
        }
        if receivers == 0 && spills.is_empty() {
            return Ok(swept);
        }
        if probe[cell::PROBE_CROWDED as usize] != 0 && flags & cell::BY_HOST == 0 {
            paused(hub, move |_, device| Ok(device.sort_crowds(flags, receivers)?)).await?;
        }
        flags ^= cell::ODD;
        if began.elapsed() > hub.limits.call_timeout {
            flags |= cell::LAST_ROUND;
        }
        let mut parts = deliver_envelopes(hub, receivers, generation, flags).await?;
        hub.state.pin(flags & cell::BY_HOST == 0);
        spills.extend(hub.steps.take_spills(true));
        parts.extend(deliver_spills(hub, spills, cause, flags, served).await?);
        swept.parts.extend(parts.into_iter().filter(|part| part.reply.is_err()));
    }
}

/// Runs a round's envelopes on the device, in as many time slices as they take.
async fn deliver_envelopes(
    hub: &Arc<Hub>,
    receivers: u32,
    generation: usize,
    flags: u32,
) -> Result<Vec<Part>, CallErrorKind> {
    let request = Request::new(cell::DELIVER, 0, 0, 0).in_generation(generation, flags);
    let (mut parts, mut postponed) = (Vec::new(), 0);
    loop {
        parts.extend(over_range(hub, request, 0..receivers as usize, &[]).await?);
        let now = hub.probe(0, generation, 0).await?[cell::PROBE_POSTPONED as usize];
        if std::mem::replace(&mut postponed, now) == now {
            return Ok(parts);
        }
    }
}

async fn deliver_spills(
    hub: &Arc<Hub>,
    mut spills: Vec<Spill>,
    cause: &Cause,
    flags: u32,
    served: &mut Served,
) -> Result<Vec<Part>, CallErrorKind> {
    spills.sort_unstable();
    let (to_grains, to_hosts): (Vec<_>, Vec<_>) = spills.iter().partition(|spill| spill.stays(hub));

    let (port, mut parts) = (hub.port(0), Vec::new());
    let first = Request::new(cell::CALL, 0, 0, 0).in_generation(cause.generation(), flags);
    let send = |run: &[&Spill]| {
        let SpillTarget::Grain { method } = run[0].to else { return None };
        let request = Request::new(cell::CALL, method as u32, run[0].message.len(), 0);
        let request =
            Request { sender: first.sender, ..request.in_generation(cause.generation(), flags) };
        Some(port.submit_each(request, run.len(), |index| &run[index].message))
    };
    for pending in to_grains.chunk_by(|a, b| a.to == b.to).filter_map(send).collect::<Vec<_>>() {
        parts.extend(pending.await.into_parts());
    }

    for spill in to_hosts {
        let (topic, subscriber) = match spill.to {
            SpillTarget::Host { topic, subscriber } => (topic, subscriber),
            SpillTarget::Grain { method } => {
                hub.outputs.send(
                    hub,
                    To::Method(method),
                    spill.run(hub, cause, spill.message.len()),
                );
                continue;
            }
            SpillTarget::Output { topic } => {
                let run = spill.run(hub, cause, spill.message.len());
                hub.outputs.send(hub, To::Topic(hub.topic_number(topic)), run);
                continue;
            }
        };
        let Some(queue) = hub.hosts.get(subscriber) else {
            hub.failures.lose(Loss::Undeliverable(hub.routing.name_of(topic)), 1);
            continue;
        };
        if let Some(feed) = queue.feed()
            && let To::All(method) = feed.target()
        {
            let argument = feed.message(&spill.message);
            parts.extend(sweep(hub, method, &argument, cause.generation(), flags).await?.parts);
        } else {
            queue.offer(hub, topic, spill.run(hub, cause, queue.stride()), false);
            served.insert(subscriber, queue);
        }
    }
    Ok(parts)
}

/// Returns the first failure, and leaves the others to `settle`; or puts the replies in order.
fn finish<K: DeviceKey>(
    hub: &Hub,
    swept: Swept,
    stride: usize,
    number: u64,
    stepped: &mut Stepped,
) -> Result<Ran, CallError> {
    let Swept { grains, numbering, gathered: mut entries, mut parts } = swept;
    let first_failure = parts.extract_if(.., |part| part.reply.is_err()).next();
    if let Some(Part { reply: Err(error), .. }) = first_failure {
        hub.failures.record_all(parts);
        return Err(error);
    }
    let numbering = numbering.filter(|_| entries.len() == grains * stride);
    for Part { key, reply, .. } in parts {
        entries.extend(key.into_iter().chain(reply.into_iter().flatten()).take(stride));
    }
    let order = if numbering == Some(stepped.numbering) && stepped.order.len() == grains {
        stepped.order.clone()
    } else {
        let keys = entries.chunks_exact(stride.max(1)).map(words::load::<K>);
        let mut keys: Vec<(K, u32)> = keys.zip(0..).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, index)| index).collect()
    };
    if let Some(numbering) = numbering {
        (stepped.order, stepped.numbering) = (order.clone(), numbering);
    }
    Ok(Ran { number, grains, entries, order })
}
