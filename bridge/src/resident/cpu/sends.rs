//! What a turn sends: staged while it runs, and written once it has succeeded and has room.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::grain::{Destination, World};
use warpgrain_kernels::runtime::cell::{
    self, CELL_WORDS, Header, cells_for, cells_for_turns, words_for,
};
use warpgrain_kernels::runtime::launch::Route;

use super::letters::{Address, Addressee};
use super::rings::Ring;
use super::tile::{Queue, Tile};
use crate::resident::event::{self, Body, Event};
use crate::resident::routing::{Routes, Snapshot};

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

#[derive(Clone, Copy)]
enum Target {
    Method(usize),
    Topic(u32),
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
        let (program, machine, stage) =
            (&self.tile.hub.program, self.tile.machine, &mut *self.stage);
        let target = match to {
            Destination::Method { grain, index } => {
                program.grain_number(grain.state.id).map(|number| {
                    Target::Method(program.grains[number].first_method + usize::from(*index))
                })
            }
            Destination::Topic(topic) => (program.topics.iter().position(|known| known == topic))
                .map(|number| Target::Topic(machine.topic_ids[number])),
        };
        let most_words = CELL_WORDS * machine.rings.cells.max(machine.letters.units);
        // Linking has found every target, unless a CPU twin names one that its CUDA C does not.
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

    /// Sends all that is staged, or nothing. The error is the turn's verdict.
    #[inline]
    pub(super) fn commit(
        &self,
        header: Header,
        from: Address,
        snapshot: &Snapshot,
    ) -> Result<(), u32> {
        let in_step = header.flags & cell::STEP != 0;
        match (self.stage.overflowed, in_step) {
            (false, _) if self.stage.messages.is_empty() => Ok(()),
            (false, false) => self.send_all(header.epoch, from, &snapshot.routes),
            (false, true) => self.post_all(header, from, &snapshot.routes),
            (true, false) => Err(cell::STORM),
            (true, true) => Err(cell::STEP_FULL),
        }
    }

    fn send_all(&self, epoch: usize, from: Address, routes: &Routes) -> Result<(), u32> {
        let (machine, hub) = (self.tile.machine, self.tile.hub);
        let topics = || {
            self.stage.iter().filter_map(|(target, words)| match target {
                Target::Topic(topic) => Some((topic, words)),
                Target::Method(_) => None,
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
                Target::Method(method) => (cell::CALL, method as u32, 0),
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
            let (index, outside) = (machine.rings.of(from.0, from.1.0), self.tile.lane.is_some());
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
            Target::Method(method) => {
                cell::letter_units(words.len() - program.grain_of(method).key_words)
            }
            Target::Topic(topic) => routes.of(topic).len() * cell::letter_units(words.len()),
        });
        match units.sum() {
            0 => {}
            units => machine.letters.reserve(header.flags, units)?,
        }

        let post = |method: usize, key: &[u32], argument: &[u32]| {
            let grain_type = program.methods[method].grain;
            let table = &machine.grains[grain_type];
            let Some(grain) = table.find(key, table.hash(key)) else {
                let kind = event::refusal(cell::TABLE_FULL, table.capacity);
                return self.report(header.epoch, Body::Failed { method, key, kind });
            };
            let to = Addressee::Grain { address: (grain_type, grain), method };
            machine.letters.post(header.flags, from, to, argument);
        };
        for (target, words) in self.stage.iter() {
            let topic = match target {
                Target::Topic(topic) => topic,
                Target::Method(method) => {
                    post(method, words, &words[program.grain_of(method).key_words..]);
                    continue;
                }
            };
            machine.count_if_unheard(routes.of(topic).len());
            for route in routes.of(topic) {
                let argument = &words[route.key_words.into()..];
                if is_host(route) {
                    let to = Addressee::Host { topic, subscriber: route.operand };
                    machine.letters.post(header.flags, from, to, words);
                } else if u32::from(route.kind) == cell::ROUTE_KEYED {
                    post(route.method.into(), words, argument);
                } else {
                    post(route.method.into(), &routes.keys[route.operand as usize..], argument);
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
