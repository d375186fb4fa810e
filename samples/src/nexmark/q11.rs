//! `q11`: each bidder's sessions, whose bids are at most 10 s apart.

use serde::Serialize;
use warpgrain::job::Route;
use warpgrain::{DeviceData, Event, EventTimer, SiloBuilder, Topic, Turn, resident};

use super::{Query, Record, options};

const ROWS: Topic<Row> = Topic::new("q11");
const GAP: u64 = 10_000;

/// One session.
#[derive(DeviceData, Serialize)]
pub struct Row {
    bidder: u64,
    start: u64,
    end: u64,
    bids: u64,
}

#[derive(DeviceData, Default)]
struct Session {
    start: u64,
    bids: u64,
    end: EventTimer,
}

#[resident]
impl Session {
    fn bid(&mut self, bid: Event<()>) {
        if self.bids == 0 {
            self.start = bid.time;
        }
        self.bids += 1;
        self.end.set(bid.time + GAP + 1);
    }

    #[timer(end)]
    fn close(&self, time: u64, turn: &mut Turn) {
        turn.publish(
            ROWS,
            Row { bidder: turn.key(), start: self.start, end: time - 1, bids: self.bids },
        );
        turn.delete();
    }
}

fn route(record: Record, to: &mut Route) {
    if let Record::Bid { bidder, .. } = record {
        to.event(Session::BID, bidder, ());
    }
}

fn grains(silo: SiloBuilder, is_stored: bool) -> SiloBuilder {
    silo.resident_with::<Session>(options(is_stored))
}

/// The query.
pub const QUERY: Query<Row> = Query { rows: ROWS, route, grains };
