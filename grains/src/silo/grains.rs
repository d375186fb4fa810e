//! Reaching grains through a silo.

use std::str::FromStr;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Step, StepNumber, TableError};
use warpgrain_bridge::{CallError, DeviceData, Method, Resident, Table};

use super::Silo;
#[cfg(feature = "cluster")]
use crate::envelope::bytes_of;
use crate::grain::{Grain, GrainMethod, GrainRef};
use crate::key::IntoKey;

impl Silo {
    /// A reference to the grain of type `G` that has `key`, host or resident. This sends nothing:
    /// the grain is activated by its first message.
    #[inline]
    pub fn grain<G: Grain>(&self, key: impl IntoKey<G::Key>) -> GrainRef<G> {
        GrainRef::new(self.same_sender(), key.into_key())
    }

    /// As [`grain`](Self::grain), for a key that comes as text and may not fit: an integer, a
    /// `Uuid` or a [`FixedString`](crate::FixedString).
    pub fn try_grain<G: Grain>(
        &self,
        key: impl AsRef<str>,
    ) -> Result<GrainRef<G>, <G::Key as FromStr>::Err>
    where
        G::Key: FromStr,
    {
        key.as_ref().parse::<G::Key>().map(|key| self.grain(key))
    }

    /// Calls one method with each key and argument, in order, and gives an outcome for each. For
    /// resident grains this is by far the fastest way in.
    ///
    /// ```
    /// use warpgrain::{DeviceData, Silo, resident};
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
    /// let silo = Silo::builder().resident::<Counter>().start().await?;
    /// let replies = silo.call_many(Counter::ADD, &[(7, 1), (8, 20), (7, 300)]).await;
    /// assert_eq!(replies.into_result()?, [1, 20, 301]);
    /// # Ok(silo.shutdown().await?)
    /// # }
    /// ```
    #[inline]
    pub fn call_many<T: GrainMethod>(
        &self,
        method: T,
        messages: &[(T::Key, T::Argument)],
    ) -> T::CallMany {
        method.call_many(self, messages)
    }

    /// Drops a grain from memory, and removes its stored state and reminders. Its next message finds
    /// a new grain. This does not activate the grain, so it also works on a state that no longer
    /// loads.
    ///
    /// A host grain is deleted in order with this sender's other messages to it, and a resident one
    /// after every call that has been answered.
    pub fn delete<G: Grain>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> BoxFuture<'static, Result<(), CallError>> {
        G::delete_in(self, vec![key.into_key()])
    }

    /// Deletes many grains of a type. Resident turns stop once for all of them, and their room is used
    /// again. After an error, some may be deleted and others not.
    pub fn delete_many<G: Grain>(
        &self,
        keys: impl IntoIterator<Item = impl IntoKey<G::Key>>,
    ) -> BoxFuture<'static, Result<(), CallError>> {
        G::delete_in(self, keys.into_iter().map(IntoKey::into_key).collect())
    }

    /// Runs a method, which may take the step's number, on every resident grain of its type that
    /// has been activated and does not rest. What those turns send runs after all of them, and before this returns.
    ///
    /// A grain gets those messages in the order of their senders' keys, so the same program gives
    /// the same bits in every run. The deadline is the builder's [`timeout`](crate::SiloBuilder::timeout).
    pub async fn step<G: Resident, N: StepNumber, R: DeviceData>(
        &self,
        method: Method<G, N, R>,
    ) -> Result<Step<G::Key, R>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            return services.steps.run_steps(method, vec![0; N::SIZE], None).await;
        }
        self.runtime().step(method).await
    }

    /// As [`step`](Self::step), for a method that takes an argument after the step's number.
    pub async fn step_with<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, (u64, A), R>,
        argument: A,
    ) -> Result<Step<G::Key, R>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            return services.steps.run_steps(method, bytes_of(&(0_u64, argument)), None).await;
        }
        self.runtime().step_with(method, argument).await
    }

    /// Runs `most` [steps](Self::step), or fewer if all grains rest or a turn fails, and gives the last. The device
    /// goes from one to the next by itself. Each has its own deadline, and none begins long after this is dropped.
    pub async fn steps<G: Resident, N: StepNumber, R: DeviceData>(
        &self,
        method: Method<G, N, R>,
        most: u64,
    ) -> Result<Step<G::Key, R>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            return services.steps.run_steps(method, vec![0; N::SIZE], Some(most)).await;
        }
        self.runtime().steps(method, most).await
    }

    /// As [`steps`](Self::steps), for a method that takes an argument after the step's number.
    pub async fn steps_with<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, (u64, A), R>,
        argument: A,
        most: u64,
    ) -> Result<Step<G::Key, R>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            return services
                .steps
                .run_steps(method, bytes_of(&(0_u64, argument)), Some(most))
                .await;
        }
        self.runtime().steps_with(method, argument, most).await
    }

    /// Replaces a table that resident turns read, and gives the number of the new version, counted
    /// from 1. Each turn sees one whole version: after this returns, this one or a later one.
    pub async fn set_table<T: DeviceData>(
        &self,
        table: Table<T>,
        rows: Vec<T>,
    ) -> Result<u64, TableError> {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services() {
            return services.tables.set_table(table, rows).await;
        }
        let outbox = self.outbox();
        let remembered =
            outbox.has_store().then(|| crate::durable::outbox::TableRows::new(&table, &rows));
        let version = self.runtime().set_table(table, rows).await?;
        remembered.into_iter().for_each(|rows| outbox.remember_table(rows));
        Ok(version)
    }
}
