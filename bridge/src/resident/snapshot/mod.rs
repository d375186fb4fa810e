//! A snapshot: all that has changed in the stored types, and all that is on its way to them, at one
//! moment.

pub(crate) mod injection;

use std::fmt;
use std::sync::{Arc, Weak};

use warpgrain_kernels::grain::GrainType;
use warpgrain_kernels::runtime::Program;

use super::executor::paused::{Paused, Pick, Queued, Records};
use super::hub::Hub;
use super::pause::at_rest;
use super::plan::Plan;
use super::records::{Shape, append};
use super::routing::version::Routes;
use super::sending::for_each_turn;
use super::step::{StepMemory, memory};
use super::time::pile::Rest;
use super::{Batch, Durability, To, off_thread};
use crate::{CallErrorKind, DeviceError};

/// What a store needs to bring the stored types back to one moment.
pub struct Snapshot {
    /// Snapshots are numbered from 1 up.
    pub number: u64,
    /// The changes since the snapshot before.
    pub changes: Vec<Changes>,
    /// All that turns and injections have sent to the runtime's stored grains and that has not run,
    /// in order for each sender and receiver.
    pub in_flight: Vec<Batch>,
    /// The events that wait for their time, oldest first. They come before those in flight.
    pub waiting: Vec<EventPile>,
    /// Those of the injections that no earlier snapshot has.
    pub receipts: Vec<u64>,
    /// All that is stored of steps, if any has run since the snapshot before.
    pub steps: Option<StepMemory>,
    hub: Weak<Hub>,
}

/// Waiting events that stay together. From one snapshot to the next, a pile can only lose some.
pub struct EventPile(Rest, Arc<Program>);

impl EventPile {
    /// The same in each snapshot.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// How many events it has.
    pub fn count(&self) -> usize {
        self.0.count()
    }

    /// Its events, in order for each grain.
    pub fn batches(&self) -> Vec<Batch> {
        self.0.batches(&self.1)
    }
}

/// How one type has changed, in the order in which to apply it. Keys and states are unpadded, and
/// an entry of no bytes takes one.
#[derive(Clone, Debug)]
pub struct Changes {
    /// The type.
    pub grain: GrainType,
    /// Whether all its grains were deleted.
    pub cleared: bool,
    /// The keys of deleted grains.
    pub deleted: Vec<u8>,
    /// A key and a state for each grain that has changed.
    pub written: Vec<u8>,
}

impl Snapshot {
    /// Says that this snapshot and all before it are stored, which releases what waited for them.
    pub fn stored(self) {
        if let Some(hub) = self.hub.upgrade() {
            hub.commits.release(self.number, || hub.hosts.release());
        }
    }

    /// Fails the calls that wait for this snapshot. Its changes must be stored with the next.
    pub fn failed(&self, kind: CallErrorKind) {
        self.hub.upgrade().inspect(|hub| hub.commits.end(self.number, &Err(kind)));
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("number", &self.number).finish_non_exhaustive()
    }
}

/// What a pause takes, to be worked on after it.
struct Taken {
    number: u64,
    types: Vec<(Changes, Shape, Box<dyn Records>)>,
    /// The stashed messages, which are older than those in the rings; and those of queues.
    stashed: InFlight,
    /// Those that wait for their time, which are older too; each type's with whether stashed ones come first.
    events: Vec<(Vec<Rest>, bool)>,
    rings: Vec<Queued>,
    queued: InFlight,
    routes: Arc<Routes>,
    receipts: Vec<u64>,
    steps: Option<StepMemory>,
}

pub(crate) async fn take(hub: Arc<Hub>) -> Result<Snapshot, CallErrorKind> {
    hub.injector.all_entered().await;
    let taken = at_rest(hub.clone(), copy).await?;
    if taken.events.iter().all(|(_, follows)| !follows)
        && taken.rings.iter().all(|ring| ring.tags.is_empty())
        && taken.types.iter().all(|(_, _, dirty)| dirty.is_quick_to_read())
    {
        return Ok(finish(&hub, taken)?);
    }
    Ok(off_thread(move || finish(&hub, taken)).await??)
}

