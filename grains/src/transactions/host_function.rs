//! What `#[transaction(host)]` makes of a function, and what that function is given.

use std::any::{Any, TypeId, type_name};
use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::time::SystemTime;

use futures::FutureExt;
use warpgrain_bridge::{CallErrorKind, DeviceData, Resident, Topic};

use super::request::Key as Bytes;
use super::{GrainTransaction, IntoKeys};
use crate::envelope::bytes_of;
use crate::grain::{Grain, OneWay};
use crate::host::{HostGrain, Hosts};
use crate::key::{IntoKey, Key};
use crate::silo::Silo;
use crate::topics::TopicRef;
use crate::value::{Codec, Payload, body_of};

/// A transaction in plain Rust, over the durable grains whose keys are the tuple `K`. It takes `A` and replies `R`.
///
/// `#[transaction(host)]` makes this constant: `TRADE` for `trade`.
pub struct HostTransaction<K, A, R> {
    pub(super) describe: fn() -> HostFunction,
    types: PhantomData<fn(K, A) -> R>,
}

impl<K, A, R> HostTransaction<K, A, R> {
    /// The transaction that `describe` describes.
    #[doc(hidden)]
    pub const fn new(describe: fn() -> HostFunction) -> Self {
        Self { describe, types: PhantomData }
    }
}

impl<K, A, R> Clone for HostTransaction<K, A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, A, R> Copy for HostTransaction<K, A, R> {}

impl<K, A, R> fmt::Debug for HostTransaction<K, A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((self.describe)().name)
    }
}

/// A [`HostTransaction`], for code that is not generic over it.
pub struct HostFunction {
    /// The function's name.
    pub name: &'static str,
    /// That with its module's.
    pub path: &'static str,
    /// Each grain's type, and whether it is taken by `&mut`.
    pub grains: Vec<(GrainInfo, bool)>,
    /// The codec of its argument, or the name of a type that has none.
    pub argument: Result<Codec, &'static str>,
    /// The same for its reply.
    pub reply: Result<Codec, &'static str>,
    /// Whether it takes a [`TransactionContext`].
    pub sends: bool,
    /// Runs it with an argument.
    pub run: fn(&Copies<'_>, Payload) -> Result<Payload, CallErrorKind>,
}

/// A grain type of either kind.
pub struct GrainInfo {
    pub(super) id: TypeId,
    pub(super) name: &'static str,
    pub(super) encode_key: fn(&dyn Any) -> Vec<u8>,
    /// Whether all of a grain is in its stored state, if it has one.
    pub(super) is_whole: fn() -> bool,
}

impl GrainInfo {
    /// Describes `G`.
    pub fn of<G: Grain>() -> Self {
        let encode_key = |key: &dyn Any| {
            (G::copier().encode_key)(key.downcast_ref().expect("it is this type's key"))
        };
        Self { id: TypeId::of::<G>(), name: G::NAME, encode_key, is_whole: G::copier().is_whole }
    }
}

/// How a transaction gets a copy of a grain from the bytes of its state, and gives those back.
pub struct Copier<G: Grain> {
    encode_key: fn(&G::Key) -> Vec<u8>,
    decode_key: fn(&[u8]) -> Option<G::Key>,
    is_whole: fn() -> bool,
    load: Load<G, G::Key>,
    store: Store<G>,
}

type Load<G, K> = fn(&Hosts, &K, &[u8]) -> Result<G, CallErrorKind>;
/// Gives none if the grain is as it was in these bytes.
type Store<G> = fn(&Hosts, &G, &[u8]) -> Result<Option<Vec<u8>>, CallErrorKind>;

impl<G: HostGrain> Copier<G> {
    /// For a host grain, whose bytes are its record.
    pub fn of_host() -> Self {
        Self {
            encode_key: Key::encode,
            decode_key: Key::decode,
            is_whole: || G::durable().is_some_and(|durable| durable.is_whole),
            load: |hosts, key, record| {
                hosts
                    .grain_of::<G>(key, record)
                    .map_err(|it| CallErrorKind::Activation(it.to_string()))
            },
            store: |hosts, grain, before| {
                let durable = hosts.durable::<G>().expect("the start has checked the type");
                let record = durable.record_of(grain, hosts.site.time.now());
                let record = record.map_err(|error| CallErrorKind::NotStored(error.to_string()))?;
                Ok((body_of(&record) != body_of(before)).then_some(record))
            },
        }
    }
}

impl<G: Resident> Copier<G> {
    pub(crate) fn of_resident() -> Self {
        Self {
            encode_key: bytes_of,
            decode_key: |bytes| {
                (bytes.len() == <G as Resident>::Key::SIZE).then(|| DeviceData::load(bytes))
            },
            is_whole: || true,
            load: |_, _, state| Ok(G::load(state)),
            store: |_, grain, before| Ok(Some(bytes_of(grain)).filter(|after| after != before)),
        }
    }
}

/// The states of one transaction's grains, by their places among its parameters.
pub struct Copies<'a> {
    pub(super) silo: &'a Silo,
    pub(super) keys: &'a [Bytes],
    /// Each with whether it is taken by `&mut`.
    pub(super) states: Vec<(&'a [u8], bool)>,
    pub(super) changed: RefCell<Vec<(usize, Vec<u8>)>>,
    pub(super) is_kept: Cell<bool>,
}

impl Copies<'_> {
    /// A grain's key.
    pub fn key<G: Grain>(&self, place: usize) -> Result<G::Key, CallErrorKind> {
        let unfit =
            || CallErrorKind::Mismatch(format!("a stored key is no `{}`", type_name::<G::Key>()));
        (G::copier().decode_key)(&self.keys[place]).ok_or_else(unfit)
    }

