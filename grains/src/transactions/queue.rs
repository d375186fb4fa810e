//! Which transactions go into the next rounds. It does no I/O, and is handed the time.
//!
//! Each place has a [token](super::order::token) for each of its grains. Places that share a token run in their order:
//! in one round, or the later once the earlier has ended.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, oneshot};
use warpgrain_bridge::CallErrorKind;

use super::limits::{NEW_ROUNDS, ROUND_BYTES, ROUND_GRAINS};
use super::order::Unfinished;
use super::request::{Key, Request};

pub type Tokens = SmallVec<[u64; 4]>;

/// A type's place, and a key.
pub type Grain = (usize, Key);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    pub changed: Notify,
}

#[derive(Default)]
struct State {
    next: u64,
    waiting: BTreeMap<u64, (Tokens, Work)>,
    /// How many of those are messages, or have tried before. They do not wait for room among the new rounds.
    urgent: usize,
    /// How many places have each token, and how many of those have left `waiting`.
    tokens: HashMap<u64, (u32, u32)>,
    new_rounds: usize,
    /// The slow grain of each round under way that tries again. Those that fail meanwhile then share the next, where many
    /// small rounds would only stand in each other's way.
    retrying: HashSet<Option<Grain>>,
    is_closed: bool,
}

enum Work {
    /// The transaction is still in the filters, or behind its sender's messages to the device.
    Reserved,
    Message(oneshot::Sender<Place>, Place),
    Transaction(Box<Pending>),
}

/// Keeps later places with any of its tokens waiting, until it is dropped.
pub struct Place {
    queue: Arc<Queue>,
    number: u64,
    pub tokens: Tokens,
    sender: Option<Unfinished>,
}

pub struct Pending {
    pub request: Request,
    pub tries: u32,
    pub not_before: Option<Instant>,
    /// A host grain that it has not got in time, and is to get first.
    pub slow: Option<Grain>,
    /// Why its last try has failed.
    pub obstacle: Option<CallErrorKind>,
    pub place: Place,
}

/// Transactions that share their holds and their commit, in order.
pub struct Round {
    pub entries: Vec<Pending>,
    pub slow: Option<Grain>,
    is_new: bool,
    queue: Arc<Queue>,
}

#[derive(Default)]
pub struct Due {
    pub rounds: Vec<Round>,
    pub expired: Vec<Pending>,
    pub messages: Vec<(oneshot::Sender<Place>, Place)>,
    /// When more may be.
    pub next: Option<Instant>,
}

impl Work {
    fn is_urgent(&self) -> bool {
        match self {
            Self::Reserved => false,
            Self::Message(..) => true,
            Self::Transaction(pending) => pending.tries > 0,
        }
    }
}

