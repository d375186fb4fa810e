//! Who subscribes to what: the model from which a runtime builds each registry.
//!
//! Wildcards are resolved here, when a name or a subscription is new, so that a device never
//! compares strings. No change costs more than the matches that it adds or removes.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use warpgrain_kernels::layout::{TopicRegistry, TopicSubscription};

use super::types::Types;
use super::{TopicError, name};

/// The most names of one runtime. With more, the table is over half full and a lookup takes long.
pub(crate) const MAX_NAMES: usize = TopicRegistry::MAX_CAPACITY / 2;

/// The most subscriptions of an overlay.
pub(crate) const MAX_OVERLAY: usize = 512;

/// No kernel has this id, since theirs have 16 bits.
pub(crate) const NOBODY: u32 = u32::MAX;

/// How many names may be unused before they are looked for.
const DOUBTFUL_NAMES: usize = 1024;

/// Up to so many matches, a new name that only wildcards match is kept, since each return would change the routing.
const KEPT_MATCHES: usize = MAX_NAMES / 4;

/// A topic that has been published or subscribed to.
#[derive(Debug)]
pub(crate) struct Named {
    pub name: Arc<str>,
    pub id: u32,
    pub types: Types,
    /// How many subscriptions match it.
    pub matches: AtomicUsize,
    /// The first version of the routing that knows the wildcards which matched it when it was new.
    pub since: u64,
    /// A publisher has a clone while it puts the id into a message.
    pub publishers: Arc<()>,
}

