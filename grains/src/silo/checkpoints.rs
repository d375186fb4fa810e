//! When a silo stores its resident grains, and what it does when their device fails.

use std::time::Duration;

use futures::future::BoxFuture;

use super::{Silo, SiloBuilder};
use crate::durable::resident_state::Health;
use crate::error::CheckpointError;
use crate::limits::{LONGEST_WAIT, SHORTEST_PERIOD};
use crate::store::{self, StoreError};

impl SiloBuilder {
    /// How often checkpointed resident grains are stored while they change: each second. They
    /// are also stored at shutdown.
    pub fn checkpoint_every(mut self, period: Duration) -> Self {
        self.policy.period = Some(period.clamp(SHORTEST_PERIOD, LONGEST_WAIT));
        self
    }

    /// Stores checkpointed resident grains only in [`Silo::checkpoint`], and not even at shutdown,
    /// so that the stored state is always that of the stored tag.
    pub fn tagged_checkpoints(mut self) -> Self {
        self.policy.period = None;
        self
    }

    /// After the GPU fails, lets the resident grains go on from the store on the CPU device, as
    /// after a restart: volatile ones start anew. References, subscriptions and tables stay.
    /// Kernels and buffers of [`Silo::bridge`] are lost.
    pub fn fall_back_to_cpu(self) -> Self {
        self.set_fall_back(true)
    }

    pub(crate) fn set_fall_back(mut self, on: bool) -> Self {
        self.policy.fall_back = on;
        self.residents(|runtime| runtime.fall_back_to_cpu(on))
    }

    pub(crate) fn has_tagged_checkpoints(&self) -> bool {
        self.policy.period.is_none()
    }

    /// Starts the resident grains paused. Their stored messages, and all reminders, wait for
    /// [`Silo::resume`].
    pub fn paused(mut self) -> Self {
        self.policy.paused = true;
        self.residents(|runtime| runtime.paused())
    }
}

impl Silo {
    /// Takes a checkpoint now, with every call that has been answered, and waits until it is stored.
    /// In a cluster, every node takes one.
    pub fn save(&self) -> BoxFuture<'_, Result<(), CheckpointError>> {
        Box::pin(async move {
            #[cfg(feature = "cluster")]
            if self.node().is_some_and(|node| !node.is_node()) {
                return self.store_all_elsewhere().await;
            }
            futures::try_join!(self.checkpoints().save(None), self.store_all_elsewhere()).map(drop)
        })
    }

    /// Copies the store as of one moment, while the silo runs. The copy has every call that has been
    /// answered; with [tags](SiloBuilder::tagged_checkpoints), the last checkpoint. A new silo starts from
    /// it as after a crash, once its store's `restore` has made a store of it.
    ///
    /// A name has up to 64 ASCII letters, digits, `-` and `_`.
    ///
    /// ```
    /// use warpgrain::{Silo, grain, store::DiskStore};
    ///
    /// #[derive(Default)]
    /// struct Counter(u64);
    ///
    /// #[grain(durable = 0)]
    /// impl Counter {
    ///     fn add(&mut self) -> u64 {
    ///         self.0 += 1;
    ///         self.0
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let directory = tempfile::tempdir()?;
    /// # let (live, trial) = (directory.path().join("live"), directory.path().join("trial"));
    /// let silo = Silo::builder().grain::<Counter>().store(DiskStore::open(&live)?).start().await?;
    /// silo.grain::<Counter>(7).add().await?;
    /// silo.savepoint("monday").await?;
    /// silo.grain::<Counter>(7).add().await?;
    ///
    /// let store = DiskStore::restore(live.join("savepoints/monday.redb"), trial)?;
    /// let copy = Silo::builder().grain::<Counter>().store(store).start().await?;
    /// assert_eq!(copy.grain::<Counter>(7).add().await?, 2);
    /// # Ok(())
    /// # }
    /// ```
    pub fn savepoint<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), CheckpointError>> {
        Box::pin(async move {
            store::check_savepoint_name(name)?;
            let no_store =
                || StoreError::Misconfigured("the silo has no store, or has shut down".into());
            let (store, name) = (self.hosts().store().ok_or_else(no_store)?, name.to_owned());
            futures::try_join!(self.store_all_here(), self.store_all_elsewhere())?;
            Ok(self.hosts().site.clock.run(async move { store.savepoint(&name).await }).await?)
        })
    }

    /// Stores this silo's tables and subscriptions, and takes a checkpoint unless that needs a tag.
    pub(crate) async fn store_all_here(&self) -> Result<(), CheckpointError> {
        let outbox = self.outbox().clone();
        self.hosts().site.clock.run(async move { outbox.store_memory().await }).await?;
        match self.checkpoints().save(None).await {
            Err(CheckpointError::NothingStored | CheckpointError::Tagged) => Ok(()),
            saved => saved,
        }
    }

    /// Has the other nodes do the same.
    async fn store_all_elsewhere(&self) -> Result<(), CheckpointError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            services.settler.save_peers(self.timeout()).await?;
        }
        Ok(())
    }

    /// Stores the checkpointed resident grains together with `tag`, of up to 1 MiB, such as the
    /// offset that a stream has been read to. It needs
    /// [`tagged_checkpoints`](SiloBuilder::tagged_checkpoints).
    ///
    /// First await the calls that the tag stands for, and send none that it does not stand for
    /// until this returns. After an error, a restart finds this tag or an earlier one, with its state.
    ///
    /// ```
    /// use warpgrain::{DeviceData, ResidentOptions, Silo, resident, store::MemoryStore};
    ///
    /// #[derive(DeviceData, Default)]
    /// struct Sum(u64);
    ///
    /// #[resident]
    /// impl Sum {
    ///     fn add(&mut self, amount: u64) -> u64 {
    ///         self.0 += amount;
    ///         self.0
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (store, stream) = (MemoryStore::new(), [1, 20, 300]);
    /// for _run in 0..2 {
    ///     let silo = Silo::builder().store(store.clone()).tagged_checkpoints();
    ///     let silo = silo.resident_with::<Sum>(ResidentOptions::checkpointed()).start().await?;
    ///     let start = silo.tag().map_or(0, |tag| tag[0]);
    ///     for offset in start..3 {
    ///         silo.grain::<Sum>(0).add(stream[usize::from(offset)]).await?;
    ///         if offset == 1 {
    ///             silo.checkpoint([offset + 1]).await?;
    ///         }
    ///     }
    ///     assert_eq!(silo.grain::<Sum>(0).add(0).await?, 321);
    ///     silo.shutdown().await?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn checkpoint(&self, tag: impl AsRef<[u8]>) -> Result<(), CheckpointError> {
        self.checkpoints().save(Some(tag.as_ref().to_vec())).await
    }

    /// The tag of the last checkpoint that is known to be stored, if it had one. At start it is the
    /// tag of the state that the grains have.
    pub fn tag(&self) -> Option<Vec<u8>> {
        self.checkpoints().tag()
    }

    /// Whether the grains run, and the resident ones are stored.
    pub fn health(&self) -> Health {
        match (self.checkpoints().health(), self.hosts().arbiters.blocked_for()) {
            (failed @ Health::Failed(_), _) => failed,
            (_, Some(time)) => Health::Blocked(time),
            (health, None) => health,
        }
    }
}
