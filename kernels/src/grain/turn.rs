//! What a handler can see and do beside its own state.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use uuid::Uuid;

use super::{
    Board, Destination, DeviceKey, Method, Neighbours, OfferTarget, Offers, Resident, Space, Table,
    Target, Topic,
};
use crate::key::KeyFrom;
use crate::layout::DeviceData;
use crate::runtime::limits::MAX_KEY_BYTES;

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

    /// Offers `value` at a position of a [`Space`], or under a key of a [`Board`], which must be named as a constant.
    /// Turns see it from the end of this step until the end of the next step that can offer there. The turn fails
    /// if it is not part of a step, or if a position is not finite.
    #[inline]
    pub fn offer<T: OfferTarget>(&mut self, target: T, at: T::At, value: T::Value) {
        let room = self.world.send(&Destination::Board(target.info()), T::At::SIZE, T::Value::SIZE);
        at.store(room.0);
        value.store(room.1);
    }

    /// What was offered closer to `position` than the space's radius, this grain's own offers included.
    #[inline]
    pub fn neighbours<V: DeviceData, const D: usize>(
        &self,
        space: Space<V, D>,
        position: [f32; D],
    ) -> Neighbours<'a, V, D> {
        Neighbours::new(
            self.tables.offers(&Destination::Board(space.info())),
            space.extent,
            position,
        )
    }

    /// What was offered under `key`, in the order in which a step delivers messages.
    #[inline]
    pub fn offered<B: DeviceKey, V: DeviceData>(&self, board: Board<B, V>, key: B) -> &'a [V] {
        let words = &mut [0; MAX_KEY_BYTES / 4][..B::SIZE.div_ceil(4)];
        key.store(bytemuck::cast_slice_mut(words));
        self.tables.offers(&Destination::Board(board.info())).map_or(&[], |all| all.under(words))
    }

    /// The replies of the last step of a `#[reduce]` method, which must be named as a constant, reduced to one. None
    /// if there has been no such step, or it had no reply.
    #[inline]
    pub fn total<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
    ) -> Option<R> {
        let values = &self.tables.offers(&method.destination())?.values;
        (values.count > 0).then(|| R::load(&values.bytes))
    }

    /// A key that no grain has had, for a grain that the first message to it brings to life. In a step it is the
    /// same in every run of the same program on the same grains.
    #[inline]
    pub fn new_key(&mut self) -> Uuid {
        Uuid::from_bytes(self.world.new_key())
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

    /// See [`Turn::new_key`].
    fn new_key(&mut self) -> [u8; 16];
}

/// The shared tables and the boards, on the CPU.
pub trait Tables {
    /// A table's rows, as a `Vec<T>` or as `StoredRows`, and its version.
    fn get(&self, name: &str) -> Option<(&dyn Any, u64)>;

    /// The offers on a board, or the total of a method.
    fn offers(&self, _of: &Destination) -> Option<&Offers> {
        None
    }
}
