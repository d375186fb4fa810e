//! A silo that a test can restart, crash and move through time.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use futures::future::BoxFuture;
use warpgrain_bridge::Device;

use super::{FlakyStore, VirtualClock};
use crate::error::StartError;
use crate::silo::{Silo, SiloBuilder};

type Setup = Box<dyn Fn(SiloBuilder) -> SiloBuilder + Send + Sync>;

/// A [`Silo`] on the CPU device, with a [`VirtualClock`] and a [`FlakyStore`] that outlive it.
///
/// References and subscriptions belong to one run: make them again after a restart.
pub struct TestSilo {
    silo: Silo,
    setup: Setup,
    clock: VirtualClock,
    store: FlakyStore,
    /// The store as this run of the silo reaches it.
    connection: FlakyStore,
}

impl TestSilo {
    /// Starts a silo, to whose builder `setup` adds the grain types, again at each restart.
    pub async fn start(
        setup: impl Fn(SiloBuilder) -> SiloBuilder + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let (setup, clock, store) =
            (Box::new(setup) as Setup, VirtualClock::new(), FlakyStore::new());
        let (silo, connection) = run(&setup, &clock, &store).await?;
        Ok(Self { silo, setup, clock, store, connection })
    }

    /// Its clock.
    pub fn clock(&self) -> &VirtualClock {
        &self.clock
    }

    /// Its store.
    pub fn store(&self) -> &FlakyStore {
        &self.store
    }

    /// See [`VirtualClock::advance`].
    pub fn advance(&self, by: Duration) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.clock.advance(by).await;
        })
    }

    /// Shuts the silo down and starts another. To see how the shutdown went, call it first.
    pub async fn restart(&mut self) -> Result<(), StartError> {
        _ = self.silo.shutdown().await;
        (self.silo, self.connection) = run(&self.setup, &self.clock, &self.store).await?;
        Ok(())
    }

    /// Stops the silo as a kill would, and starts another: turns are cut off, no hook runs, and
    /// nothing more is stored.
    pub fn crash(&mut self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async move {
            self.connection.cut_off().await;
            self.silo.hosts().halt().await;
            _ = self.silo.with_timeout(Duration::ZERO).shutdown().await;
            self.restart().await
        })
    }
}

async fn run(
    setup: &Setup,
    clock: &VirtualClock,
    store: &FlakyStore,
) -> Result<(Silo, FlakyStore), StartError> {
    let connection = store.connect();
    let builder = Silo::builder().device(Device::Cpu).threads(2);
    let silo = setup(builder.clock(clock.clone()).store(connection.clone())).start().await?;
    Ok((silo, connection))
}

impl Deref for TestSilo {
    type Target = Silo;

    fn deref(&self) -> &Silo {
        &self.silo
    }
}

impl fmt::Debug for TestSilo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TestSilo");
        fields.field("silo", &self.silo).field("clock", &self.clock).finish_non_exhaustive()
    }
}
