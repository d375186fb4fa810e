//! What a host grain's turn can see and do beside its own state.

use std::borrow::Borrow;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, iter};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{Bridge, DeviceData, Topic};

use super::grain::HostGrain;
use super::lifecycle::Lifecycle;
use super::method::HostMethod;
use super::timer::Timer;
use super::{current, outgoing};
use crate::envelope::RequestContext;
use crate::grain::{Grain, GrainMethod, GrainRef};
use crate::key::IntoKey;
use crate::silo::Silo;
use crate::timers::{Reminder, ReminderError, Schedule};
use crate::topics::TopicRef;
use crate::transactions::{GrainTransaction, IntoKeys};
use crate::value::{Payload, StateError};

/// A host grain's view of the silo. A method gets it by taking a `&Context<Self>`.
///
/// Whatever a grain sends through its context comes from one sender, and so keeps its order. A
/// call made in a turn ends no later than the call that caused the turn.
///
/// ```
/// use warpgrain::{CallError, Context, Silo, grain};
///
/// #[derive(Default)]
/// struct Greeter;
///
/// #[grain(key = String)]
/// impl Greeter {
///     fn name(&self, cx: &Context<Self>) -> String {
///         cx.key().clone()
///     }
///
///     async fn greet(&self, other: String, cx: &Context<Self>) -> Result<String, CallError> {
///         let name = cx.grain::<Greeter>(other).name().await?;
///         Ok(format!("{} greets {name}", cx.key()))
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let silo = Silo::builder().grain::<Greeter>().start().await?;
/// assert_eq!(silo.grain::<Greeter>("Ada").greet("Bob".into()).await??, "Ada greets Bob");
/// # Ok(())
/// # }
/// ```
pub struct Context<G: HostGrain> {
    silo: Silo,
    key: G::Key,
    pub(super) lifecycle: Lifecycle<G>,
}

impl<G: HostGrain> Context<G> {
    pub(super) fn new(silo: Silo, key: G::Key, lifecycle: Lifecycle<G>) -> Self {
        Self { silo, key, lifecycle }
    }

    /// This grain's key.
    pub fn key(&self) -> &G::Key {
        &self.key
    }

    /// The silo, as this grain's sender.
    pub fn silo(&self) -> &Silo {
        &self.silo
    }

    /// The silo's device, for buffers and kernels.
    pub fn bridge(&self) -> &Bridge {
        self.silo.bridge()
    }

    /// A reference to a grain. See [`Silo::grain`].
    pub fn grain<T: Grain>(&self, key: impl IntoKey<T::Key>) -> GrainRef<T> {
        self.silo.grain(key)
    }

    /// A bulk call. See [`Silo::call_many`].
    pub fn call_many<T: GrainMethod>(
        &self,
        method: T,
        messages: &[(T::Key, T::Argument)],
    ) -> T::CallMany {
        self.silo.call_many(method, messages)
    }

    /// Runs a transaction over other grains. See [`Silo::transact`].
    pub fn transact<T: GrainTransaction>(
        &self,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Call {
        self.silo.transact(transaction, keys, argument)
    }

    /// Sends a transaction one-way, which this grain may be part of. See [`Silo::start_transaction`].
    pub fn start_transaction<T: GrainTransaction>(
        &self,
        transaction: T,
        keys: impl IntoKeys<T::Keys>,
        argument: T::Argument,
    ) -> T::Start {
        self.silo.start_transaction(transaction, keys, argument)
    }

    /// A reference to a topic. See [`Silo::topic`].
    pub fn topic<M, K, R>(&self, topic: impl Borrow<Topic<M, K, R>>) -> TopicRef<M, K, R> {
        self.silo.topic(topic)
    }

    /// Subscribes this grain's `method` to a topic or a wildcard.
    ///
    /// The subscription is stored with the turn's change, and holds for every publish that starts after
    /// the turn has ended. It lasts through deactivation, restarts and moves, until
    /// [`unsubscribe`](Self::unsubscribe) or the grain's deletion. Subscribing again changes nothing. In
    /// a silo without a store, it lasts for the run.
    ///
    /// ```
    /// use warpgrain::{Context, Topic, TopicError, grain, testing::TestSilo};
    ///
    /// #[derive(Default)]
    /// struct Reader(Vec<String>);
    ///
    /// #[grain(durable = 0)]
    /// impl Reader {
    ///     fn follow(&self, author: String, cx: &Context<Self>) -> Result<(), TopicError> {
    ///         cx.subscribe(Topic::<String>::named(author), Self::HEAR)
    ///     }
    ///
    ///     fn hear(&mut self, post: String) {
    ///         self.0.push(post);
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut silo = TestSilo::start(|silo| silo.grain::<Reader>()).await?;
    /// silo.grain::<Reader>(1).follow("ada".into()).await??;
    /// silo.crash().await?;
    /// assert_eq!(silo.topic(Topic::<String>::new("ada")).publish("hello".into()).await?, 1);
    /// # Ok(())
    /// # }
    /// ```
    pub fn subscribe<M: 'static, K: 'static, R: DeviceData, X: 'static>(
        &self,
        topic: impl Borrow<Topic<M, K, R>>,
        method: HostMethod<G, M, X>,
    ) -> Result<(), TopicError> {
        let topics = self.silo.topics();
        topics.directory.check_room()?;
        topics.lasting(topic.borrow(), (method, &self.key)).map(|it| outgoing::wish((it, true)))
    }

