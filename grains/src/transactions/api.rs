//! How a program runs transactions, and which way each takes.

use std::any::Any;
use std::fmt::Debug;
use std::iter::repeat_n;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::ready;
use warpgrain_bridge::resident::{Call, CallMany, Durability, Replies, Sender, Sending};
use warpgrain_bridge::{
    CallError, CallErrorKind, DeviceData, Keys, Method, Outcome, Resident, Transaction,
};

use super::definition::{Body, Definition};
use super::request::{Key, Order};
use super::submission::{self, Reply, Wants, refusal, submit};
use super::{HostTransaction, behind_transactions, ids};
use crate::durable::outbox::{LARGEST_ARGUMENT, Place};
use crate::envelope::{bytes_of, copy_of};
use crate::grain::Flight;
#[cfg(feature = "cluster")]
use crate::host::Places;
use crate::host::{HostCall, HostCallMany, HostSend, outgoing, unpack};
use crate::key::IntoKey;
use crate::router::load;
use crate::silo::{Silo, SiloBuilder};

/// The constant that names a transaction, such as `TRANSFER`: a [`Transaction`] or a [`HostTransaction`].
pub trait GrainTransaction: Copy + Send + Sync + 'static {
    /// The tuple of its grains' keys.
    type Keys;
    /// What it takes: `()`, its one argument, or the tuple of several.
    type Argument;
    /// One in flight.
    type Call: Future;
    /// One that has been sent one-way.
    type Start: Future<Output = Result<(), CallError>>;

    /// See [`SiloBuilder::transaction`].
    #[doc(hidden)]
    fn register(self, builder: SiloBuilder) -> SiloBuilder;

    /// See [`Silo::transact`].
    #[doc(hidden)]
    fn call(
        self,
        silo: &Silo,
        id: Option<&str>,
        message: (Self::Keys, Self::Argument),
    ) -> Self::Call;

    /// See [`Silo::start_transaction`].
    #[doc(hidden)]
    fn start(self, silo: &Silo, message: (Self::Keys, Self::Argument)) -> Self::Start;
}

/// A [`GrainTransaction`] whose argument can be copied out of a slice.
pub trait BulkTransaction: GrainTransaction {
    /// Many in flight.
    type CallMany: Future;

    /// See [`Silo::transact_many`].
    #[doc(hidden)]
    fn call_many(self, silo: &Silo, messages: &[(Self::Keys, Self::Argument)]) -> Self::CallMany;
}

/// A tuple with something that [gives a key](IntoKey) for each of the keys `K`.
pub trait IntoKeys<K> {
    /// The keys.
    fn into_keys(self) -> K;
}

/// A tuple of keys.
pub trait KeyTuple: Clone + Debug + Send + Sync + 'static {
    fn each(&self) -> impl Iterator<Item = &dyn Any>;
}

macro_rules! tuples {
    ($(($($key:ident $given:ident $index:tt),*))*) => {$(
        impl<$($key, $given: IntoKey<$key>),*> IntoKeys<($($key,)*)> for ($($given,)*) {
            #[inline]
            fn into_keys(self) -> ($($key,)*) {
                ($(self.$index.into_key(),)*)
            }
        }

        impl<$($key: Clone + Debug + Send + Sync + 'static),*> KeyTuple for ($($key,)*) {
            fn each(&self) -> impl Iterator<Item = &dyn Any> {
                [$(&self.$index as &dyn Any),*].into_iter()
            }
        }
    )*};
}
tuples! {
    (A S 0)
    (A S 0, B T 1)
    (A S 0, B T 1, C U 2)
    (A S 0, B T 1, C U 2, D V 3)
    (A S 0, B T 1, C U 2, D V 3, E W 4)
    (A S 0, B T 1, C U 2, D V 3, E W 4, F X 5)
    (A S 0, B T 1, C U 2, D V 3, E W 4, F X 5, G Y 6)
    (A S 0, B T 1, C U 2, D V 3, E W 4, F X 5, G Y 6, H Z 7)
}

