//! Gets the grains of a round, and lets them go.
//!
//! Rounds ask in one order: host grains before resident ones, node by node and type by type. So they wait for each other
//! without a cycle. A host turn may still wait for a grain that a round has, so no round waits long. What it has not got
//! by then is left out, with the transactions that need it.
//!
//! A round that tries again gets its slow grain first, out of that order. Two such rounds could wait for each other, so
//! only one of a silo's waits long for any grain. No round waits for a shard to move while it has a grain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use futures::future::join_all;
use parking_lot::Mutex;
use smallvec::SmallVec;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Cause;

use super::holder::{Grant, Terms};
use super::limits::{
    ANSWER_TIME, HOLD_BYTES, HOLD_LEASE, HOST_PATIENCE, RESIDENT_PATIENCE, SLOW_PATIENCE,
};
use super::queue::{Grain, Pending};
use super::request::Caller;
use super::verdict::RoundId;
use crate::envelope::Kind;
use crate::limits::MESSAGE_WEIGHT;
use crate::router::{Batch, Callee, Source, Verb};
use crate::silo::Silo;
use crate::store::Expect;
use crate::time::Deadline;
use crate::value::portable;

pub struct Slot {
    pub grain: Grain,
    pub state: State,
}

pub enum State {
    Unasked,
    Held(Copy),
    /// It was not to be had in time.
    Busy,
    Failed(CallErrorKind),
}

pub struct Copy {
    pub bytes: Vec<u8>,
    pub is_changed: bool,
    /// For a host grain's record.
    pub expect: Expect,
    /// That of its shard, or 0 in a lone silo.
    pub epoch: u64,
}

/// Where a transaction stands with its grains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Ready,
    /// It lacks the grain in this slot.
    Lacks(usize),
    /// Its sender has an earlier one for one of its grains, which is not ready.
    Follows,
}

pub struct Grains {
    pub round: RoundId,
    pub slots: Vec<Slot>,
    /// The slots of each transaction.
    pub of_entries: Vec<SmallVec<[usize; 4]>>,
    cause: Cause,
    /// The silos that may hold any, and the requests that have got some.
    holders: BTreeSet<Option<u64>>,
    requests: BTreeSet<(Option<u64>, u64)>,
}

/// The host grains of this silo's rounds that wait long while they keep a slow grain.
#[derive(Default)]
pub struct Patient(Mutex<HashSet<Grain>>);

struct Claim<'a>(&'a Patient, Vec<Grain>);

impl Patient {
    /// None if another round has any of these.
    fn claim(&self, grains: Vec<Grain>) -> Option<Claim<'_>> {
        let mut all =
            Some(self.0.lock()).filter(|all| !grains.iter().any(|it| all.contains(it)))?;
        all.extend(grains.iter().cloned());
        Some(Claim(self, grains))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut all = self.0.0.lock();
        self.1.iter().for_each(|grain| _ = all.remove(grain));
    }
}

/// For each shard, the node that messages go to now, if there is one. A lone silo has all.
pub fn owners(silo: &Silo) -> Option<Vec<Option<u64>>> {
    #[cfg(feature = "cluster")]
    if let Some(node) = silo.node() {
        return Some(node.routes.read().owners());
    }
    let _ = silo;
    None
}

