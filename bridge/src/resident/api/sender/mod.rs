//! Sending to resident grains and to topics.

mod bytes;
mod transactions;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use warpgrain_kernels::grain::{DeviceKey, Method, Resident, Topic};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::{self, Cell, Header, cells_for_turns, words_for};

use super::call::{Ask, AskMany, Call, CallMany, Publish, PublishMany, Sending, Sent};
use super::method_id::MethodId;
use crate::resident::generations::Cause;
use crate::resident::lane::{Request, Until};
use crate::resident::limits::MAX_STASHED;
use crate::resident::memory::home::new_sender;
use crate::resident::memory::words;
use crate::resident::port::{Door, OneCell};
use crate::resident::watch::{Target, Watched};
use crate::topic::TopicError;
use crate::topic::directory::Named;
use crate::topic::types::{Types, checked_types, types_of};
use crate::{CallErrorKind, Overload};

/// Sends messages, and keeps their order.
///
/// Each method sends at once, as far as the lane has room; the rest keeps its place in line. The
/// messages of one sender and its clones run in that order at each grain, for each route: direct,
/// or through one topic. Dropping a future gives up those of its messages that still wait in line.
///
/// On the CPU device, calls run on the thread that awaits them. One that is not polled may wait
/// for 20 ms before the runtime runs it.
///
/// ```
/// use warpgrain_bridge::resident::Runtime;
/// use warpgrain_bridge::{Bridge, Device, DeviceData, resident};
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
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let runtime = Runtime::builder().grain::<Counter>().start(&Bridge::new(Device::Cpu)?).await?;
/// let sender = runtime.sender();
/// assert_eq!(sender.call(Counter::ADD, 7, 1).await?, 1);
///
/// let replies = sender.call_many(Counter::ADD, &[(7, 10), (8, 20)]).await;
/// assert_eq!(replies.into_result()?, [11, 20]);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Sender {
    port: Arc<Door>,
    number: u64,
    timeout: Duration,
    generation: Option<u8>,
    /// Those of each of its messages.
    flags: u32,
}

impl Sender {
    #[inline]
    pub(crate) fn new(port: &Arc<Door>) -> Self {
        let timeout = port.hub.plan.limits.call_timeout;
        Self { port: port.clone(), number: new_sender(), timeout, generation: None, flags: 0 }
    }

    /// The same sender, with another deadline for each call. A deadline is noticed within 20 ms.
    #[must_use]
    #[inline]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The same sender, whose messages a `settle` that waits for `cause` waits for too.
    #[must_use]
    #[inline]
    #[doc(hidden)]
    pub fn with_cause(mut self, cause: &Cause) -> Self {
        self.generation = Some(cause.generation() as u8);
        self
    }

    /// The same sender, whose messages hand on to all that they cause that they are from before a
    /// restart.
    #[must_use]
    #[doc(hidden)]
    pub fn recovered(mut self) -> Self {
        self.flags |= cell::RECOVERED;
        self
    }