fn wants_reply(id: Option<&str>) -> Result<Wants, CallErrorKind> {
    id.map_or(Ok(()), ids::check).map(|()| Wants::Reply(id.map(Arc::from)))
}

/// Refuses an id for a resident function that cannot run on copies.
fn check_resident(
    silo: &Silo,
    definition: &Definition,
    method: usize,
) -> Result<(), CallErrorKind> {
    let (entry, types) =
        (&silo.runtime().program().methods[method], &silo.transactions().definitions.types);
    let why = if types[definition.grains[0].0].durability == Durability::Volatile {
        "its id is stored with the turn, so make its grains durable or checkpointed"
    } else if silo.outbox().is_tagged {
        "`tagged_checkpoints` stores nothing between tags; let the tag say which calls have run"
    } else if entry.wishes || entry.takes_event || entry.reads_boards {
        "this method deletes its grain, subscribes it, reads offers or takes an `Event`; call one that sends to it"
    } else {
        return Ok(());
    };
    Err(CallErrorKind::Unsupported(format!("this call cannot have an id: {why}")))
}

fn read<R: DeviceData>(reply: Reply) -> impl Future<Output = Result<R, CallError>> {
    reply.map(|reply| load(&unpack::<Vec<u8>>(reply?)))
}

/// Calls a resident grain's method with an id.
pub(crate) fn call_once<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    id: &str,
    method: Method<G, A, R>,
    message: (G::Key, A),
) -> Flight<Call<R>> {
    let (outbox, program) = (silo.outbox(), silo.runtime().program().clone());
    let submitted = || {
        let found = outbox.receivers.method(std::any::TypeId::of::<G>(), method.index());
        let Some(&Place::Resident { number, .. }) = found.map(|it| &it.place) else {
            return Err(CallErrorKind::Unregistered);
        };
        let definition = &silo.transactions().definitions.residents[number];
        check_resident(silo, definition, number)?;
        let own = definition.clone();
        let encode = move |key: &G::Key, argument: &A| {
            Ok(Order::of_message(&program, &own, &bytes_of(key), bytes_of(argument)))
        };
        Ok(submit(silo, definition, vec![message], wants_reply(Some(id))?, encode).remove(0))
    };
    match submitted() {
        Ok(reply) => Flight::round(read(reply)),
        Err(kind) => Flight::ended(Err(CallError::new(kind, Outcome::DidNotRun, G::NAME))),
    }
}

/// A resident transaction of a silo's program.
struct OnDevice<'a, K, A, R> {
    silo: &'a Silo,
    transaction: Transaction<K, A, R>,
    method: usize,
    definition: &'a Arc<Definition>,
}

impl<'a, K: Keys, A: DeviceData, R: DeviceData> OnDevice<'a, K, A, R> {
    #[inline]
    fn find(silo: &'a Silo, transaction: Transaction<K, A, R>) -> Result<Self, CallError> {
        let described = transaction.describe();
        let method = silo.runtime().program().transaction_number(&described);
        let method = method.ok_or_else(|| {
            CallError::new(CallErrorKind::Unregistered, Outcome::DidNotRun, described.name)
        })?;
        Ok(Self {
            silo,
            transaction,
            method,
            definition: &silo.transactions().definitions.residents[method],
        })
    }

    fn encoder(&self) -> impl Fn(&K, &A) -> Order + Send + Sync + use<K, A, R> {
        let (program, definition) =
            (self.silo.runtime().program().clone(), self.definition.clone());
        move |keys, argument| {
            let (mut first, mut rest) = (Key::from_elem(0, K::FIRST), vec![0; K::REST + A::SIZE]);
            Transaction::<K, A, R>::encode(keys, argument, (&mut first, &mut rest));
            Order::of_message(&program, &definition, &first, rest)
        }
    }