impl Grains {
    pub async fn acquire(silo: &Silo, entries: &[Pending], slow: Option<&Grain>) -> Self {
        let (id, types) = (silo.outbox().new_id(), &silo.transactions().definitions.types);
        let (mut slots, mut known) = (Vec::new(), HashMap::default());
        let mut slot_of = |(place, key)| {
            *known.entry((place, key)).or_insert_with(|| {
                slots.push(Slot { grain: (place, Clone::clone(key)), state: State::Unasked });
                slots.len() - 1
            })
        };
        let of_entries = entries
            .iter()
            .map(|it| it.request.order.grains().map(&mut slot_of).collect())
            .collect();
        let slow = slow.and_then(|(place, key)| known.get(&(*place, key)).copied());
        let (cause, holders, requests) =
            (entries[0].request.cause.clone(), BTreeSet::from([None]), BTreeSet::new());
        let mut grains =
            Self { round: RoundId(id.0, id.1), slots, of_entries, cause, holders, requests };

        let tries = entries.iter().map(|it| it.tries).fold(0, u32::max);
        if tries > 0 {
            grains.await_moves(silo).await;
        }
        let (owners, mut phases) = (owners(silo), BTreeMap::<_, Vec<usize>>::new());
        for (number, Slot { grain: (place, key), state }) in grains.slots.iter_mut().enumerate() {
            let kind = types[*place].kind();
            let owner = owners.as_ref().and_then(|owners| owners[kind.shard_of(key)]);
            if owners.is_none() || owner.is_some() {
                *state = State::Unasked;
                let phase = (slow != Some(number), kind == Kind::Resident, owner, *place);
                phases.entry(phase).or_default().push(number);
            } else if let State::Unasked = state {
                let why = "no node serves one of its grains".to_owned();
                *state = State::Failed(CallErrorKind::Unreachable(why));
            }
        }

        let deadline = entries.iter().filter_map(|it| it.request.deadline()).map(|it| it.at).min();
        let follows = entries.iter().any(|it| {
            matches!(
                it.request.caller,
                Caller::Waits { follows: true, .. } | Caller::Nobody(Some(_))
            )
        });
        let longer = |first: Duration, doublings: u32| first.saturating_mul(1 << doublings.min(16));
        let (mut host_patience, long) =
            (HOST_PATIENCE, longer(HOST_PATIENCE, tries.saturating_sub(1)).min(SLOW_PATIENCE));
        let hosts =
            phases.iter().filter(|((_, is_resident, ..), _)| !is_resident).flat_map(|it| it.1);
        let mut hosts = Vec::from_iter(hosts.map(|&slot| grains.slots[slot].grain.clone()));
        let mut _claim = None;
        let lease = HOLD_LEASE * (1 + tries.min(64) / 8)
            + long * u32::from(slow.is_some() && hosts.len() > 1);
        for ((is_quick, is_resident, owner, place), mut asked) in phases {
            let patience = match (is_quick, is_resident) {
                (false, _) => SLOW_PATIENCE,
                (true, false) => host_patience,
                (true, true) => {
                    longer(*RESIDENT_PATIENCE.start(), tries).min(*RESIDENT_PATIENCE.end())
                }
            };
            let left = deadline.map_or(patience, |at| at.saturating_duration_since(Instant::now()));
            let patience = patience.min(left).max(HOST_PATIENCE);
            grains.keep_needed(entries, &mut asked);
            let weight = |&slot: &usize| MESSAGE_WEIGHT + grains.slots[slot].grain.1.len();
            let at_once = HOLD_BYTES.div_ceil(asked.iter().map(weight).fold(1, usize::max));
            if asked.len() > at_once {
                asked.sort_unstable_by(|&a, &b| grains.slots[a].grain.cmp(&grains.slots[b].grain));
            }
            for part in asked.chunks(at_once) {
                grains.holders.insert(owner);
                let terms = Terms { round: grains.round, patience, lease, follows };
                grains.ask(silo, &types[place].callee, part, terms).await;
            }
            if !is_quick && asked.iter().any(|&slot| !grains.slots[slot].is_missing()) {
                _claim = silo.transactions().patient.claim(std::mem::take(&mut hosts));
                host_patience = if _claim.is_some() { long } else { HOST_PATIENCE };
            }
        }
        grains
    }

    /// Waits a while for the first grain that no node serves, if there is one.
    async fn await_moves(&mut self, silo: &Silo) {
        let (types, Some(owners)) = (&silo.transactions().definitions.types, owners(silo)) else {
            return;
        };
        let is_moving = |Slot { grain: (place, key), .. }: &Slot| {
            owners[types[*place].kind().shard_of(key)].is_none()
        };
        let Some(slot) = self.slots.iter().position(is_moving) else { return };
        let (Slot { grain: (place, key), state }, mut batch) =
            (&mut self.slots[slot], Batch::default());
        batch.callees.push(Callee::at(Verb::Reach, types[*place].callee.address.clone()));
        let argument = batch.add_argument(&[]);
        batch.add(0, key, argument);
        let source = Source::of_turn(Deadline::after(ANSWER_TIME), self.cause.clone());
        if let Err(error) = silo.topics().router.send(batch, source).await.only() {
            *state = State::Failed(error.kind().clone());
        }
    }

