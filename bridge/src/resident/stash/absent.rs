//! The stashed messages of grains that are not on the device, as the pager sees them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell;

use super::{Grains, Stash};
use crate::CallErrorKind;
use crate::resident::hub::Hub;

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
        let first = grains.lines.get(&(grain, SmallVec::from_slice(key)))?.iter().next()?;
        Some((first.cause.generation(), first.flags))
    }

    /// Notes that an absent grain is being brought, and returns how many messages hold it.
    pub(crate) fn bring(&self, hub: &Arc<Hub>, grain: usize, key: &[u32]) -> u32 {
        let (grains, grain) = (&mut *self.grains.lock(), (grain, SmallVec::from_slice(key)));
        // The stash has been cleared if the device is lost.
        let Some(line) = grains.lines.get_mut(&grain) else { return 0 };
        grains.absent.remove(&(grain.0, line.arrival.take().expect("the grain is absent")));
        let method = line.iter().next().expect("a message waits for an absent grain").method;
        if line.starts(method) {
            grains.due.push_back(grain);
            self.start_replay(hub, &mut grains.has_task);
        }
        line.len() as u32
    }

    /// Fails the messages of an absent grain that cannot be brought. If that is for want of room,
    /// those without a caller wait for [more](Self::retry).
    pub(crate) fn refuse(&self, hub: &Arc<Hub>, grain: usize, key: &[u32], kind: &CallErrorKind) {
        let mut guard = self.grains.lock();
        let (grains, grain) = (&mut *guard, (grain, SmallVec::from_slice(key)));
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        let place = (grain.0, line.arrival.expect("the grain is absent"));
        grains.absent.remove(&place);
        let is_passing = matches!(kind, CallErrorKind::TableFull { .. });
        let all = std::mem::take(&mut line.messages).into_iter().flatten();
        let (kept, failed): (Vec<_>, Vec<_>) =
            all.partition(|message| is_passing && message.flags & cell::ONE_WAY != 0);
        kept.into_iter().for_each(|message| line.queue_for(&message).push_back(message));
        line.of_walks -= failed.iter().filter(|message| message.is_of_walk()).count();
        self.total.fetch_sub(failed.len(), Relaxed);
        if line.len() > 0 {
            grains.parked.insert(place, key.to_vec());
        } else if line.pace.is_some() {
            line.arrival = None;
        } else {
            grains.lines.remove(&grain);
        }
        drop(guard);
        failed.into_iter().for_each(|message| message.fail(hub, kind.clone()));
    }

    /// The number of the grain that has waited longest of those that a type's table has no room for.
    pub(crate) fn first_without_room(&self, grain: usize) -> Option<u64> {
        self.grains.lock().parked.range((grain, 0)..(grain + 1, 0)).next().map(|(place, _)| place.1)
    }

    /// Fails all messages for such grains.
    pub(crate) fn fail_without_room(&self, hub: &Arc<Hub>, grain: usize, kind: &CallErrorKind) {
        let (mut guard, mut failed) = (self.grains.lock(), Vec::new());
        let Grains { lines, parked, .. } = &mut *guard;
        for (_, key) in parked.extract_if((grain, 0)..(grain + 1, 0), |_, _| true) {
            let grain = (grain, SmallVec::from_vec(key));
            let line = lines.get_mut(&grain).expect("a parked grain has messages");
            failed.extend(std::mem::take(&mut line.messages).into_iter().flatten());
            (line.arrival, line.of_walks) = (None, 0);
            if line.pace.is_none() {
                lines.remove(&grain);
            }
        }
        self.total.fetch_sub(failed.len(), Relaxed);
        drop(guard);
        failed.into_iter().for_each(|message| message.fail(hub, kind.clone()));
    }

    /// Has the pager try again for the grains that a type's table had no room for.
    pub(crate) fn retry(&self, hub: &Hub, grain: usize) {
        let Grains { absent, parked, .. } = &mut *self.grains.lock();
        absent.extend(parked.extract_if((grain, 0)..(grain + 1, 0), |_, _| true));
        hub.state.wanted.notify_one();
    }
}