    /// Has `send` put the messages into the sender's lane, if nothing stands between them and this silo's device.
    #[inline]
    fn straight<F: Future<Output: Send + 'static>>(
        &self,
        messages: &[(K, A)],
        wants: &Wants,
        send: impl FnOnce(&Sender) -> F,
    ) -> Option<Flight<F>> {
        let silo = self.silo;
        let is_open = matches!(wants, Wants::Reply(None)) && silo.hosts().is_serving()
            || matches!(wants, Wants::Nothing) && silo.refusal_of_sends().is_none();
        if !is_open
            || outgoing::holds_sends()
            || submission::passage(silo, self.definition, wants).is_some()
        {
            return None;
        }
        let is_first = silo.terms().unfinished.is_none();
        #[cfg(feature = "cluster")]
        if let Some(node) = silo.node() {
            let (routes, transactions, encode) =
                (node.routes.read(), silo.transactions(), self.encoder());
            let is_here = |(keys, argument): &(K, A)| {
                let (order, sender) = (encode(keys, argument), silo.terms().unfinished.sender());
                let tokens = || order.tokens(&transactions.definitions, sender).into_iter();
                order
                    .keys
                    .iter()
                    .all(|key| routes.is_here(crate::envelope::Kind::Resident.shard_of(key)))
                    && (is_first || !transactions.queue.has_any(tokens()))
            };
            let is_straight =
                is_first && routes.has_all_residents() || messages.iter().all(is_here);
            return is_straight.then(|| Flight::straight(send(&silo.sender())));
        }
        let _ = messages;
        is_first.then(|| Flight::straight(send(&silo.sender())))
    }

    /// Takes any other way. In a lone silo that still ends at the device, which `send` sends one message to.
    #[cold]
    fn round<
        T: Send + 'static,
        F: Future<Output = Result<T, CallError>> + Send + Unpin + 'static,
    >(
        &self,
        messages: Vec<(K, A)>,
        wants: Wants,
        send: fn(&Sender, Transaction<K, A, R>, K, A) -> F,
        read: fn(crate::value::Payload) -> Result<T, CallError>,
    ) -> impl Future<Output = Vec<Result<T, CallError>>> + Send + use<K, A, R, T, F> {
        let (silo, transaction, encode) = (self.silo, self.transaction, self.encoder());
        let (definition, count) = (self.definition.clone(), messages.len());
        let refuse = move |kind, outcome| {
            Vec::from_iter(repeat_n(CallError::new(kind, outcome, definition.name), count).map(Err))
        };
        if matches!(wants, Wants::Reply(Some(_))) || !silo.topics().router.is_alone() {
            if let (Wants::Reply(Some(_)), Err(kind)) =
                (&wants, check_resident(silo, self.definition, self.method))
            {
                return ready(refuse(kind, Outcome::DidNotRun)).boxed();
            }
            let replies = submit(silo, self.definition, messages, wants, move |keys, argument| {
                Ok(encode(keys, argument))
            });
            return in_order(
                replies
                    .into_iter()
                    .map(move |reply| reply.map(move |reply| read(reply?)))
                    .collect(),
            )
            .boxed();
        }

        let orders = Vec::from_iter(messages.iter().map(|(keys, argument)| encode(keys, argument)));
        if let Some(kind) =
            orders.iter().find_map(|order| submission::obstacle(silo, order, &wants))
        {
            return ready(refuse(kind, Outcome::DidNotRun)).boxed();
        }
        let (own, definition) = (silo.same_sender(), self.definition.clone());
        let send = move |silo: &Silo| match submission::passage(silo, &definition, &wants) {
            Some(passage) => passage
                .start(messages, move |by, _, keys, argument| send(by, transaction, keys, argument))
                .boxed(),
            None => in_order(
                messages
                    .into_iter()
                    .map(|(keys, argument)| send(&silo.sender(), transaction, keys, argument))
                    .collect(),
            )
            .boxed(),
        };
        let types = &silo.transactions().definitions.types;
        let grains = orders
            .iter()
            .flat_map(Order::grains)
            .map(|(place, key)| (types[place].id, key.to_vec()));
        match behind_transactions(&silo.hosts().site, silo.terms(), grains) {
            Some(behind) => {
                let failure =
                    |all: Vec<Result<T, CallError>>| all.into_iter().find_map(Result::err);
                behind.then(
                    Some(silo.sender().into_owned()),
                    move |left| send(&own.with_timeout(left)),
                    (refuse, failure),
                )
            }
            None => send(silo),
        }
    }
}

