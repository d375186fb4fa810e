//! What a turn sends: staged while it runs, and written once it has succeeded and has room.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::grain::{BoardKind, Destination, World};
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Header, words_for};
use warpgrain_kernels::runtime::new_keys::KeySeed;

use super::grains::GrainTable;
use super::rings::Ring;
use super::step::pool::{HOLE, Reserve};
use super::tile::{Queue, Tile};
use crate::resident::executor::event::{self, Body, Event, Sender};
use crate::resident::plan::Target;
use crate::resident::routing::version::{Routes, Version};
use crate::resident::seed::random_seed;
use crate::resident::sending::sent_flags;
use crate::resident::step::SpillTarget;

/// How many messages of a step's turn ahead their receivers are fetched.
const AHEAD: usize = 16;

#[derive(Default)]
pub(super) struct Stage {
    messages: Vec<Staged>,
    /// Each with its board.
    offers: Vec<(usize, Range<usize>)>,
    words: Vec<u32>,
    /// Whether a message could not be staged.
    overflowed: bool,
    /// For a step's messages, and for its offers.
    reserves: Option<[Reserve; 2]>,
}

struct Staged {
    target: Target,
    /// Its key and message.
    words: Range<usize>,
    /// Of its key, if a step sends it to a grain.
    hash: std::cell::Cell<u64>,
}

/// The world of one turn.
pub(super) struct Staging<'a> {
    tile: &'a Tile<'a>,
    /// The grain's type and key, and the tags of its message's header.
    grain: usize,
    key: &'a [u32],
    tags: [u32; 2],
    /// The seed of the turn's new keys, and how many it has made.
    new_keys: Option<(KeySeed, u32)>,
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
        *self.time.get_or_init(|| self.tile.hub.plan.now())
    }

    fn wish(&mut self, topic: &Destination, method: &Destination, is_wanted: bool) {
        let hub = self.tile.hub;
        hub.program.wish(self, topic, method, is_wanted);
    }

    fn delete(&mut self) {
        self.deletes = true;
    }

    fn new_key(&mut self) -> [u8; 16] {
        let seed = || match Header::from_tags(self.tags).flags & cell::STEP {
            0 => random_seed(),
            _ => self.tile.machine.steps.parents.seed_of_turn(self.grain, self.key),
        };
        let (seed, before) = self.new_keys.unwrap_or_else(|| (seed(), 0));
        self.new_keys = Some((seed, before + 1));
        seed.key(before)
    }

    #[inline]
    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        let (machine, hub, stage) = (self.tile.machine, self.tile.hub, &mut *self.stage);
        let (target, board) = match to {
            Destination::Board(_) => (None, hub.program.board_of(to)),
            _ => (hub.plan.target_of(to), None),
        };
        let most_words = CELL_WORDS * machine.rings.turn_cells.max(machine.steps.pools[0].units);
        if target.is_none() && board.is_none()
            || stage.words.len() + stage.messages.len() + stage.offers.len() > most_words
        {
            stage.clear();
            stage.overflowed = true;
        }
        let (at, key) = (stage.words.len(), words_for(key));
        let end = at + key + words_for(message);
        stage.words.resize(end, 0);
        match (target, board) {
            (Some(target), _) => {
                stage.messages.push(Staged { target, words: at..end, hash: 0.into() })
            }
            (None, board) => stage.offers.extend(board.map(|board| (board, at..end))),
        }
        bytemuck::cast_slice_mut(&mut stage.words[at..]).split_at_mut(4 * key)
    }
}

impl Stage {
    pub(super) fn with_reserves() -> Self {
        Self { reserves: Some(Default::default()), ..Self::default() }
    }

    #[inline]
    fn clear(&mut self) {
        self.messages.clear();
        self.offers.clear();
        self.words.clear();
        self.overflowed = false;
    }

    fn iter(&self) -> impl Iterator<Item = (Target, &[u32])> {
        self.messages.iter().map(|staged| (staged.target, &self.words[staged.words.clone()]))
    }
}