impl Drop for Named {
    fn drop(&mut self) {
        warpgrain_kernels::id::release_topic_id(&self.name);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub pattern: Arc<str>,
    pub types: Types,
    pub kernel_id: u16,
    pub route: u16,
    pub high_priority: bool,
}

/// A topic that differs from the last registry.
#[derive(Clone, Debug)]
struct Changed {
    name: Arc<str>,
    /// Kept, since each overlay until the next registry has them again.
    subscriptions: OnceCell<Vec<TopicSubscription>>,
}

impl Changed {
    fn of(named: &Named) -> Self {
        Self { name: named.name.clone(), subscriptions: OnceCell::new() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Directory {
    /// Each name, and the subscriptions that match it.
    names: BTreeMap<Arc<str>, (Arc<Named>, BTreeSet<u64>)>,
    /// Subscriptions, by a number that counts the calls.
    entries: BTreeMap<u64, Entry>,
    wildcards: HashMap<Box<str>, BTreeSet<u64>>,
    /// Matches, and wildcards themselves.
    size: usize,
    next: u64,
    /// The topics whose subscriptions have changed since the last registry.
    changed: BTreeMap<u32, Changed>,
    /// Names that may have no subscription of their own.
    doubtful: BTreeSet<Arc<str>>,
}

impl Directory {
    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Named>> {
        self.names.get(name).map(|(named, _)| named)
    }

    /// The routes of the subscriptions that match a name.
    pub(crate) fn routes(&self, name: &str) -> Option<impl Iterator<Item = u16> + use<'_>> {
        Some(self.names.get(name)?.1.iter().map(|number| self.entries[number].route))
    }

    pub(crate) fn route_of(&self, subscription: u64) -> Option<u16> {
        self.entries.get(&subscription).map(|entry| entry.route)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().map(|(&number, entry)| (number, entry))
    }

    /// Makes a name known, leaving room for `spare` more subscriptions. If wildcards match it, the
    /// routing must change, to the version `next_version`.
    pub(crate) fn name(
        &mut self,
        name: &str,
        types: Types,
        spare: usize,
        next_version: u64,
    ) -> Result<Arc<Named>, TopicError> {
        if let Some(named) = self.get(name) {
            named.types.admit(name, &types)?;
            self.has_room(spare)?;
            return Ok(named.clone());
        }
        if name::wildcard_prefix(name)?.is_some() {
            return Err(TopicError::PublishToWildcard(name.to_owned()));
        }
        if self.names.len() == MAX_NAMES {
            return Err(TopicError::TooManyNames(MAX_NAMES));
        }
        let wildcards = name::prefixes(name).filter_map(|prefix| self.wildcards.get(prefix));
        let matches: BTreeSet<u64> = wildcards
            .flatten()
            .copied()
            .filter(|it| fits(&self.entries[it], name, types))
            .collect();
        self.has_room(matches.len() + spare)?;
        let named = Arc::new(Named {
            name: name.into(),
            id: name::topic_id(name)?,
            types,
            matches: AtomicUsize::new(matches.len()),
            since: if matches.is_empty() { 0 } else { next_version },
            publishers: Arc::default(),
        });
        if matches.is_empty() || self.size >= KEPT_MATCHES {
            self.doubt(&named);
        }
        if !matches.is_empty() {
            self.changed.insert(named.id, Changed::of(&named));
        }
        self.size += matches.len();
        self.names.insert(named.name.clone(), (named.clone(), matches));
        Ok(named)
    }

    /// Adds a subscription, and returns its number. After an error nothing has changed.
    pub(crate) fn subscribe(&mut self, entry: Entry, next_version: u64) -> Result<u64, TopicError> {
        let number = self.next;
        let names = match name::wildcard_prefix(&entry.pattern)? {
            None => vec![self.name(&entry.pattern, entry.types, 1, next_version)?],
            Some(prefix) => {
                let names: Vec<_> =
                    self.under(prefix).filter(|it| fits(&entry, &it.name, it.types)).collect();
                self.has_room(names.len() + 1)?;
                self.size += 1;
                self.wildcards.entry(prefix.into()).or_default().insert(number);
                names
            }
        };
        self.edit(&names, |matches| matches.insert(number));
        self.entries.insert(number, entry);
        self.next += 1;
        Ok(number)
    }

    pub(crate) fn unsubscribe(&mut self, number: u64) -> Option<Entry> {
        let entry = self.entries.remove(&number)?;
        let names: Vec<_> = match entry.pattern.strip_suffix('*') {
            None => self.get(&entry.pattern).cloned().into_iter().collect(),
            Some(prefix) => {
                self.size -= 1;
                let numbers = self.wildcards.get_mut(prefix)?;
                if numbers.remove(&number) && numbers.is_empty() {
                    self.wildcards.remove(prefix);
                }
                self.under(prefix).collect()
            }
        };
        self.edit(&names, |matches| matches.remove(&number));
        names.iter().for_each(|named| self.doubt(named));
        Some(entry)
    }

    /// Has a later [`take_unused`](Self::take_unused) look at a name.
    pub(crate) fn doubt(&mut self, named: &Named) {
        self.doubtful.insert(named.name.clone());
    }

    /// The names that no subscription spells out, once enough may have gathered.
    pub(crate) fn take_unused(&mut self) -> Vec<Arc<Named>> {
        if self.doubtful.len() < DOUBTFUL_NAMES.min(MAX_NAMES - self.names.len()) {
            return Vec::new();
        }
        let doubtful = std::mem::take(&mut self.doubtful);
        doubtful
            .iter()
            .filter(|name| self.is_unused(name))
            .filter_map(|name| self.get(name).cloned())
            .collect()
    }

    fn is_unused(&self, name: &str) -> bool {
        let is_wildcard = |number: &u64| *self.entries[number].pattern != *name;
        self.names.get(name).is_some_and(|(_, matches)| matches.iter().all(is_wildcard))
    }

    /// Forgets a name that no subscription spells out. Returns whether wildcards matched it.
    pub(crate) fn forget(&mut self, name: &str) -> bool {
        let (named, matches) = self.names.remove(name).expect("it is known");
        self.size -= matches.len();
        if !matches.is_empty() {
            self.changed.insert(named.id, Changed::of(&named));
        }
        !matches.is_empty()
    }

    /// Brings each name's count up to date, after changes to a clone were given up.
    pub(crate) fn recount(&self) {
        for (named, matches) in self.names.values() {
            named.matches.store(matches.len(), Ordering::Relaxed);
        }
    }

    /// Each topic's subscriptions in call order, with each route once.
    pub(crate) fn expand(&self) -> Vec<TopicSubscription> {
        self.names
            .values()
            .flat_map(|(named, matches)| self.expand_one(named.id, matches))
            .collect()
    }

    /// The same, given the last registry's subscriptions, which is quicker.
    pub(crate) fn expand_from(&self, last: &[TopicSubscription]) -> Vec<TopicSubscription> {
        let mut all = Vec::with_capacity(self.size);
        for topic in last.chunk_by(|a, b| a.topic_id == b.topic_id) {
            if !self.has_changed(topic[0].topic_id) {
                all.extend_from_slice(topic);
            }
        }
        all.extend(self.changes().flat_map(|(_, subscriptions)| subscriptions));
        all
    }

    /// Those of the topics that have changed, unless they are more than an overlay should have.
    /// A topic that has no subscription left gets one with the kernel id [`NOBODY`].
    pub(crate) fn expand_changed(&self) -> Option<Vec<TopicSubscription>> {
        // That balances what each overlay costs with what the registries between them do.
        let most = (2 * self.size.isqrt()).clamp(MAX_OVERLAY / 16, MAX_OVERLAY);
        let mut all = Vec::new();
        for (id, subscriptions) in self.changes() {
            match subscriptions {
                [] => all.push(TopicSubscription::new(id, NOBODY, 0, 0)),
                _ => all.extend_from_slice(subscriptions),
            }
            if all.len() > most {
                return None;
            }
        }
        Some(all)
    }

    pub(crate) fn has_changed(&self, id: u32) -> bool {
        self.changed.contains_key(&id)
    }

    /// Notes that a registry has all subscriptions.
    pub(crate) fn clear_changed(&mut self) {
        self.changed.clear();
    }

    fn changes(&self) -> impl Iterator<Item = (u32, &[TopicSubscription])> {
        self.changed.iter().map(|(&id, Changed { name, subscriptions })| {
            // A name that was forgotten may have come back with another id.
            let expand = || match self.names.get(name) {
                Some((named, matches)) if named.id == id => self.expand_one(id, matches),
                _ => Vec::new(),
            };
            (id, subscriptions.get_or_init(expand).as_slice())
        })
    }

    fn expand_one(&self, id: u32, matches: &BTreeSet<u64>) -> Vec<TopicSubscription> {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for entry in matches.iter().map(|number| &self.entries[number]) {
            let place = *places.entry(entry.route).or_insert(all.len());
            if place == all.len() {
                all.push(TopicSubscription::new(id, entry.kernel_id.into(), entry.route, 0));
            }
            if entry.high_priority {
                all[place].flags |= TopicSubscription::HIGH_PRIORITY;
            }
        }
        all
    }

    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Arc<Named>> + 'a {
        let names = self.names.range::<str, _>((Bound::Excluded(prefix), Bound::Unbounded));
        names.take_while(move |(name, _)| name.starts_with(prefix)).map(|(_, it)| it.0.clone())
    }

    fn edit(&mut self, names: &[Arc<Named>], mut change: impl FnMut(&mut BTreeSet<u64>) -> bool) {
        for named in names {
            let Some((_, matches)) = self.names.get_mut(&named.name) else { continue };
            let before = matches.len();
            if change(matches) {
                self.changed.insert(named.id, Changed::of(named));
                self.size = self.size + matches.len() - before;
                named.matches.store(matches.len(), Ordering::Relaxed);
            }
        }
    }

    fn has_room(&self, more: usize) -> Result<(), TopicError> {
        if self.size + more > TopicRegistry::MAX_SUBSCRIPTIONS {
            return Err(TopicError::TooManySubscriptions);
        }
        Ok(())
    }
}

/// Whether a wildcard takes a name under its prefix. Passing over another message type is what
/// wildcards are for; passing over only the key or reply type is likely a slip, so it is logged.
fn fits(wildcard: &Entry, name: &str, types: Types) -> bool {
    let verdict = types.admit(name, &wildcard.types);
    if let (Err(error), true) = (&verdict, types.message == wildcard.types.message) {
        tracing::warn!("the wildcard `{}` passes over a topic: {error}", wildcard.pattern);
    }
    verdict.is_ok()
}
