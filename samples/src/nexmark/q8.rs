//! `q8`: the people who joined, and opened an auction, in one window of 10 s.

use serde::Serialize;
use warpgrain::job::Route;
use warpgrain::{DeviceData, Event, EventTimer, SiloBuilder, Topic, Turn, resident};

use super::{Name, Query, Record, options};

const ROWS: Topic<Row> = Topic::new("q8");
const WINDOW: u64 = 10_000;

/// One such person.
#[derive(DeviceData, Serialize)]
pub struct Row {
    start: u64,
    id: u64,
    name: Name,
}

#[derive(DeviceData, Default)]
struct Person {
    name: Option<Name>,
    sells: bool,
    end: EventTimer,
}

#[resident]
impl Person {
    fn join(&mut self, name: Event<Name>) {
        self.name = Some(name.value);
        self.end.set(name.time / WINDOW * WINDOW + WINDOW);
    }

    fn sell(&mut self, auction: Event<()>) {
        self.sells = true;
        self.end.set(auction.time / WINDOW * WINDOW + WINDOW);
    }

    #[timer(end)]
    fn close(&self, end: u64, turn: &mut Turn) {
        if let (Some(name), true) = (self.name, self.sells) {
            turn.publish(ROWS, Row { start: end - WINDOW, id: turn.key(), name });
        }
        turn.delete();
    }
}

fn route(record: Record, to: &mut Route) {
    match record {
        Record::Person { id, name, .. } => to.event(Person::JOIN, id, name),
        Record::Auction { seller, .. } => to.event(Person::SELL, seller, ()),
        Record::Bid { .. } => {}
    }
}

fn grains(silo: SiloBuilder, is_stored: bool) -> SiloBuilder {
    silo.resident_with::<Person>(options(is_stored))
}

/// The query.
pub const QUERY: Query<Row> = Query { rows: ROWS, route, grains };
