//! How a silo keeps one resident grain type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::resident::{Durability, GrainOptions};
use warpgrain_bridge::{DeviceData, GrainType, Resident, TypeInfo};

use super::catalog::{Declared, Program, Rekey};
use super::resident_state::{Migration, Schema};
use crate::value::layout::Revisions;

/// The durability and room of the resident grain type `G`, for
/// [`SiloBuilder::resident_with`](crate::SiloBuilder::resident_with).
///
/// ```
/// use warpgrain::{DeviceData, ResidentOptions, Silo, resident, store::MemoryStore};
///
/// #[derive(DeviceData, Default)]
/// struct Counter(u64);
///
/// #[resident]
/// impl Counter {
///     fn add(&mut self, amount: u64) -> u64 {
///         self.0 += amount;
///         self.0
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = MemoryStore::new();
/// for expected in [2, 4] {
///     let options = ResidentOptions::durable().device_capacity(1_000);
///     let silo = Silo::builder().store(store.clone()).resident_with::<Counter>(options);
///     let silo = silo.start().await?;
///     assert_eq!(silo.grain::<Counter>(7).add(2).await?, expected);
///     silo.shutdown().await?;
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "hand it to `SiloBuilder::resident_with`"]
pub struct ResidentOptions<G> {
    pub(crate) durability: Durability,
    pub(crate) runtime: GrainOptions,
    pub(crate) schema: Schema,
    rekeys: Vec<Rekey>,
    grain: PhantomData<fn() -> G>,
}

impl<G: Resident> ResidentOptions<G> {
    /// The state is never stored, and ends with the silo.
    pub fn volatile() -> Self {
        Self::new(Durability::Volatile)
    }

    /// The state is stored in checkpoints, and a crash goes back to the last of them.
    pub fn checkpointed() -> Self {
        Self::new(Durability::Checkpointed)
    }

    /// A turn's reply and sends wait until its change is stored. Turns that run meanwhile share the
    /// next commit.
    pub fn durable() -> Self {
        Self::new(Durability::Durable)
    }

    fn new(durability: Durability) -> Self {
        let runtime = GrainOptions::new().durability(durability);
        let schema = Schema::new(GrainType::of::<G>());
        Self { durability, runtime, schema, rekeys: Vec::new(), grain: PhantomData }
    }

    /// How many grains there may be in all. A message to one more is refused.
    pub fn capacity(self, grains: usize) -> Self {
        Self { runtime: self.runtime.capacity(grains), ..self }
    }

    /// How many states a GPU's memory holds. The others lie in the host's, where turns reach them across the link, and
    /// the busiest move to the GPU.
    pub fn device_capacity(self, grains: usize) -> Self {
        Self { runtime: self.runtime.device_capacity(grains), ..self }
    }

    /// How many grains the device has the keys of. Past that, cold ones are deactivated until their next message, which
    /// is far slower.
    pub fn active_capacity(self, grains: usize) -> Self {
        Self { runtime: self.runtime.active_capacity(grains), ..self }
    }

    /// Deactivates a grain after one to two such periods without a message.
    pub fn idle(self, idle: Duration) -> Self {
        Self { runtime: self.runtime.idle(idle), ..self }
    }

    /// Deletes a grain that has not changed for so long, or up to an eighth longer. A stored type counts from the
    /// checkpoint that has the change.
    pub fn expire(mut self, unchanged: Duration) -> Self {
        self.schema.expiry = Some(unchanged);
        Self { runtime: self.runtime.tracking_changes(), ..self }
    }

    /// The name that the grains are stored under: the type's, unless you rename the type or two
    /// share a name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.schema.name = name.into();
        self
    }

    /// The state's version, 1 by default. Raise it when a field is dropped or gets another type. New and
    /// reordered fields need none.
    pub fn version(mut self, version: u32) -> Self {
        self.schema.stamp.version = version;
        self
    }

    /// Makes states, at start, from those stored under an earlier `version`, whose type was `Old`.
    /// Call it once for each version that a store may hold.
    pub fn migrate<Old: DeviceData>(
        mut self,
        version: u32,
        migrate: impl Fn(Old) -> G + Send + Sync + 'static,
    ) -> Self {
        let convert =
            Arc::new(move |old: &[u8], new: &mut [u8]| migrate(Old::load(old)).store(new));
        self.schema.migrations.push(Migration { version, from: TypeInfo::of::<Old>(), convert });
        self
    }

    /// Makes keys from stored ones, whose type was `Old`. The first start converts those of the
    /// states and reminders, and later ones have nothing to do. Different keys must stay different.
    pub fn rekeyed<Old: DeviceData>(
        mut self,
        convert: impl Fn(Old) -> G::Key + Send + Sync + 'static,
    ) -> Self {
        self.rekeys.push(Rekey::of_resident(self.schema.grain, convert));
        self
    }

    pub(crate) fn declare_in(&self, program: &mut Program) {
        let stored = (self.durability != Durability::Volatile).then_some(&self.schema);
        program.redeclare(Declared::of_resident(self.schema.grain, &self.schema.name, stored));
        program.rekeys.extend_from_slice(&self.rekeys);
    }
}

impl<G> fmt::Debug for ResidentOptions<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ResidentOptions");
        fields.field("name", &self.schema.name).field("version", &self.schema.stamp.version);
        fields.field("runtime", &self.runtime).finish_non_exhaustive()
    }
}

impl<G> Clone for ResidentOptions<G> {
    fn clone(&self) -> Self {
        // The copy may be for a silo with another store.
        let schema = Schema { revisions: Revisions::default(), ..self.schema.clone() };
        Self { schema, rekeys: self.rekeys.clone(), ..*self }
    }
}
