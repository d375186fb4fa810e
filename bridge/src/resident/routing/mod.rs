//! What a runtime's turns can see of the host: subscriptions, routes and shared tables.
//!
//! Changes go into a model and raise its version. An executor takes a [`Version`] when it next
//! has work, so many changes in a row cost one registry.

mod names;
pub(crate) mod rows;
pub(crate) mod version;

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use parking_lot::Mutex;
use slab::Slab;
use warpgrain_kernels::runtime::cell::{self, words_for};
use warpgrain_kernels::runtime::launch::Span;

use self::version::{Layer, Route, Routes, TableRows, Version};
use super::subscribers::{Queue, QueueOptions};
use super::topic_names::TopicNames;
use crate::Bridge;
use crate::topic::directory::{Directory, Entry, NOBODY, Named};
use crate::topic::types::Types;
use crate::topic::{BuiltRegistry, TopicError, TopicSubscription};

/// Where a subscription's messages go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Receiver {
    Keyed { method: usize },
    Grain { method: usize, key: Vec<u32> },
    All { method: usize },
    Host { subscriber: u32 },
}

/// A routing entry, as the user described it.
pub(crate) struct Wanted {
    pub receiver: Receiver,
    pub types: Types,
    pub kernel_id: u16,
    /// Whether it leads to durable grains.
    pub is_durable: bool,
    /// The queue that is asked for in front of resident grains.
    pub queue: Option<QueueOptions>,
}

/// What tells one subscriber from another.
pub(crate) type RouteKey = (Receiver, [TypeId; 3]);

impl Wanted {
    pub(crate) fn key(&self) -> RouteKey {
        let Types { message, key, reply } = self.types;
        (self.receiver.clone(), [message.id, key.id, reply.id])
    }
}

struct RouteEntry {
    wanted: Wanted,
    /// For the receivers that are reached through the host.
    queue: Option<Arc<Queue>>,
    subscriptions: BTreeSet<u64>,
    /// Whether the user knows its index, so that it must stay.
    pinned: bool,
}

pub(crate) struct Routing {
    model: Mutex<Model>,
    version: AtomicU64,
    /// The directory's names again, for publishers, who must not wait for the model.
    by_name: DashMap<Arc<str>, Arc<Named>>,
    pub names: Arc<TopicNames>,
}

#[derive(Default)]
struct Model {
    directory: Directory,
    routes: Slab<RouteEntry>,
    by_key: HashMap<RouteKey, usize>,
    tables: Vec<TableRows>,
    /// `None` after a change.
    built: Option<Arc<Routes>>,
    /// What the next overlay lies on.
    base: Option<Arc<Layer>>,
}

/// Opens the queue of a route that is reached through the host.
pub(crate) type OpenQueue<'a> = &'a dyn Fn(&Wanted) -> Result<Option<Arc<Queue>>, TopicError>;