    /// Ends a subscription that [`subscribe`](Self::subscribe) has made, if there is one, with the turn's
    /// change. Messages that are on their way still arrive.
    pub fn unsubscribe<M: 'static, K: 'static, R: DeviceData, X: 'static>(
        &self,
        topic: impl Borrow<Topic<M, K, R>>,
        method: HostMethod<G, M, X>,
    ) -> Result<(), TopicError> {
        self.silo
            .topics()
            .lasting(topic.borrow(), (method, &self.key))
            .map(|it| outgoing::wish((it, false)))
    }

    /// A reference to this grain, to hand to others or for one-way messages.
    pub fn this(&self) -> GrainRef<G> {
        self.silo.grain(self.key.clone())
    }

    /// When the caller of this turn stops waiting. A one-way message or a timer has no caller.
    pub fn deadline(&self) -> Option<Instant> {
        current::deadline_of_turn()
    }

    /// Whether nobody waits for this turn's reply any longer: the deadline has passed, or the caller
    /// has dropped the call. A long turn can ask, and end early. A message without a caller, such
    /// as a one-way message, gives false.
    ///
    /// ```
    /// # use warpgrain::{Context, grain};
    /// # #[derive(Default)]
    /// # struct Search;
    /// #[grain]
    /// impl Search {
    ///     fn factor(&self, of: u64, cx: &Context<Self>) -> Option<u64> {
    ///         (2..of).take_while(|_| !cx.caller_has_gone()).find(|factor| of % factor == 0)
    ///     }
    /// }
    /// ```
    pub fn caller_has_gone(&self) -> bool {
        current::turn().is_some_and(|turn| turn.caller_has_gone())
    }

    /// The values that came with this turn's message. They travel on with what the turn sends.
    pub fn request(&self) -> RequestContext {
        current::turn().map(|turn| turn.request()).unwrap_or_default()
    }

    /// The date, by the silo's clock.
    pub fn now(&self) -> SystemTime {
        self.silo.hosts().site.time.now()
    }

    /// Stores a reminder for this grain. See [`Silo::remind`].
    pub async fn remind<R: 'static>(
        &self,
        method: HostMethod<G, (), R>,
        schedule: Schedule,
    ) -> Result<(), ReminderError> {
        self.silo.remind(method, self.key.clone(), schedule).await
    }

    /// Removes this grain's reminder for `method`, if it has one.
    pub async fn cancel_reminder<R: 'static>(
        &self,
        method: HostMethod<G, (), R>,
    ) -> Result<(), ReminderError> {
        self.silo.cancel_reminder(method, self.key.clone()).await
    }

    /// Stores one of several reminders of this grain. See [`Silo::remind_named`].
    pub async fn remind_named<A: Serialize + DeserializeOwned + Send + 'static, R: 'static>(
        &self,
        name: &str,
        method: HostMethod<G, A, R>,
        argument: A,
        schedule: Schedule,
    ) -> Result<(), ReminderError> {
        self.silo.remind_named(name, method, self.key.clone(), argument, schedule).await
    }

    /// Removes this grain's reminder of that name, if it has one.
    pub async fn cancel_named_reminder(&self, name: &str) -> Result<(), ReminderError> {
        self.silo.cancel_named_reminder::<G>(name, self.key.clone()).await
    }

    /// This grain's reminders. See [`Silo::reminders_of`].
    pub async fn reminders(&self) -> Result<Vec<Reminder>, ReminderError> {
        self.silo.reminders_of::<G>(self.key.clone()).await
    }

    /// Runs `method` once, as a turn, after `delay`.
    ///
    /// A timer ends with the activation, and does not keep an idle grain in memory.
    pub fn after<A: Send + 'static, R>(
        &self,
        delay: Duration,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> Timer {
        self.lifecycle.timers.start(
            self.silo.hosts(),
            delay,
            method.info,
            iter::once(Box::new(argument) as Payload),
        )
    }

    /// Runs `method` as a turn every `period`, which is a millisecond at least. Its turns never
    /// overlap or pile up: ticks that are missed are skipped.
    pub fn every<A: Clone + Send + 'static, R>(
        &self,
        period: Duration,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> Timer {
        let arguments = iter::repeat(argument).map(|argument| Box::new(argument) as Payload);
        self.lifecycle.timers.start(self.silo.hosts(), period, method.info, arguments)
    }

    /// Drops the grain from memory when this turn ends. Its next message activates it again.
    pub fn deactivate(&self) {
        self.lifecycle.leave();
    }

    /// When this turn ends, removes the grain's stored state and reminders, and drops it from
    /// memory. Its next message finds a new grain.
    pub fn delete(&self) {
        self.lifecycle.delete();
    }

    /// Stores a durable grain's state now, with the turn's one-way messages and publishes so far:
    /// `cx.save(self).await`. Both happen anyway before the turn's reply. A call or an ask leaves at
    /// once, so this is for a change that must be safe before the turn makes one.
    ///
    /// If this fails, so does the turn, whatever it returns, and the grain is loaded again. For a
    /// grain that is not durable it does nothing.
    pub async fn save(&self, grain: &mut G) -> Result<(), StateError> {
        let Some(saved) = &self.lifecycle.saved else { return Ok(()) };
        self.save_as(saved, self.lifecycle.writable().map(|_| &*grain)).await
    }
}

impl<G: HostGrain> fmt::Debug for Context<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({}({:?}))", G::NAME, self.key)
    }
}
