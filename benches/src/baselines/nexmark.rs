//! NEXMark's queries as plain loops over hash maps, on one thread, for events that come in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use warpgrain::DeviceData;
use warpgrain_samples::nexmark::{Name, Record};

use crate::load::auctions::Auctions;

/// Runs a query over so many events.
pub type Loop = fn(&Auctions, usize) -> Checksum;

/// Of rows in any order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    pub fn add<Row: DeviceData>(&mut self, row: &Row) {
        let mut bytes = [0; 96];
        row.store(&mut bytes);
        let words = bytes[..Row::SIZE].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let hash = words.fold(0_u64, |hash, word| {
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        });
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hash));
    }
}

pub fn q4(events: &Auctions, count: usize) -> Checksum {
    let (mut rows, mut totals) = (Checksum::default(), HashMap::<u64, (u64, u64)>::default());
    let (mut open, mut ends) = (HashMap::<u64, (u64, Option<u64>)>::default(), BinaryHeap::new());
    // The best bids of this millisecond for auctions that are not open.
    let (mut early, mut now) = (HashMap::<u64, u64>::default(), 0);
    let last = Record::Person { id: 0, name: Name::default(), time: u64::MAX };
    events.from(0).take(count).chain([last]).for_each(|record| {
        if record.time() > now {
            now = record.time();
            early.clear();
            while let Some(Reverse((_, id))) =
                ends.peek().copied().filter(|Reverse((expires, _))| *expires < now)
            {
                ends.pop();
                let Some((category, Some(price))) = open.remove(&id) else { continue };
                let total = totals.entry(category).or_default();
                *total = (total.0 + 1, total.1 + price);
                rows.add(&[category, total.0, total.1]);
            }
        }
        match record {
            Record::Auction { id, category, expires, .. } if expires >= now => {
                open.insert(id, (category, early.remove(&id)));
                ends.push(Reverse((expires, id)));
            }
            Record::Bid { auction, price, .. } => match open.get_mut(&auction) {
                Some((_, best)) => *best = (*best).max(Some(price)),
                None => {
                    _ = early
                        .entry(auction)
                        .and_modify(|best| *best = price.max(*best))
                        .or_insert(price)
                }
            },
            _ => {}
        }
    });
    rows
}

pub fn q5(events: &Auctions, count: usize) -> Checksum {
    let (mut rows, mut counts, mut end) =
        (Checksum::default(), HashMap::<u64, [u64; 5]>::default(), 0);
    let mut slide = |counts: &mut HashMap<u64, [u64; 5]>, end: &mut u64, time: u64| {
        while time >= *end
            && let Some(most) = counts.values().map(|it| it.iter().sum::<u64>()).max()
        {
            counts.retain(|&auction, steps| {
                if steps.iter().sum::<u64>() == most {
                    rows.add(&[*end, auction, most]);
                }
                steps[(*end / 2000 % 5) as usize] = 0;
                *steps != [0; 5]
            });
            *end += 2000;
        }
    };
    events.from(0).take(count).for_each(|record| {
        let Record::Bid { auction, time, .. } = record else { return };
        slide(&mut counts, &mut end, time);
        end = time / 2000 * 2000 + 2000;
        counts.entry(auction).or_default()[(time / 2000 % 5) as usize] += 1;
    });
    slide(&mut counts, &mut end, u64::MAX);
    rows
}

pub fn q8(events: &Auctions, count: usize) -> Checksum {
    let (mut rows, mut people, mut sellers, mut start) =
        (Checksum::default(), HashMap::default(), HashSet::default(), 0);
    let last = Record::Bid { auction: 0, bidder: 0, price: 0, time: u64::MAX };
    events.from(0).take(count).chain([last]).for_each(|record| {
        if record.time() >= start + 10_000 {
            people
                .drain()
                .filter(|(id, _)| sellers.contains(id))
                .for_each(|(id, name): (u64, Name)| rows.add(&(start, id, name)));
            sellers.clear();
            start = record.time() / 10_000 * 10_000;
        }
        match record {
            Record::Person { id, name, .. } => _ = people.insert(id, name),
            Record::Auction { seller, .. } => _ = sellers.insert(seller),
            Record::Bid { .. } => {}
        }
    });
    rows
}

pub fn q11(events: &Auctions, count: usize) -> Checksum {
    let (mut rows, mut sessions, mut swept) =
        (Checksum::default(), HashMap::<u64, [u64; 4]>::default(), 0);
    events.from(0).take(count).for_each(|record| {
        let Record::Bid { bidder, time, .. } = record else { return };
        if time > swept + 10_000 {
            sessions.extract_if(|_, row| row[2] < time).for_each(|(_, row)| rows.add(&row));
            swept = time;
        }
        let row = sessions.entry(bidder).or_insert([bidder, time, time, 0]);
        if row[2] < time {
            rows.add(&std::mem::replace(row, [bidder, time, time, 0]));
        }
        (row[2], row[3]) = (time + 10_000, row[3] + 1);
    });
    sessions.values().for_each(|row| rows.add(row));
    rows
}

pub fn q17(events: &Auctions, count: usize) -> Checksum {
    let (mut rows, mut days) = (Checksum::default(), HashMap::<(u64, u64), [u64; 9]>::default());
    events.from(0).take(count).for_each(|record| {
        let Record::Bid { auction, price, time, .. } = record else { return };
        let day = time / 86_400_000;
        let row = days.entry((auction, day)).or_insert([auction, day, 0, 0, 0, 0, price, 0, 0]);
        row[2] += 1;
        row[3 + usize::from(price >= 10_000) + usize::from(price >= 1_000_000)] += 1;
        (row[6], row[7], row[8]) = (row[6].min(price), row[7].max(price), row[8] + price);
        rows.add(row);
    });
    rows
}
