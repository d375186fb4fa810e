//! Sets a silo up.

use std::any::TypeId;
use std::fmt;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::{Bridge, Device};

use super::{Silo, StartError};
use crate::host::{AnyDirectory, Arbiters, Directory, HostGrain, Hosts};
use crate::limits::{LARGEST_COUNT, MOST_THREADS, Settings};
use crate::store::Store;

/// The grain types and settings of a silo, from [`Silo::builder`].
#[derive(Default)]
#[must_use = "a builder does nothing until `start` is awaited"]
pub struct SiloBuilder {
    settings: Settings,
    device: Device,
    bridge: Option<Bridge>,
    store: Option<Arc<dyn Store>>,
    directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
}

impl SiloBuilder {
    /// The device for resident grains and kernels: a GPU if there is one, and else the CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device, bridge: None, ..self }
    }

    /// Uses a device that is open already.
    pub fn bridge(self, bridge: Bridge) -> Self {
        Self { bridge: Some(bridge), ..self }
    }

    /// Where durable grains keep their state. The silo lets go of it at shutdown.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Adds a host grain type whose grains start as its default value.
    pub fn grain<G: HostGrain + Default>(self) -> Self {
        self.grain_with::<G>(|_| G::default())
    }

    /// Adds a host grain type whose grains are made from their key by `factory`, which can hand
    /// each one a database pool or an actix address. It runs on the grain's own thread; work that
    /// waits or can fail belongs in the type's `on_activate`.
    ///
    /// ```
    /// use warpgrain::{Silo, grain};
    ///
    /// struct Room {
    ///     title: String,
    /// }
    ///
    /// #[grain(key = u32)]
    /// impl Room {
    ///     fn title(&self) -> String {
    ///         self.title.clone()
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let hotel = String::from("Ritz");
    /// let silo = Silo::builder()
    ///     .grain_with::<Room>(move |number| Room { title: format!("{hotel} {number}") })
    ///     .start()
    ///     .await?;
    /// assert_eq!(silo.grain::<Room>(12).title().await?, "Ritz 12");
    /// # Ok(())
    /// # }
    /// ```
    pub fn grain_with<G: HostGrain>(
        mut self,
        factory: impl Fn(&G::Key) -> G + Send + Sync + 'static,
    ) -> Self {
        self.directories.push((TypeId::of::<G>(), Arc::new(Directory::new(factory))));
        self
    }

    /// How long a call may take, unless [`Silo::with_timeout`] says otherwise: 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How many actix arbiters run host grains: one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = threads;
        self
    }

    /// How many messages a host grain's mailbox holds before senders wait, unless
    /// `#[grain(mailbox = …)]` says otherwise: 1,024.
    pub fn mailbox(mut self, messages: usize) -> Self {
        self.settings.mailbox = messages;
        self
    }

    /// How many reentrant turns one host grain runs at once: 16,384.
    pub fn max_interleaved(mut self, turns: usize) -> Self {
        self.settings.interleaved = turns;
        self
    }

    /// How many host grains may be in memory: 4,000,000. A message to one more is refused.
    pub fn max_activations(mut self, grains: u32) -> Self {
        self.settings.activations = grains;
        self
    }

    /// How long a host grain's turn may go on with no caller waiting, before it is abandoned and
    /// the grain dropped as after a panic: 10 minutes from the turn's start.
    pub fn turn_limit(mut self, limit: Duration) -> Self {
        self.settings.turn_limit = limit;
        self
    }

    /// Starts the silo.
    pub async fn start(self) -> Result<Silo, StartError> {
        self.check()?;
        let arbiters = Arbiters::start(self.settings.threads).await.map_err(StartError::Threads)?;
        // Opening a GPU takes a good part of a second, which the caller's executor should not.
        let open = move || self.bridge.map_or_else(|| Bridge::new(self.device), Ok);
        let bridge = arbiters.clock.runtime().spawn_blocking(open).await;
        let bridge = bridge.unwrap_or_else(|error| resume_unwind(error.into_panic()))?;
        Ok(Silo::new(Hosts::new(arbiters, self.settings, self.directories, self.store), bridge))
    }

    fn check(&self) -> Result<(), StartError> {
        let within = |name: &str, value, most| match value {
            1.. if value <= most => Ok(()),
            _ => Err(StartError::Setting { name: name.to_owned(), value, allowed: 1..=most }),
        };
        within("`threads`", self.settings.threads, MOST_THREADS)?;
        within("`mailbox`", self.settings.mailbox, LARGEST_COUNT)?;
        within("`max_interleaved`", self.settings.interleaved, LARGEST_COUNT)?;
        within("`max_activations`", self.settings.activations as usize, LARGEST_COUNT)?;
        for (place, (id, directory)) in self.directories.iter().enumerate() {
            if self.directories[..place].iter().any(|(earlier, _)| earlier == id) {
                return Err(StartError::Duplicate(directory.name()));
            }
            if let Some(name) = directory.collection() {
                if self.store.is_none() {
                    return Err(StartError::NoStore(directory.name()));
                }
                if self.directories[..place]
                    .iter()
                    .any(|(_, other)| other.collection() == Some(name))
                {
                    return Err(StartError::StoredName(name));
                }
            }
            if let Some(mailbox) = directory.options().mailbox {
                within(&format!("the `mailbox` of {}", directory.name()), mailbox, LARGEST_COUNT)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SiloBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grains: Vec<_> = self.directories.iter().map(|(_, grain)| grain.name()).collect();
        f.debug_struct("SiloBuilder")
            .field("grains", &grains)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
