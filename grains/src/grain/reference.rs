//! Typed references to grains.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::{Address, Grain, Once, OneWay};
use crate::silo::Silo;

/// A reference to one grain, host or resident, from [`Silo::grain`].
///
/// It has the grain's methods. Each sends its message at once, and returns a future of the reply
/// or of a [`CallError`](crate::CallError). The reference is always valid, whether or not the
/// grain is in memory. It and its clones are the same sender as the handle that made it, so
/// their messages run in the order in which they were sent.
///
/// ```
/// # use warpgrain::{Silo, grain};
/// # #[derive(Default)]
/// # struct Counter(u64);
/// # #[grain]
/// # impl Counter {
/// #     fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 }
/// # }
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let silo = Silo::builder().grain::<Counter>().start().await?;
/// let counter = silo.grain::<Counter>(7);
/// counter.one_way().add(1).await?;
/// let (second, third) = (counter.add(10), counter.add(100));
/// assert_eq!((third.await?, second.await?), (111, 11));
/// # Ok(())
/// # }
/// ```
pub struct GrainRef<G: Grain>(G::Methods<Address<G>>);

impl<G: Grain> GrainRef<G> {
    #[inline]
    pub(crate) fn new(silo: Silo, key: G::Key) -> Self {
        Self(G::methods(Address { silo, key }))
    }

    /// The grain's key.
    pub fn key(&self) -> &G::Key {
        &G::caller(&self.0).key
    }

    /// The same reference, whose calls fail if they have no reply after `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let Address { silo, key } = G::caller(&self.0);
        Self::new(silo.with_timeout(timeout), key.clone())
    }

    /// The same reference, whose messages carry a value. See [`Silo::with_request`].
    #[must_use]
    pub fn with_request(&self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let Address { silo, key } = G::caller(&self.0);
        Self::new(silo.with_request(name, value), key.clone())
    }

    /// The methods of a stored grain as calls with an id, which makes it safe to repeat one that
    /// [may have run](crate::Outcome::MayHaveRun).
    ///
    /// The id is stored with the turn. For [a day](crate::SiloBuilder::remember_calls), the same call with it gets the
    /// first reply and takes no turn, and any other fails as [`IdTaken`](crate::CallErrorKind::IdTaken).
    ///
    /// ```
    /// # use warpgrain::{grain, testing::TestSilo};
    /// # #[derive(Default)]
    /// # struct Wallet(u64);
    /// # #[grain(durable = 0)]
    /// # impl Wallet {
    /// #     fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 }
    /// # }
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let mut silo = TestSilo::start(|silo| silo.grain::<Wallet>()).await?;
    /// assert_eq!(silo.grain::<Wallet>(7).with_call_id("order 12").add(5).await?, 5);
    /// silo.crash().await?;
    /// assert_eq!(silo.grain::<Wallet>(7).with_call_id("order 12").add(5).await?, 5);
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_call_id(&self, id: impl Into<String>) -> G::Methods<Once<G>> {
        G::methods(Once(G::caller(&self.0).clone(), id.into()))
    }

    /// The grain's methods as one-way messages, whose futures end as soon as the message has room
    /// in the grain's queue. Nobody gets the reply, and [`Silo::settle`] reports a failure.
    pub fn one_way(&self) -> G::Methods<OneWay<G>> {
        G::methods(OneWay(G::caller(&self.0).clone()))
    }
}

impl<G: Grain> Deref for GrainRef<G> {
    type Target = G::Methods<Address<G>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<G: Grain> Clone for GrainRef<G> {
    fn clone(&self) -> Self {
        Self(G::methods(G::caller(&self.0).clone()))
    }
}

impl<G: Grain> fmt::Debug for GrainRef<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", G::NAME, self.key())
    }
}
