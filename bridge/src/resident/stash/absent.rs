//! The stashed messages of grains that are not on the device, as the pager sees them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use warpgrain_kernels::runtime::{Program, cell};

use super::line::{Line, Stage, Waiting};
use super::{Grain, Grains, Message, Stash, grains_of};
use crate::CallErrorKind;
use crate::resident::hub::Hub;
use crate::resident::paging::State;

impl Stash {
    /// The keys of the absent grains of a type that have waited longest.
    pub(crate) fn absent(&self, grain: usize, most: usize) -> Vec<Vec<u32>> {
        let grains = self.grains.lock();
        grains
            .absent
            .range((grain, 0)..(grain + 1, 0))
            .take(most)
            .map(|(_, key)| key.clone())
            .collect()
    }

    /// Whether the pager has grains of a type to bring.
    pub(crate) fn has_absent(&self, grain: usize) -> bool {
        self.grains.lock().absent.range((grain, 0)..(grain + 1, 0)).next().is_some()
    }

    /// Whether messages wait for grains of a type that only the pager may bring, now or later.
    pub(crate) fn awaits_grains(&self, grain: usize) -> bool {
        let Grains { absent, parked, .. } = &*self.grains.lock();
        [absent, parked].iter().any(|keys| keys.range((grain, 0)..(grain + 1, 0)).next().is_some())
    }

    /// Whether any message waits for a grain, or is being replayed.
    pub(crate) fn has_messages_for(&self, grain: usize, key: &[u32]) -> bool {
        self.grains.lock().lines.contains_key(&(grain, SmallVec::from_slice(key)))
    }

    /// The generation and flags of the first message that waits for a grain.
    pub(crate) fn first_for(&self, grain: usize, key: &[u32]) -> Option<(usize, u32)> {
        let grains = self.grains.lock();
        let line = grains.lines.get(&(grain, SmallVec::from_slice(key)))?;
        let first = line.iter().find_map(|waiting| grains.message_of(waiting))?;
        Some((first.cause.generation(), first.flags))
    }

    /// Notes that an absent grain is being brought, and returns how many messages hold it.
    pub(crate) fn bring(&self, hub: &Arc<Hub>, grain: usize, key: &[u32]) -> u32 {
        let (grains, grain) = (&mut *self.grains.lock(), (grain, SmallVec::from_slice(key)));
        // The stash has been cleared if the device is lost.
        let Some(line) = grains.lines.get_mut(&grain) else { return 0 };
        grains.absent.remove(&(grain.0, line.arrival.take().expect("the grain is absent")));
        let count = line.len() as u32;
        grains.wake(grain);
        self.replay_due(hub, grains);
        count
    }

    /// Fails the messages of an absent grain that cannot be brought. If that is for want of room,
    /// those without a caller wait for [more](Self::retry).
    pub(crate) fn refuse(&self, hub: &Arc<Hub>, grain: usize, key: &[u32], kind: &CallErrorKind) {
        let is_passing = matches!(kind, CallErrorKind::TableFull { .. });
        self.fail_absent(hub, |_| vec![(grain, SmallVec::from_slice(key))], is_passing, kind);
    }