impl<'a> Staging<'a> {
    #[inline]
    pub(super) fn new(
        tile: &'a Tile<'a>,
        (grain, key): (usize, &'a [u32]),
        tags: [u32; 2],
        stage: &'a mut Stage,
    ) -> Self {
        stage.clear();
        Self {
            tile,
            grain,
            key,
            tags,
            new_keys: None,
            time: std::cell::OnceCell::new(),
            stage,
            deletes: false,
        }
    }

    /// Offers the turn's reply for its method's total, if it is a step's own turn and there is one.
    #[inline(always)]
    pub(super) fn offer_reply(&mut self, reply: &[u8]) {
        let Header { flags, target, .. } = Header::from_tags(self.tags);
        if flags & (cell::STEP | cell::GATHER) == cell::STEP | cell::GATHER {
            let (entry, stage) =
                (&self.tile.hub.program.methods[target as usize], &mut *self.stage);
            let at = stage.words.len();
            stage.words.extend_from_slice(
                &bytemuck::cast_slice(reply)[..words_for(entry.handler.reply.size)],
            );
            stage
                .offers
                .push((entry.total.expect("only such a step gathers"), at..stage.words.len()));
        }
    }

    /// Whether the turn has sent nothing.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.stage.messages.is_empty() && self.stage.offers.is_empty() && !self.stage.overflowed
    }

    /// Sends all that is staged, or nothing. The error is the turn's verdict.
    pub(super) fn commit(&self, routing: &Version) -> Result<(), u32> {
        let header = Header::from_tags(self.tags);
        let in_step = header.flags & cell::STEP != 0;
        let sent = match (self.stage.overflowed, in_step) {
            (_, false) if !self.stage.offers.is_empty() => Err(cell::OFFERS_OUTSIDE_STEP),
            (false, false) => self.send_all(header, &routing.routes),
            (false, true) => self.post_all(header, &routing.routes),
            (true, false) => Err(cell::STORM),
            (true, true) => Err(cell::STEP_FULL),
        };
        sent.map(|()| self.tile.hub.watch.sent_by_turn(self.stage.iter().map(|(to, _)| to)))
    }

