//! Dead letters as users see them.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::Durability;

use super::Outbox;
use super::dead::{DEAD, Dead};
use crate::store::{Commit, Expect, StoreError};
use crate::time::from_nanos;

/// The one-way messages whose own turns failed, from [`Silo::dead_letters`](crate::Silo::dead_letters).
///
/// ```
/// use warpgrain::{grain, testing::TestSilo};
///
/// #[derive(Default)]
/// struct Door(bool);
///
/// #[grain]
/// impl Door {
///     fn unlock(&mut self) {
///         self.0 = true;
///     }
///
///     fn enter(&self, guest: String) {
///         assert!(self.0, "{guest} found it locked");
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let silo = TestSilo::start(|silo| silo.grain::<Door>()).await?;
/// silo.grain::<Door>(7).one_way().enter("Ada".into()).await?;
/// assert!(silo.settle().await.is_err());
///
/// let letters = silo.dead_letters().list(10).await?;
/// assert_eq!((&*letters[0].key, &*letters[0].method), ("7", "enter"));
/// silo.grain::<Door>(7).unlock().await?;
/// silo.dead_letters().resend(&letters[0]).await?;
/// silo.settle().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct DeadLetters(pub(crate) Arc<Outbox>);

/// A message that had no caller, and whose turn failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The name of its grain's type.
    pub grain: String,
    /// Its grain's key, as `Debug` shows it. Empty if it was for all grains, or the type is gone.
    pub key: String,
    /// The method that it was for.
    pub method: String,
    /// Why it failed.
    pub cause: String,
    /// When.
    pub date: SystemTime,
    /// How many messages it stands for: more than one only where many failed at once, as in a storm.
    /// `key` is then the first one's.
    pub count: usize,
    /// Whether it is in the store, and so outlives this process and is listed on every node.
    pub is_stored: bool,
    id: (u64, u64),
}

/// Why dead letters were not listed, sent again or discarded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeadLetterError {
    /// The store failed. After [`StoreError::Uncertain`], list the letters again.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It is no dead letter any more.
    #[error("the dead letter has been sent again or discarded already")]
    Gone,
    /// The method's argument has no bytes, so the turn that failed had the only copy.
    #[error(
        "the argument of {0} was not kept; derive serde's traits for it, and discard this letter"
    )]
    NoArgument(String),
    /// The program has no method that it fits.
    #[error(
        "this program lacks {0}, or has another key or argument for it; restore that, or discard the letter"
    )]
    NoMethod(String),
}

impl DeadLetters {
    /// How many messages are dead letters. In a cluster, it counts what other nodes have stored as of
    /// this node's start or its last [`list`](Self::list).
    pub fn count(&self) -> usize {
        self.0.dead_count()
    }

    /// The oldest dead letters, up to `most`. In a cluster these are the stored ones of all nodes, and
    /// the others of this node.
    pub fn list(&self, most: usize) -> BoxFuture<'_, Result<Vec<DeadLetter>, DeadLetterError>> {
        Box::pin(async move {
            let outbox = self.0.clone();
            let list = async move {
                if outbox.is_in_cluster() {
                    outbox.recount_dead().await?;
                }
                let mut all = Vec::new();
                let add = |dead: Dead, _| {
                    all.push(outbox.describe(&dead, true));
                    all.len() < most
                };
                outbox.scan_dead(add).await?;
                let dead = outbox.dead.lock();
                all.extend(
                    dead.unstored.values().take(most).map(|dead| outbox.describe(dead, false)),
                );
                all.sort_by_key(|letter| letter.id);
                all.truncate(most);
                Ok(all)
            };
            self.0.clock.run(list).await
        })
    }

    /// Sends a letter's message again, behind what its grain has waiting. If the turn fails again, there
    /// is a new dead letter.
    pub fn resend<'a>(
        &'a self,
        letter: &'a DeadLetter,
    ) -> BoxFuture<'a, Result<(), DeadLetterError>> {
        Box::pin(
            async move { self.0.clock.run(self.0.clone().end_dead(letter.clone(), true)).await },
        )
    }

    /// Gives a letter up for good.
    pub fn discard<'a>(
        &'a self,
        letter: &'a DeadLetter,
    ) -> BoxFuture<'a, Result<(), DeadLetterError>> {
        Box::pin(
            async move { self.0.clock.run(self.0.clone().end_dead(letter.clone(), false)).await },
        )
    }
}

impl fmt::Debug for DeadLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetters").field("count", &self.count()).finish()
    }
}

impl Outbox {
    fn describe(&self, dead: &Dead, is_stored: bool) -> DeadLetter {
        let (envelope, address) = (&dead.envelope, &dead.envelope.address);
        let method = self.receivers.at(address).filter(|_| !envelope.to_all);
        DeadLetter {
            grain: address.grain.clone(),
            key: method
                .map(|it| it.show_key(&envelope.bytes[..envelope.key_size]))
                .unwrap_or_default(),
            method: address.method.clone(),
            cause: dead.cause.clone(),
            date: from_nanos(dead.date),
            count: envelope.count,
            is_stored,
            id: dead.id,
        }
    }

    async fn end_dead(
        self: Arc<Self>,
        letter: DeadLetter,
        resends: bool,
    ) -> Result<(), DeadLetterError> {
        let pack = |dead: &Dead| {
            let mut packing = self.packing(self.runtime.cause(), false);
            let name = || dead.envelope.address.to_string();
            if resends && !dead.is_whole {
                return Err(DeadLetterError::NoArgument(name()));
            } else if resends {
                let to = self.receivers.of(&dead.envelope).map(|method| method.durability);
                let to = to.or(self
                    .transactions
                    .has(&dead.envelope.address)
                    .then_some(Durability::Durable));
                packing.add(&dead.envelope, to.ok_or_else(|| DeadLetterError::NoMethod(name()))?);
            }
            Ok(packing)
        };
        if !letter.is_stored {
            let packing =
                pack(self.dead.lock().unstored.get(&letter.id).ok_or(DeadLetterError::Gone)?)?;
            self.take_dead(letter.id).ok_or(DeadLetterError::Gone)?;
            self.send_unstored(packing);
            return Ok(());
        }
        let store = self.store()?;
        let record = store.read(DEAD, &Dead::key(letter.id)).await?.ok_or(DeadLetterError::Gone)?;
        let dead = Dead::decode(&record)?;
        let removal = Commit::new().remove(DEAD, &record.key, Expect::Etag(record.etag));
        let (commit, sending) = self.send(pack(&dead)?, removal);
        match store.commit(commit).await {
            Ok(etag) => sending.stored(Some(etag)).until_taken().await,
            Err(error @ StoreError::Uncertain(_)) => return Err(error.into()),
            Err(error) => {
                sending.not_stored();
                let is_gone = matches!(error, StoreError::Conflict { .. });
                return Err(if is_gone { DeadLetterError::Gone } else { error.into() });
            }
        }
        self.count_removed_dead(&dead);
        Ok(())
    }
}
