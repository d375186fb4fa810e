//! Grains' states for a silo in a cluster, which has only the bytes of keys, and takes and gives up
//! grains by them.

use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_kernels::grain::GrainType;
use warpgrain_kernels::runtime::cell::{DIRTY, ONE_WAY};

use super::states::{Copies, copy_all};
use crate::resident::executor::paused::{Paused, Pick};
use crate::resident::hub::Hub;
use crate::resident::paging::cold_tier::ColdTier;
use crate::resident::paging::edit::Which;
use crate::resident::pause::at_rest;
use crate::resident::{Runtime, off_thread};
use crate::{CallError, CallErrorKind, DeviceError, Outcome};

/// Chooses grains by the bytes of their keys.
pub trait Choice: Fn(&[u8]) -> bool + Send + 'static {}

impl<F: Fn(&[u8]) -> bool + Send + 'static> Choice for F {}

/// A type's grains, as they all were at one moment.
pub struct StateCopy(Copies, &'static str);

impl StateCopy {
    /// Shows the key and state of each.
    pub async fn show(self, mut show: impl FnMut(&[u8], &[u8]) + Send) -> Result<(), CallError> {
        let Self((shape, cold, warm), name) = self;
        let warm = off_thread(move || warm.read_all()).await.flatten();
        let warm = warm.map_err(|it| CallError::new(it.into(), Outcome::DidNotRun, name))?;
        for record in warm.chunks_exact(shape.stride).chain(cold.chunks_exact(shape.stride)) {
            show(shape.unpadded(shape.key(record)), shape.state(record));
        }
        Ok(())
    }
}

impl std::fmt::Debug for StateCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("StateCopy").field(&self.1).finish_non_exhaustive()
    }
}

impl ColdTier {
    /// The chosen keys among those on the device, and how many they are.
    fn warm_keys(
        &self,
        device: &mut dyn Paused,
        chosen: &impl Choice,
    ) -> Result<(Vec<u32>, usize), DeviceError> {
        let (records, shape) = (device.select(self.grain, Pick::ALL)?, self.shape);
        let (mut keys, mut count) = (Vec::new(), 0);
        for part in records.parts() {
            for key in part?.chunks_exact(shape.stride).map(|record| shape.key(record)) {
                if chosen(shape.unpadded(key)) {
                    keys.extend(key);
                    count += 1;
                }
            }
        }
        Ok((keys, count))
    }
}

