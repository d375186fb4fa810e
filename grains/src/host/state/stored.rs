//! The stored states of a durable host grain type, from outside its grains.

use std::any::{Any, type_name};
use std::fmt;
use std::future::ready;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use warpgrain_bridge::{CallError, Outcome};

use super::expiry;
use crate::durable::host_state::{Durable, check_key};
use crate::host::{HostGrain, HostMethod, Hosts, known_keys};
use crate::key::{IntoKey, Key};
use crate::limits::{CHANGES_AT_ONCE, LARGEST_SNAPSHOT, SCAN_PAGE};
use crate::silo::Silo;
use crate::store::{Record, StoreError, Timed};
use crate::value::StateError;

/// The stored states of the durable host grain type `G`, from [`Silo::stored`].
///
/// This is what [`Silo::peek`], [`Silo::scan`], [`Silo::load`] and [`Silo::clear`] use for a host type. Here the caller
/// names the state's type `S`, so it also serves a `durable = field`.
///
/// ```
/// use futures::TryStreamExt;
/// use warpgrain::{grain, testing::TestSilo};
///
/// #[derive(Default)]
/// struct Account {
///     balance: u64,
/// }
///
/// #[grain(key = String, durable = balance)]
/// impl Account {}
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let silo = TestSilo::start(|silo| silo.grain::<Account>()).await?;
/// let accounts = silo.stored::<Account>();
/// accounts.load([("ada", 5u64), ("bob", 7)]).await?;
/// assert_eq!(accounts.peek("bob").await?, Some(7u64));
/// let all: Vec<(String, u64)> = accounts.scan_in_pages().try_collect().await?;
/// assert_eq!(all, [("ada".into(), 5), ("bob".into(), 7)]);
/// # Ok(())
/// # }
/// ```
pub struct Stored<G> {
    silo: Silo,
    grain: PhantomData<fn() -> G>,
}

impl Silo {
    /// The stored states of a durable host grain type, to read, load or clear.
    pub fn stored<G: HostGrain>(&self) -> Stored<G> {
        Stored { silo: self.same_sender(), grain: PhantomData }
    }
}

impl<G: HostGrain> Stored<G> {
    /// The state that a grain last saved, if it has one.
    pub async fn peek<S: Any>(&self, key: impl IntoKey<G::Key>) -> Result<Option<S>, StateError> {
        let (durable, store) = self.parts()?;
        let (name, key) = (durable.name, key.into_key().encode());
        let read = async move { store.read(name, &key).await };
        let site = &self.silo.hosts().site;
        let record = site.clock.run(read).await?;
        let alive = record.filter(|record| is_alive(durable.expire, record, site.time.now()));
        alive.map(|record| open(&durable, &record)).transpose()
    }

    /// Every key and state as the store had them at one moment, in the order of the keys' bytes. A
    /// state that cannot be read is an error among the others.
    ///
    /// The moment is that of the first poll, and the stream holds a copy of all the records. A type
    /// with more than 4,194,304 is refused; [`scan_in_pages`](Self::scan_in_pages) reads any number.
    pub fn scan<S: Any>(
        &self,
    ) -> impl Stream<Item = Result<(G::Key, S), StateError>> + Unpin + use<G, S> {
        let stored = self.silo.stored::<G>();
        self.entries(Box::pin(stream::once(async move { stored.snapshot().await }).try_flatten()))
    }

    pub(crate) async fn snapshot(&self) -> Result<Records, StateError> {
        let (durable, store) = self.parts()?;
        let name = durable.name;
        let all = async move { store.scan(name, &[], LARGEST_SNAPSHOT + 1).await };
        match self.silo.hosts().site.clock.run(all).await? {
            all if all.len() > LARGEST_SNAPSHOT => Err(StateError::TooMany(LARGEST_SNAPSHOT)),
            all => Ok(stream::iter(all).map(Ok).boxed()),
        }
    }

    /// As [`scan`](Self::scan), with only a few records in memory at a time. It is no snapshot: a
    /// state is as its grain had saved it at some moment of the scan.
    pub fn scan_in_pages<S: Any>(
        &self,
    ) -> impl Stream<Item = Result<(G::Key, S), StateError>> + Unpin + use<G, S> {
        self.entries(self.records())
    }

    pub(crate) fn entries<S: Any>(
        &self,
        records: Records,
    ) -> impl Stream<Item = Result<(G::Key, S), StateError>> + Send + Unpin + use<G, S> {
        let (hosts, mut began) = (self.silo.hosts(), None);
        let (durable, time) = (hosts.durable::<G>(), hosts.site.time.clone());
        let expire = durable.as_ref().and_then(|durable| durable.expire);
        let alive = records.try_filter(move |record| {
            ready(is_alive(expire, record, *began.get_or_insert_with(|| time.now())))
        });
        alive.map(move |record| {
            let (record, durable) = (record?, durable.as_deref());
            let key = G::Key::decode(&record.key).ok_or(StateError::Key(type_name::<G::Key>()))?;
            Ok((key, open(durable.ok_or(StateError::NotDurable(G::NAME))?, &record)?))
        })
    }

