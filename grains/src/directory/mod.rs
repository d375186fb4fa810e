//! Who subscribes to what, as far as this silo knows: the same alone and in a cluster. Nothing here
//! does I/O.
//!
//! A topic takes memory only while it has a subscription. A change costs the same among any number
//! of them, and the next publish works out the topic's [`Audience`].

mod audience;
mod interest;
mod published;

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use audience::Audience;
use foldhash::{HashMap, HashSet};
pub use interest::{ANY_TYPES, Conversion, Grains, Id, Interest, Reach, Signature, Subscriber};
use parking_lot::{Mutex, RwLock};
pub use published::{Form, Published, Types};
use serde::{Deserialize, Serialize};
use warpgrain_bridge::topic::{TopicError, wildcard_prefix};
use warpgrain_kernels::grain::TopicInfo;
use warpgrain_kernels::runtime::{Program, WISHES};

use crate::envelope::{Address, Kind};
use crate::limits::MOST_SUBSCRIPTIONS;

/// Whose a subscription is. It ends with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    ThisSilo,
    /// It takes this silo's resident turns to a host grain's method, and no other node hears of it.
    Handlers,
    #[cfg(feature = "cluster")]
    Node(u64),
    /// A turn has made it, and the store has it.
    Store,
    /// It serves only stored messages, ticks and what those cause.
    LastRun,
}

/// What a silo tells the others.
#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    /// One of its own subscriptions has begun or ended.
    Own(Id, Option<Arc<Interest>>),
    /// It has written one to the store, or removed it.
    Stored(Id, Option<Arc<Interest>>),
    /// Whether it has a change that the store lacks, so that the record there does not count.
    Outdated(Id, bool),
}

impl Change {
    /// For a subscription whose record counts again.
    pub fn caught_up(id: Id, stored: Option<Arc<Interest>>) -> [Self; 3] {
        [Self::Stored(id, stored), Self::Own(id, None), Self::Outdated(id, false)]
    }
}

/// A subscriber that has asked for a queue, and the types of its topics.
pub type Queued = (Grains, u64);

type GrainId = (Kind, String, Box<[u8]>);

pub struct Directory {
    state: RwLock<State>,
    last_number: AtomicU64,
    /// Those that resident turns publish or subscribe to, by the program's numbers.
    pub handlers_topics: Vec<HandlersTopic>,
}

pub struct HandlersTopic {
    pub name: Arc<str>,
    pub types: Types,
    pub signature: Signature,
    pub form: Arc<Form>,
}

#[derive(Default)]
struct State {
    names: HashMap<Arc<str>, Pattern>,
    /// By what the names that they match start with.
    wildcards: HashMap<Arc<str>, Pattern>,
    wildcard_version: u64,
    owners: HashMap<Owner, HashMap<Id, Arc<Interest>>>,
    /// The stored subscriptions, by their grain's type and key.
    by_grain: HashMap<GrainId, HashSet<Id>>,
    /// Those that have changed while the store is being read.
    touched: Option<HashSet<Id>>,
    /// Those whose records do not count, by who says so.
    outdated: HashMap<Owner, HashSet<Id>>,
    /// How many subscriptions each of these has, and those that have lost their last.
    queued: HashMap<Queued, usize>,
    unqueued: Vec<Queued>,
    /// For each of the handlers' topics, how many subscriptions go to mailboxes.
    to_mailboxes: Vec<usize>,
    addresses: HashSet<Arc<Address>>,
    signatures: HashMap<[TypeId; 3], Signature>,
    /// By their numbers, less one.
    types: Vec<Types>,
}

#[derive(Default)]
struct Pattern {
    holds: HashMap<(Owner, Id), Arc<Interest>>,
    /// The types that a name has, and how many hold it to them.
    pinned: (Signature, usize),
    remembered: usize,
    /// Each with its types, and the version of the wildcards that it was made from.
    audiences: Mutex<Vec<(Signature, u64, Arc<Audience>)>>,
}

impl Pattern {
    fn pins(owner: Owner, interest: &Interest) -> bool {
        owner != Owner::LastRun && interest.types != ANY_TYPES
    }
}

impl HandlersTopic {
    pub fn is_heard_by(&self, interest: &Interest) -> bool {
        let matches = match interest.pattern.strip_suffix('*') {
            Some(prefix) => self.name.len() > prefix.len() && self.name.starts_with(prefix),
            None => self.name == interest.pattern,
        };
        matches && interest.takes(self.signature)
    }
}