impl Routing {
    pub(crate) fn new(tables: usize) -> Self {
        Self {
            model: Mutex::new(Model {
                tables: vec![TableRows::default(); tables],
                ..Model::default()
            }),
            version: AtomicU64::new(1),
            by_name: DashMap::new(),
            names: Arc::default(),
        }
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// A topic's name, and where its subscriptions lead.
    pub(crate) fn receivers_of(&self, id: u32) -> Option<(Arc<str>, Vec<Receiver>)> {
        let (name, model) = (self.names.of(id), self.model.lock());
        let receiver = |route: u16| model.routes[route.into()].wanted.receiver.clone();
        let receivers = model.directory.routes(&name)?.map(receiver).collect();
        Some((name, receivers))
    }

    pub(crate) fn tables(&self) -> Vec<TableRows> {
        self.model.lock().tables.clone()
    }

    /// Drops the registry, so that the next is built for another device.
    pub(crate) fn forget_registry(&self) {
        let mut model = self.model.lock();
        model.base = None;
        self.changed(&mut model);
    }

    /// Raises the version, and changes nothing.
    pub(crate) fn touch(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Adds a routing entry that stays, and returns its index.
    pub(crate) fn pin(&self, wanted: Wanted, open: OpenQueue<'_>) -> Result<u16, TopicError> {
        let mut model = self.model.lock();
        let index = model.route(wanted, open)?;
        model.routes[index].pinned = true;
        Ok(index as u16)
    }

    /// Returns the subscription's number. After an error nothing has changed.
    pub(crate) fn subscribe(
        &self,
        pattern: &str,
        wanted: Wanted,
        high_priority: bool,
        open: OpenQueue<'_>,
    ) -> Result<u64, TopicError> {
        let model = &mut *self.model.lock();
        let known = model.by_key.get(&wanted.key()).copied();
        let route = u16::try_from(known.unwrap_or(model.routes.vacant_key()));
        let route = route.map_err(|_| TopicError::TooManySubscriptions)?;
        let Wanted { types, kernel_id, .. } = wanted;
        let entry = Entry { pattern: pattern.into(), types, kernel_id, route, high_priority };
        let number = model.directory.subscribe(entry, self.version() + 1)?;
        match model.route(wanted, open) {
            Ok(index) => model.routes[index].subscriptions.insert(number),
            Err(error) => {
                model.directory.unsubscribe(number);
                return Err(error);
            }
        };
        self.changed(model);
        model.directory.get(pattern).into_iter().for_each(|named| self.publish_name(named));
        Ok(number)
    }

    /// Returns the subscriber's queue if this was its last subscription.
    pub(crate) fn unsubscribe(&self, number: u64) -> Option<Arc<Queue>> {
        let mut model = self.model.lock();
        let entry = model.directory.unsubscribe(number)?;
        self.changed(&mut model);
        model.release(entry.route.into(), number)
    }

    /// The queue in front of a subscription's receiver.
    pub(crate) fn queue_of(&self, number: u64) -> Option<Arc<Queue>> {
        let model = self.model.lock();
        model.routes[model.directory.route_of(number)?.into()].queue.clone()
    }

    /// Ends all subscriptions of a receiver. Returns whether it had any.
    pub(crate) fn unsubscribe_all(&self, wanted: &Wanted) -> bool {
        let mut model = self.model.lock();
        let Some(&index) = model.by_key.get(&wanted.key()) else { return false };
        for number in model.routes[index].subscriptions.clone() {
            model.directory.unsubscribe(number);
            model.release(index, number);
        }
        self.changed(&mut model);
        true
    }

    /// Replaces all subscriptions. Returns the queues that have none left.
    pub(crate) fn install(&self, registry: BuiltRegistry) -> Result<Vec<Arc<Queue>>, TopicError> {
        let model = &mut *self.model.lock();
        let mut directory = model.directory.clone();
        let old: Vec<_> = directory.entries().map(|(number, it)| (it.route, number)).collect();
        old.iter().for_each(|&(_, number)| drop(directory.unsubscribe(number)));
        let all = registry.names().flat_map(|name| {
            registry.subscribers(name).iter().map(move |subscription| (name, subscription))
        });
        let added: Result<Vec<_>, _> = all
            .map(|(name, it)| {
                let route = model.routes.get(it.queue_index.into()).filter(|route| route.pinned);
                let entry = Entry {
                    pattern: name.clone(),
                    types: route.ok_or(TopicError::NoSuchRoute(it.queue_index))?.wanted.types,
                    kernel_id: it.kernel_id as u16,
                    route: it.queue_index,
                    high_priority: it.flags & TopicSubscription::HIGH_PRIORITY != 0,
                };
                Ok((it.queue_index, directory.subscribe(entry, self.version() + 1)?))
            })
            .collect();
        let added = added.inspect_err(|_: &TopicError| model.directory.recount())?;

        model.directory = directory;
        for (route, number) in added {
            model.routes[route.into()].subscriptions.insert(number);
        }
        let ended = old.iter().filter_map(|&(route, number)| model.release(route.into(), number));
        let ended = ended.collect();
        self.changed(model);
        let names = registry.names().filter_map(|name| model.directory.get(name));
        names.for_each(|named| self.publish_name(named));

        // The device reads the user's own registry, unless it needs expanding or has repeats.
        let own = registry.subscriptions();
        if own.iter().all(|it| it.flags & TopicSubscription::WILDCARD == 0)
            && model.directory.expand().len() == own.len()
        {
            let base = model.rebase(Some(registry));
            model.built = Some(Arc::new(Routes { base, overlay: Layer::default() }));
        }
        Ok(ended)
    }

    /// Replaces a table, and returns the new version's number. Only a stored table can be
    /// version 0.
    pub(crate) fn set_table(&self, slot: usize, rows: TableRows, is_stored: bool) -> u64 {
        let mut model = self.model.lock();
        let old = &model.tables[slot];
        let version = rows.version.max(old.version + u64::from(!is_stored || old.rows.is_some()));
        model.tables[slot] = TableRows { version, ..rows };
        self.version.fetch_add(1, Ordering::Release);
        version
    }

    pub(crate) fn current(&self, bridge: &Bridge) -> Result<Version, TopicError> {
        let mut model = self.model.lock();
        let routes = match &model.built {
            Some(routes) => routes.clone(),
            None => Arc::new(model.build(bridge)?),
        };
        model.built = Some(routes.clone());
        Ok(Version { version: self.version(), routes, tables: model.tables.clone() })
    }

    fn changed(&self, model: &mut Model) {
        model.built = None;
        self.version.fetch_add(1, Ordering::Release);
    }
}

impl Model {
    fn route(&mut self, wanted: Wanted, open: OpenQueue<'_>) -> Result<usize, TopicError> {
        let key = wanted.key();
        if let Some(&index) = self.by_key.get(&key) {
            // Messages that are on their way on the device could not keep their place in a new queue.
            let lacks_queue = wanted.queue.is_some() && self.routes[index].queue.is_none();
            return if lacks_queue { Err(TopicError::NoQueue) } else { Ok(index) };
        }
        if self.routes.vacant_key() > u16::MAX.into() {
            return Err(TopicError::TooManySubscriptions);
        }
        let (queue, subscriptions) = (open(&wanted)?, BTreeSet::new());
        let index = self.routes.insert(RouteEntry { wanted, queue, subscriptions, pinned: false });
        self.by_key.insert(key, index);
        Ok(index)
    }

    fn release(&mut self, index: usize, subscription: u64) -> Option<Arc<Queue>> {
        let entry = &mut self.routes[index];
        entry.subscriptions.remove(&subscription);
        if entry.pinned || !entry.subscriptions.is_empty() {
            return None;
        }
        let entry = self.routes.remove(index);
        self.by_key.remove(&entry.wanted.key());
        entry.queue.filter(|queue| !queue.is_outside()).inspect(|queue| queue.retire())
    }

    fn build(&mut self, bridge: &Bridge) -> Result<Routes, TopicError> {
        let upload = |all: Vec<TopicSubscription>| {
            (!all.is_empty()).then(|| BuiltRegistry::new(bridge, all, HashMap::new())).transpose()
        };
        if let Some((base, changed)) = self.base.clone().zip(self.directory.expand_changed()) {
            return Ok(Routes { overlay: self.layer(upload(changed)?, base.keys.len()), base });
        }
        let all = match &self.base {
            Some(base) => self.directory.expand_from(base.subscriptions()),
            None => self.directory.expand(),
        };
        let base = self.rebase(upload(all)?);
        Ok(Routes { base, overlay: Layer::default() })
    }

    /// For a registry that has all subscriptions.
    fn rebase(&mut self, registry: Option<BuiltRegistry>) -> Arc<Layer> {
        let base = Arc::new(self.layer(registry, 0));
        self.directory.clear_changed();
        self.base.insert(base).clone()
    }

    /// Its keys are numbered from `first_key` on.
    fn layer(&self, registry: Option<BuiltRegistry>, first_key: usize) -> Layer {
        let subscriptions = registry.as_ref().map_or(&[][..], BuiltRegistry::subscriptions);
        let mut layer = Layer::default();
        layer.routes.reserve_exact(subscriptions.len());
        layer.spans.reserve_exact(subscriptions.len());
        for topic in subscriptions.chunk_by(|a, b| a.topic_id == b.topic_id) {
            // The base has an unchanged topic's routes side by side, while the model has them all over memory.
            let id = topic[0].topic_id;
            if let Some(base) = self.base.as_ref().filter(|_| !self.directory.has_changed(id)) {
                layer.copy_topic(base, id);
                continue;
            }
            let mut span = Span::default();
            for subscription in topic.iter().filter(|it| it.kernel_id != NOBODY) {
                let entry = &self.routes[subscription.queue_index.into()];
                let route = entry.route(first_key, &mut layer.keys);
                span.count += 1;
                span.hosts += u16::from(route.kind == cell::ROUTE_HOST);
                span.durables += u16::from(route.is_durable);
                layer.routes.push(route);
            }
            layer.spans.extend(std::iter::repeat_n(span, topic.len()));
            layer.routes.resize(layer.spans.len(), Route::default());
        }
        Layer { registry, ..layer }
    }
}

impl RouteEntry {
    fn route(&self, first_key: usize, keys: &mut Vec<u32>) -> Route {
        let Self { wanted, queue, .. } = self;
        let keys_before = keys.len();
        let (kind, method, operand) = match (&wanted.receiver, queue) {
            (Receiver::Keyed { method }, None) => (cell::ROUTE_KEYED, *method, 0),
            (Receiver::Grain { method, key }, None) => {
                keys.extend(key);
                (cell::ROUTE_GRAIN, *method, (first_key + keys_before) as u32)
            }
            (_, queue) => {
                (cell::ROUTE_HOST, 0, queue.as_ref().expect("the host has its queue").id())
            }
        };
        let key_words = words_for(wanted.types.key.size);
        let words = key_words + words_for(wanted.types.message.size);
        let is_durable = wanted.is_durable && queue.is_none();
        let operand_words = (keys.len() - keys_before) as u16;
        Route { kind, method, key_words, words, operand, operand_words, is_durable }
    }
}
