//! What a turn sends: staged while it runs, and written once it has succeeded and has room.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::grain::{Destination, World};
use warpgrain_kernels::runtime::cell::{
    self, CELL_WORDS, Header, cells_for, cells_for_turns, words_for,
};
use warpgrain_kernels::runtime::launch::Route;

use super::grains::Record;
use super::letters::{Address, Letter};
use super::rings::Ring;
use super::tile::{Queue, Tile};
use crate::resident::event::{self, Body, Event, Sender};
use crate::resident::snapshot::{Routes, Snapshot, Target};
use crate::resident::step::SpillTarget;

#[derive(Default)]
pub(super) struct Stage {
    messages: Vec<Staged>,
    words: Vec<u32>,
    /// Whether a message could not be staged.
    overflowed: bool,
}

struct Staged {
    target: Target,
    /// Its key and message.
    words: Range<usize>,
}

/// The world of one turn.
pub(super) struct Staging<'a> {
    tile: &'a Tile<'a>,
    key: &'a [u32],
    time: std::cell::OnceCell<u64>,
    stage: &'a mut Stage,
}

impl World for Staging<'_> {
    fn key(&self) -> &[u8] {
        bytemuck::cast_slice(self.key)
    }

    fn now(&self) -> u64 {
        *self.time.get_or_init(|| self.tile.hub.now())
    }

    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        let (machine, stage, target) =
            (self.tile.machine, &mut *self.stage, self.tile.hub.target_of(to));
        let most_words = CELL_WORDS * machine.rings.cells.max(machine.letters.units);
        if target.is_none() || stage.words.len() + stage.messages.len() > most_words {
            stage.clear();
            stage.overflowed = true;
        }
        let (at, key) = (stage.words.len(), words_for(key));
        stage.words.resize(at + key + words_for(message), 0);
        stage.messages.extend(target.map(|target| Staged { target, words: at..stage.words.len() }));
        bytemuck::cast_slice_mut(&mut stage.words[at..]).split_at_mut(4 * key)
    }
}

impl Stage {
    #[inline]
    fn clear(&mut self) {
        self.messages.clear();
        self.words.clear();
        self.overflowed = false;
    }

    fn iter(&self) -> impl Iterator<Item = (Target, &[u32])> {
        self.messages.iter().map(|staged| (staged.target, &self.words[staged.words.clone()]))
    }
}

fn is_host(route: &Route) -> bool {
    u32::from(route.kind) == cell::ROUTE_HOST
}

impl<'a> Staging<'a> {
    #[inline]
    pub(super) fn new(tile: &'a Tile<'a>, key: &'a [u32], stage: &'a mut Stage) -> Self {
        stage.clear();
        Self { tile, key, time: std::cell::OnceCell::new(), stage }
    }

