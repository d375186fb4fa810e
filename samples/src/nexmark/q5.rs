//! `q5`: the auctions with the most bids in the last 10 s, every 2 s.

use serde::Serialize;
use warpgrain::job::Route;
use warpgrain::{DeviceData, Event, EventTimer, SiloBuilder, Topic, Turn, resident};

use super::{Query, Record, options};

const ROWS: Topic<Row> = Topic::new("q5");
const STEP: u64 = 2000;
const HEATS: u64 = 256;

/// One of a window's hottest auctions.
#[derive(DeviceData, Serialize)]
pub struct Row {
    end: u64,
    auction: u64,
    bids: u64,
}

#[derive(DeviceData, Default)]
struct Bids {
    /// In each of the last five steps.
    counts: [u64; 5],
    step: EventTimer,
}

#[resident]
impl Bids {
    fn bid(&mut self, bid: Event<()>) {
        self.counts[(bid.time / STEP % 5) as usize] += 1;
        self.step.set(bid.time / STEP * STEP + STEP);
    }

    #[timer(step)]
    fn slide(&mut self, end: u64, turn: &mut Turn) {
        let bids: u64 = self.counts.iter().sum();
        turn.send(Heat::ENTER, (end, turn.key() % HEATS), (turn.key(), bids));
        let oldest = (end / STEP % 5) as usize;
        if self.counts[oldest] == bids {
            turn.delete();
        }
        self.counts[oldest] = 0;
        self.step.set(end + STEP);
    }
}

/// Some of a window's auctions. It passes on only those that lead so far, so that one grain need not hear of all.
#[derive(DeviceData, Default)]
struct Heat {
    most: u64,
    end: EventTimer,
}

#[resident(key = (u64, u64))]
impl Heat {
    fn enter(&mut self, auction: u64, bids: u64, turn: &mut Turn<(u64, u64)>) {
        if bids >= self.most {
            let (end, _) = turn.key();
            self.most = bids;
            self.end.set(end + 1);
            // By this rank, the window hears of its highest count first.
            turn.send(
                Window::OFFER,
                end,
                Event { time: end, rank: u64::MAX - bids, value: (auction, bids) },
            );
        }
    }

    #[timer(end)]
    fn close(&self, turn: &mut Turn<(u64, u64)>) {
        turn.delete();
    }
}

#[derive(DeviceData, Default)]
struct Window {
    most: u64,
    end: EventTimer,
}

#[resident]
impl Window {
    fn offer(&mut self, offer: Event<(u64, u64)>, turn: &mut Turn) {
        let (auction, bids) = offer.value;
        if bids >= self.most {
            self.most = bids;
            self.end.set(offer.time + 1);
            turn.publish(ROWS, Row { end: offer.time, auction, bids });
        }
    }

    #[timer(end)]
    fn close(&self, turn: &mut Turn) {
        turn.delete();
    }
}

fn route(record: Record, to: &mut Route) {
    if let Record::Bid { auction, .. } = record {
        to.event(Bids::BID, auction, ());
    }
}

fn grains(silo: SiloBuilder, is_stored: bool) -> SiloBuilder {
    silo.resident_with::<Bids>(options(is_stored))
        .resident_with::<Heat>(options(is_stored))
        .resident_with::<Window>(options(is_stored))
}

/// The query.
pub const QUERY: Query<Row> = Query { rows: ROWS, route, grains };