/// The outcomes of messages that have been sent.
async fn in_order<F: Future>(sent: Vec<F>) -> Vec<F::Output> {
    let mut outcomes = Vec::with_capacity(sent.len());
    for one in sent {
        outcomes.push(one.await);
    }
    outcomes
}

impl<K: Keys, A: DeviceData, R: DeviceData> GrainTransaction for Transaction<K, A, R> {
    type Keys = K;
    type Argument = A;
    type Call = Flight<Call<R>>;
    type Start = Flight<Sending>;

    fn register(self, builder: SiloBuilder) -> SiloBuilder {
        builder.residents(|runtime| runtime.transaction(self.describe()))
    }

    #[inline]
    fn call(self, silo: &Silo, id: Option<&str>, message: (K, A)) -> Flight<Call<R>> {
        let flight = OnDevice::find(silo, self).and_then(|own| {
            let (wants, messages) =
                (wants_reply(id).map_err(|kind| refusal(own.definition, kind))?, [message]);
            let send =
                |by: &Sender| by.transact(self, messages[0].0.clone(), copy_of(&messages[0].1));
            Ok(own.straight(&messages, &wants, send).unwrap_or_else(|| {
                let outcomes = own.round(messages.into(), wants, Sender::transact, |reply| {
                    load(&unpack::<Vec<u8>>(reply))
                });
                Flight::round(outcomes.map(|mut one| one.remove(0)))
            }))
        });
        flight.unwrap_or_else(|refusal| Flight::ended(Err(refusal)))
    }

    #[inline]
    fn start(self, silo: &Silo, message: (K, A)) -> Flight<Sending> {
        let flight = OnDevice::find(silo, self).map(|own| {
            if outgoing::holds_sends() {
                let order = own.encoder()(&message.0, &message.1);
                return Flight::ended(
                    submission::hold(silo, order, message)
                        .map_err(|kind| refusal(own.definition, kind)),
                );
            }
            let messages = [message];
            let send = |by: &Sender| by.start(self, messages[0].0.clone(), copy_of(&messages[0].1));
            own.straight(&messages, &Wants::Nothing, send).unwrap_or_else(|| {
                let outcomes =
                    own.round(messages.into(), Wants::Nothing, Sender::start, |_| Ok(()));
                Flight::round(outcomes.map(|mut one| one.remove(0)))
            })
        });
        flight.unwrap_or_else(|refusal| Flight::ended(Err(refusal)))
    }
}

impl<K: Keys, A: DeviceData, R: DeviceData> BulkTransaction for Transaction<K, A, R> {
    type CallMany = Flight<CallMany<R>>;

    #[inline]
    fn call_many(self, silo: &Silo, messages: &[(K, A)]) -> Flight<CallMany<R>> {
        let (own, wants) = match OnDevice::find(silo, self) {
            Ok(own) => (own, Wants::Reply(None)),
            Err(refusal) => {
                return Flight::ended(Replies::from_outcomes(
                    repeat_n(refusal, messages.len()).map(Err),
                ));
            }
        };
        own.straight(messages, &wants, |by| by.transact_many(self, messages)).unwrap_or_else(|| {
            let messages =
                messages.iter().map(|(keys, argument)| (keys.clone(), copy_of(argument))).collect();
            let outcomes = own
                .round(messages, wants, Sender::transact, |reply| load(&unpack::<Vec<u8>>(reply)));
            Flight::round(outcomes.map(Replies::from_outcomes))
        })
    }
}