fn copy(hub: &Arc<Hub>, device: &mut dyn Paused) -> Result<Taken, CallErrorKind> {
    let routes = hub.routing.current(hub.bridge()).map_err(CallErrorKind::Topic)?.routes;
    let has_messages = hub.program.sends && hub.plan.highest_durability() != Durability::Volatile;
    let rings = if has_messages { device.queued()? } else { Vec::new() };
    let (number, mut types, mut events) =
        (hub.commits.start(|number| hub.note_snapshot(number)), Vec::new(), Vec::new());
    for grain in (0..hub.program.grains.len()).filter(|&grain| hub.plan.is_stored(grain)) {
        events.push(hub.waiting_events.all(grain));
        let tier = &mut *hub.state.cold_tier(grain);
        // An error may have cost dirty bits, so that no later snapshot could be trusted.
        let dirty = device.select(grain, Pick::CHANGED);
        let dirty =
            dirty.inspect_err(|error| hub.lose_device(format!("a snapshot failed: {error}")))?;
        let (shape, deleted, mut written) =
            (tier.shape, std::mem::take(&mut tier.deleted), Vec::new());
        for key in tier.dirty.drain() {
            append(&mut written, shape.unpadded(&key), &tier.cold[&key]);
        }
        let (grain, cleared) = (hub.program.grains[grain].grain, std::mem::take(&mut tier.cleared));
        types.push((Changes { grain, cleared, deleted, written }, shape, dirty));
    }
    let steps = memory::take_changed(hub, device)
        .inspect_err(|error| hub.lose_device(format!("a snapshot failed: {error}")))?;

    let (mut stashed, mut queued) = (InFlight::default(), InFlight::default());
    hub.stash
        .show_from_grains(|method, message| stashed.push(&hub.plan, To::Method(method), message));
    let is_stored =
        |batch: &Batch| matches!(batch.to, To::All(method) if is_stored(&hub.plan, method));
    queued.batches.extend(hub.injector.broadcasts().into_iter().filter(is_stored));
    hub.feeders.show_from_grains(|to, message| queued.push(&hub.plan, to, message));
    let is_idle = hub.lanes.iter().all(|lane| lane.progress().0 == lane.progress().1)
        && hub.stash.is_empty()
        && rings.iter().all(|ring| ring.tags.is_empty())
        && queued.batches.is_empty();
    hub.activity.changed.send_replace(!is_idle);
    let receipts = hub.injector.take_receipts();
    // Events and stashed messages are dropped from the moment of a failure.
    hub.status.failure().map_or(
        Ok(Taken { number, types, stashed, events, rings, queued, routes, receipts, steps }),
        Err,
    )
}

fn finish(hub: &Arc<Hub>, taken: Taken) -> Result<Snapshot, DeviceError> {
    let mut types = Vec::new();
    for (mut changes, shape, dirty) in taken.types {
        let records = dirty
            .read_all()
            .inspect_err(|error| hub.lose_device(format!("a snapshot failed: {error}")))?;
        changes.written.reserve(dirty.len() * (shape.key_bytes + shape.state_bytes));
        for record in records.chunks_exact(shape.stride) {
            append(&mut changes.written, shape.unpadded(shape.key(record)), shape.state(record));
        }
        types.push(changes);
    }

    let Taken { number, stashed: mut all, events, rings, queued, routes, receipts, steps, .. } =
        taken;
    let mut waiting = Vec::new();
    for (piles, follows) in events {
        if follows {
            piles.iter().for_each(|pile| all.add_events(&hub.program, pile));
        } else {
            waiting.extend(piles.into_iter().map(|pile| EventPile(pile, hub.program.clone())));
        }
    }
    for message in rings.iter().flat_map(Queued::iter) {
        for_each_turn(&hub.plan, &routes, message, |method, key, argument| {
            all.push_parts(&hub.plan, To::Method(method), key, argument);
        });
    }
    all.batches.extend(queued.batches);
    Ok(Snapshot {
        number,
        changes: types,
        in_flight: all.batches,
        waiting,
        receipts,
        steps,
        hub: Arc::downgrade(hub),
    })
}

fn is_stored(plan: &Plan, method: usize) -> bool {
    plan.is_stored(plan.program.methods[method].grain)
}

/// Messages for stored grains.
#[derive(Default)]
struct InFlight {
    batches: Vec<Batch>,
    /// The last batch for each grain type. Order matters only within a type, unless there are transactions.
    last: Vec<Option<usize>>,
}

impl InFlight {
    fn push(&mut self, plan: &Plan, to: To, message: &[u32]) {
        let key_words =
            if let To::Method(method) = to { plan.program.grain_of(method).key_words } else { 0 };
        self.push_parts(plan, to, message, &message[key_words..]);
    }

    fn push_parts(&mut self, plan: &Plan, to: To, key: &[u32], argument: &[u32]) {
        let (To::Method(method) | To::All(method)) = to else { unreachable!("it is for grains") };
        if is_stored(plan, method) {
            self.batch_for(&plan.program, to, method).push(key, argument);
        }
    }

    fn add_events(&mut self, program: &Program, pile: &Rest) {
        self.last.clear();
        self.batches.extend(pile.batches(program));
    }

    fn batch_for(&mut self, program: &Program, to: To, method: usize) -> &mut Batch {
        self.last.resize(program.grains.len(), None);
        let last = &mut self.last
            [if program.transactions.is_empty() { program.methods[method].grain } else { 0 }];
        last.take_if(|last| self.batches[*last].to != to);
        let last = *last.get_or_insert_with(|| {
            self.batches.push(Batch::new(program, to));
            self.batches.len() - 1
        });
        &mut self.batches[last]
    }
}