    /// With `keeps`, the messages without a caller stay, and their grains are parked.
    fn fail_absent(
        &self,
        hub: &Arc<Hub>,
        choose: impl FnOnce(&Grains) -> Vec<Grain>,
        keeps: bool,
        kind: &CallErrorKind,
    ) {
        let (mut guard, mut failed) = (self.grains.lock(), Vec::new());
        let grains = &mut *guard;
        for grain in choose(grains) {
            // The failure of a transaction may have emptied the line.
            let Some(line) = grains.lines.get_mut(&grain) else { continue };
            let place = (grain.0, line.arrival.expect("the grain is absent"));
            let (mut queues, mut gone) = (std::mem::take(&mut line.queues), Vec::new());
            let stays = |it: &Waiting| {
                keeps && grains.message_of(it).is_some_and(|it| it.flags & cell::ONE_WAY != 0)
            };
            for queue in &mut queues {
                let (kept, others): (Vec<_>, Vec<_>) =
                    std::mem::take(queue).into_iter().partition(stays);
                *queue = kept.into();
                gone.extend(others);
            }
            let line = grains.lines.get_mut(&grain).expect("it is still there");
            line.queues = queues;
            line.of_walks -=
                gone.iter().filter_map(Waiting::turn).filter(|it| it.is_of_walk()).count();
            grains.absent.remove(&place);
            grains.parked.remove(&place);
            match line.len() {
                0 => line.arrival = None,
                _ => drop(grains.parked.insert(place, grain.1.to_vec())),
            }
            grains.wake(grain);
            for waiting in gone {
                if let Waiting::Hold(_, claims, place) = &waiting {
                    claims.decide(*place, Err(kind.clone()));
                }
                failed.extend(grains.take_message(&hub.program, waiting));
            }
        }
        self.total.fetch_sub(failed.len(), Relaxed);
        self.replay_due(hub, grains);
        drop(guard);
        failed.into_iter().for_each(|message| message.fail(hub, kind.clone()));
    }

    /// Chooses grains of a type that keep the device full while they wait for transactions, which earlier ones
    /// need the room for. They count as absent from now on. Gives their keys, and how many those are.
    pub(crate) fn spare(&self, program: &Program, grain: usize) -> (Vec<u32>, usize) {
        let Grains { lines, absent, transactions, .. } = &mut *self.grains.lock();
        if transactions.is_empty() {
            return Default::default();
        }
        let waits_for = |line: &Line| match line.first() {
            Some(&Waiting::Transaction(number))
                if line.stage == Stage::Idle && line.forgotten == 0 =>
            {
                Some(number)
            }
            _ => None,
        };
        let own = lines.iter_mut().filter(|((own, _), _)| *own == grain);
        let mut idle =
            Vec::from_iter(own.filter_map(|(grain, line)| Some((waits_for(line)?, grain, line))));
        idle.sort_unstable_by_key(|(number, ..)| std::cmp::Reverse(*number));
        let wanted = absent.range((grain, 0)..(grain + 1, 0)).map(|(place, _)| place.1);
        let count =
            idle.iter().zip(wanted).take_while(|((number, ..), arrival)| arrival < number).count();
        let mut keys = Vec::new();
        for (number, (_, key), line) in idle.into_iter().take(count) {
            let Message { method, words, .. } = &transactions[&number];
            let own = grains_of(program, *method, words)
                .into_iter()
                .find(|(_, it)| it.0 == grain && it.1 == *key);
            let arrival = number + own.expect("the transaction is in its line").0 as u64;
            absent.insert((grain, *line.arrival.insert(arrival)), key.to_vec());
            line.is_stuck = false;
            keys.extend(key);
        }
        (keys, count)
    }

    /// The number of the grain that has waited longest of those that a type's table has no room for.
    pub(crate) fn first_without_room(&self, grain: usize) -> Option<u64> {
        self.grains.lock().parked.range((grain, 0)..(grain + 1, 0)).next().map(|(place, _)| place.1)
    }

    /// Fails all messages for such grains.
    pub(crate) fn fail_without_room(&self, hub: &Arc<Hub>, grain: usize, kind: &CallErrorKind) {
        let parked = |grains: &Grains| {
            let keys = grains.parked.range((grain, 0)..(grain + 1, 0));
            keys.map(|(_, key)| (grain, SmallVec::from_slice(key))).collect()
        };
        self.fail_absent(hub, parked, false, kind);
    }

    /// Has the pager try again for the grains that a type's table had no room for.
    pub(crate) fn retry(&self, state: &State, grain: usize) {
        let Grains { absent, parked, .. } = &mut *self.grains.lock();
        absent.extend(parked.extract_if((grain, 0)..(grain + 1, 0), |_, _| true));
        state.wanted.notify_one();
    }
}

impl Grains {
    fn message_of<'a>(&'a self, waiting: &'a Waiting) -> Option<&'a Message> {
        waiting.turn().or_else(|| self.transactions.get(&waiting.number()))
    }
}