#[doc(hidden)]
impl Runtime {
    /// As [`peek`](Self::peek).
    pub fn peek_bytes<'a>(
        &'a self,
        grain: GrainType,
        key: &'a [u8],
    ) -> BoxFuture<'a, Result<Option<Box<[u8]>>, CallError>> {
        Box::pin(async move {
            let key = self.shape_of(grain)?.padded(key);
            self.edit(grain, move |_, tier, device| Ok(tier.peek(device, &key)?)).await
        })
    }

    /// As [`delete`](Self::delete), for many. `first` runs between the same two turns.
    pub async fn delete_bytes(
        &self,
        grain: GrainType,
        keys: &[&[u8]],
        first: impl FnOnce() + Send + 'static,
    ) -> Result<(), CallError> {
        let shape = self.shape_of(grain)?;
        let keys = Vec::from_iter(keys.iter().map(|key| shape.padded(key)));
        self.edit(grain, move |hub, tier, device| {
            first();
            let keys = Vec::from_iter(keys.iter().map(Vec::as_slice));
            Ok(tier.delete(hub, device, Some(&keys), Which::All).map(drop)?)
        })
        .await
    }

    /// The same for [`clear`](Self::clear).
    pub async fn clear_bytes(
        &self,
        grain: GrainType,
        first: impl FnOnce() + Send + 'static,
    ) -> Result<usize, CallError> {
        self.edit(grain, |hub, tier, device| {
            first();
            Ok(tier.delete(hub, device, None, Which::All)?)
        })
        .await
    }

    /// As [`deactivate`](Self::deactivate).
    pub fn deactivate_bytes<'a>(
        &'a self,
        grain: GrainType,
        key: &'a [u8],
    ) -> BoxFuture<'a, Result<(), CallError>> {
        Box::pin(async move {
            let key = self.shape_of(grain)?.padded(key);
            let evict = move |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
                Ok(tier
                    .evict(hub, device, Pick { keys: Some((&key, 1)), ..Pick::ALL })
                    .map(drop)?)
            };
            self.edit(grain, evict).await
        })
    }

    /// As [`load`](Self::load), for keys and states of the type's sizes.
    pub async fn load_bytes(
        &self,
        grain: GrainType,
        entries: &[(&[u8], &[u8])],
    ) -> Result<(), CallError> {
        let (shape, mut records) = (self.shape_of(grain)?, Vec::new());
        entries
            .iter()
            .for_each(|(key, state)| shape.push(&mut records, DIRTY, &shape.padded(key), state));
        self.put(grain, shape, records).await?;
        self.until_type_is_stored(grain).await
    }

    /// Copies a type's grains. It does not wait until what it sees is stored.
    pub fn copy_states(&self, grain: GrainType) -> BoxFuture<'_, Result<StateCopy, CallError>> {
        Box::pin(async move { Ok(StateCopy(self.in_pause(grain, copy_all).await?, grain.name)) })
    }

    /// Deactivates the chosen grains of a type. The next snapshot has what their hooks changed.
    pub async fn deactivate_chosen(
        &self,
        grain: GrainType,
        chosen: impl Choice,
    ) -> Result<(), CallError> {
        let evict = move |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
            let (keys, count) = tier.warm_keys(device, &chosen)?;
            if count > 0 {
                tier.evict(hub, device, Pick { keys: Some((&keys, count)), ..Pick::ALL })?;
            }
            Ok(())
        };
        self.in_pause(grain, evict).await
    }

    /// Forgets the chosen grains, which are deactivated, and shows each one's key and state. No
    /// snapshot tells of this.
    pub async fn remove_chosen<T: Default + Send + 'static>(
        &self,
        grain: GrainType,
        chosen: impl Choice,
        show: impl Fn(&mut T, &[u8], &[u8]) + Send + 'static,
    ) -> Result<T, CallError> {
        let remove = move |_: &Arc<Hub>, tier: &mut ColdTier, _: &mut dyn Paused| {
            let (shape, mut shown) = (tier.shape, T::default());
            for (key, state) in tier.cold.extract_if(|key, _| chosen(shape.unpadded(key))) {
                tier.dirty.remove(&key);
                show(&mut shown, shape.unpadded(&key), &state);
            }
            Ok(shown)
        };
        self.in_pause(grain, remove).await
    }

    /// Deletes the chosen grains of a type, and returns how many there were.
    pub async fn delete_chosen(
        &self,
        grain: GrainType,
        chosen: impl Choice,
        first: impl FnOnce() + Send + 'static,
    ) -> Result<usize, CallError> {
        let delete = move |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
            first();
            let ((warm, count), shape) = (tier.warm_keys(device, &chosen)?, tier.shape);
            let warm = (0..count).map(|at| &warm[at * shape.key_words..][..shape.key_words]);
            let cold =
                Vec::from_iter(tier.cold.keys().filter(|key| chosen(shape.unpadded(key))).cloned());
            let keys = Vec::from_iter(warm.chain(cold.iter().map(|key| &key[..])));
            Ok(if keys.is_empty() { 0 } else { tier.delete(hub, device, Some(&keys), Which::All)? })
        };
        self.edit(grain, delete).await
    }

    /// Forgets every grain, all that is on its way to them, and all that waits to be stored or
    /// taken. Their callers get `why`. No snapshot may be under way, and no later one tells of
    /// this.
    pub async fn forget_unstored(&self, why: CallErrorKind) -> Result<(), CallError> {
        let forget = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            hub.injector.clear(&why);
            hub.waiting_events.clear();
            for message in hub.stash.extract(hub, device, |_, _| true)? {
                if message.flags & ONE_WAY == 0 {
                    message.fail(hub, why.clone());
                }
            }
            device.empty_rings()?;
            for grain in 0..hub.program.grains.len() {
                let mut tier = hub.state.cold_tier(grain);
                tier.delete(hub, device, None, Which::All)?;
                tier.cleared = false;
            }
            hub.hosts.forget_unstored();
            hub.feeders.clear(&why);
            hub.outputs.take(|_| true);
            hub.commits.lose(|number| hub.note_snapshot(number), why.clone());
            hub.commits.end(u64::MAX, &Err(why));
            Ok(())
        };
        let forgotten = self.hub().run(at_rest(self.hub().clone(), forget)).await.flatten();
        forgotten.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, "the resident grains"))
    }
}