    /// Stores each state under its key, in order with this sender's other messages to that grain,
    /// which leaves memory if it is there. After an error, some of the states may be stored.
    pub async fn load<S: Any>(
        &self,
        states: impl IntoIterator<Item = (impl IntoKey<G::Key>, S)>,
    ) -> Result<(), CallError> {
        let (hosts, (durable, _)) = (self.silo.hosts(), self.parts().map_err(refusal::<G>)?);
        let calls = stream::iter(states).map(|(key, state)| {
            let record = durable.state.record_of(&state, type_name::<S>(), hosts.site.time.now());
            let key = key.into_key();
            check_key(&key.encode()).map_err(|error| refusal::<G>(error.into()))?;
            let load =
                |record| hosts.call(HostMethod::<G, _, _>::LOAD, &key, record, self.silo.terms());
            record.map(load).map_err(refusal::<G>)
        });
        calls.try_buffer_unordered(CHANGES_AT_ONCE).try_collect().await
    }

    /// [Deletes](Silo::delete) every grain that has a stored state, a reminder or a subscription, or is
    /// in memory.
    pub async fn clear(&self) -> Result<(), CallError> {
        self.clear_and_count().await.map(drop)
    }

    pub(crate) async fn clear_and_count(&self) -> Result<usize, CallError> {
        let (durable, _) = self.parts().map_err(refusal::<G>)?;
        let (now, mut count) = (self.silo.hosts().site.time.now(), 0);
        self.silo.reminders().forget_all::<G>(&self.silo).await?;
        let stored = self.records().map_err(refusal::<G>).try_filter_map(|record| {
            count += usize::from(is_alive(durable.expire, &record, now));
            ready(Ok(G::Key::decode(&record.key)))
        });
        self.delete(stored).await?;
        #[cfg(feature = "cluster")]
        if let Some(via) = self.silo.via() {
            return via.clear_hosts::<G>(self.silo.terms()).await.map(|()| count);
        }
        let silo = self.silo.clone();
        let rest =
            self.silo.hosts().site.clock.run(async move { known_keys::<G>(silo.hosts()).await });
        let rest = rest.await.map_err(|error| refusal::<G>(error.into()))?;
        let rest = Vec::from_iter(rest.iter().filter_map(|key| G::Key::decode(key)));
        self.delete(stream::iter(rest).map(Ok)).await.map(|()| count)
    }

    async fn delete(
        &self,
        keys: impl Stream<Item = Result<G::Key, CallError>>,
    ) -> Result<(), CallError> {
        let deletions = keys.map_ok(|key| self.silo.delete::<G>(key));
        deletions.try_buffer_unordered(CHANGES_AT_ONCE).try_collect().await
    }

    fn parts(&self) -> Result<(Arc<Durable<G>>, Timed), StateError> {
        let hosts = self.silo.hosts();
        let durable = hosts.durable::<G>().ok_or(StateError::NotDurable(G::NAME))?;
        let stopped = || StoreError::Unavailable("the silo has shut down".into());
        Ok((durable, hosts.store().ok_or_else(stopped)?))
    }

    fn records(&self) -> Records {
        let start = (self.silo.stored::<G>(), Vec::new());
        let pages = stream::try_unfold(start, |(stored, mut from)| async move {
            let (durable, store) = stored.parts()?;
            let name = durable.name;
            let next =
                async move { store.page(name, &mut from, SCAN_PAGE).await.map(|it| (it, from)) };
            let (page, from) = stored.silo.hosts().site.clock.run(next).await?;
            Ok::<_, StateError>(page.map(|page| (stream::iter(page).map(Ok), (stored, from))))
        });
        Box::pin(pages.try_flatten())
    }
}

type Records = BoxStream<'static, Result<Record, StateError>>;

fn open<G, S: Any>(durable: &Durable<G>, record: &Record) -> Result<S, StateError> {
    let mut state = None::<S>;
    durable.state.read_into(&record.value, &mut state, type_name::<S>())?;
    Ok(state.expect("`read_into` fills the slot"))
}

fn is_alive(expire: Option<Duration>, record: &Record, now: SystemTime) -> bool {
    expiry::date_of(&record.value, expire).is_none_or(|end| now < end)
}

/// The keys of some grains that have a stored state, from the bytes `from` on, which then move past
/// them. None at the end, and for a type that is not durable.
pub(crate) async fn stored_keys<G: HostGrain>(
    hosts: &Hosts,
    from: &mut Vec<u8>,
) -> Result<Option<Vec<G::Key>>, StoreError> {
    let Some((durable, store)) = hosts.durable::<G>().zip(hosts.store()) else { return Ok(None) };
    let Some(page) = store.page(durable.name, from, SCAN_PAGE).await? else { return Ok(None) };
    let alive =
        page.iter().filter(|record| is_alive(durable.expire, record, hosts.site.time.now()));
    Ok(Some(alive.filter_map(|record| G::Key::decode(&record.key)).collect()))
}

pub(crate) fn refusal<G: HostGrain>(error: StateError) -> CallError {
    CallError::new(error.into_kind(), Outcome::DidNotRun, G::NAME)
}

impl<G: HostGrain> fmt::Debug for Stored<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored<{}>", G::NAME)
    }
}
