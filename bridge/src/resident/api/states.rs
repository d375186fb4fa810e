//! A runtime's methods for getting state in and out, and for the store above it.

use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};
use futures::{Stream, StreamExt, stream};
use warpgrain_kernels::grain::{GrainType, Resident};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::DIRTY;

use crate::resident::executor::paused::{Paused, Pick, Records};
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::paging::cold_tier::ColdTier;
use crate::resident::paging::edit::Which;
use crate::resident::pause::paused;
use crate::resident::records::Shape;
use crate::resident::snapshot::Snapshot;
use crate::resident::{Runtime, off_thread, snapshot};
use crate::{CallError, CallErrorKind, Outcome};

/// How many words of records are moved at a time.
const BATCH_WORDS: usize = 1 << 21;

/// A type's cold records, and its warm ones, as they are now.
pub(super) type Copies = (Shape, Vec<u32>, Box<dyn Records>);

pub(crate) fn copy_all(
    _: &Arc<Hub>,
    tier: &mut ColdTier,
    device: &mut dyn Paused,
) -> Result<Copies, CallErrorKind> {
    let mut cold = Vec::new();
    tier.cold.iter().for_each(|(key, state)| tier.shape.push(&mut cold, 0, key, state));
    Ok((tier.shape, cold, device.select(tier.grain, Pick::ALL)?))
}

impl Runtime {
    /// A grain's state, if it has one. No grain is activated, and none is made.
    pub async fn peek<G: Resident>(&self, key: G::Key) -> Result<Option<G>, CallError> {
        let state =
            self.peek_bytes(GrainType::of::<G>(), bytemuck::cast_slice(&words::of(&key))).await?;
        Ok(state.map(|state| G::load(&state)))
    }

    /// Every grain of a type, in no order, as they all were at one moment. The stream holds a copy
    /// of them, and reads the device's a part at a time.
    pub async fn scan<G: Resident>(
        &self,
    ) -> Result<impl Stream<Item = Result<(G::Key, G), CallError>> + Send + Unpin + use<G>, CallError>
    {
        let (shape, cold, warm) = self.edit(GrainType::of::<G>(), copy_all).await?;
        let warm = Arc::<dyn Records>::from(warm);
        let (count, part) = (warm.len(), BATCH_WORDS.div_ceil(shape.stride));
        let parts =
            stream::iter((0..count).step_by(part)).then(move |first| {
                let warm = warm.clone();
                async move {
                    off_thread(move || warm.read(first..count.min(first + part))).await.flatten()
                }
            });
        let entries = parts.chain(stream::iter([Ok(cold)])).flat_map(move |records| {
            let count = records.as_ref().map_or(1, |records| records.len() / shape.stride);
            stream::iter((0..count).map(move |index| match &records {
                Ok(records) => {
                    let record = &records[index * shape.stride..];
                    Ok((words::load(shape.key(record)), G::load(shape.state(record))))
                }
                Err(error) => {
                    Err(CallError::new(error.clone().into(), Outcome::DidNotRun, G::NAME))
                }
            }))
        });
        Ok(Box::pin(entries))
    }

    /// Sets the states of many grains, a batch at a time while traffic goes on. Of two entries
    /// with one key, the later holds.
    pub async fn load<G: Resident>(
        &self,
        entries: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        let (grain, mut entries) = (GrainType::of::<G>(), entries.into_iter());
        let shape = self.shape_of(grain)?;
        let (mut key, mut state) = (vec![0; shape.key_words], vec![0; G::SIZE]);
        loop {
            let mut records = Vec::new();
            for entry in entries.by_ref().take(BATCH_WORDS.div_ceil(shape.stride)) {
                entry.0.store(bytemuck::cast_slice_mut(&mut key));
                entry.1.store(&mut state);
                shape.push(&mut records, DIRTY, &key, &state);
            }
            if records.is_empty() {
                return self.until_type_is_stored(grain).await;
            }
            self.put(grain, shape, records).await?;
        }
    }

