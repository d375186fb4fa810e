//! `q4`: the winning prices of each category.

use serde::Serialize;
use warpgrain::job::Route;
use warpgrain::{DeviceData, Event, EventTimer, SiloBuilder, Topic, Turn, resident};

use super::{Query, Record, options};

const ROWS: Topic<Row> = Topic::new("q4");

/// A category, after one more of its auctions has closed with a bid.
#[derive(DeviceData, Serialize)]
pub struct Row {
    category: u64,
    auctions: u64,
    sum: u64,
}

#[derive(DeviceData, Default)]
struct Auction {
    category: Option<u64>,
    best: Option<u64>,
    end: EventTimer,
}

#[resident]
impl Auction {
    fn open(&mut self, opening: Event<(u64, u64)>) {
        let (category, expires) = opening.value;
        if self.category.is_none() && expires >= opening.time {
            self.category = Some(category);
            self.end.set(expires + 1);
        }
    }

    /// A bid for an auction that is not open counts if that opens in the same millisecond.
    fn bid(&mut self, price: Event<u64>) {
        self.best = Some(self.best.unwrap_or(0).max(price.value));
        if self.category.is_none() {
            self.end.set(price.time + 1);
        }
    }

    #[timer(end)]
    fn close(&self, time: u64, turn: &mut Turn) {
        if let (Some(category), Some(price)) = (self.category, self.best) {
            turn.send(Category::ADD, category, Event { time, rank: turn.key(), value: price });
        }
        turn.delete();
    }
}

#[derive(DeviceData, Default)]
struct Category {
    auctions: u64,
    sum: u64,
}

#[resident]
impl Category {
    fn add(&mut self, price: Event<u64>, turn: &mut Turn) {
        self.auctions += 1;
        self.sum += price.value;
        turn.publish(ROWS, Row { category: turn.key(), auctions: self.auctions, sum: self.sum });
    }
}

fn route(record: Record, to: &mut Route) {
    match record {
        Record::Auction { id, category, expires, .. } => {
            to.event(Auction::OPEN, id, (category, expires))
        }
        Record::Bid { auction, price, .. } => to.event(Auction::BID, auction, price),
        Record::Person { .. } => {}
    }
}

fn grains(silo: SiloBuilder, is_stored: bool) -> SiloBuilder {
    silo.resident_with::<Auction>(options(is_stored)).resident_with::<Category>(options(is_stored))
}

/// The query.
pub const QUERY: Query<Row> = Query { rows: ROWS, route, grains };