impl Queue {
    pub fn len(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub fn reserve(self: &Arc<Self>, tokens: Tokens, sender: Option<&Unfinished>) -> Place {
        self.add(&mut self.state.lock(), tokens, sender)
    }

    fn add(
        self: &Arc<Self>,
        state: &mut State,
        tokens: Tokens,
        sender: Option<&Unfinished>,
    ) -> Place {
        state.next += 1;
        if !state.is_closed {
            tokens.iter().for_each(|&token| state.tokens.entry(token).or_default().0 += 1);
            state.waiting.insert(state.next, (tokens.clone(), Work::Reserved));
        }
        if let Some(sender) = sender {
            sender.0.fetch_add(1, Relaxed);
        }
        Place { queue: self.clone(), number: state.next, tokens, sender: sender.cloned() }
    }

    /// Whether a place has any of these tokens.
    #[cfg(feature = "cluster")]
    pub fn has_any(&self, mut tokens: impl Iterator<Item = u64>) -> bool {
        let state = self.state.lock();
        tokens.any(|token| state.tokens.contains_key(&token))
    }

    /// Gives a message a place, which it is told when it is due; unless no place has any of its tokens.
    pub fn line_up(
        self: &Arc<Self>,
        tokens: Tokens,
        sender: &Unfinished,
    ) -> Option<oneshot::Receiver<Place>> {
        let state = &mut *self.state.lock();
        if !tokens.iter().any(|token| state.tokens.contains_key(token)) {
            return None;
        }
        let (place, (tell, told)) = (self.add(state, tokens, Some(sender)), oneshot::channel());
        let number = place.number;
        state.waiting.get_mut(&number).expect("a closed queue has no tokens").1 =
            Work::Message(tell, place);
        state.urgent += 1;
        self.changed.notify_one();
        Some(told)
    }

    /// Takes back a transaction that is to try again.
    pub fn put_back(&self, pending: Pending) {
        let mut state = self.state.lock();
        if state.is_closed {
            return drop(state);
        }
        let (number, tokens) = (pending.place.number, pending.place.tokens.clone());
        tokens.iter().for_each(|token| state.tokens.get_mut(token).expect("it has a place").1 -= 1);
        let work = Work::Transaction(Box::new(pending));
        state.urgent += usize::from(work.is_urgent());
        state.waiting.insert(number, (tokens, work));
        self.changed.notify_one();
    }

    pub fn close(&self) {
        let closed = State { is_closed: true, ..State::default() };
        let _dropped_after_the_lock = std::mem::replace(&mut *self.state.lock(), closed);
    }

    /// Takes out all that can begin now.
    pub fn take_due(self: &Arc<Self>, now: Instant) -> Due {
        let (state, mut due) = (&mut *self.state.lock(), Due::default());
        let mut plan = Plan { room: NEW_ROUNDS - state.new_rounds, ..Plan::default() };
        let (mut taken, mut urgent) = (Vec::new(), state.urgent);
        for (&number, (tokens, work)) in &state.waiting {
            if urgent == 0 && !plan.takes_new() {
                break;
            }
            urgent -= usize::from(work.is_urgent());
            let mut later = |at: Instant| due.next = Some(due.next.map_or(at, |next| next.min(at)));
            let is_free = tokens.iter().all(|token| state.tokens[token].1 == 0);
            let fate = match (work, plan.follows(tokens).filter(|_| is_free)) {
                (Work::Transaction(it), _)
                    if it.request.deadline().is_some_and(|it| it.at <= now) =>
                {
                    Fate::Expires
                }
                (Work::Transaction(it), Some(follows))
                    if it.not_before.is_none_or(|at| at <= now) =>
                {
                    plan.add(it, follows, &state.retrying)
                }
                (Work::Message(..), Some(None)) => Fate::IsSent,
                _ => Fate::Waits,
            };
            if let (Work::Transaction(it), Fate::Waits) = (work, fate) {
                it.request.deadline().into_iter().for_each(|deadline| later(deadline.at));
                it.not_before.filter(|&at| at > now).into_iter().for_each(later);
            }
            plan.claims.extend(tokens.iter().map(|&token| (token, fate)));
            taken.extend((fate != Fate::Waits).then_some((number, fate)));
        }

        for Draft { slow, is_new, .. } in plan.rounds {
            state.new_rounds += usize::from(is_new);
            state.retrying.extend((!is_new).then(|| slow.clone()));
            due.rounds.push(Round { entries: Vec::new(), slow, is_new, queue: self.clone() });
        }
        for (number, fate) in taken {
            let (tokens, work) = state.waiting.remove(&number).expect("it has just been seen");
            tokens
                .iter()
                .for_each(|token| state.tokens.get_mut(token).expect("it has a place").1 += 1);
            state.urgent -= usize::from(work.is_urgent());
            match (work, fate) {
                (Work::Transaction(pending), Fate::Joins(round)) => {
                    due.rounds[round].entries.push(*pending)
                }
                (Work::Transaction(pending), _) => due.expired.push(*pending),
                (Work::Message(tell, place), _) => due.messages.push((tell, place)),
                (Work::Reserved, _) => unreachable!("it waits"),
            }
        }
        due
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Waits,
    Expires,
    IsSent,
    Joins(usize),
}

/// The rounds that one look at the queue makes.
#[derive(Default)]
struct Plan {
    rounds: Vec<Draft>,
    /// The last round for new transactions, and for those that try again by their slow grain.
    last_new: Option<usize>,
    last_retry: HashMap<Option<Grain>, usize>,
    /// How many more new rounds there may be.
    room: usize,
    /// The fate of the last place with each token.
    claims: HashMap<u64, Fate>,
}

#[derive(Default)]
struct Draft {
    slow: Option<Grain>,
    is_new: bool,
    grains: usize,
    bytes: usize,
}

impl Draft {
    fn has_room(&self) -> bool {
        self.grains < ROUND_GRAINS && self.bytes < ROUND_BYTES
    }
}

impl Plan {
    fn takes_new(&self) -> bool {
        self.room > 0 || self.last_new.is_some_and(|last| self.rounds[last].has_room())
    }

    /// The round that has the places before one with these tokens, if any has. None if it must wait for those.
    fn follows(&self, tokens: &Tokens) -> Option<Option<usize>> {
        tokens.iter().filter_map(|token| self.claims.get(token)).try_fold(None, |found, fate| {
            match *fate {
                Fate::Joins(round) if found.is_none_or(|found| found == round) => Some(Some(round)),
                _ => None,
            }
        })
    }

    fn add(
        &mut self,
        pending: &Pending,
        follows: Option<usize>,
        retrying: &HashSet<Option<Grain>>,
    ) -> Fate {
        let is_new = pending.tries == 0;
        let last = if is_new { self.last_new } else { self.last_retry.get(&pending.slow).copied() };
        let round = match follows.or(last) {
            Some(round) if self.rounds[round].has_room() => round,
            _ if follows.is_some() || is_new && self.room == 0 => return Fate::Waits,
            _ if !is_new && (last.is_some() || retrying.contains(&pending.slow)) => {
                return Fate::Waits;
            }
            _ => {
                if is_new {
                    (self.last_new, self.room) = (Some(self.rounds.len()), self.room - 1);
                } else {
                    self.last_retry.insert(pending.slow.clone(), self.rounds.len());
                }
                self.rounds.push(Draft { slow: pending.slow.clone(), is_new, ..Draft::default() });
                self.rounds.len() - 1
            }
        };
        let (draft, order) = (&mut self.rounds[round], &pending.request.order);
        draft.grains += order.keys.len();
        draft.bytes += order.definition.weight + order.argument.len();
        Fate::Joins(round)
    }
}

impl Place {
    /// Puts the transaction in the place that was reserved for it.
    pub fn fill(self, request: Request) {
        let (queue, number) = (self.queue.clone(), self.number);
        let pending = Pending {
            request,
            tries: 0,
            not_before: None,
            slow: None,
            obstacle: None,
            place: self,
        };
        let mut work = Work::Transaction(Box::new(pending));
        if let Some((_, reserved)) = queue.state.lock().waiting.get_mut(&number) {
            std::mem::swap(reserved, &mut work);
        }
        queue.changed.notify_one();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let state = &mut *self.queue.state.lock();
        let has_left = state.waiting.remove(&self.number).is_none();
        for &token in self.tokens.iter().filter(|_| !state.is_closed) {
            let Entry::Occupied(mut counts) = state.tokens.entry(token) else {
                unreachable!("it has a place")
            };
            match *counts.get() {
                (1, _) => drop(counts.remove()),
                (all, left) => *counts.get_mut() = (all - 1, left - u32::from(has_left)),
            }
        }
        if let Some(sender) = &self.sender {
            sender.0.fetch_sub(1, AcqRel);
        }
        self.queue.changed.notify_one();
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if self.is_new {
            state.new_rounds -= usize::from(!state.is_closed);
        } else {
            state.retrying.remove(&self.slow);
        }
        self.queue.changed.notify_one();
    }
}
