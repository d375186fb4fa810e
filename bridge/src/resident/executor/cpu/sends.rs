//! What a turn sends: staged while it runs, and written once it has succeeded and has room.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::grain::{Destination, World};
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Header, words_for};

use super::envelopes::{Address, Envelope};
use super::grains::Record;
use super::rings::Ring;
use super::tile::{Queue, Tile};
use crate::resident::executor::event::{self, Body, Event, Sender};
use crate::resident::routing::sending::{Source, sent_flags};
use crate::resident::routing::version::{Routes, Target, Version};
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
    /// Whether the turn has deleted its grain.
    pub deletes: bool,
}

impl World for Staging<'_> {
    fn key(&self) -> &[u8] {
        bytemuck::cast_slice(self.key)
    }

    fn now(&self) -> u64 {
        *self.time.get_or_init(|| self.tile.hub.now())
    }

    fn wish(&mut self, topic: &Destination, method: &Destination, is_wanted: bool) {
        let hub = self.tile.hub;
        hub.program.wish(self, topic, method, is_wanted);
    }

    fn delete(&mut self) {
        self.deletes = true;
    }

    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        let (machine, stage, target) =
            (self.tile.machine, &mut *self.stage, self.tile.hub.target_of(to));
        let most_words = CELL_WORDS * machine.rings.turn_cells.max(machine.envelopes.units);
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

impl<'a> Staging<'a> {
    #[inline]
    pub(super) fn new(tile: &'a Tile<'a>, key: &'a [u32], stage: &'a mut Stage) -> Self {
        stage.clear();
        Self { tile, key, time: std::cell::OnceCell::new(), stage, deletes: false }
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
        routing: &Version,
    ) -> Result<(), u32> {
        let in_step = header.flags & cell::STEP != 0;
        let sent = match (self.stage.overflowed, in_step) {
            (false, false) => self.send_all(header, from, &routing.routes),
            (false, true) => self.post_all(header, from, &routing.routes),
            (true, false) => Err(cell::STORM),
            (true, true) => Err(cell::STEP_FULL),
        };
        sent.map(|()| self.tile.hub.watch.sent_by_turn(self.stage.iter().map(|(to, _)| to)))
    }

    fn send_all(&self, header: Header, from: Address, routes: &Routes) -> Result<(), u32> {
        let (machine, hub) = (self.tile.machine, self.tile.hub);
        let flags = sent_flags(hub, from.0, header.flags);
        let source = Source { hub, routes, generation: header.generation, flags };
        let hosts = |to| {
            let topic = if let Target::Topic(topic) = to { Some(topic) } else { None };
            topic.into_iter().flat_map(|topic| source.hosts(topic))
        };
        let (mut cells, mut spills, mut refusal, mut publishes) = (0, false, 0, false);
        for (to, words) in self.stage.iter() {
            cells += source.ring_header(to, words).map_or(0, |header| header.cells);
            spills |= source.exports(to, words);
            publishes |= matches!(to, Target::Topic(_));
            for mode in hosts(to).filter_map(|subscriber| self.mode_if_full(subscriber)) {
                refusal = refusal.max(cell::verdict_of_full(mode, header.flags));
                spills = true;
            }
        }
        if refusal != 0 {
            return Err(refusal);
        }
        machine.rings.admit(hub, header.flags, cells, spills)?;

        if cells > 0 {
            let index = hub.plan.ring_of(self.key, hub.lanes.len());
            let write = |ring: &mut Ring| {
                for (to, words) in self.stage.iter() {
                    if let Some(header) = source.ring_header(to, words) {
                        ring.push(header, words);
                    }
                }
            };
            if machine.rings.send(hub, (index, header.flags, cells), write)? {
                machine.schedule(hub, Queue::Ring(index));
            }
        }
        for (to, words) in self.stage.iter().take_while(|_| spills || publishes) {
            for subscriber in hosts(to) {
                machine.delivered[subscriber as usize & 0xFFFF].fetch_add(1, Relaxed);
            }
            source.send_beside_ring(to, words, true);
        }
        Ok(())
    }

    /// The mode of a host subscriber's credit, if it has no room.
    fn mode_if_full(&self, subscriber: u32) -> Option<u32> {
        let (machine, slot) = (self.tile.machine, subscriber as usize & 0xFFFF);
        let credit = machine.credits[slot].load(Relaxed);
        let room =
            (credit as u32).wrapping_sub(machine.delivered[slot].load(Relaxed)).cast_signed();
        Some((credit >> 32) as u32).filter(|&mode| room <= 0 && mode != cell::CREDIT_UNLIMITED)
    }

    fn post_all(&self, header: Header, from: Address, routes: &Routes) -> Result<(), u32> {
        let (machine, hub, program) = (self.tile.machine, self.tile.hub, &self.tile.hub.program);
        if self
            .stage
            .iter()
            .any(|(to, _)| matches!(to, Target::Method(it) if program.transaction(it).is_some()))
        {
            return Err(cell::TRANSACTS_IN_STEP);
        }
        let units = self.stage.iter().map(|(target, words)| match target {
            Target::Topic(_) if hub.plan.in_shards => cell::envelope_units(words.len()),
            Target::Topic(topic) => routes.of(topic).len() * cell::envelope_units(words.len()),
            Target::Method(method) => {
                cell::envelope_units(words.len() - program.grain_of(method).key_words)
            }
        });
        let mut sequence = machine.envelopes.reserve(header.flags, units.sum())?;

        let mut post = |to: SpillTarget, key: &[u32], body: &[u32]| {
            sequence += 1;
            let mut key = key;
            if let SpillTarget::Grain { method } = to {
                let grain_type = program.methods[method].grain;
                let (table, by_host) =
                    (&self.tile.grains[grain_type], header.flags & cell::BY_HOST != 0);
                key = &key[..table.shape.key_words];
                if let Some(Record { grain, .. }) = (!by_host && hub.owns(method, key))
                    .then(|| table.receiver(key, table.hash(key)))
                    .flatten()
                {
                    let envelope =
                        Envelope { to: (grain_type, grain), method, from, sequence, words: (0, 0) };
                    return machine.envelopes.post(header.flags, envelope, body);
                }
            }
            let sender = Sender { grain: from.0, key: self.key, sequence };
            self.report(
                header.generation,
                Body::Spilled { sender, to, message: &[key, body].concat() },
            );
        };
        for (target, words) in self.stage.iter() {
            let topic = match target {
                Target::Topic(topic) if hub.plan.in_shards => {
                    post(SpillTarget::Output { topic }, &[], words);
                    continue;
                }
                Target::Topic(topic) => topic,
                Target::Method(method) => {
                    post(
                        SpillTarget::Grain { method },
                        words,
                        &words[program.grain_of(method).key_words..],
                    );
                    continue;
                }
            };
            if routes.of(topic).len() == 0 {
                hub.failures.count_unheard(1);
            }
            for route in routes.of(topic) {
                match routes.key(route, words) {
                    Some(key) => post(
                        SpillTarget::Grain { method: route.method },
                        key,
                        &words[route.key_words..],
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
    fn report(&self, generation: usize, body: Body<'_>) {
        event::handle(self.tile.hub, Event { generation, flags: 0, origin: None, body });
    }
}
