//! A limit order book with price-time priority.

use crate::prelude::*;

const DEPTH: usize = 6;

#[derive(DeviceData, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Buy,
    Sell,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Order {
    Limit { side: Side, price: u32, quantity: u32 },
    Market { side: Side, quantity: u32 },
}

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Resting {
    pub id: u32,
    pub price: u32,
    pub quantity: u32,
}

#[derive(DeviceData, Clone, Debug, Default)]
pub struct Report {
    pub filled: u32,
    pub cost: u64,
    pub resting: Option<u32>,
    pub makers: FixedVec<u32, DEPTH>,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Refusal {
    EmptyOrder,
    BookFull,
    UnknownOrder(u32),
}

/// One side of the book, best price first.
#[derive(DeviceData, Clone, Copy, Debug, Default)]
struct Ladder {
    orders: [Resting; DEPTH],
    len: usize,
}

#[device]
impl Side {
    fn prefers(self, price: u32, other: u32) -> bool {
        match self {
            Side::Buy => price > other,
            Side::Sell => price < other,
        }
    }
}

#[device]
impl Ladder {
    fn best(&self) -> Option<&Resting> {
        self.orders[..self.len].first()
    }

    fn insert(&mut self, side: Side, order: Resting) -> Result<(), Refusal> {
        if self.len == DEPTH {
            return Err(Refusal::BookFull);
        }
        let at = self.orders[..self.len]
            .iter()
            .position(|other| side.prefers(order.price, other.price))
            .unwrap_or(self.len);
        for i in (at..self.len).rev() {
            self.orders[i + 1] = self.orders[i];
        }
        self.orders[at] = order;
        self.len += 1;
        Ok(())
    }

    fn remove(&mut self, at: usize) -> Resting {
        let removed = self.orders[at];
        for i in at + 1..self.len {
            self.orders.swap(i - 1, i);
        }
        self.len -= 1;
        removed
    }
}

#[derive(DeviceData, Debug, Default)]
pub struct OrderBook {
    bids: Ladder,
    asks: Ladder,
    next_id: u32,
}

#[resident]
impl OrderBook {
    pub fn place(&mut self, order: Order) -> Result<Report, Refusal> {
        let (side, limit, mut remaining) = match order {
            Order::Limit { quantity: 0, .. } | Order::Market { quantity: 0, .. } => {
                return Err(Refusal::EmptyOrder);
            }
            Order::Limit { side, price, quantity } => (side, Some(price), quantity),
            Order::Market { side, quantity } => (side, None, quantity),
        };
        let (own, opposite) = if side == Side::Buy {
            (&mut self.bids, &mut self.asks)
        } else {
            (&mut self.asks, &mut self.bids)
        };

        let mut report = Report::default();
        while remaining > 0 && opposite.len > 0 {
            let maker = &mut opposite.orders[0];
            if limit.is_some_and(|limit| side.prefers(maker.price, limit)) {
                break;
            }
            let traded = remaining.min(maker.quantity);
            maker.quantity -= traded;
            remaining -= traded;
            report.filled += traded;
            report.cost += u64::from(traded) * maker.price as u64;
            report.makers.push(maker.id);
            if maker.quantity == 0 {
                opposite.remove(0);
            }
        }

        if let Some(price) = limit
            && remaining > 0
        {
            own.insert(side, Resting { id: self.next_id, price, quantity: remaining })?;
            report.resting = Some(self.next_id);
            self.next_id += 1;
        }
        Ok(report)
    }

    pub fn cancel(&mut self, side: Side, id: u32) -> Result<Resting, Refusal> {
        let ladder = match side {
            Side::Buy => &mut self.bids,
            Side::Sell => &mut self.asks,
        };
        let Some(at) = ladder.orders.iter().take(ladder.len).position(|order| order.id == id)
        else {
            return Err(Refusal::UnknownOrder(id));
        };
        Ok(ladder.remove(at))
    }

    pub fn spread(&self) -> Option<u32> {
        Some(self.asks.best()?.price - self.bids.best()?.price)
    }
}
