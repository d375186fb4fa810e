//! The `nexmark` sample, against a batch computation.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use warpgrain::{Bridge, Device};
use warpgrain_samples::nexmark::{self, Args, LAG, Record, Which};
use warpgrain_tests::process::{again, given_directory};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

const QUERIES: [Which; 5] = [Which::Q4, Which::Q5, Which::Q8, Which::Q11, Which::Q17];

/// Out of order, some of them late, with many ties, and across midnight.
fn records(seed: u64, count: u64) -> Vec<Record> {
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

fn batch(query: Which, records: &[Record]) -> Vec<Value> {
    let mut highest: u64 = 0;
    let mut records = records.to_vec();
    records.retain(|record| {
        highest = highest.max(record.time());
        record.time() + LAG >= highest
    });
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

/// Each line has an unknown field of so many bytes.
fn write(path: &Path, records: &[Record], padding: usize) {
    let line = |record| {
        format!(
            "{{\"extra\":\"{}\",{}\n",
            "x".repeat(padding),
            &serde_json::to_string(record).unwrap()[1..]
        )
    };
    fs::write(path, String::from_iter(records.iter().map(line))).unwrap();
}

#[track_caller]
fn assert_rows(query: Which, text: &[u8], records: &[Record]) {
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

fn stored(query: Which, directory: &Path) -> Args {
    let path = |name: String| Some(directory.join(name));
    Args {
        query,
        from: path("in".into()),
        to: path(format!("{query:?}.out")),
        store: path(format!("{query:?}")),
        events: 0,
    }
}

on_both_devices! {
    async fn each_query_equals_its_batch(device: Device) within 300 {
        let (directory, records) = (tempfile::tempdir().unwrap(), records(1, if on_emulator() { 1500 } else { sized(10_000, 1_000_000) }));
        write(&directory.path().join("in"), &records, 0);
        for query in QUERIES {
            let (mut out, args) = (Vec::new(), Args { to: None, store: None, ..stored(query, directory.path()) });
            nexmark::run(args, Bridge::new(device).unwrap(), &mut out).await.unwrap();
            assert_rows(query, &out, &records);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_events_give_a_summary() {
    let (mut out, args) =
        (Vec::new(), Args { query: Which::Q17, from: None, to: None, store: None, events: 10_000 });
    nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), &mut out).await.unwrap();
    assert!(out.starts_with(b"10000 events gave 9200 rows"), "{}", String::from_utf8_lossy(&out));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn each_row_is_written_once_through_kill_9() {
    const QUERY: &str = "WARPGRAIN_TEST_QUERY";
    if let Some(directory) = given_directory() {
        let args =
            stored(QUERIES[std::env::var(QUERY).unwrap().parse::<usize>().unwrap()], &directory);
        return nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), Vec::new()).await.unwrap();
    }
    let (records, mut rng) = (records(2, 12_000), fastrand::Rng::with_seed(2));
    let directory = tempfile::tempdir().unwrap();
    // So that the file is read in many chunks.
    write(&directory.path().join("in"), &records, 2000);
    let (mut kills, wanted) = (0, sized(15, 200));
    while kills < wanted {
        for (number, query) in QUERIES.into_iter().enumerate() {
            let Args { to: Some(to), store: Some(store), .. } = stored(query, directory.path())
            else {
                unreachable!()
            };
            // Each run gets longer, until one ends by itself.
            for longest in (1..).map(|run| 120 * run) {
                let mut child =
                    again(directory.path(), "").env(QUERY, number.to_string()).spawn().unwrap();
                tokio::time::sleep(Duration::from_millis(rng.u64(longest / 2..longest))).await;
                child.kill().unwrap();
                match child.wait().unwrap().code() {
                    Some(0) => break,
                    Some(code) => panic!("{query:?} has ended with {code}"),
                    None => kills += 1,
                }
            }
            // One that has ended adds nothing.
            nexmark::run(
                stored(query, directory.path()),
                Bridge::new(Device::Cpu).unwrap(),
                Vec::new(),
            )
            .await
            .unwrap();
            assert_rows(query, &fs::read(&to).unwrap(), &records);
            fs::remove_file(to).and(fs::remove_dir_all(store)).unwrap();
        }
    }
}