    /// Leaves out the slots that only transactions need which cannot run anyway.
    fn keep_needed(&self, entries: &[Pending], slots: &mut Vec<usize>) {
        if self.slots.iter().any(Slot::is_missing) {
            let ready = self
                .standings(entries)
                .into_iter()
                .zip(&self.of_entries)
                .filter(|it| it.0 == Standing::Ready);
            let needed =
                HashSet::<usize>::from_iter(ready.flat_map(|(_, slots)| slots.iter().copied()));
            slots.retain(|slot| needed.contains(slot));
        }
    }

    async fn ask(&mut self, silo: &Silo, callee: &Callee, slots: &[usize], terms: Terms) {
        let mut batch = Batch::default();
        batch.callees.push(callee.clone());
        let argument = batch.add_argument(&portable::to_bytes(&terms));
        slots.iter().for_each(|&slot| batch.add(0, &self.slots[slot].grain.1, argument));
        let source =
            Source::of_turn(Deadline::after(terms.patience + ANSWER_TIME), self.cause.clone());
        let gathered = silo.topics().router.send(batch, source).await;
        for (&slot, answer) in slots.iter().zip(gathered.in_order()) {
            self.slots[slot].state = match answer.map(Grant::decode) {
                Err(error) => State::Failed(error.kind().clone()),
                Ok(None) => State::Failed(crate::router::garbled().kind().clone()),
                Ok(Some(Grant { node, request, held })) => {
                    self.holders.insert(node);
                    held.map_or(State::Busy, |(epoch, expect, bytes)| {
                        self.requests.insert((node, request));
                        State::Held(Copy {
                            bytes: bytes.to_vec(),
                            is_changed: false,
                            expect,
                            epoch,
                        })
                    })
                }
            };
        }
    }

    pub fn standings(&self, entries: &[Pending]) -> Vec<Standing> {
        let mut stopped = HashSet::<u64>::default();
        let standing = |(entry, slots): (&Pending, &SmallVec<[usize; 4]>)| {
            let tokens = &entry.place.tokens;
            let standing = match slots.iter().find(|&&slot| self.slots[slot].is_missing()) {
                // It must not even fail before the earlier one has ended, since messages may wait only for it.
                _ if tokens.iter().any(|token| stopped.contains(token)) => Standing::Follows,
                Some(&slot) => Standing::Lacks(slot),
                None => return Standing::Ready,
            };
            stopped.extend(tokens);
            standing
        };
        entries.iter().zip(&self.of_entries).map(standing).collect()
    }

    /// Lets all grains go on, which first look at the store if it `may_have_changed`. Returns whether each has been held
    /// until now.
    pub async fn release(&self, silo: &Silo, may_have_changed: bool) -> bool {
        #[cfg(feature = "cluster")]
        let me = silo.node().and_then(|node| node.routes.read().view.me);
        #[cfg(not(feature = "cluster"))]
        let me = None;
        let release = async |node: Option<u64>| {
            let mut batch = Batch::default();
            batch.callees.push(Callee::new(Verb::Release { node }, Kind::Host, "a transaction"));
            let argument = batch.add_argument(&portable::to_bytes(&(self.round, may_have_changed)));
            batch.add(0, &[], argument);
            let source = Source::of_turn(Deadline::after(ANSWER_TIME), self.cause.clone());
            let gathered = silo.topics().router.send(batch, source).await;
            let requests: Vec<u64> =
                gathered.only().ok().and_then(portable::from_bytes).unwrap_or_default();
            requests.into_iter().map(move |request| (node.or(me), request))
        };
        let holders = self.holders.iter().copied().filter(|&node| node.is_none() || node != me);
        let kept = BTreeSet::from_iter(join_all(holders.map(release)).await.into_iter().flatten());
        self.requests.is_subset(&kept)
    }
}

impl Slot {
    fn is_missing(&self) -> bool {
        matches!(self.state, State::Busy | State::Failed(_))
    }

    pub fn copy(&self) -> &Copy {
        let State::Held(copy) = &self.state else {
            unreachable!("a transaction that is ready has all its grains")
        };
        copy
    }
}
