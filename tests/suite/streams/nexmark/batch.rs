//! Random events, and the rows that plain loops make of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use warpgrain_samples::nexmark::{LAG, Record, Which};

/// Out of order, some of them late, with many ties, and across midnight.
pub fn records(seed: u64, count: u64) -> Vec<Record> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let record = |number: u64| {
        let time = (86_400_000 - 15_000 + 20 * number + rng.u64(..4500)) / 250 * 250;
        let person = (number / 10).saturating_sub(rng.u64(..150));
        match number % 10 {
            0 => Record::Person {
                id: number / 10,
                name: format!("Zoë \"{number}\"").parse().unwrap(),
                time,
            },
            1 => Record::Auction {
                id: number / 10,
                seller: person,
                category: rng.u64(..3),
                time,
                expires: time + 250 * rng.u64(..20) - 250,
            },
            _ => Record::Bid {
                auction: (number / 10 + 5).saturating_sub(rng.u64(..25)),
                bidder: person % 400,
                price: 10_u64.pow(rng.u32(..8)) - rng.u64(..2),
                time,
            },
        }
    };
    (0..count).map(record).collect()
}

pub fn in_time(records: &[Record]) -> Vec<Record> {
    let mut highest: u64 = 0;
    let mut records = records.to_vec();
    records.retain(|record| {
        highest = highest.max(record.time());
        record.time() + LAG >= highest
    });
    records
}

pub fn batch(query: Which, records: &[Record]) -> Vec<Value> {
    let mut records = in_time(records);
    records.sort_by_key(Record::time);
    let (mut by_auction, mut by_bidder) =
        (BTreeMap::<u64, Vec<_>>::new(), BTreeMap::<u64, Vec<_>>::new());
    let (mut auctions, mut people) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Record::Person { id, name, time } => people.push((id, name, time)),
            Record::Auction { id, seller, category, time, expires } => {
                auctions.push((expires, id, time, category, seller))
            }
            Record::Bid { auction, bidder, price, time } => {
                by_auction.entry(auction).or_default().push((time, price));
                by_bidder.entry(bidder).or_default().push(time);
            }
        }
    }
    let mut rows = Vec::new();
    match query {
        Which::Q4 => {
            let mut totals = BTreeMap::<u64, (u64, u64)>::new();
            auctions.sort();
            for (expires, id, time, category, _) in auctions {
                let bids = by_auction
                    .get(&id)
                    .into_iter()
                    .flatten()
                    .filter(|bid| (time..=expires).contains(&bid.0));
                let Some(price) = bids.map(|bid| bid.1).max() else { continue };
                let total = totals.entry(category).or_default();
                *total = (total.0 + 1, total.1 + price);
                rows.push(json!({"category": category, "auctions": total.0, "sum": total.1}));
            }
        }
        Which::Q5 => {
            let mut windows = BTreeMap::<u64, BTreeMap<u64, u64>>::new();
            for (auction, bids) in by_auction {
                for end in
                    bids.iter().flat_map(|bid| (1..=5).map(|step| (bid.0 / 2000 + step) * 2000))
                {
                    *windows.entry(end).or_default().entry(auction).or_default() += 1;
                }
            }
            for (end, counts) in windows {
                let hottest = counts.iter().filter(|it| Some(it.1) == counts.values().max());
                rows.extend(
                    hottest.map(
                        |(auction, bids)| json!({"end": end, "auction": auction, "bids": bids}),
                    ),
                );
            }
        }
        Which::Q8 => {
            let sellers = BTreeSet::from_iter(auctions.iter().map(|it| (it.4, it.2 / 10_000)));
            let both =
                people.into_iter().filter(|(id, _, time)| sellers.contains(&(*id, time / 10_000)));
            rows.extend(both.map(
                |(id, name, time)| json!({"start": time / 10_000 * 10_000, "id": id, "name": name}),
            ));
        }
        Which::Q11 => {
            for (bidder, times) in by_bidder {
                for all in times.chunk_by(|a, b| b - a <= 10_000) {
                    rows.push(json!({"bidder": bidder, "start": all[0], "end": all[all.len() - 1] + 10_000, "bids": all.len()}));
                }
            }
        }
        Which::Q17 => {
            for (auction, bids) in by_auction {
                for day in bids.chunk_by(|a, b| a.0 / 86_400_000 == b.0 / 86_400_000) {
                    for count in 1..=day.len() {
                        let prices = || day[..count].iter().map(|bid| bid.1);
                        let within = |range: std::ops::Range<u64>| {
                            prices().filter(|price| range.contains(price)).count()
                        };
                        rows.push(json!({
                            "auction": auction, "day": day[0].0 / 86_400_000, "bids": count,
                            "low": within(0..10_000), "middle": within(10_000..1_000_000), "high": within(1_000_000..u64::MAX),
                            "min": prices().min(), "max": prices().max(), "sum": prices().sum::<u64>(),
                        }));
                    }
                }
            }
        }
    }
    rows
}

#[track_caller]
pub fn assert_rows(query: Which, text: &[u8], records: &[Record]) {
    let sorted = |rows: Vec<Value>| {
        let mut rows = Vec::from_iter(rows.iter().map(Value::to_string));
        rows.sort();
        rows
    };
    let found = sorted(
        serde_json::Deserializer::from_slice(text).into_iter().map(Result::unwrap).collect(),
    );
    let expected = sorted(batch(query, records));
    let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert!(
        expected.len() > 5 && found == expected,
        "{query:?}: {} rows for {}; {first:?}",
        found.len(),
        expected.len()
    );
}
