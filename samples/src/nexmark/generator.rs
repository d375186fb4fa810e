//! A source that makes its events up, in NEXMark's proportions: 1 person, 3 auctions and 46 bids in 50.

use warpgrain::Rng;
use warpgrain::job::{Chunk, ConnectorError, Partition, Source, async_trait};

use super::Record;

const EVENTS_A_MILLISECOND: u64 = 200;
const START: u64 = 1_700_000_000_000;
const CHUNK: u64 = 1 << 16;

/// The events with the numbers in a range. Each depends on its number alone, so a position is a number.
pub struct Generator(pub std::ops::Range<u64>);

fn event(number: u64) -> Record {
    let (mut rng, round) = (Rng::new(number), number / 50);
    let time = START + number / EVENTS_A_MILLISECOND + rng.below(100);
    let person = round.saturating_sub(rng.below(1000));
    match number % 50 {
        0 => Record::Person {
            id: round,
            name: format!("person {round}").parse().expect("it is short"),
            time,
        },
        place @ 1..4 => Record::Auction {
            id: 3 * round + place,
            seller: person,
            category: 10 + rng.below(5),
            time,
            expires: time + rng.below(2000),
        },
        _ => Record::Bid {
            auction: (3 * round + 3).saturating_sub(rng.below(100)),
            bidder: person,
            price: 100 << rng.below(20),
            time,
        },
    }
}

#[async_trait]
impl Source<Record> for Generator {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok(vec!["generator".to_owned()])
    }

    async fn open(
        &self,
        _: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<Record>>, ConnectorError> {
        let first = position.map_or(Ok(self.0.start), |it| it.try_into().map(u64::from_le_bytes));
        Ok(Box::new(Self(
            first.map_err(|error| ConnectorError::Failed(error.to_string()))?..self.0.end,
        )))
    }
}

#[async_trait]
impl Partition<Record> for Generator {
    async fn read(&mut self) -> Result<Option<Chunk<Record>>, ConnectorError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let numbers = self.0.start..self.0.end.min(self.0.start + CHUNK);
        self.0.start = numbers.end;
        let records = tokio::task::spawn_blocking(|| numbers.map(event).collect()).await;
        let records = records.map_err(|error| ConnectorError::Failed(error.to_string()))?;
        Ok(Some(Chunk::new(records, self.0.start.to_le_bytes().into())))
    }
}
