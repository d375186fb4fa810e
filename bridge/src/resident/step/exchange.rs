//! The envelopes that go between the [parts](super::part) of a step.
//!
//! All parts have one program, so an envelope is plain words: its kind and its method, topic or board, its sender's
//! type, its sequence, its sender's key, and its message.

use warpgrain_kernels::runtime::cell::words_for;
use warpgrain_kernels::shard::shard_of;

use super::spills::{Spill, SpillTarget};
use crate::resident::plan::Plan;
use crate::resident::records::Shape;
use crate::{CallErrorKind, Overload};

const GRAIN: u32 = 0;
const ALL: u32 = 1;
const OUTPUT: u32 = 2;
const BOARD: u32 = 3;

/// The runtimes that share a step, numbered from 0.
#[derive(Clone, Debug)]
pub struct Parts {
    /// How many there are.
    pub count: usize,
    /// The one that has each shard.
    pub owners: Vec<usize>,
    /// The one whose outputs have all that the step publishes, and whose snapshot has its
    /// [memory](super::StepMemory).
    pub first: usize,
    /// This one.
    pub own: usize,
    /// The most that one may have for another in a round, or in offers.
    pub most_bytes: usize,
}

/// Resident grains that get a topic's messages within a step.
#[derive(Clone, Debug)]
pub struct Hearer {
    /// Its argument must be the topic's message.
    pub method: usize,
    /// Which grains.
    pub hearing: Hearing,
}

/// Which grains of a type hear a topic.
#[derive(Clone, Debug)]
pub enum Hearing {
    /// The one that has the message's key.
    Keyed,
    /// The one with this key.
    One(Box<[u8]>),
    /// All.
    All,
}

/// Gives the bytes for each part. `hearers` are by the program's topics, in the order of their subscriptions.
pub(super) fn split(
    plan: &Plan,
    spills: Vec<Spill>,
    parts: &Parts,
    hearers: &[Vec<Hearer>],
) -> Result<Vec<Vec<u8>>, CallErrorKind> {
    let mut all = vec![Vec::new(); parts.count];
    let mut add = |spill: &Spill| {
        let to = match spill.to {
            SpillTarget::Grain { method } => {
                let key = Shape::of(plan.program.grain_of(method)).unpadded(&spill.message);
                std::slice::from_mut(&mut all[parts.owners[shard_of(key)]])
            }
            SpillTarget::Output { .. } => std::slice::from_mut(&mut all[parts.first]),
            _ => &mut all[..],
        };
        to.iter_mut().for_each(|bytes| write(plan, spill, bytes));
        match to.iter().all(|bytes| bytes.len() <= parts.most_bytes) {
            true => Ok(()),
            false => Err(CallErrorKind::Overloaded(Overload::Step)),
        }
    };
    for mut spill in spills {
        add(&spill)?;
        let SpillTarget::Output { topic } = spill.to else { continue };
        let (topic, published) = (plan.topic_number(topic), std::mem::take(&mut spill.message));
        let argument = &published[words_for(plan.program.topics[topic].key.size)..];
        for &Hearer { method, ref hearing } in &hearers[topic] {
            spill.sequence[1] += 1;
            (spill.to, spill.message) = match hearing {
                Hearing::Keyed => (SpillTarget::Grain { method }, published.clone()),
                Hearing::One(key) => {
                    let key = Shape::of(plan.program.grain_of(method)).padded(key);
                    (SpillTarget::Grain { method }, [&key, argument].concat())
                }
                Hearing::All => (SpillTarget::All { method }, argument.to_vec()),
            };
            add(&spill)?;
        }
    }
    Ok(all)
}

fn write(plan: &Plan, spill: &Spill, bytes: &mut Vec<u8>) {
    let (kind, target) = match spill.to {
        SpillTarget::Grain { method } => (GRAIN, method),
        SpillTarget::All { method } => (ALL, method),
        SpillTarget::Output { topic } => (OUTPUT, plan.topic_number(topic)),
        SpillTarget::Board { board } => (BOARD, board),
        SpillTarget::Host { .. } => unreachable!("the turns of a part see no subscription"),
    };
    let (_, words) = target_of(plan, kind, target).expect("it is the program's");
    let head = [kind, target as u32, spill.grain as u32, spill.sequence[0], spill.sequence[1]];
    for words in [&head, &spill.key[..], &spill.message[..words]] {
        bytes.extend_from_slice(bytemuck::cast_slice(words));
    }
}

/// Also gives the words of a message for it.
fn target_of(plan: &Plan, kind: u32, number: usize) -> Option<(SpillTarget, usize)> {
    let program = &plan.program;
    let argument = || {
        let method = program.methods.get(number).filter(|_| program.transaction(number).is_none());
        method.map(|it| words_for(it.handler.argument.size))
    };
    Some(match kind {
        GRAIN => (
            SpillTarget::Grain { method: number },
            argument()? + program.grain_of(number).key_words,
        ),
        ALL => (SpillTarget::All { method: number }, argument()?),
        OUTPUT => {
            let topic = program.topics.get(number)?;
            let words = words_for(topic.key.size) + words_for(topic.message.size);
            (SpillTarget::Output { topic: plan.topic_ids[number] }, words)
        }
        BOARD if number < program.boards.len() => {
            let (place, value) = program.offer_words(number);
            (SpillTarget::Board { board: number }, place + value)
        }
        _ => return None,
    })
}

/// Reads what the parts have for this one: their `offers`, or else their messages.
pub(super) fn join(
    plan: &Plan,
    all: Vec<Vec<u8>>,
    offers: bool,
) -> Result<Vec<Spill>, CallErrorKind> {
    let read = |words: &mut &[u32]| {
        let &[kind, target, grain, sequence, copy] = words.split_off(..5)? else { return None };
        let (to, message) = target_of(plan, kind, target as usize)?;
        let key = words.split_off(..plan.program.grains.get(grain as usize)?.key_words)?.to_vec();
        let message = words.split_off(..message)?.to_vec();
        let spill = Spill { grain: grain as usize, key, sequence: [sequence, copy], to, message };
        ((kind == BOARD) == offers).then_some(spill)
    };
    let mut spills = Vec::new();
    for bytes in all {
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)));
        let mut words = &words[..];
        while !words.is_empty() {
            let garbled = || CallErrorKind::Mismatch("a step's message is garbled".to_owned());
            spills.push(read(&mut words).ok_or_else(garbled)?);
        }
    }
    Ok(spills)
}
