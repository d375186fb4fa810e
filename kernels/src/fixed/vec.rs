//! [`FixedVec`].

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::device;
use crate::ir::{Constant, RecordKind, Type};
use crate::layout::{DeviceData, DeviceType, Reader, Refusals, Shape, Writer};

/// Up to `N` elements, stored in place. It is a slice of those that it holds.
///
/// ```
/// use warpgrain_kernels::FixedVec;
///
/// let mut prices = FixedVec::<u32, 2>::new();
/// prices.push(7);
/// prices.insert(0, 5);
/// assert_eq!(prices.try_push(9), Err(9));
/// assert_eq!(prices[..], [5, 7]);
/// ```
#[derive(Clone, Copy)]
pub struct FixedVec<T, const N: usize> {
    len: u32,
    items: [T; N],
}

/// More elements than a [`FixedVec`] holds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{length} elements do not fit a FixedVec of {capacity}: split them, or raise the capacity")]
#[non_exhaustive]
pub struct CapacityError {
    /// How many elements there were.
    pub length: usize,
    /// How many fit.
    pub capacity: usize,
}

#[device]
impl<T: DeviceData, const N: usize> FixedVec<T, N> {
    /// An empty vector.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many elements fit.
    pub fn capacity(&self) -> usize {
        N
    }

    /// Whether no more elements fit.
    pub fn is_full(&self) -> bool {
        self.len() == N
    }

    /// Appends `item`. Panics, which fails the turn, if the vector is full.
    #[track_caller]
    pub fn push(&mut self, item: T) {
        assert!(self.try_push(item).is_ok(), "the FixedVec is full");
    }

    /// Appends `item`, or gives it back if the vector is full.
    pub fn try_push(&mut self, item: T) -> Result<(), T> {
        let length = self.len();
        let Some(room) = self.items.get_mut(length) else { return Err(item) };
        *room = item;
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Puts `item` at `index`, and moves the later elements up. Panics, which fails the turn, if
    /// the vector is full or `index` is past its length.
    #[track_caller]
    pub fn insert(&mut self, index: usize, item: T) {
        assert!(index <= self.len(), "the index is past the FixedVec's length");
        self.push(item);
        for later in (index + 1..self.len()).rev() {
            self.items.swap(later, later - 1);
        }
    }

    /// Keeps at most the first `length` elements.
    pub fn truncate(&mut self, length: usize) {
        self.len = length.min(self.len()) as u32;
    }

    /// Removes all elements.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

#[device]
impl<T: DeviceData + Clone, const N: usize> FixedVec<T, N> {
    /// Appends all of `items`. Panics, which fails the turn, if they do not fit.
    #[track_caller]
    pub fn extend_from_slice(&mut self, items: &[T]) {
        assert!(items.len() <= N - self.len(), "the FixedVec is full");
        for item in items {
            self.push(item.clone());
        }
    }

    /// Takes the last element, if there is one.
    pub fn pop(&mut self) -> Option<T> {
        let last = self.last()?.clone();
        self.truncate(self.len().wrapping_sub(1));
        Some(last)
    }

    /// Takes the element at `index`, and moves the later ones down. Panics, which fails the turn,
    /// if there is none.
    #[track_caller]
    pub fn remove(&mut self, index: usize) -> T {
        let item = self[index].clone();
        for later in index + 1..self.len() {
            self.items.swap(later, later - 1);
        }
        self.truncate(self.len() - 1);
        item
    }

    /// Takes the element at `index`, and puts the last one in its place. Panics, which fails the
    /// turn, if there is none.
    #[track_caller]
    pub fn swap_remove(&mut self, index: usize) -> T {
        let item = self[index].clone();
        let last = self.len() - 1;
        self.items.swap(index, last);
        self.truncate(last);
        item
    }
}

impl<T, const N: usize> FixedVec<T, N> {
    /// Keeps the elements for which `keeps` is true, in their order.
    #[inline]
    pub fn retain(&mut self, mut keeps: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len() {
            if keeps(&self.items[index]) {
                self.items.swap(kept, index);
                kept += 1;
            }
        }
        self.len = kept as u32;
    }

    /// The elements.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        &self.items[..N.min(self.len as usize)]
    }

    /// The elements.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.items[..N.min(self.len as usize)]
    }
}

impl<T: DeviceData, const N: usize> Default for FixedVec<T, N> {
    fn default() -> Self {
        static ZEROS: [u8; 256] = [0; 256];
        let large = if T::SIZE > ZEROS.len() { vec![0; T::SIZE] } else { Vec::new() };
        let zeros = ZEROS.get(..T::SIZE).unwrap_or(&large);
        Self { len: 0, items: std::array::from_fn(|_| T::load(zeros)) }
    }
}

impl<T: DeviceData + Clone, const N: usize> TryFrom<&[T]> for FixedVec<T, N> {
    type Error = CapacityError;

    fn try_from(items: &[T]) -> Result<Self, CapacityError> {
        let mut all = Self::default();
        let too_many = CapacityError { length: items.len(), capacity: N };
        all.items.get_mut(..items.len()).ok_or(too_many)?.clone_from_slice(items);
        all.len = items.len() as u32;
        Ok(all)
    }
}

impl<T, const N: usize> Deref for FixedVec<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.as_slice()
    }
}

impl<T, const N: usize> DerefMut for FixedVec<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.as_mut_slice()
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a FixedVec<T, N> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a mut FixedVec<T, N> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T, const N: usize> IntoIterator for FixedVec<T, N> {
    type Item = T;
    type IntoIter = std::iter::Take<std::array::IntoIter<T, N>>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter().take(self.len as usize)
    }
}

impl<T: PartialEq, const N: usize> PartialEq for FixedVec<T, N> {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl<T: Eq, const N: usize> Eq for FixedVec<T, N> {}

impl<T: Hash, const N: usize> Hash for FixedVec<T, N> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_slice().hash(hasher);
    }
}

impl<T: fmt::Debug, const N: usize> fmt::Debug for FixedVec<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl<T: Serialize, const N: usize> Serialize for FixedVec<T, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(serializer)
    }
}

impl<'de, T, const N: usize> Deserialize<'de> for FixedVec<T, N>
where
    T: DeviceData + Clone + Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer)?.as_slice().try_into().map_err(serde::de::Error::custom)
    }
}

impl<T: DeviceType, const N: usize> DeviceType for FixedVec<T, N> {
    const REFUSALS: Refusals = T::REFUSALS;

    fn ty() -> Type {
        let fields = vec![("len", Type::U32), ("items", <[T; N]>::ty())];
        Type::record("FixedVec", RecordKind::Vec, fields)
    }

    fn constant(&self) -> Constant {
        Constant::Parts(vec![self.len.constant(), self.items.constant()])
    }
}

// SAFETY: the shape has the fields of `ty`, and the length is never above `N`.
unsafe impl<T: DeviceData, const N: usize> DeviceData for FixedVec<T, N> {
    const SIZE: usize = Shape::record(&[Shape::of::<u32>(), Shape::of::<[T; N]>()]).size;
    const ALIGN: usize = Shape::record(&[Shape::of::<u32>(), Shape::of::<[T; N]>()]).align;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        let writer = Writer::new::<Self>(bytes).field(&self.len);
        self.iter().fold(writer, Writer::field).finish();
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let mut reader = Reader::new::<Self>(bytes);
        Self { len: N.min(reader.field::<u32>() as usize) as u32, items: reader.field() }
    }
}