    /// A copy of the grain.
    pub fn load<G: Grain>(&self, place: usize, key: &G::Key) -> Result<G, CallErrorKind> {
        (G::copier().load)(self.silo.hosts(), key, self.states[place].0)
    }

    /// Says that the function has not returned an `Err`.
    pub fn keep(&self) {
        self.is_kept.set(true);
    }

    /// Takes a copy back.
    pub fn store<G: Grain>(&self, place: usize, grain: &G) -> Result<(), CallErrorKind> {
        if let (before, true) = self.states[place] {
            let after = (G::copier().store)(self.silo.hosts(), grain, before)?;
            self.changed.borrow_mut().extend(after.map(|after| (place, after)));
        }
        Ok(())
    }

    /// What the function may take beside its grains.
    pub fn context<'a, K>(&'a self, keys: &'a K) -> TransactionContext<'a, K> {
        TransactionContext { silo: self.silo, keys }
    }
}

/// What a `#[transaction(host)]` function can see and do beside its grains, whose keys are the tuple `K`.
///
/// What it sends leaves with the transaction's commit, and not at all after an `Err`. Each of those futures ends at once.
///
/// ```
/// use warpgrain::{CallError, Topic, TransactionContext, grain, testing::TestSilo, transaction};
///
/// const WEDDINGS: Topic<(u64, u64)> = Topic::new("weddings");
///
/// #[derive(Default)]
/// struct Person(Option<u64>);
///
/// #[grain(durable = 0)]
/// impl Person {}
///
/// #[transaction(host)]
/// async fn marry(a: &mut Person, b: &mut Person, cx: &TransactionContext) -> Result<(), CallError> {
///     (b.0, a.0) = (Some(cx.keys().0), Some(cx.keys().1));
///     cx.topic(WEDDINGS).publish(*cx.keys()).await.map(drop)
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let silo = TestSilo::start(|silo| silo.grain::<Person>().transaction(MARRY)).await?;
/// silo.transact(MARRY, (1, 2), ()).await??;
/// assert_eq!(silo.stored::<Person>().peek(1).await?, Some(Some(2_u64)));
/// # Ok(())
/// # }
/// ```
pub struct TransactionContext<'a, K> {
    silo: &'a Silo,
    keys: &'a K,
}

impl<K> TransactionContext<'_, K> {
    /// The keys of the transaction's grains.
    pub fn keys(&self) -> &K {
        self.keys
    }

    /// The date, by the silo's clock.
    pub fn now(&self) -> SystemTime {
        self.silo.hosts().site.time.now()
    }

    /// A grain's methods as one-way messages.
    pub fn one_way<G: Grain>(&self, key: impl IntoKey<G::Key>) -> G::Methods<OneWay<G>> {
        self.silo.grain::<G>(key).one_way()
    }

    /// A topic to publish on. An ask fails, since a transaction cannot wait.
    pub fn topic<M, T, R>(&self, topic: impl Borrow<Topic<M, T, R>>) -> TopicRef<M, T, R> {
        self.silo.topic(topic)
    }

    /// Starts another transaction, after this one. See [`Silo::start_transaction`].
    pub fn start_transaction<T: GrainTransaction>(
        &self,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Start {
        self.silo.start_transaction(transaction, keys, argument)
    }
}

impl<K: fmt::Debug> fmt::Debug for TransactionContext<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TransactionContext").field(self.keys).finish()
    }
}

/// The result of a function that awaits only what ends at once.
pub fn at_once<T>(function: impl Future<Output = T>) -> Result<T, CallErrorKind> {
    let why = "a transaction cannot wait, and may await only what it sends; do the rest before or after it";
    tokio::task::coop::unconstrained(function)
        .now_or_never()
        .ok_or_else(|| CallErrorKind::Unsupported(why.to_owned()))
}

/// `(&&Reply(&reply)).refuses()` tells an `Err`, under whatever name its type goes.
pub struct Reply<'a, R>(pub &'a R);

/// The first choice.
pub trait IsResult {
    /// Whether it is an `Err`.
    fn refuses(&self) -> bool;
}

impl<T, E> IsResult for &Reply<'_, Result<T, E>> {
    fn refuses(&self) -> bool {
        self.0.is_err()
    }
}

/// The last choice.
pub trait IsOther {
    /// It does not.
    fn refuses(&self) -> bool {
        false
    }
}

impl<R> IsOther for Reply<'_, R> {}