impl Directory {
    pub fn new(program: &Program) -> Self {
        // A turn's subscription must hold for the next turn's publish, so its way to the host stays open.
        let (topics, mut state) = (&program.topics, State::default());
        let is_wished =
            |number| program.wishes.as_ref().is_some_and(|it| it.topics.contains(&number));
        state.to_mailboxes = (0..topics.len()).map(|number| is_wished(number).into()).collect();
        let describe = |topic: &TopicInfo| {
            let (name, types) = (Arc::<str>::from(&*topic.name), Types::of_handlers(topic));
            let signature = state.signature(&types);
            state.names.entry(name.clone()).or_default().pinned = (signature, 1);
            let form = Arc::new(Form::of_device([topic.message, topic.key, topic.reply]));
            HandlersTopic { name, types, signature, form }
        };
        Self {
            handlers_topics: topics.iter().map(describe).collect(),
            state: RwLock::new(state),
            last_number: 0.into(),
        }
    }

    /// For a subscription or a queue. Numbers rise, and are the date in nanoseconds or a little later.
    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_max(crate::time::to_nanos(std::time::SystemTime::now()), Relaxed);
        self.last_number.fetch_add(1, Relaxed)
    }

    pub fn check_room(&self) -> Result<(), TopicError> {
        match self.census(0).1 {
            ..MOST_SUBSCRIPTIONS => Ok(()),
            _ => Err(TopicError::Unfit(format!(
                "there are already {MOST_SUBSCRIPTIONS} subscriptions; end some, or use one keyed \
                 subscription for many grains"
            ))),
        }
    }

    pub fn signature(&self, types: &Types) -> Signature {
        let known = self.state.read().signatures.get(&types.ids).copied();
        known.unwrap_or_else(|| self.state.write().signature(types))
    }

    /// Checks a pattern for a new subscription. Gives the signature of its types.
    pub fn admit(&self, pattern: &str, types: &Types) -> Result<Signature, TopicError> {
        wildcard_prefix(pattern)?;
        let (signature, state) = (self.signature(types), self.state.read());
        match state.names.get(pattern).map(|it| it.pinned) {
            Some((other, 1..)) if differ(other, signature) => {
                Err(state.mismatch(pattern, other, types))
            }
            _ => Ok(signature),
        }
    }

    pub fn apply(&self, from: Owner, changes: &[Change]) {
        let state = &mut *self.state.write();
        for change in changes {
            match change {
                Change::Own(id, interest) => self.set(state, from, *id, interest.clone()),
                Change::Stored(id, interest) => {
                    state.touched.iter_mut().for_each(|touched| _ = touched.insert(*id));
                    self.set(state, Owner::Store, *id, interest.clone());
                }
                Change::Outdated(id, true) => {
                    _ = state.outdated.entry(from).or_default().insert(*id)
                }
                Change::Outdated(id, false) => {
                    _ = state.outdated.get_mut(&from).map(|all| all.remove(id))
                }
            }
        }
    }

    /// The records that this silo has [outdated](Change::Outdated).
    #[cfg(feature = "cluster")]
    pub fn outdated(&self) -> Vec<Id> {
        self.state.read().outdated.get(&Owner::ThisSilo).into_iter().flatten().copied().collect()
    }

    #[cfg(feature = "cluster")]
    pub fn is_outdated(&self, id: Id) -> bool {
        self.state.read().outdated.get(&Owner::ThisSilo).is_some_and(|all| all.contains(&id))
    }

    /// Notes that the store is about to be read. What changes from now on is newer than that.
    pub fn begin_reading(&self) {
        self.state.write().touched = Some(HashSet::default());
    }

    /// Replaces all subscriptions of an owner. A lasting one that a node no longer has may be in the
    /// store by now, so it counts as stored until that is read.
    pub fn replace(&self, owner: Owner, all: HashMap<Id, Arc<Interest>>) {
        let state = &mut *self.state.write();
        let mut newer = state.touched.take_if(|_| owner == Owner::Store).unwrap_or_default();
        state.outdated.remove(&owner);
        if owner == Owner::Store {
            newer.extend(state.outdated.values().flatten());
        }
        let old = state.owners.get(&owner).into_iter().flatten();
        let gone = old.filter(|(id, _)| !all.contains_key(*id) && !newer.contains(*id));
        for (id, interest) in Vec::from_iter(gone.map(|(id, it)| (*id, it.clone()))) {
            self.set(state, owner, id, None);
            if let Some(id) =
                interest.record_id().filter(|_| interest.is_lasting && owner != Owner::Store)
            {
                state.touched.iter_mut().for_each(|touched| _ = touched.insert(id));
                self.set(state, Owner::Store, id, Some(interest));
            }
        }
        for (id, interest) in all.into_iter().filter(|(id, _)| !newer.contains(id)) {
            self.set(state, owner, id, Some(interest));
        }
        state.owners.retain(|_, all| !all.is_empty());
    }

    fn set(&self, state: &mut State, owner: Owner, id: Id, mut new: Option<Arc<Interest>>) {
        let all = state.owners.entry(owner).or_default();
        if all.get(&id) == new.as_ref() {
            return;
        }
        if let Some(Subscriber::Grains(grains)) =
            new.as_mut().and_then(Arc::get_mut).map(|it| &mut it.subscriber)
        {
            state.addresses.insert(grains.address.clone());
            grains.address = state.addresses.get(&grains.address).expect("it is there").clone();
        }
        if let Some(old) = all.remove(&id) {
            self.link(state, (owner, id), &old, -1);
        }
        if let Some(new) = new {
            self.link(state, (owner, id), &new, 1);
            state.owners.entry(owner).or_default().insert(id, new);
        }
    }

    /// Adds a subscription to each index, or takes it out.
    fn link(
        &self,
        state: &mut State,
        (owner, id): (Owner, Id),
        interest: &Arc<Interest>,
        step: isize,
    ) {
        let count =
            |count: &mut usize| *count = count.checked_add_signed(step).expect("it was counted");
        let (patterns, name) = match interest.pattern.strip_suffix('*') {
            Some(prefix) => {
                state.wildcard_version += 1;
                (&mut state.wildcards, prefix.into())
            }
            None => (&mut state.names, interest.pattern.clone()),
        };
        let pattern = patterns.entry(name.clone()).or_default();
        match step {
            1 => pattern.holds.insert((owner, id), interest.clone()),
            _ => pattern.holds.remove(&(owner, id)),
        };
        pattern.audiences.get_mut().clear();
        if Pattern::pins(owner, interest) {
            match &mut pattern.pinned {
                (_, 0) if step == 1 => pattern.pinned = ((interest.types, interest.own_types), 1),
                (types, pins @ 1..) if types.0 == interest.types => {
                    types.1 = if types.1 == 0 { interest.own_types } else { types.1 };
                    count(pins);
                }
                _ => {}
            }
        }
        if owner == Owner::LastRun {
            count(&mut pattern.remembered);
        }
        if pattern.holds.is_empty() && pattern.pinned.1 == 0 {
            patterns.remove(&name);
        }

        if owner != Owner::LastRun && interest.goes_to_mailboxes() {
            let topics = self.handlers_topics.iter().zip(&mut state.to_mailboxes);
            topics.filter(|(topic, _)| topic.is_heard_by(interest)).for_each(|it| count(it.1));
        }
        if let Some(grains) = interest.queued().filter(|_| owner != Owner::LastRun) {
            let queued = (grains.clone(), interest.types);
            count(state.queued.entry(queued.clone()).or_default());
            if state.queued[&queued] == 0 {
                state.queued.remove(&queued);
                state.unqueued.push(queued);
            }
        }
        if let Some((kind, grain, key)) = interest.grain().filter(|_| owner == Owner::Store) {
            let grain = (kind, grain.to_owned(), key.into());
            let ids = state.by_grain.entry(grain.clone()).or_default();
            if step == 1 {
                ids.insert(id);
            } else if ids.remove(&id) && ids.is_empty() {
                state.by_grain.remove(&grain);
            }
        }
    }

    /// The subscribers that have lost their last subscription, and so need their queues no longer.
    pub fn take_unqueued(&self) -> Vec<Queued> {
        let state = &mut *self.state.write();
        state.unqueued.drain(..).filter(|it| !state.queued.contains_key(it)).collect()
    }

    pub fn has_queued(&self, subscriber: &Queued) -> bool {
        self.state.read().queued.contains_key(subscriber)
    }

    /// For each of the handlers' topics, whether any of its messages go to mailboxes.
    pub fn to_mailboxes(&self) -> Vec<bool> {
        self.state.read().to_mailboxes.iter().map(|&count| count > 0).collect()
    }

    pub fn get(&self, owner: Owner, id: Id) -> Option<Arc<Interest>> {
        self.state.read().owners.get(&owner)?.get(&id).cloned()
    }

    /// The subscriptions of the chosen owners.
    pub fn all_of(&self, chosen: impl Fn(Owner) -> bool) -> Vec<(Id, Arc<Interest>)> {
        let state = self.state.read();
        let all = state.owners.iter().filter(|(owner, _)| chosen(**owner)).flat_map(|it| it.1);
        all.map(|(id, interest)| (*id, interest.clone())).collect()
    }

    /// The stored subscriptions that a grain's turns have made.
    pub fn stored_for(&self, kind: Kind, grain: &str, key: &[u8]) -> Vec<Arc<Interest>> {
        let state = self.state.read();
        let ids = state.by_grain.get(&(kind, grain.to_owned(), key.into())).into_iter().flatten();
        ids.map(|id| state.owners[&Owner::Store][id].clone()).collect()
    }

    pub fn has_any_stored_for_grains(&self) -> bool {
        !self.state.read().by_grain.is_empty()
    }

    /// The keys of a type's grains that have such subscriptions.
    pub fn keys_of(&self, kind: Kind, grain: &str) -> Vec<Vec<u8>> {
        self.state
            .read()
            .by_grain
            .keys()
            .filter(|it| (it.0, &*it.1) == (kind, grain))
            .map(|it| it.2.to_vec())
            .collect()
    }

    /// Whether the last run had subscriptions to a pattern, which are still in force.
    pub fn remembers(&self, pattern: &str) -> bool {
        let state = self.state.read();
        let found = match pattern.strip_suffix('*') {
            Some(prefix) => state.wildcards.get(prefix),
            None => state.names.get(pattern),
        };
        found.is_some_and(|pattern| pattern.remembered > 0)
    }

    /// How many topics have subscriptions or handlers, how many subscriptions there are, and up to
    /// `most` of those topics.
    pub fn census(&self, most: usize) -> (usize, usize, Vec<Arc<str>>) {
        let state = self.state.read();
        let live = state.owners.iter().filter(|(owner, _)| **owner != Owner::LastRun);
        let some =
            state.names.keys().filter(|name| &***name != WISHES).take(most).cloned().collect();
        (
            state.names.len() - usize::from(state.names.contains_key(WISHES)),
            live.map(|(_, all)| all.len()).sum(),
            some,
        )
    }

    /// Up to `most` of the subscriptions that match a name, whatever their types, and how many do.
    pub fn sample(&self, topic: &str, most: usize) -> (Vec<Arc<Interest>>, usize) {
        let state = self.state.read();
        let wildcards =
            warpgrain_bridge::topic::prefixes(topic).filter_map(|it| state.wildcards.get(it));
        let patterns = Vec::from_iter(wildcards.chain(state.names.get(topic)));
        let live =
            patterns.iter().flat_map(|it| &it.holds).filter(|(hold, _)| hold.0 != Owner::LastRun);
        let mut some = Vec::from_iter(live.take(most).map(|(_, interest)| interest.clone()));
        some.sort_by_key(|interest| interest.since);
        (some, patterns.iter().map(|it| it.holds.len() - it.remembered).sum())
    }
}

impl State {
    fn signature(&mut self, types: &Types) -> Signature {
        *self.signatures.entry(types.ids).or_insert_with(|| {
            self.types.push(*types);
            (types.signature(), self.types.len() as u32)
        })
    }

    /// This program's types that have a signature.
    fn types_of(&self, (signature, own): Signature) -> Option<&Types> {
        let alike = || self.types.iter().find(|types| types.signature() == signature);
        (own as usize).checked_sub(1).map_or_else(alike, |place| self.types.get(place))
    }

    fn mismatch(&self, topic: &str, pinned: Signature, found: &Types) -> TopicError {
        match self.types_of(pinned) {
            Some(expected) => expected.mismatch(topic, found),
            None => TopicError::Unfit(format!(
                "another node or a named stream has subscribed to `{topic}` with other types"
            )),
        }
    }
}

fn differ(pinned: Signature, found: Signature) -> bool {
    pinned.0 != found.0 || ![0, found.1].contains(&pinned.1)
}
