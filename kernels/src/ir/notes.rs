//! Makes a handler note each word of its state before it writes it.
//!
//! A failed turn is then undone from its notes, and a large state needs no copy. That takes a small
//! bound on the writes, and knowing which references may lead into the state. Taking one for such
//! that does not is harmless: a note of an address outside the state is dropped.

use std::collections::BTreeSet;

use super::{Block, Code, Function, Kind, Stmt, Type, Value};

/// More notes cost about as much as the copy of the smallest state that needs one.
const MOST_WORDS: usize = 32;

/// The most 8-byte words that a value of this type lies in.
pub fn words_of(ty: &Type) -> usize {
    (ty.size() + 8_usize.saturating_sub(ty.align())).div_ceil(8)
}

/// A function like `number` that takes notes, and the most words that it notes. The parameters
/// `into_state` may lead into the state. None if the writes have no small bound.
pub fn with_notes(
    all: &mut Vec<Function>,
    number: usize,
    into_state: BTreeSet<usize>,
) -> Option<(usize, usize)> {
    let mut function = all[number].clone();
    let Code::Block(block) = &mut function.code else { return None };
    let mut walk = Walk { all, into_state, words: 0 };
    while walk.spread(block) {}
    walk.block(block, &[])?;
    let words = walk.words;
    if words == 0 {
        return Some((number, 0));
    }
    all.push(function);
    Some((all.len() - 1, words))
}

/// A loop or a scope: its label, and how often its body runs, if that is known.
type Around = (usize, Option<usize>);

struct Walk<'a> {
    all: &'a mut Vec<Function>,
    /// The locals that may ever hold a reference that leads into the state.
    into_state: BTreeSet<usize>,
    words: usize,
}

impl Walk<'_> {
    /// Adds the locals that get a reference from those known so far. Says whether there were any.
    fn spread(&mut self, block: &Block) -> bool {
        let known = self.into_state.len();
        for statement in block.iter().flat_map(Stmt::flattened) {
            let (local, sources) = match statement {
                Stmt::Let(local, Some(value)) => (*local, std::slice::from_ref(value)),
                Stmt::Assign(place, value) if let Kind::Local(local) = *place.root().kind => {
                    (local, std::slice::from_ref(value))
                }
                Stmt::Call { arguments, result, .. } => (*result, &arguments[..]),
                _ => continue,
            };
            if sources.iter().any(|source| self.leads_into_state(source)) {
                self.into_state.insert(local);
            }
        }
        self.into_state.len() > known
    }

    fn leads_into_state(&self, value: &Value) -> bool {
        value.ty.holds_references()
            && match &*value.kind {
                Kind::Local(local) => self.into_state.contains(local),
                Kind::Address(place) | Kind::Slice { of: place, .. } => match &*place.root().kind {
                    Kind::Deref(reference) => self.leads_into_state(reference),
                    _ => self.leads_into_state(place.root()),
                },
                _ => value.operands().into_iter().any(|operand| self.leads_into_state(operand)),
            }
    }

    fn block(&mut self, block: &mut Block, around: &[Around]) -> Option<()> {
        let around = repeating(block, around);
        let inside = |label: usize, rounds| [around, &[(label, rounds)]].concat();
        for mut statement in std::mem::take(block) {
            match &mut statement {
                Stmt::Assign(place, _) if let Kind::Deref(reference) = &*place.root().kind => {
                    // `spread` cannot tell which local gets such a reference.
                    if place.ty.holds_references() {
                        return None;
                    }
                    if self.leads_into_state(reference) && !place.ty.is_empty() {
                        self.count(words_of(&place.ty), around)?;
                        block.push(Stmt::Note(place.clone()));
                    }
                }
                Stmt::Call { function, arguments, .. } => {
                    let places = 0..arguments.len();
                    let passed: BTreeSet<_> =
                        places.filter(|&place| self.leads_into_state(&arguments[place])).collect();
                    if !passed.is_empty() {
                        let (noting, words) = with_notes(self.all, *function, passed)?;
                        *function = noting;
                        self.count(words, around)?;
                    }
                }
                Stmt::If(_, then, otherwise) => {
                    self.block(then, around)?;
                    self.block(otherwise, around)?;
                }
                Stmt::Loop { label, counter, body } => {
                    let rounds = counter.as_ref().and_then(|(_, count)| count.known());
                    self.block(body, &inside(*label, rounds.and_then(|it| it.try_into().ok())))?;
                }
                Stmt::Scope { label, body } => self.block(body, &inside(*label, Some(1)))?,
                _ => {}
            }
            block.push(statement);
        }
        Some(())
    }

    fn count(&mut self, words: usize, around: &[Around]) -> Option<()> {
        if words > 0 {
            let words =
                around.iter().try_fold(words, |all, (_, rounds)| all.checked_mul((*rounds)?));
            self.words = self.words.checked_add(words?).filter(|&all| all <= MOST_WORDS)?;
        }
        Some(())
    }
}

/// The loops that can run a block again: not those that it always leaves, as a search does once it
/// has found its element.
fn repeating<'a>(block: &Block, around: &'a [Around]) -> &'a [Around] {
    let Some((last, before)) = block.split_last() else { return around };
    let jumps = |each: &Stmt| matches!(each, Stmt::Break(_) | Stmt::Continue(_));
    match last {
        _ if before.iter().flat_map(Stmt::flattened).any(jumps) => around,
        Stmt::Return(_) | Stmt::Fail(_) => &[],
        Stmt::Break(label) => around.split(|each| each.0 == *label).next().unwrap_or(around),
        _ => around,
    }
}
