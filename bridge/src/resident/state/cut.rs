//! A cut: all that has changed in the stored types, and all that is on its way to them, at one
//! moment.

use std::fmt;
use std::sync::{Arc, Weak};

use warpgrain_kernels::grain::GrainType;
use warpgrain_kernels::runtime::cell::{self, words_for};

use super::paused;
use super::paused::{Paused, Pick, Queued, Records, Shape};
use crate::resident::hub::Hub;
use crate::resident::off_thread;
use crate::resident::snapshot::{Routes, Target};
use crate::{CallErrorKind, DeviceError};

/// What a store needs to bring the stored types back to one moment.
pub struct Cut {
    /// The changes since the cut before.
    pub types: Vec<Changes>,
    /// All messages that grains have sent to the stored types, and that have not run, in order.
    pub messages: Vec<InFlight>,
    /// In a cluster, in their place: all that turns have sent to stored types since the cut before.
    #[cfg(feature = "cluster")]
    pub post: Vec<crate::resident::Export>,
    hub: Weak<Hub>,
    number: u64,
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

/// A message that has not had its turn.
#[derive(Clone, Debug)]
pub struct InFlight {
    /// The receiver's type.
    pub grain: GrainType,
    /// The method's place among the type's handlers.
    pub method: u16,
    /// The receiver's key, or `None` for all grains of the type.
    pub key: Option<Vec<u8>>,
    /// The argument.
    pub argument: Vec<u8>,
}

impl Cut {
    /// Says that this cut and all before it are stored, which releases what waited for them.
    pub fn stored(self) {
        if let Some(hub) = self.hub.upgrade() {
            hub.relay.embargo.lift(&hub, self.number);
            hub.relay.release(self.number);
            hub.commits.end(self.number, &Ok(()));
        }
    }

    /// Fails the calls that wait for this cut. Its changes must be stored with the next.
    pub fn failed(&self, kind: CallErrorKind) {
        self.hub.upgrade().inspect(|hub| hub.commits.end(self.number, &Err(kind)));
    }
}

impl fmt::Debug for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cut").field("number", &self.number).finish_non_exhaustive()
    }
}

/// What a pause takes, to be worked on after it.
struct Taken {
    number: u64,
    types: Vec<(Changes, Shape, Box<dyn Records>)>,
    /// The held messages, which are older than those in the rings; and the rest.
    earlier: Vec<(Target, Vec<u32>)>,
    queued: Vec<Queued>,
    later: Vec<(Target, Vec<u32>)>,
    routes: Arc<Routes>,
    #[cfg(feature = "cluster")]
    post: Vec<crate::resident::Export>,
}

/// Runs on the hub's own thread.
pub(super) async fn cut(hub: Arc<Hub>) -> Result<Cut, CallErrorKind> {
    // No step is half done, and no message is between the host's hands and the device's.
    let halted = hub.halted.lock().await;
    let guards = match halted.is_some() {
        true => None,
        false => Some((hub.walks.lock().await, hub.cuts.write().await)),
    };
    let taken = paused(&hub, take).await;
    drop((guards, halted));
    let taken = taken?;
    let messages = taken.earlier.len() + taken.queued.len() + taken.later.len();
    if messages == 0 && taken.types.iter().all(|(_, _, dirty)| dirty.is_quick_to_read()) {
        return Ok(finish(&hub, taken)?);
    }
    Ok(off_thread(move || finish(&hub, taken)).await??)
}

fn take(hub: &Arc<Hub>, device: &mut dyn Paused) -> Result<Taken, CallErrorKind> {
    let (number, mut types) = (hub.commits.start(hub), Vec::new());
    let routes = hub.routing.snapshot(hub.bridge()).map_err(CallErrorKind::Topic)?.routes;
    let queued = if hub.program.sends { device.queued()? } else { Vec::new() };
    for grain in (0..hub.program.grains.len()).filter(|&grain| hub.state.is_stored(grain)) {
        let shelf = &mut *hub.state.shelf(grain);
        // An error may have cost dirty bits, so that no later cut could be trusted.
        let dirty = device.select(grain, Pick::CHANGED);
        let dirty = dirty.inspect_err(|error| hub.lose_device(format!("a cut failed: {error}")))?;
        let (shape, mut deleted, mut written) = (shelf.shape, Vec::new(), Vec::new());
        shelf.deleted.drain().for_each(|key| append(&mut deleted, shape.unpadded(&key), &[]));
        for key in shelf.dirty.drain() {
            append(&mut written, shape.unpadded(&key), &shelf.cold[&key]);
        }
        let (grain, cleared) =
            (hub.program.grains[grain].grain, std::mem::take(&mut shelf.cleared));
        types.push((Changes { grain, cleared, deleted, written }, shape, dirty));
    }

    let (mut earlier, mut later) = (Vec::new(), Vec::new());
    hub.held
        .show_from_grains(|method, words| earlier.push((Target::Method(method), words.to_vec())));
    hub.hosts.feeders.show_from_grains(|target, words| later.push((target, words)));
    hub.relay.cut(number, |target, words| later.push((target, words.to_vec())));
    let lanes_are_empty = hub.lanes.iter().all(|lane| lane.progress().0 == lane.progress().1);
    hub.changed.send_replace(
        !(lanes_are_empty && hub.held.is_empty() && queued.is_empty() && later.is_empty()),
    );
    Ok(Taken {
        number,
        types,
        earlier,
        queued,
        later,
        routes,
        #[cfg(feature = "cluster")]
        post: hub.relay.take_post(hub),
    })
}

