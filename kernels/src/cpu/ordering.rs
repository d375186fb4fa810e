//! Sorting and searching as a GPU does them, comparison for comparison.
//!
//! The standard library may order equal elements in any way, and calls a closure as often as it likes.
//! So a device function calls these in its place, and `lower::builtin::ordering` has the same steps.

#![allow(missing_docs, reason = "each method stands for the slice's of that name")]

use std::cmp::Ordering;

use super::charge;

pub trait Ordered<T> {
    fn sort_on_device(&mut self)
    where
        T: Ord;
    fn sort_by_on_device(&mut self, compare: impl FnMut(&T, &T) -> Ordering);
    fn sort_by_key_on_device<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
    fn sort_unstable_on_device(&mut self)
    where
        T: Ord;
    fn sort_unstable_by_on_device(&mut self, compare: impl FnMut(&T, &T) -> Ordering);
    fn sort_unstable_by_key_on_device<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
    fn binary_search_on_device(&self, wanted: &T) -> Result<usize, usize>
    where
        T: Ord;
    fn binary_search_by_on_device<'a>(
        &'a self,
        compare: impl FnMut(&'a T) -> Ordering,
    ) -> Result<usize, usize>
    where
        T: 'a;
    fn binary_search_by_key_on_device<'a, K: Ord>(
        &'a self,
        wanted: &K,
        key: impl FnMut(&'a T) -> K,
    ) -> Result<usize, usize>
    where
        T: 'a;
    fn partition_point_on_device(&self, is_before: impl FnMut(&T) -> bool) -> usize;
}

impl<T> Ordered<T> for [T] {
    #[track_caller]
    fn sort_on_device(&mut self)
    where
        T: Ord,
    {
        sort(self, 1, T::lt);
    }

    #[track_caller]
    fn sort_by_on_device(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        sort(self, 1, |a, b| compare(a, b).is_lt());
    }

    #[track_caller]
    fn sort_by_key_on_device<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        sort(self, 1, |a, b| key(a) < key(b));
    }

    #[track_caller]
    fn sort_unstable_on_device(&mut self)
    where
        T: Ord,
    {
        sort(self, first_gap(self.len()), T::lt);
    }

    #[track_caller]
    fn sort_unstable_by_on_device(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        sort(self, first_gap(self.len()), |a, b| compare(a, b).is_lt());
    }

    #[track_caller]
    fn sort_unstable_by_key_on_device<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        sort(self, first_gap(self.len()), |a, b| key(a) < key(b));
    }

    fn binary_search_on_device(&self, wanted: &T) -> Result<usize, usize>
    where
        T: Ord,
    {
        self.binary_search_by_on_device(|element| element.cmp(wanted))
    }

    fn binary_search_by_on_device<'a>(
        &'a self,
        mut compare: impl FnMut(&'a T) -> Ordering,
    ) -> Result<usize, usize>
    where
        T: 'a,
    {
        let (mut low, mut high, mut is_found) = (0, self.len(), false);
        while low < high {
            let middle = low + (high - low) / 2;
            match compare(&self[middle]) {
                Ordering::Greater => high = middle,
                order => (low, is_found) = (middle + 1, order.is_eq()),
            }
        }
        if is_found { Ok(low - 1) } else { Err(low) }
    }

    fn binary_search_by_key_on_device<'a, K: Ord>(
        &'a self,
        wanted: &K,
        mut key: impl FnMut(&'a T) -> K,
    ) -> Result<usize, usize>
    where
        T: 'a,
    {
        self.binary_search_by_on_device(|element| key(element).cmp(wanted))
    }

    fn partition_point_on_device(&self, mut is_before: impl FnMut(&T) -> bool) -> usize {
        let compare = |element| if is_before(element) { Ordering::Less } else { Ordering::Greater };
        let (Ok(point) | Err(point)) = self.binary_search_by_on_device(compare);
        point
    }
}

/// Of the gaps 1, 4, 13, 40 and so on.
fn first_gap(length: usize) -> usize {
    let mut gap = 1;
    while gap < length / 3 {
        gap = 3 * gap + 1;
    }
    gap
}

/// Shell sort, which from a gap of 1 is insertion sort, and stable. Each comparison costs a round of the
/// loop budget.
#[inline(always)]
#[track_caller]
fn sort<T>(all: &mut [T], mut gap: usize, mut is_less: impl FnMut(&T, &T) -> bool) {
    while gap > 0 {
        for mut at in 0..all.len() {
            while at >= gap {
                charge(1);
                if !is_less(&all[at], &all[at - gap]) {
                    break;
                }
                all.swap(at, at - gap);
                at -= gap;
            }
        }
        gap /= 3;
    }
}
