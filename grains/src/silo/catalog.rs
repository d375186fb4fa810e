//! What a builder is told of types that have changed, and the silo's catalog.

use std::sync::Arc;

use super::{Silo, SiloBuilder};
use crate::durable::catalog::{Catalog, Rekey, Role};
use crate::error::StartError;
use crate::host::HostGrain;
use crate::key::Key;

impl SiloBuilder {
    /// Says that the type which was stored as `old` is stored as `new` now. The first start moves its
    /// states and reminders, and later ones have nothing to do.
    ///
    /// ```
    /// use warpgrain::{Silo, grain, store::MemoryStore};
    ///
    /// #[derive(Default)]
    /// struct Wallet(u64);
    ///
    /// #[grain(durable = 0)]
    /// impl Wallet {}
    ///
    /// #[derive(Default)]
    /// struct Purse(u64);
    ///
    /// #[grain(durable = 0)]
    /// impl Purse {}
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let store = MemoryStore::new();
    /// let silo = Silo::builder().store(store.clone()).grain::<Wallet>().start().await?;
    /// silo.stored::<Wallet>().load([(7, 5u64)]).await?;
    /// silo.shutdown().await?;
    ///
    /// let silo = Silo::builder().store(store).grain::<Purse>().renamed("Wallet", "Purse");
    /// assert_eq!(silo.start().await?.stored::<Purse>().peek(7).await?, Some(5u64));
    /// # Ok(())
    /// # }
    /// ```
    pub fn renamed(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.types.renames.push((old.into(), new.into()));
        self
    }

    /// Says that the program no longer stores the type with this stored name. Its records stay in
    /// the store, which remembers this until a silo with that type starts.
    pub fn retired(mut self, name: impl Into<String>) -> Self {
        self.types.retired.push(name.into());
        self
    }

    /// Says that the host type `G` had keys of the type `Old`, and how to make its keys from those:
    /// `.rekeyed::<Wallet, u32>(|old| old.to_string())`. The first start converts the keys of its
    /// states and reminders, and later ones have nothing to do. Different keys must stay different.
    ///
    /// A resident type has [`ResidentOptions::rekeyed`](crate::ResidentOptions::rekeyed).
    pub fn rekeyed<G: HostGrain, Old: Key>(
        mut self,
        convert: impl Fn(Old) -> G::Key + Send + Sync + 'static,
    ) -> Self {
        self.types.rekeys.push(Rekey::of_host::<G, Old, G::Key>(convert));
        self
    }

    pub(super) fn take_catalog(&mut self) -> Result<Arc<Catalog>, StartError> {
        self.types.check()?;
        let role = Role::Alone;
        #[cfg(feature = "cluster")]
        let role = self.cluster.as_ref().map_or(role, |cluster| cluster.role_in_catalog());
        Ok(Arc::new(Catalog::new(std::mem::take(&mut self.types), role)))
    }
}

impl Silo {
    /// Compares the program with the store's catalog, as the node with this id if there is one.
    pub(super) async fn open_catalog(&self, node: Option<u64>) -> Result<(), StartError> {
        let (Some(store), catalog) = (self.hosts().store(), self.catalog().clone()) else {
            return Ok(());
        };
        self.hosts().site.clock.run(async move { catalog.open(&store, node).await }).await?;
        self.outbox().note_retired(self.catalog().retired());
        Ok(())
    }
}