fn finish(hub: &Arc<Hub>, taken: Taken) -> Result<Cut, DeviceError> {
    let mut types = Vec::new();
    for (mut changes, shape, dirty) in taken.types {
        let records = dirty
            .read_all()
            .inspect_err(|error| hub.lose_device(format!("a cut failed: {error}")))?;
        changes.written.reserve(dirty.len() * (shape.key_bytes + shape.state_bytes));
        for record in records.chunks_exact(shape.stride) {
            append(&mut changes.written, shape.unpadded(shape.key(record)), shape.state(record));
        }
        types.push(changes);
    }

    let mut messages = Messages { hub, routes: &taken.routes, all: Vec::new() };
    taken.earlier.iter().for_each(|(target, words)| messages.add(*target, words, true));
    for (header, cells) in &taken.queued {
        let target = match header.kind {
            cell::CALL => Target::Method(header.target as usize),
            _ => Target::Topic(header.target),
        };
        messages.add(target, cells.as_flattened(), false);
    }
    taken.later.iter().for_each(|(target, words)| messages.add(*target, words, true));
    Ok(Cut {
        types,
        messages: messages.all,
        hub: Arc::downgrade(hub),
        number: taken.number,
        #[cfg(feature = "cluster")]
        post: taken.post,
    })
}

fn append(bytes: &mut Vec<u8>, key: &[u8], state: &[u8]) {
    bytes.extend(key);
    bytes.extend(state);
    bytes.extend((key.is_empty() && state.is_empty()).then_some(0));
}

struct Messages<'a> {
    hub: &'a Hub,
    routes: &'a Routes,
    all: Vec<InFlight>,
}

impl Messages<'_> {
    /// Adds a message for each receiver of a stored type. A publish in a ring has already gone to
    /// the subscribers that are reached through the host; one that is still `whole` has not.
    fn add(&mut self, target: Target, words: &[u32], whole: bool) {
        let program = &self.hub.program;
        match target {
            Target::Method(method) => {
                let (key, argument) = words.split_at(program.grain_of(method).key_words);
                self.push(method, Some(key), argument);
            }
            Target::All(method) => self.push(method, None, words),
            Target::Topic(topic) => {
                let routes = self.routes;
                for route in routes.of(topic) {
                    let argument = &words[route.key_words.into()..];
                    if let Some(key) = routes.key(route, words) {
                        self.push(route.method.into(), Some(key), argument);
                    } else if let Some(queue) = self.hub.hosts.get(route.operand).filter(|_| whole)
                        && let Some(feed) = queue.feed()
                    {
                        self.add(feed.target(), &feed.message(words), whole);
                    }
                }
            }
        }
    }

    fn push(&mut self, method: usize, key: Option<&[u32]>, argument: &[u32]) {
        let (entry, table) = (&self.hub.program.methods[method], self.hub.program.grain_of(method));
        if self.hub.state.is_stored(entry.grain) && !self.hub.plan.exports {
            self.all.push(InFlight {
                grain: table.grain,
                method: (method - table.first_method) as u16,
                key: key.map(|key| Shape::of(table).unpadded(key).to_vec()),
                argument: bytemuck::cast_slice(argument)[..entry.handler.argument.size].to_vec(),
            });
        }
    }
}

impl InFlight {
    /// Its target and words, if the program has its method.
    pub(super) fn to_message(&self, hub: &Hub) -> Option<(Target, Vec<u32>)> {
        let grain = hub.program.grain_number(self.grain.state.id)?;
        let table = &hub.program.grains[grain];
        let method = table.first_method + usize::from(self.method);
        let entry = hub.program.methods.get(method).filter(|entry| entry.grain == grain)?;
        let fits = self.argument.len() == entry.handler.argument.size
            && self.key.as_ref().is_none_or(|key| key.len() >= table.grain.key.size);
        let key = self.key.as_ref().filter(|_| fits).map(|key| Shape::of(table).padded(key));
        let target = if key.is_some() { Target::Method(method) } else { Target::All(method) };
        let mut words = key.unwrap_or_default();
        let at = words.len();
        words.resize(at + words_for(self.argument.len()), 0);
        bytemuck::cast_slice_mut(&mut words[at..])[..self.argument.len()]
            .copy_from_slice(&self.argument);
        fits.then_some((target, words))
    }
}
