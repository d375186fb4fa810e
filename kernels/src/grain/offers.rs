//! What a step has offered on one board, as turns on the CPU read it.

use std::fmt;
use std::marker::PhantomData;

use super::{Extent, Grid, StoredRows};
use crate::DeviceData;

/// The offers of one board, in order.
#[doc(hidden)]
pub struct Offers {
    /// The words of each one's position or key. Keys are sorted, with their last word the most significant.
    pub places: Vec<u32>,
    /// Each one's value.
    pub values: StoredRows,
    /// For a space: its grid, and the first offer of each bucket and of the one after the last.
    pub grid: Grid,
    /// See `grid`.
    pub starts: Vec<u32>,
}

impl Offers {
    pub(super) fn under<V: DeviceData>(&self, key: &[u32]) -> &[V] {
        let order = |row: usize| {
            self.places[row * key.len()..][..key.len()].iter().rev().cmp(key.iter().rev())
        };
        let first_not = |is_before: &dyn Fn(usize) -> bool| {
            let (mut low, mut high) = (0, self.values.count);
            while low < high {
                let middle = low.midpoint(high);
                (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
            }
            low
        };
        let rows = first_not(&|row| order(row).is_lt())..first_not(&|row| order(row).is_le());
        &self.values.get().expect("a board has one type of value")[rows]
    }
}

/// An offer within a space's radius.
#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
pub struct Neighbour<V, const D: usize> {
    /// Its position less the one that was asked for. In a space that wraps, it is the shortest way there.
    pub offset: [f32; D],
    /// The square of that offset's length.
    pub distance_squared: f32,
    /// What was offered.
    pub value: V,
}

/// The offers around a position: see [`Turn::neighbours`](super::Turn::neighbours). Use it in a `for` loop, or call
/// [`iter`](Self::iter).
pub struct Neighbours<'a, V, const D: usize> {
    offers: Option<&'a Offers>,
    extent: Extent,
    position: [f32; D],
    value: PhantomData<fn() -> V>,
}

impl<'a, V: DeviceData, const D: usize> Neighbours<'a, V, D> {
    #[inline]
    pub(super) fn new(offers: Option<&'a Offers>, extent: Extent, position: [f32; D]) -> Self {
        let offers =
            offers.filter(|it| it.values.count > 0 && position.iter().all(|at| at.is_finite()));
        Self { offers, extent, position, value: PhantomData }
    }

    /// Goes through them, in an order that is the same in every run and on both devices.
    #[inline]
    pub fn iter(&self) -> NeighbourIter<'a, V, D> {
        let (mut runs, mut count, mut candidates) = ([(0, 0); 18], 0, 0);
        let (mut places, mut values) = (&[][..], &[][..]);
        if let Some(offers) = self.offers {
            (places, values) = (offers.places.as_chunks().0, &offers.values.bytes);
            offers.grid.around(&self.position, |buckets| {
                let [first, end] =
                    [buckets.start, buckets.end].map(|it| offers.starts[it as usize]);
                runs[count] = (first, end);
                (count, candidates) = (count + 1, candidates + (end - first) as usize);
            });
        }
        let (near, rows) = (*self, 0..0);
        NeighbourIter { near, places, values, runs: runs.into_iter().take(count), rows, candidates }
    }
}

impl<V, const D: usize> Clone for Neighbours<'_, V, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V, const D: usize> Copy for Neighbours<'_, V, D> {}

impl<V, const D: usize> fmt::Debug for Neighbours<'_, V, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Neighbours").field("position", &self.position).finish_non_exhaustive()
    }
}

impl<'a, V: DeviceData, const D: usize> IntoIterator for Neighbours<'a, V, D> {
    type Item = Neighbour<V, D>;
    type IntoIter = NeighbourIter<'a, V, D>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The iterator of [`Neighbours`].
#[derive(Debug)]
pub struct NeighbourIter<'a, V, const D: usize> {
    near: Neighbours<'a, V, D>,
    places: &'a [[u32; D]],
    values: &'a [u8],
    runs: std::iter::Take<std::array::IntoIter<(u32, u32), 18>>,
    rows: std::ops::Range<usize>,
    /// The rows of all runs, which a loop pays for.
    candidates: usize,
}

impl<V: DeviceData, const D: usize> Iterator for NeighbourIter<'_, V, D> {
    type Item = Neighbour<V, D>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Neighbours { extent: Extent { radius, size, .. }, position, .. } = self.near;
        loop {
            for row in self.rows.by_ref() {
                let place = &self.places[row];
                let mut offset: [f32; D] =
                    std::array::from_fn(|axis| f32::from_bits(place[axis]) - position[axis]);
                if size[0] > 0.0 {
                    for (offset, size) in offset.iter_mut().zip(size) {
                        *offset -= size * (*offset / size).round_ties_even();
                    }
                }
                let distance_squared =
                    offset[1..].iter().fold(offset[0] * offset[0], |sum, it| sum + it * it);
                if distance_squared < radius * radius {
                    let value = V::load(&self.values[row * V::SIZE..]);
                    return Some(Neighbour { offset, distance_squared, value });
                }
            }
            let (first, end) = self.runs.next()?;
            self.rows = first as usize..end as usize;
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.candidates))
    }
}
