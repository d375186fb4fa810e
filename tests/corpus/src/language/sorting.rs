//! Sorting and searching. Where the standard library leaves the result open, nothing here shows it.

use std::cmp::Ordering;

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bid {
    price: u8,
    bidder: i16,
}

/// Its own methods have the names of a slice's.
#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Pair(u8, u8);

#[device]
impl Pair {
    fn sort(&mut self) -> bool {
        let swaps = self.0 > self.1;
        if swaps {
            std::mem::swap(&mut self.0, &mut self.1);
        }
        swaps
    }

    fn sort_unstable(self) -> Self {
        Self(self.0.max(self.1), self.0.min(self.1))
    }
}

#[device]
impl Pair {
    const fn partition_point(&self, wanted: u8) -> bool {
        self.0 < wanted
    }

    const fn starts_low(&self) -> bool {
        self.partition_point(100)
    }
}

trait Search {
    fn binary_search(&self, wanted: u8) -> bool;
}

#[device]
impl Search for Pair {
    fn binary_search(&self, wanted: u8) -> bool {
        self.0 == wanted || self.1 == wanted
    }
}

#[device]
fn sort_tail(values: &mut [i32]) {
    values[1..].sort_unstable();
}

#[derive(DeviceData, Debug, Default)]
pub struct Sorting {
    bids: FixedVec<Bid, 9>,
}

#[resident]
impl Sorting {
    pub fn whole(&mut self, bids: FixedVec<Bid, 9>, mut values: [i32; 15]) -> [i32; 15] {
        self.bids = bids;
        self.bids.sort();
        sort_tail(&mut values);
        values
    }

    /// Many keys are equal, so a sort that is not stable shows.
    pub fn stable(&self, bids: [Bid; 9], mut floats: [f32; 4]) -> ([Bid; 9], [Bid; 9], [u32; 4]) {
        let (mut by_key, mut by_order) = (bids, bids);
        by_key.sort_by_key(|bid| (bid.price % 2, bid.bidder < 0));
        let descending = |a: &Bid, b: &Bid| (b.price % 3).cmp(&(a.price % 3));
        by_order.sort_by(descending);
        floats.sort_by(|a, b| a.total_cmp(b));
        (by_key, by_order, floats.map(|float| float.to_bits()))
    }

    pub fn unstable(
        &self,
        mut values: [u16; 45],
        mut bids: FixedVec<Bid, 9>,
    ) -> ([u16; 45], FixedVec<Bid, 9>) {
        values.sort_unstable_by(|a, b| b.cmp(a));
        bids.sort_unstable_by_key(|bid| (bid.bidder, bid.price));
        (values, bids)
    }

    pub fn search(&self, values: FixedVec<u8, 9>, wanted: u8) -> (Result<u8, usize>, bool, usize) {
        let (mut values, wanted) = (values, wanted % 8);
        values.iter_mut().for_each(|value| *value %= 8);
        values.sort_unstable();
        let order = |value: &u8| if *value < wanted { Ordering::Less } else { value.cmp(&wanted) };
        let found = values.binary_search(&wanted).map(|at| values[at]);
        (found, values.binary_search_by(order).is_ok(), values.partition_point(|&it| it < wanted))
    }

    pub fn search_bids(
        &self,
        mut bids: [Bid; 5],
        at: u8,
    ) -> (Result<u8, usize>, Result<Bid, usize>) {
        let wanted = Bid { price: at, ..bids[at as usize % 5] };
        bids.sort();
        let by_key = bids.binary_search_by_key(&(at / 32), |bid| bid.price / 32);
        (by_key.map(|at| bids[at].price / 32), bids.binary_search(&wanted).map(|at| bids[at]))
    }

    pub fn own(&self, mut pair: Pair, wanted: u8) -> (bool, Pair, Pair, bool) {
        let first = pair;
        (pair.sort(), pair, first.sort_unstable(), first.binary_search(wanted))
    }

    pub fn own_constant(&self, pair: Pair) -> bool {
        pair.starts_low()
    }
}