    /// Calls a grain's method.
    #[inline(always)]
    pub fn call<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        key: G::Key,
        argument: A,
    ) -> Call<R> {
        let (hub, message) = (&*self.port.hub, [(key, argument)]);
        let fits_a_cell = words::count::<G::Key, A>().max(words_for(R::SIZE)) <= cell::CELL_WORDS;
        let number = MethodId::of(method).number(&hub.program).filter(|_| fits_a_cell);
        let is_plain =
            |grain| !hub.plan.is_durable(grain) && !hub.program.grains[grain].has_wishes();
        let Some(number) = number.filter(|&it| is_plain(hub.program.methods[it].grain)) else {
            return Call::boxed(apart(move || self.to_grains(method, &message, Until::Answered)));
        };
        let target = number as u32;
        let watched =
            hub.watch.sent((&hub.plan, &hub.routing), &Target::Method(target), &message, true);
        if watched.is_none() {
            let (generation, mut words) = (self.generation.unwrap_or(0).into(), Cell::default());
            words::encode(&message[0].0, &message[0].1, bytemuck::cast_slice_mut(&mut words));
            let single = OneCell {
                tags: Header { kind: cell::CALL, generation, cells: 1, flags: self.flags, target }
                    .tags(),
                inherits_generation: self.generation.is_some(),
                awaited: true,
                sender: self.number,
                routing: 0,
                timeout: self.timeout,
                words,
            };
            if let Some(pending) = self.port.call(&single) {
                return Call::single(pending, target);
            }
        }
        Call::boxed(apart(move || {
            let (words, reply) = (words::count::<G::Key, A>(), words_for(R::SIZE));
            let request = Request::new(cell::CALL, target, words, reply);
            self.submit_watched(request, Target::Method(target), &message, watched)
        }))
    }

    /// Calls a method on many grains, or many times on one. The deadline is for all together.
    #[inline]
    pub fn call_many<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        messages: &[(G::Key, A)],
    ) -> CallMany<R> {
        CallMany::new(self.to_grains(method, messages, Until::Answered))
    }

    /// Sends a message, and waits only until it is in the lane. If its turn fails, `settle` says so.
    ///
    /// While many messages wait on the host for their grains, this waits for its own turn too, up
    /// to the deadline. A message that is in the lane has no deadline itself.
    #[inline]
    pub fn send<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        key: G::Key,
        argument: A,
    ) -> Sending {
        Sending::new(self.to_grains(method, &[(key, argument)], Until::Written))
    }

    /// Publishes a message, and gives the number of subscribers once the resident ones have had
    /// their turns and those on the host have it in their queues.
    ///
    /// If that fails for some, the error is the first one's, and the others are served all the same.
    #[inline]
    pub fn publish<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        key: K,
        message: M,
    ) -> Publish {
        Publish::new(self.to_topic(cell::PUBLISH, topic, &[(key, message)]))
    }

    /// Publishes many messages, in order.
    pub fn publish_many<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> PublishMany {
        PublishMany::new(self.to_topic(cell::PUBLISH, topic, messages))
    }

    /// Publishes a message, and gathers each subscriber's reply or error: those of high priority
    /// first, and then in the order in which they subscribed.
    #[inline]
    pub fn ask<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        key: K,
        message: M,
    ) -> Ask<R> {
        Ask::new(self.to_topic(cell::ASK, topic, &[(key, message)]))
    }

    /// Asks many times, in order.
    pub fn ask_many<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> AskMany<R> {
        AskMany::new(self.to_topic(cell::ASK, topic, messages))
    }

    fn to_grains<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        messages: &[(G::Key, A)],
        until: Until,
    ) -> Sent {
        let Some(number) = MethodId::of(method).number(&self.port.hub.program) else {
            let pending = self.port.refuse(CallErrorKind::Unregistered);
            return Sent::new(pending, Target::Unknown(G::NAME.into()), messages.len());
        };
        let (words, target) = (words::count::<G::Key, A>(), Target::Method(number as u32));
        match self.to_method(number, words, words_for(R::SIZE), until) {
            Ok(request) => self.submit(request, target, messages),
            Err(kind) => Sent::new(self.port.refuse(kind), target, messages.len()),
        }
    }

    /// A request of calls, or of one-way messages if it does not wait for their answers.
    #[inline]
    fn to_method(
        &self,
        method: usize,
        words: usize,
        reply: usize,
        until: Until,
    ) -> Result<Request, CallErrorKind> {
        if until == Until::Answered {
            return Ok(Request::new(cell::CALL, method as u32, words, reply));
        }
        let mut request = Request::new(cell::CALL, method as u32, words, 0);
        request.header.flags = cell::ONE_WAY;
        let hub = &self.port.hub;
        match hub.budget.is_crowded() {
            false => Ok(Request { until, ..request }),
            true if hub.stash.count() < MAX_STASHED => Ok(Request { until: Until::Ran, ..request }),
            true => Err(CallErrorKind::Overloaded(Overload::Waiting)),
        }
    }

    #[inline]
    fn to_topic<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        kind: u32,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> Sent {
        let reply = if kind == cell::ASK { words_for(R::SIZE) } else { 1 };
        let types = types_of::<M, K, R>();
        let request = |named: &Arc<Named>| {
            named.types.admit(&named.name, &types)?;
            let mut request = Request::new(kind, named.id, words::count::<K, M>(), reply);
            let for_turns = cells_for_turns(named.matches.load(Ordering::Relaxed));
            request.header.cells = request.header.cells.max(for_turns);
            Ok((Request { routing: named.since, ..request }, named.publishers.clone()))
        };
        let known = self.port.hub.routing.look_up(topic.name(), request);
        match known.unwrap_or_else(|| self.name(topic.name(), types, request)?) {
            Ok((request, _publisher)) => {
                self.submit(request, Target::Topic(request.header.target), messages)
            }
            Err(error) => {
                let pending = self.port.refuse(CallErrorKind::Topic(error));
                Sent::new(pending, Target::Unknown(topic.name().into()), messages.len())
            }
        }
    }

    #[cold]
    fn name<T>(
        &self,
        name: &str,
        types: Types,
        read: impl FnOnce(&Arc<Named>) -> T,
    ) -> Result<T, TopicError> {
        let hub = &self.port.hub;
        hub.retire_names();
        let (since, read) =
            hub.routing.name(name, checked_types(types)?, |it| (it.since, read(it)))?;
        if since > 0 {
            hub.executor().routing_changed();
        }
        Ok(read)
    }

    fn submit<K: DeviceKey, M: DeviceData>(
        &self,
        request: Request,
        target: Target,
        messages: &[(K, M)],
    ) -> Sent {
        let hub = &self.port.hub;
        let watched = hub.watch.sent(
            (&hub.plan, &hub.routing),
            &target,
            messages,
            request.until == Until::Answered,
        );
        self.submit_watched(request, target, messages, watched)
    }

    #[inline(never)]
    fn submit_watched<K: DeviceKey, M: DeviceData>(
        &self,
        request: Request,
        target: Target,
        messages: &[(K, M)],
        watched: Option<Box<Watched>>,
    ) -> Sent {
        let pending = self.port.submit(self.own(request), messages.len(), |index, room| {
            words::encode(&messages[index].0, &messages[index].1, room);
        });
        Sent::new(pending, target, messages.len()).watched(watched)
    }

    /// Gives a request this sender's order, deadline, flags and generation.
    #[inline(always)]
    fn own(&self, mut request: Request) -> Request {
        (request.sender, request.timeout) = (self.number, Some(self.timeout));
        request.header.flags |= self.flags;
        if let Some(generation) = self.generation {
            (request.header.generation, request.inherits_generation) = (generation.into(), true);
        }
        request
    }
}

/// Keeps the long way out of the code of a call that is inlined.
#[inline(never)]
fn apart(send: impl FnOnce() -> Sent) -> Box<Sent> {
    Box::new(send())
}

impl Drop for Sender {
    #[inline]
    fn drop(&mut self) {
        self.port.lane().leave(self.number);
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
