//! Getting grains' state in and out.
//!
//! None of this is a turn, or activates a grain. It comes after every call that has been answered, and for a
//! durable type it returns once the store has what it read or changed.

use futures::Stream;
use warpgrain_bridge::CallError;

use super::Silo;
use crate::grain::Stateful;
use crate::grain::state::Place;
use crate::key::IntoKey;

impl Silo {
    /// The state of a grain. It is none for a resident grain that has never had a message, and for a host grain that
    /// has never saved a change.
    pub async fn peek<G: Stateful>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> Result<Option<G>, CallError> {
        G::Place::peek(self, key.into_key()).await
    }

    /// Every key and state of a type, from one moment and in no particular order.
    ///
    /// A host type with more than 4,194,304 states is refused; [`Stored::scan_in_pages`](crate::Stored::scan_in_pages)
    /// reads any number.
    ///
    /// ```
    /// use futures::TryStreamExt;
    /// use warpgrain::{grain, testing::TestSilo};
    ///
    /// #[derive(Default, serde::Serialize, serde::Deserialize)]
    /// struct Account {
    ///     balance: u64,
    /// }
    ///
    /// #[grain(durable)]
    /// impl Account {}
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let silo = TestSilo::start(|silo| silo.grain::<Account>()).await?;
    /// silo.load([(1, Account { balance: 5 }), (2, Account { balance: 7 })]).await?;
    /// assert_eq!(silo.peek::<Account>(2).await?.map(|it| it.balance), Some(7));
    /// let (mut accounts, mut total) = (silo.scan::<Account>().await?, 0);
    /// while let Some((_, account)) = accounts.try_next().await? {
    ///     total += account.balance;
    /// }
    /// assert_eq!((total, silo.clear::<Account>().await?), (12, 2));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn scan<G: Stateful>(
        &self,
    ) -> Result<impl Stream<Item = Result<(G::Key, G), CallError>> + Send + Unpin + use<G>, CallError>
    {
        G::Place::scan(self).await
    }

    /// Sets the states of grains, whether they exist or not. Of two with one key, the later holds. After an error,
    /// some may be set and others not. A host grain that is in memory leaves it.
    pub async fn load<G: Stateful>(
        &self,
        states: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        G::Place::load(self, states).await
    }

    /// Deletes all grains of a type with their reminders and subscriptions, and gives how many had a state.
    pub async fn clear<G: Stateful>(&self) -> Result<usize, CallError> {
        G::Place::clear(self).await
    }
}
