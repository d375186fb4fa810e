//! What a handler can see and do beside its own state.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use super::{Destination, DeviceKey, Method, Resident, Table, Target, Topic};
use crate::key::KeyFrom;
use crate::layout::DeviceData;

/// One turn of a resident grain whose key is a `K`.
///
/// What a turn sends leaves only if the turn succeeds.
pub struct Turn<'a, K = u64> {
    world: &'a mut dyn World,
    tables: &'a dyn Tables,
    key: PhantomData<fn() -> K>,
}

impl<'a, K: DeviceKey> Turn<'a, K> {
    /// A turn on the CPU.
    #[doc(hidden)]
    #[inline]
    pub fn new(world: &'a mut dyn World, tables: &'a dyn Tables) -> Self {
        Self { world, tables, key: PhantomData }
    }

    /// The grain's key, or in a transaction the tuple of its grains' keys.
    #[inline]
    pub fn key(&self) -> K {
        K::load(self.world.key())
    }

    /// The time, in nanoseconds since the Unix epoch. It never goes back for a grain.
    #[inline]
    pub fn now(&self) -> u64 {
        self.world.now()
    }

    /// Sends `message` to the grain `key` through one of its methods, or publishes it with `key`
    /// on a keyed topic, or starts a transaction over the grains with a tuple of keys. Nobody waits for
    /// the reply.
    ///
    /// In a host grain's key, a `FixedString` stands for a `String`, and the tuple of its fields
    /// for a struct that is no [`DeviceKey`](trait@DeviceKey).
    #[inline]
    pub fn send<T: Target<Key: KeyFrom<N>>, N>(&mut self, target: T, key: N, message: T::Message) {
        target.stage(self.world, &T::Key::key_from(key), &message);
    }

    /// Publishes `message` on a topic without keys.
    #[inline]
    pub fn publish<T: Target<Key = ()>>(&mut self, topic: T, message: T::Message) {
        self.send(topic, (), message);
    }

    /// Subscribes this grain's `method` to a topic, with the turn's change. That lasts through restarts
    /// and moves, until [`unsubscribe`](Self::unsubscribe) or the grain's deletion. It needs a silo.
    pub fn subscribe<G: Resident<Key = K>, M: DeviceData, T: DeviceKey, R: DeviceData, X>(
        &mut self,
        topic: Topic<M, T, R>,
        method: Method<G, M, X>,
    ) {
        self.world.wish(&topic.destination(), &method.destination(), true);
    }

    /// Ends a subscription that [`subscribe`](Self::subscribe) has made, if there is one. Messages that are
    /// on their way still arrive.
    pub fn unsubscribe<G: Resident<Key = K>, M: DeviceData, T: DeviceKey, R: DeviceData, X>(
        &mut self,
        topic: Topic<M, T, R>,
        method: Method<G, M, X>,
    ) {
        self.world.wish(&topic.destination(), &method.destination(), false);
    }

    /// Deletes the grain when this turn has succeeded, with its timers, reminders and subscriptions. What
    /// the turn sends still leaves, and the next message finds a new grain. It needs a silo.
    #[inline]
    pub fn delete(&mut self) {
        self.world.delete();
    }

    /// The rows of a shared table: one whole version, and empty until the host sets it.
    #[inline]
    pub fn table<T: DeviceData>(&self, table: Table<T>) -> &'a [T] {
        let rows = self.tables.get(table.name()).and_then(|(rows, _)| {
            let stored = || rows.downcast_ref::<super::StoredRows>()?.get();
            rows.downcast_ref::<Vec<T>>().or_else(stored)
        });
        rows.map_or(&[], Vec::as_slice)
    }

    /// How many times the host had set the table that this turn sees.
    #[inline]
    pub fn table_version<T: DeviceData>(&self, table: Table<T>) -> u64 {
        self.tables.get(table.name()).map_or(0, |(_, version)| version)
    }
}

impl<K: DeviceKey> fmt::Debug for Turn<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("key", &self.key()).finish_non_exhaustive()
    }
}

/// What stands behind a [`Turn`] on the CPU.
pub trait World {
    /// The bytes of the grain's key.
    fn key(&self) -> &[u8];

    /// See [`Turn::now`].
    fn now(&self) -> u64;

    /// Stages a message, and gives the room for its key and for its body.
    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]);

    /// Stages the start or the end of the grain's subscription.
    fn wish(&mut self, topic: &Destination, method: &Destination, is_wanted: bool);

    /// See [`Turn::delete`].
    fn delete(&mut self);
}

/// The shared tables, on the CPU.
pub trait Tables {
    /// A table's rows, as a `Vec<T>`, and its version.
    fn get(&self, name: &str) -> Option<(&dyn Any, u64)>;
}