    fn send_all(&self, header: Header, routes: &Routes) -> Result<(), u32> {
        let (machine, hub) = (self.tile.machine, self.tile.hub);
        let flags = sent_flags(&hub.plan, self.grain, header.flags);
        let source = hub.source(routes, header.generation, flags);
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
        machine.rings.admit(&hub.budget, header.flags, cells, spills)?;

        if cells > 0 {
            let index = hub.plan.ring_of(self.key, hub.lanes.len());
            let write = |ring: &mut Ring| {
                for (to, words) in self.stage.iter() {
                    if let Some(header) = source.ring_header(to, words) {
                        ring.push(header, words);
                    }
                }
            };
            if machine.rings.send(&hub.budget, (index, header.flags, cells), write)? {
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

    fn post_all(&self, header: Header, routes: &Routes) -> Result<(), u32> {
        let (machine, hub, program) = (self.tile.machine, self.tile.hub, &self.tile.hub.program);
        let offers = || {
            self.stage
                .offers
                .iter()
                .map(|(board, words)| (*board, &self.stage.words[words.clone()]))
        };
        let is_astray = |(board, words): (usize, &[u32])| match program.boards[board].kind {
            BoardKind::Space(extent) => {
                !words[..extent.dimensions].iter().all(|&at| f32::from_bits(at).is_finite())
            }
            BoardKind::Keyed | BoardKind::Total(_) => false,
        };
        if offers().any(is_astray) {
            return Err(cell::BAD_POSITION);
        }
        let mut units = 0;
        for (place, Staged { target, words, hash }) in self.stage.messages.iter().enumerate() {
            units += match *target {
                Target::Topic(_) if hub.plan.in_shards => cell::envelope_units(words.len()),
                Target::Topic(topic) => routes.of(topic).len() * cell::envelope_units(words.len()),
                Target::Method(method) if program.transaction(method).is_some() => {
                    return Err(cell::TRANSACTS_IN_STEP);
                }
                Target::Method(method) => {
                    let table = &*self.tile.grains[program.methods[method].grain];
                    hash.set(table.hash(&self.stage.words[words.start..]));
                    if place < 2 * AHEAD {
                        table.prefetch_entry(hash.get());
                    }
                    cell::envelope_units(words.len() - table.shape.key_words)
                }
            };
        }
        let (pools, head) = (
            [machine.steps.pool(header.flags), &machine.steps.pools[cell::OFFERS as usize]],
            cell::envelope_units(self.key.len()),
        );
        let reserve = |pool: usize, units: usize| {
            let reserve = self.stage.reserves.as_ref().map(|both| &both[pool]);
            (units > 0).then(|| pools[pool].reserve(head + units, reserve)).transpose()
        };

        if units > 0 && header.flags & cell::LAST_ROUND != 0 {
            return Err(cell::STEP_FULL);
        }
        let first = reserve(0, units)?;
        if let Some(sequence) =
            reserve(1, offers().map(|(_, words)| cell::envelope_units(words.len())).sum())?
        {
            let mut writer = pools[1].open(self.grain, self.key, sequence);
            offers().for_each(|(board, words)| writer.add(0, board, words));
        }

        // Envelopes that all go to the host need only their positions.
        let by_host = header.flags & cell::BY_HOST != 0;
        let mut writer =
            first.filter(|_| !by_host).map(|first| pools[0].open(self.grain, self.key, first));
        let mut sequences = first.unwrap_or(0)..;
        (0..AHEAD.min(self.stage.messages.len()))
            .for_each(|place| self.prefetch(place, GrainTable::prefetch_key));
        let mut post = |to: SpillTarget, (mut key, hash): (&[u32], Option<u64>), body: &[u32]| {
            let sequence = sequences.next().expect("it has no end");
            if let SpillTarget::Grain { method } = to {
                let table = &self.tile.grains[program.methods[method].grain];
                key = &key[..table.shape.key_words];
                if let Some(writer) = &mut writer
                    && hub.owns(method, key)
                    && let Some(record) =
                        table.receiver(key, hash.unwrap_or_else(|| table.hash(key)))
                {
                    return writer.add(record.grain.0, method, body);
                }
            }
            if let Some(writer) = &mut writer {
                writer.add(HOLE, 0, &[]);
            }
            let sender = Sender { grain: self.grain, key: self.key, sequence };
            self.report(
                header.generation,
                Body::Spilled { sender, to, message: &[key, body].concat() },
            );
        };
        for (place, (target, words)) in self.stage.iter().enumerate() {
            self.prefetch(place + 2 * AHEAD, GrainTable::prefetch_entry);
            self.prefetch(place + AHEAD, GrainTable::prefetch_key);
            let topic = match target {
                Target::Topic(topic) if hub.plan.in_shards => {
                    post(SpillTarget::Output { topic }, (&[], None), words);
                    continue;
                }
                Target::Topic(topic) => topic,
                Target::Method(method) => {
                    post(
                        SpillTarget::Grain { method },
                        (words, Some(self.stage.messages[place].hash.get())),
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
                        (key, None),
                        &words[route.key_words..],
                    ),
                    None => post(
                        SpillTarget::Host { topic, subscriber: route.operand },
                        (&[], None),
                        words,
                    ),
                }
            }
        }
        Ok(())
    }

    /// Has `fetch` start on the receiver of the message at `place`, if there is one and it is a grain.
    #[inline(always)]
    fn prefetch(&self, place: usize, fetch: fn(&GrainTable, u64)) {
        if let Some(Staged { target: Target::Method(method), hash, .. }) =
            self.stage.messages.get(place)
        {
            fetch(&self.tile.grains[self.tile.hub.program.methods[*method].grain], hash.get());
        }
    }

    /// An event that no caller waits for.
    fn report(&self, generation: usize, body: Body<'_>) {
        event::handle(self.tile.hub, Event { generation, flags: 0, origin: None, body });
    }
}