impl<K: KeyTuple, A: Send + 'static, R> HostTransaction<K, A, R> {
    fn find(self, silo: &Silo) -> Result<&Arc<Definition>, CallError> {
        let function = (self.describe)();
        let definition = silo.transactions().definitions.of_host(function.path);
        definition.ok_or_else(|| {
            CallError::new(CallErrorKind::Unregistered, Outcome::DidNotRun, function.name)
        })
    }

    fn encode(
        definition: &Arc<Definition>,
        keys: &K,
        argument: &A,
    ) -> Result<Order, CallErrorKind> {
        let Body::Host(function) = &definition.body else {
            unreachable!("it was found by its path")
        };
        let keys = function
            .grains
            .iter()
            .zip(keys.each())
            .map(|((grain, _), key)| Key::from_vec((grain.encode_key)(key)));
        let why = match (function.argument.expect("the start has checked it").encode)(argument) {
            Ok(argument) if argument.len() <= LARGEST_ARGUMENT => {
                return Ok(Order {
                    definition: definition.clone(),
                    keys: keys.collect(),
                    argument,
                });
            }
            Ok(argument) => {
                format!("it has {} bytes, and the limit is {LARGEST_ARGUMENT}", argument.len())
            }
            Err(why) => why,
        };
        Err(CallErrorKind::Unstorable(format!(
            "a transaction's argument must be stored, and this one cannot be: {why}"
        )))
    }

    fn submit<T>(
        self,
        silo: &Silo,
        messages: Vec<(K, A)>,
        wants: Result<Wants, CallErrorKind>,
    ) -> Vec<HostCall<T>> {
        let count = messages.len();
        let replies = self.find(silo).and_then(|definition| {
            let wants = wants.map_err(|kind| refusal(definition, kind))?;
            if let (Wants::Reply(Some(_)), Body::Host(function)) = (&wants, &definition.body)
                && let Err(name) = function.reply
            {
                let why = format!("the reply to a call with an id is stored; derive serde's `Serialize` and `Deserialize` for `{name}`");
                return Err(refusal(definition, CallErrorKind::Unstorable(why)));
            }
            let own = definition.clone();
            Ok(submit(silo, definition, messages, wants, move |keys, argument| Self::encode(&own, keys, argument)))
        });
        let refused =
            |refusal| Vec::from_iter(repeat_n(refusal, count).map(|it| ready(Err(it)).boxed()));
        replies.unwrap_or_else(refused).into_iter().map(HostCall::elsewhere).collect()
    }
}

impl<K: KeyTuple, A: Send + 'static, R: 'static> GrainTransaction for HostTransaction<K, A, R> {
    type Keys = K;
    type Argument = A;
    type Call = HostCall<R>;
    type Start = HostSend;

    fn register(self, mut builder: SiloBuilder) -> SiloBuilder {
        builder.transactions.push((self.describe)());
        builder
    }

    fn call(self, silo: &Silo, id: Option<&str>, message: (K, A)) -> HostCall<R> {
        self.submit(silo, vec![message], wants_reply(id)).remove(0)
    }

    fn start(self, silo: &Silo, message: (K, A)) -> HostSend {
        if !outgoing::holds_sends() {
            return self.submit(silo, vec![message], Ok(Wants::Nothing)).remove(0);
        }
        HostSend::held(self.find(silo).and_then(|definition| {
            let order = Self::encode(definition, &message.0, &message.1);
            order
                .and_then(|order| submission::hold(silo, order, message))
                .map_err(|kind| refusal(definition, kind))
        }))
    }
}

impl<K: KeyTuple, A: Clone + Send + 'static, R: 'static> BulkTransaction
    for HostTransaction<K, A, R>
{
    type CallMany = HostCallMany<R>;

    fn call_many(self, silo: &Silo, messages: &[(K, A)]) -> HostCallMany<R> {
        HostCallMany::new(self.submit(silo, messages.to_vec(), Ok(Wants::Reply(None))).into_iter())
    }
}
