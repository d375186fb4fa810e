//! `q17`: each auction's bids of the day so far.

use serde::Serialize;
use warpgrain::job::Route;
use warpgrain::{DeviceData, Event, EventTimer, SiloBuilder, Topic, Turn, resident};

use super::{Query, Record, options};

const ROWS: Topic<Row> = Topic::new("q17");
const DAY: u64 = 86_400_000;

/// An auction's day, after one more bid.
#[derive(DeviceData, Clone, Copy, Default, Serialize)]
pub struct Row {
    auction: u64,
    day: u64,
    bids: u64,
    low: u64,
    middle: u64,
    high: u64,
    min: u64,
    max: u64,
    sum: u64,
}

#[derive(DeviceData, Default)]
struct Day {
    row: Row,
    midnight: EventTimer,
}

#[resident]
impl Day {
    fn bid(&mut self, bid: Event<u64>, turn: &mut Turn) {
        let (row, price) = (&mut self.row, bid.value);
        if row.bids == 0 {
            *row = Row { auction: turn.key(), day: bid.time / DAY, min: price, ..*row };
            self.midnight.set(row.day * DAY + DAY);
        }
        row.bids += 1;
        match price {
            0..10_000 => row.low += 1,
            10_000..1_000_000 => row.middle += 1,
            _ => row.high += 1,
        }
        row.min = row.min.min(price);
        row.max = row.max.max(price);
        row.sum += price;
        turn.publish(ROWS, *row);
    }

    #[timer(midnight)]
    fn close(&self, turn: &mut Turn) {
        turn.delete();
    }
}

fn route(record: Record, to: &mut Route) {
    if let Record::Bid { auction, price, .. } = record {
        to.event(Day::BID, auction, price);
    }
}

fn grains(silo: SiloBuilder, is_stored: bool) -> SiloBuilder {
    silo.resident_with::<Day>(options(is_stored))
}

/// The query.
pub const QUERY: Query<Row> = Query { rows: ROWS, route, grains };
