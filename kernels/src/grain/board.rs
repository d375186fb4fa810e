//! Names of the places where grains leave values for the next step.

use std::marker::PhantomData;

use super::{DeviceKey, Extent, TypeInfo};
use crate::layout::DeviceData;

/// The name of a space of `D` dimensions, two or three, in which grains [offer](super::Turn::offer) values of type
/// `V` at positions, and find their [neighbours](super::Turn::neighbours).
///
/// ```
/// use warpgrain_kernels::grain::Space;
///
/// const SKY: Space<[f32; 3], 3> = Space::new("sky", 5.0);
/// const POND: Space<(), 2> = Space::new("pond", 1.0).wrapping([100.0, 40.0]);
/// ```
#[derive(Debug)]
pub struct Space<V, const D: usize> {
    name: &'static str,
    pub(super) extent: Extent,
    value: PhantomData<fn() -> V>,
}

impl<V, const D: usize> Space<V, D> {
    /// Names a space without bounds, in which neighbours are closer than `radius`.
    ///
    /// # Panics
    /// Unless `D` is 2 or 3, and `radius` is from 1e-18 to 1e18. For a constant, that is a compile error.
    pub const fn new(name: &'static str, radius: f32) -> Self {
        assert!(D == 2 || D == 3, "a space has two or three dimensions");
        assert!(radius >= 1e-18 && radius <= 1e18, "a space's radius is from 1e-18 to 1e18");
        Self { name, extent: Extent { dimensions: D, radius, size: [0.0; 3] }, value: PhantomData }
    }

    /// Makes the space wrap round, so that positions which differ by its `size` are the same.
    ///
    /// # Panics
    /// Unless each side is finite, and at least twice the radius.
    pub const fn wrapping(mut self, size: [f32; D]) -> Self {
        let mut axis = 0;
        while axis < D {
            assert!(
                size[axis].is_finite() && size[axis] >= 2.0 * self.extent.radius,
                "each side of a space that wraps is finite, and at least twice the radius"
            );
            self.extent.size[axis] = size[axis];
            axis += 1;
        }
        self
    }
}

impl<V, const D: usize> Clone for Space<V, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V, const D: usize> Copy for Space<V, D> {}

/// The name of a board, on which grains [offer](super::Turn::offer) values of type `V` under keys of type `K`, and
/// read what was [offered](super::Turn::offered).
///
/// ```
/// use warpgrain_kernels::grain::Board;
///
/// const PRICES: Board<u32, f32> = Board::new("prices by market");
/// ```
#[derive(Debug)]
pub struct Board<K, V> {
    name: &'static str,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Board<K, V> {
    /// Names a board.
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }
}

impl<K, V> Clone for Board<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Board<K, V> {}

/// Something that takes offers: a [`Space`] or a [`Board`].
pub trait OfferTarget {
    /// A position or a key.
    type At: DeviceData;
    /// What is offered there.
    type Value: DeviceData;

    /// Describes it.
    #[doc(hidden)]
    fn info(&self) -> BoardInfo;
}

impl<V: DeviceData, const D: usize> OfferTarget for Space<V, D> {
    type At = [f32; D];
    type Value = V;

    #[inline]
    fn info(&self) -> BoardInfo {
        BoardInfo::of::<[f32; D], V>(self.name, BoardKind::Space(self.extent))
    }
}

impl<K: DeviceKey, V: DeviceData> OfferTarget for Board<K, V> {
    type At = K;
    type Value = V;

    #[inline]
    fn info(&self) -> BoardInfo {
        BoardInfo::of::<K, V>(self.name, BoardKind::Keyed)
    }
}

/// A space, a board or a step's total, for code that is not generic over it. The runtime calls all three boards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoardInfo {
    /// Its name.
    pub name: &'static str,
    /// How its offers are arranged.
    pub kind: BoardKind,
    /// The position or the key of an offer.
    pub at: TypeInfo,
    /// Its value.
    pub value: TypeInfo,
}

impl BoardInfo {
    #[inline]
    fn of<A: DeviceData, V: DeviceData>(name: &'static str, kind: BoardKind) -> Self {
        Self { name, kind, at: TypeInfo::of::<A>(), value: TypeInfo::of::<V>() }
    }
}

/// How a board's offers are arranged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BoardKind {
    /// By the buckets of their positions.
    Space(Extent),
    /// By their keys.
    Keyed,
    /// They are the replies of the method with this number, and are merged into one.
    Total(usize),
}