    /// Whether the turn has sent nothing.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.stage.messages.is_empty() && !self.stage.overflowed
    }

    /// Sends all that is staged, or nothing. The error is the turn's verdict.
    pub(super) fn commit(
        &self,
        header: Header,
        from: Address,
        snapshot: &Snapshot,
    ) -> Result<(), u32> {
        let in_step = header.flags & cell::STEP != 0;
        match (self.stage.overflowed, in_step) {
            (false, false)
                if self.tile.hub.plan.exports || self.tile.hub.state.is_durable(from.0) =>
            {
                self.defer_all(header.epoch)
            }
            (false, false) => self.send_all(header.epoch, from, &snapshot.routes),
            (false, true) => self.post_all(header, from, &snapshot.routes),
            (true, false) => Err(cell::STORM),
            (true, true) => Err(cell::STEP_FULL),
        }
    }

    fn defer_all(&self, epoch: usize) -> Result<(), u32> {
        let machine = self.tile.machine;
        let cells: usize = self.stage.iter().map(|(_, words)| cells_for(words.len())).sum();
        let gate = machine.gates[cell::DEFERRAL_GATE as usize].load(Relaxed);
        if cells > machine.rings.cells / 2 || (gate >> 32) as u32 == cell::GATE_REFUSES {
            return Err(cell::STORM);
        }
        self.stage
            .iter()
            .for_each(|(to, message)| self.report(epoch, Body::Deferred { to, message }));
        Ok(())
    }

    fn send_all(&self, epoch: usize, from: Address, routes: &Routes) -> Result<(), u32> {
        let (machine, hub) = (self.tile.machine, self.tile.hub);
        let topics = || {
            self.stage.iter().filter_map(|(target, words)| match target {
                Target::Topic(topic) => Some((topic, words)),
                Target::Method(_) | Target::All(_) => None,
            })
        };
        let hosts = |topic| {
            let any = routes.span(topic).is_some_and(|span| span.hosts > 0);
            routes.of(topic).take_while(move |_| any).filter(|it| is_host(it)).map(|it| it.operand)
        };
        let refusal = topics().flat_map(|(topic, _)| hosts(topic)).map(|it| self.gate(it)).max();
        if let Some(refusal @ 1..) = refusal {
            return Err(refusal);
        }

        let header = |target, words: &[u32]| {
            let (kind, target, cells) = match target {
                Target::Method(method) | Target::All(method) => (cell::CALL, method as u32, 0),
                Target::Topic(topic) => {
                    let span = routes.span(topic).filter(|span| span.count > span.hosts)?;
                    (cell::PUBLISH, topic, cells_for_turns(span.count.into()))
                }
            };
            Some(Header { kind, epoch, cells: cells_for(words.len()).max(cells), flags: 0, target })
        };
        let messages =
            || self.stage.iter().filter_map(|(to, words)| Some((header(to, words)?, words)));
        let cells = messages().map(|(header, _)| header.cells).sum();
        if cells > 0 {
            let (index, outside) = (
                machine.rings.of(self.tile.grains[from.0].hash(self.key)),
                self.tile.lane.is_some(),
            );
            let write =
                |ring: &mut Ring| messages().for_each(|(header, words)| ring.push(header, words));
            if machine.rings.send(index, cells, outside, write)? {
                machine.schedule(hub, Queue::Ring(index));
            }
        }

        for (topic, message) in topics() {
            machine.count_if_unheard(routes.of(topic).len());
            for subscriber in hosts(topic) {
                machine.delivered[subscriber as usize & 0xFFFF].fetch_add(1, Relaxed);
                self.report(epoch, Body::Delivered { topic, subscriber, message });
            }
        }
        Ok(())
    }

    /// The verdict of a host subscriber's gate, or 0 if it has room.
    fn gate(&self, subscriber: u32) -> u32 {
        let (machine, slot) = (self.tile.machine, subscriber as usize & 0xFFFF);
        let gate = machine.gates[slot].load(Relaxed);
        let room = (gate as u32).wrapping_sub(machine.delivered[slot].load(Relaxed)).cast_signed();
        match (gate >> 32) as u32 {
            cell::GATE_WAITS if room <= 0 => cell::BLOCKED,
            cell::GATE_REFUSES if room <= 0 => cell::RECEIVER_FULL,
            _ => 0,
        }
    }

    fn post_all(&self, header: Header, from: Address, routes: &Routes) -> Result<(), u32> {
        let (machine, program) = (self.tile.machine, &self.tile.hub.program);
        let units = self.stage.iter().map(|(target, words)| match target {
            Target::Topic(topic) => routes.of(topic).len() * cell::letter_units(words.len()),
            Target::Method(method) | Target::All(method) => {
                cell::letter_units(words.len() - program.grain_of(method).key_words)
            }
        });
        let mut sequence = machine.letters.reserve(header.flags, units.sum())?;

        let mut post = |to: SpillTarget, key: &[u32], body: &[u32]| {
            sequence += 1;
            let mut key = key;
            if let SpillTarget::Grain { method } = to {
                let grain_type = program.methods[method].grain;
                let (table, by_host) =
                    (&self.tile.grains[grain_type], header.flags & cell::BY_HOST != 0);
                key = &key[..table.shape.key_words];
                if let Some(Record { grain, .. }) =
                    (!by_host).then(|| table.receiver(key, table.hash(key))).flatten()
                {
                    let letter =
                        Letter { to: (grain_type, grain), method, from, sequence, words: (0, 0) };
                    return machine.letters.post(header.flags, letter, body);
                }
            }
            let sender = Sender { grain: from.0, key: self.key, sequence };
            self.report(header.epoch, Body::Spilled { sender, to, message: &[key, body].concat() });
        };
        for (target, words) in self.stage.iter() {
            let topic = match target {
                Target::Topic(topic) => topic,
                Target::Method(method) | Target::All(method) => {
                    post(
                        SpillTarget::Grain { method },
                        words,
                        &words[program.grain_of(method).key_words..],
                    );
                    continue;
                }
            };
            machine.count_if_unheard(routes.of(topic).len());
            for route in routes.of(topic) {
                match routes.key(route, words) {
                    Some(key) => post(
                        SpillTarget::Grain { method: route.method.into() },
                        key,
                        &words[route.key_words.into()..],
                    ),
                    None => {
                        post(SpillTarget::Host { topic, subscriber: route.operand }, &[], words)
                    }
                }
            }
        }
        Ok(())
    }

    /// An event that no caller waits for.
    fn report(&self, epoch: usize, body: Body<'_>) {
        event::handle(self.tile.hub, Event { epoch, flags: 0, origin: None, body });
    }
}
