//! NEXMark's events, from memory.
//!
//! Five seconds of them would not fit there. So the generator's first ten seconds of event time come again and
//! again, each time later and with new people and auctions.

use std::sync::Arc;

use anyhow::Result;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use warpgrain_samples::nexmark::Record;

/// How many events have one time.
pub const A_MILLISECOND: u64 = 200;

const START: u64 = 1_700_000_000_000;

#[derive(Clone)]
pub struct Auctions(Arc<[Record]>);

impl Auctions {
    pub fn generate(milliseconds: u64) -> Result<Self> {
        let rate = 1000 * A_MILLISECOND as usize;
        let config = NexmarkConfig {
            first_rate: rate,
            next_rate: rate,
            base_time: START,
            ..NexmarkConfig::default()
        };
        let record = |(event, number): (Event, u64)| {
            // The generator rounds, so that not every millisecond has as many.
            let time = START + number / A_MILLISECOND;
            Ok(match event {
                Event::Person(it) => {
                    Record::Person { id: it.id as u64, name: it.name.parse()?, time }
                }
                Event::Auction(it) => Record::Auction {
                    id: it.id as u64,
                    seller: it.seller as u64,
                    category: it.category as u64,
                    time,
                    expires: it.expires,
                },
                Event::Bid(it) => Record::Bid {
                    auction: it.auction as u64,
                    bidder: it.bidder as u64,
                    price: it.price as u64,
                    time,
                },
            })
        };
        Ok(Self(
            EventGenerator::new(config)
                .take((milliseconds * A_MILLISECOND) as usize)
                .zip(0..)
                .map(record)
                .collect::<Result<_>>()?,
        ))
    }

    /// The events from this number on, in the order of their times.
    pub fn from(&self, first: u64) -> impl Iterator<Item = Record> {
        let length = self.0.len() as u64;
        (first / length..).flat_map(move |lap| {
            let (later, people, auctions) =
                (lap * length / A_MILLISECOND, lap * length / 50, lap * length / 50 * 3);
            self.0[first.saturating_sub(lap * length) as usize..].iter().map(move |record| {
                match *record {
                    Record::Person { id, name, time } => {
                        Record::Person { id: id + people, name, time: time + later }
                    }
                    Record::Auction { id, seller, category, time, expires } => Record::Auction {
                        id: id + auctions,
                        seller: seller + people,
                        category,
                        time: time + later,
                        expires: expires + later,
                    },
                    Record::Bid { auction, bidder, price, time } => Record::Bid {
                        auction: auction + auctions,
                        bidder: bidder + people,
                        price,
                        time: time + later,
                    },
                }
            })
        })
    }
}