    /// Deletes a grain's state, so that its next message finds it new. Returns whether it had one.
    pub async fn delete<G: Resident>(&self, key: G::Key) -> Result<bool, CallError> {
        let key = words::of(&key);
        let delete = move |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
            Ok(tier.delete(hub, device, Some(&[&key]), Which::All)? > 0)
        };
        self.edit(GrainType::of::<G>(), delete).await
    }

    /// Deletes all grains of a type, and returns how many there were.
    pub async fn clear<G: Resident>(&self) -> Result<usize, CallError> {
        self.clear_bytes(GrainType::of::<G>(), || {}).await
    }

    /// Moves a grain off the device, unless messages are waiting for it. It keeps its state, and
    /// comes back with its next message.
    pub async fn deactivate<G: Resident>(&self, key: G::Key) -> Result<(), CallError> {
        self.deactivate_bytes(GrainType::of::<G>(), bytemuck::cast_slice(&words::of(&key))).await
    }

    /// Takes one snapshot across the stored types, after the injections so far. Traffic stops only
    /// while the device copies. The outputs of all its turns can be taken when this returns.
    ///
    /// The future must be polled to its end: it keeps walks off, and no later snapshot repeats its changes.
    #[doc(hidden)]
    pub async fn snapshot(&self) -> Result<Snapshot, CallError> {
        let snapshot = snapshot::take(self.hub().clone()).await;
        snapshot.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, "a checkpoint"))
    }

    /// Waits until anything waits for a snapshot that has not started.
    #[doc(hidden)]
    pub async fn snapshot_wanted(&self) {
        self.hub().commits.wanted.subscribe().wait_for(|&wanted| wanted).await.ok();
    }

    /// Asks for a snapshot of all that has happened, and waits until it is stored.
    #[doc(hidden)]
    pub async fn until_stored(&self) -> Result<(), CallErrorKind> {
        let hub = self.hub();
        hub.commits.request().await.unwrap_or_else(|_| Err(hub.status.why_closed()))
    }

    /// Waits until anything may have changed since the last snapshot.
    #[doc(hidden)]
    pub async fn changed(&self) {
        self.hub().activity.changed.subscribe().wait_for(|&changed| changed).await.ok();
    }

    /// Sets states as [`Changes::written`](crate::resident::snapshot::Changes::written) has them,
    /// as stored already.
    #[doc(hidden)]
    pub async fn restore(&self, grain: GrainType, written: &[u8]) -> Result<(), CallError> {
        let (shape, mut records) = (self.shape_of(grain)?, Vec::new());
        // A volatile grain has no stored date, so its expiry starts anew.
        let status = if self.hub().plan.is_stored(self.number_of_type(grain)?) { 0 } else { DIRTY };
        for entry in written.chunks_exact((shape.key_bytes + shape.state_bytes).max(1)) {
            let state = &entry[shape.key_bytes..][..shape.state_bytes];
            shape.push(&mut records, status, &shape.padded(entry), state);
        }
        self.put(grain, shape, records).await
    }

    /// The keys of a volatile type's grains that have changed since this was last asked.
    #[doc(hidden)]
    pub async fn changed_keys(&self, grain: GrainType) -> Result<Vec<Box<[u8]>>, CallError> {
        let (number, shape, hub) =
            (self.number_of_type(grain)?, self.shape_of(grain)?, self.hub().clone());
        let select = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            let cold = std::mem::take(&mut hub.state.cold_tier(number).dirty);
            Ok((cold, device.select(number, Pick::CHANGED)?))
        };
        let read = async move {
            let (cold, warm) = paused(&hub, select).await?;
            let warm = off_thread(move || warm.read_all()).await??;
            let keys = warm
                .chunks_exact(shape.stride)
                .map(|record| shape.key(record))
                .chain(cold.iter().map(|key| &key[..]));
            Ok(keys.map(|key| shape.unpadded(key).into()).collect())
        };
        self.hub()
            .run(read)
            .await
            .flatten()
            .map_err(|kind| CallError::new(kind, Outcome::DidNotRun, grain.name))
    }

    /// Changes while there is traffic.
    #[doc(hidden)]
    pub fn activity(&self) -> tokio::sync::watch::Receiver<()> {
        self.hub().activity.traffic.subscribe()
    }

    /// Deletes those of these grains that have not changed since the last snapshot, or the last
    /// [`changed_keys`](Self::changed_keys).
    #[doc(hidden)]
    pub async fn expire(&self, grain: GrainType, keys: &[u8]) -> Result<(), CallError> {
        let shape = self.shape_of(grain)?;
        let keys = keys.chunks_exact(shape.key_bytes.max(1)).map(|key| shape.padded(key));
        let keys = Vec::from_iter(keys);
        let expire = move |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
            let keys = Vec::from_iter(keys.iter().map(Vec::as_slice));
            Ok(tier.delete(hub, device, Some(&keys), Which::Unchanged).map(drop)?)
        };
        // Holds wait for the checkpointer, which calls this.
        self.in_pause_with(grain, false, expire).await
    }

    /// Asks for a snapshot.
    #[doc(hidden)]
    pub fn want_snapshot(&self) {
        self.hub().commits.want();
    }

    /// Runs `on_deactivate` for every active grain that has it. Returns whether any type has.
    pub(crate) async fn deactivate_all(&self) -> bool {
        let mut any = false;
        for (grain, entry) in self.hub().program.grains.iter().enumerate() {
            let evict = |hub: &Arc<Hub>, tier: &mut ColdTier, device: &mut dyn Paused| {
                Ok(tier.evict(hub, device, Pick::ALL)?)
            };
            let has_hook = self.hub().state.cold_tier(grain).hooks.deactivates();
            if has_hook && let Err(error) = self.in_pause(entry.grain, evict).await {
                tracing::warn!("grains were not deactivated: {error}");
            }
            any |= has_hook;
        }
        any
    }

    pub(crate) fn put(
        &self,
        grain: GrainType,
        shape: Shape,
        records: Vec<u32>,
    ) -> BoxFuture<'_, Result<(), CallError>> {
        Box::pin(async move {
            let records = off_thread(move || shape.without_repeats(records)).await;
            let records =
                records.map_err(|it| CallError::new(it.into(), Outcome::DidNotRun, grain.name))?;
            self.in_pause(grain, move |hub, tier, device| {
                tier.put(device, &records, hub.stash.awaits_grains(tier.grain))
            })
            .await
        })
    }

    /// As [`Self::in_pause`], and then waits until what it saw or did of a durable type is stored.
    pub(crate) async fn edit<T: Send + 'static>(
        &self,
        grain: GrainType,
        job: impl FnOnce(&Arc<Hub>, &mut ColdTier, &mut dyn Paused) -> Result<T, CallErrorKind>
        + Send
        + 'static,
    ) -> Result<T, CallError> {
        let result = self.in_pause(grain, job).await?;
        self.until_type_is_stored(grain).await.map(|()| result)
    }

    /// Runs `job` on a type while no turn runs, and no sweep or step is half done.
    pub(crate) async fn in_pause<T: Send + 'static>(
        &self,
        grain: GrainType,
        job: impl FnOnce(&Arc<Hub>, &mut ColdTier, &mut dyn Paused) -> Result<T, CallErrorKind>
        + Send
        + 'static,
    ) -> Result<T, CallError> {
        self.in_pause_with(grain, true, job).await
    }

    async fn in_pause_with<T: Send + 'static>(
        &self,
        grain: GrainType,
        awaits_holds: bool,
        job: impl FnOnce(&Arc<Hub>, &mut ColdTier, &mut dyn Paused) -> Result<T, CallErrorKind>
        + Send
        + 'static,
    ) -> Result<T, CallError> {
        let (number, hub) = (self.number_of_type(grain)?, self.hub().clone());
        let task = async move {
            let _no_hold =
                OptionFuture::from(awaits_holds.then(|| hub.pauses.without_holds())).await;
            let halted = hub.pauses.halted.lock().await;
            let _still =
                if halted.is_some() { None } else { Some(hub.pauses.between_walks().await) };
            paused(&hub, move |hub, device| {
                hub.activity.note();
                let mut tier = hub.state.cold_tier(number);
                let before = (tier.removed, tier.cold.len());
                let result = job(hub, &mut tier, device);
                if (tier.removed, tier.cold.len()) != before {
                    hub.stash.retry(&hub.state, number);
                }
                result
            })
            .await
        };
        let result = self.hub().run(task).await.flatten();
        result.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, grain.name))
    }

    /// Waits until all that has happened is stored, if the type is durable.
    #[doc(hidden)]
    pub async fn until_type_is_stored(&self, grain: GrainType) -> Result<(), CallError> {
        let hub = self.hub();
        if !hub.plan.is_durable(self.number_of_type(grain)?) && !hub.commits.is_in_step() {
            return Ok(());
        }
        let stored = self.until_stored().await;
        stored.map_err(|kind| CallError::new(kind, Outcome::MayHaveRun, grain.name))
    }

    fn number_of_type(&self, grain: GrainType) -> Result<usize, CallError> {
        let number = self.hub().program.grain_number(grain.state.id);
        number.ok_or_else(|| {
            CallError::new(CallErrorKind::Unregistered, Outcome::DidNotRun, grain.name)
        })
    }

    pub(crate) fn shape_of(&self, grain: GrainType) -> Result<Shape, CallError> {
        Ok(Shape::of(&self.hub().program.grains[self.number_of_type(grain)?]))
    }
}
