//! Running transactions through a silo.

use std::time::Duration;

use super::{Silo, SiloBuilder};
use crate::transactions::{BulkTransaction, GrainTransaction, IntoKeys};

impl SiloBuilder {
    /// Adds a [`#[transaction]`](macro@crate::transaction). Its grain types must be added too.
    pub fn transaction(self, transaction: impl GrainTransaction) -> Self {
        transaction.register(self)
    }

    /// How long the store remembers a call with an id, and its reply: 24 hours.
    pub fn remember_calls(self, lifetime: Duration) -> Self {
        Self { id_lifetime: Some(lifetime), ..self }
    }
}

impl Silo {
    /// Runs a transaction: one turn of each of the grains with these keys, which is kept whole or not at all. It is
    /// in order with this sender's other messages to them, and tries again by itself after a conflict.
    ///
    /// ```
    /// use warpgrain::{DeviceData, Silo, resident, transaction};
    ///
    /// #[derive(DeviceData, Default)]
    /// struct Account(u64);
    ///
    /// #[resident]
    /// impl Account {
    ///     fn deposit(&mut self, amount: u64) {
    ///         self.0 += amount;
    ///     }
    /// }
    ///
    /// #[transaction]
    /// fn transfer(from: &mut Account, to: &mut Account, amount: u64) -> Result<u64, ()> {
    ///     to.0 += amount;
    ///     from.0 = from.0.checked_sub(amount).ok_or(())?;
    ///     Ok(to.0)
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let silo = Silo::builder().resident::<Account>().transaction(TRANSFER).start().await?;
    /// silo.grain::<Account>(1).deposit(50).await?;
    /// assert_eq!(silo.transact(TRANSFER, (1, 2), 60).await?, Err(()));
    ///
    /// let replies = silo.transact_many(TRANSFER, &[((1, 2), 30), ((2, 3), 10)]).await;
    /// assert_eq!(replies.into_result()?, [Ok(30), Ok(10)]);
    /// # Ok(silo.shutdown().await?)
    /// # }
    /// ```
    #[inline]
    pub fn transact<T: GrainTransaction>(
        &self,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Call {
        transaction.call(self, None, (keys.into_keys(), argument))
    }

    /// Runs a transaction with each tuple of keys and argument, as if one after the other, and gives an outcome for
    /// each. This is by far the fastest way.
    #[inline]
    pub fn transact_many<T: BulkTransaction>(
        &self,
        transaction: T,
        messages: &[(T::Keys, T::Argument)],
    ) -> T::CallMany {
        transaction.call_many(self, messages)
    }

    /// As [`transact`](Self::transact), with an id that makes it safe to repeat. See
    /// [`GrainRef::with_call_id`](crate::GrainRef::with_call_id).
    pub fn transact_once<T: GrainTransaction>(
        &self,
        id: &str,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Call {
        transaction.call(self, Some(id), (keys.into_keys(), argument))
    }

    /// Sends a transaction as a one-way message. Nobody gets its reply, and if it fails it is a dead letter.
    #[inline]
    pub fn start_transaction<T: GrainTransaction>(
        &self,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Start {
        transaction.start(self, (keys.into_keys(), argument))
    }
}
