//! Typed names of methods, and where a message can go.

use std::fmt;
use std::marker::PhantomData;

use super::{BoardInfo, DeviceKey, GrainType, Resident, TopicInfo, TransactionType, World};
use crate::layout::DeviceData;

/// A method of the resident grain `G`, which takes `A` and replies `R`.
///
/// `#[resident]` makes one constant for each method: `Sensor::OBSERVE` for `observe`. A method
/// without an argument takes `()`, and one with several takes their tuple.
pub struct Method<G, A, R> {
    index: u16,
    types: PhantomData<fn(G, A) -> R>,
}

impl<G, A, R> Method<G, A, R> {
    /// The method at `index` in [`Resident::handlers`]. The runtime checks the types against it.
    #[doc(hidden)]
    pub const fn at(index: u16) -> Self {
        Self { index, types: PhantomData }
    }

    /// The method's place in [`Resident::handlers`].
    #[doc(hidden)]
    pub const fn index(self) -> u16 {
        self.index
    }
}

impl<G, A, R> Clone for Method<G, A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<G, A, R> Copy for Method<G, A, R> {}

impl<G: Resident, A, R> fmt::Debug for Method<G, A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} method {}", G::NAME, self.index)
    }
}

/// Something that a turn can send to: a method, a topic or a transaction.
pub trait Target {
    /// The key that goes with a message.
    type Key: DeviceKey;
    /// The message.
    type Message: DeviceData;

    /// Where the messages go.
    #[doc(hidden)]
    fn destination(&self) -> Destination;

    /// Stages a message in a turn on the CPU.
    #[doc(hidden)]
    #[inline]
    fn stage(&self, world: &mut dyn World, key: &Self::Key, message: &Self::Message) {
        let room = world.send(&self.destination(), Self::Key::SIZE, Self::Message::SIZE);
        key.store(room.0);
        message.store(room.1);
    }
}

impl<G: Resident, A: DeviceData, R> Target for Method<G, A, R> {
    type Key = G::Key;
    type Message = A;

    #[inline]
    fn destination(&self) -> Destination {
        Destination::Method { grain: GrainType::of::<G>(), index: self.index }
    }
}

/// A [`Target`], for code that is not generic over it.
#[derive(Clone, Debug)]
pub enum Destination {
    /// A method of a resident grain.
    Method {
        /// The grain's type.
        grain: GrainType,
        /// The method's place in [`Resident::handlers`].
        index: u16,
    },
    /// The subscribers of a topic.
    Topic(TopicInfo),
    /// A transaction over resident grains.
    Transaction(TransactionType),
    /// A space or a board.
    Board(BoardInfo),
}
