//! Grains whose every turn says which states it has found.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use warpgrain::{DeviceData, ResidentOptions, SiloBuilder, TransactionContext, Turn};
use warpgrain::{device, grain, resident, transaction};

/// A grain's state. The hash is of the turns that have changed it, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData, Serialize, Deserialize)]
pub struct Mark {
    pub version: u64,
    pub hash: u64,
}

#[device]
pub fn next(mark: Mark, id: u64) -> Mark {
    Mark { version: mark.version + 1, hash: mark.hash.wrapping_mul(1_000_003).wrapping_add(id) }
}

/// How a turn ends, once it has changed its grains and sent.
#[derive(Clone, Copy, Debug, PartialEq, DeviceData, Serialize, Deserialize)]
pub enum End {
    Keep,
    Refuse,
    Fail,
}

#[derive(Clone, Copy, Debug, DeviceData, Serialize, Deserialize)]
pub struct Op {
    pub notary: u64,
    pub id: u64,
    pub end: End,
}

pub type Seen = [Mark; 3];
pub type Reply = Result<Seen, Seen>;
const NONE: Mark = Mark { version: 0, hash: 0 };

#[device]
fn end(op: Op, seen: Seen) -> Reply {
    assert!(op.end != End::Fail);
    if op.end == End::Keep { Ok(seen) } else { Err(seen) }
}

/// What the turns of all runs in this process have sent: the run, the turn's id, and what it has found.
pub static WITNESSED: Mutex<Vec<(u64, u64, Seen)>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Notary;

#[grain(resettable)]
impl Notary {
    pub fn note(&self, run: u64, id: u64, seen: Seen) {
        WITNESSED.lock().unwrap().push((run, id, seen));
    }
}

#[derive(Default, DeviceData)]
pub struct Cell(Mark);

#[resident]
impl Cell {
    pub fn look(&self) -> Seen {
        [self.0, NONE, NONE]
    }

    pub fn touch(&mut self, op: Op, turn: &mut Turn) -> Reply {
        let seen = [self.0, NONE, NONE];
        self.0 = next(self.0, op.id);
        turn.send(Notary::NOTE, 0, (op.notary, op.id, seen));
        end(op, seen)
    }

    pub fn relay(&self, keys: (u64, u64), op: Op, turn: &mut Turn) {
        turn.send(PAIR, keys, op);
    }
}

#[transaction]
pub fn pair(a: &mut Cell, b: &mut Cell, op: Op, turn: &mut Turn) -> Reply {
    let seen = [a.0, b.0, NONE];
    a.0 = next(a.0, op.id);
    b.0 = next(b.0, op.id);
    turn.send(Notary::NOTE, 0, (op.notary, op.id, seen));
    end(op, seen)
}

#[transaction]
pub fn triple(a: &Cell, b: &mut Cell, c: &Cell, op: Op, turn: &mut Turn) -> Reply {
    let seen = [a.0, b.0, c.0];
    b.0 = next(b.0, op.id);
    turn.send(Notary::NOTE, 0, (op.notary, op.id, seen));
    end(op, seen)
}

#[transaction]
pub fn view(a: &Cell, b: &Cell, c: &Cell) -> Seen {
    [a.0, b.0, c.0]
}

#[derive(Default, Serialize, Deserialize)]
pub struct Folder(Mark);

#[grain(durable)]
impl Folder {
    pub fn look(&self) -> Seen {
        [self.0, NONE, NONE]
    }

    pub async fn touch(&mut self, op: Op, cx: &warpgrain::Context<Self>) -> Reply {
        let seen = [self.0, NONE, NONE];
        cx.grain::<Notary>(0).one_way().note(op.notary, op.id, seen).await.unwrap();
        self.0 = next(self.0, op.id);
        end(op, seen)
    }
}

#[transaction(host)]
pub async fn mixed(
    a: &mut Cell,
    b: &mut Folder,
    c: &Folder,
    op: Op,
    cx: &TransactionContext,
) -> Reply {
    let seen = [a.0, b.0, c.0];
    (a.0, b.0) = (next(a.0, op.id), next(b.0, op.id));
    cx.one_way::<Notary>(0).note(op.notary, op.id, seen).await.unwrap();
    end(op, seen)
}

pub fn with_cells(silo: SiloBuilder, options: ResidentOptions<Cell>) -> SiloBuilder {
    let silo = silo.resident_with(options).grain::<Notary>();
    silo.transaction(PAIR).transaction(TRIPLE).transaction(VIEW)
}

pub fn with_both(silo: SiloBuilder, options: ResidentOptions<Cell>) -> SiloBuilder {
    with_cells(silo, options).grain::<Folder>().transaction(MIXED)
}
