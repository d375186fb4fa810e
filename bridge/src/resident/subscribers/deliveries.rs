//! A host subscriber's messages, as a stream.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::Stream;
use warpgrain_kernels::grain::DeviceKey;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::{self, words_for};

use super::Queue;
use crate::CallError;
use crate::resident::executor::event::Reply;
use crate::resident::hub::Hub;
use crate::resident::lane::Part;
use crate::resident::memory::words;
use crate::resident::routing::Wanted;
use crate::resident::settle::Cause;
use crate::resident::snapshot::batch::Run;

#[inline]
fn decode<K: DeviceKey, M: DeviceData>(words: &[u32]) -> (K, M) {
    (words::load(words), words::load(&words[words_for(K::SIZE)..]))
}

/// The messages of a host subscriber.
///
/// The stream ends when its last subscription does, or the runtime, after the messages that it
/// still holds. A drop unsubscribes, and counts those messages as undeliverable.
pub struct Deliveries<M, K = (), R = ()> {
    hub: Arc<Hub>,
    queue: Arc<Queue>,
    wanted: Wanted,
    /// The last topic seen, which is mostly the next one too.
    topic: (u32, Arc<str>),
    types: PhantomData<fn(R) -> (M, K)>,
}

impl<M, K, R> Deliveries<M, K, R> {
    pub(crate) fn new(hub: Arc<Hub>, queue: Arc<Queue>, wanted: Wanted) -> Self {
        Self { hub, queue, wanted, topic: (0, "".into()), types: PhantomData }
    }

    pub(crate) fn queue(&self) -> Arc<Queue> {
        self.queue.clone()
    }

    /// Tells whether the stream is still there.
    #[doc(hidden)]
    pub fn presence(&self) -> impl Fn() -> bool + Send + Sync + use<M, K, R> {
        let queue = Arc::downgrade(&self.queue);
        move || queue.strong_count() > 0
    }

    /// How many messages its queue holds.
    #[doc(hidden)]
    pub fn capacity(&self) -> usize {
        self.queue.capacity()
    }

    /// How many messages it has dropped, as its [`Overflow`](super::Overflow) says.
    pub fn dropped(&self) -> u64 {
        self.queue.dropped()
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Deliveries<M, K, R> {
    /// The next message, or none once the stream has ended. Dropping the future loses none.
    pub async fn recv(&mut self) -> Option<Delivery<M, K, R>> {
        futures::StreamExt::next(self).await
    }

    /// Waits for a message, and appends the keys and messages of up to `most` to `into`. Returns
    /// how many, which is 0 only if `most` is or the stream has ended. Dropping the future loses
    /// none.
    ///
    /// This is far quicker than [`recv`](Self::recv). An ask that it takes gets no answer.
    ///
    /// ```
    /// # use warpgrain_bridge::resident::{QueueOptions, Runtime};
    /// # use warpgrain_bridge::{Bridge, Device, Topic};
    /// const PRICES: Topic<u64, u32> = Topic::new("prices");
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let runtime = Runtime::builder().start(&Bridge::new(Device::Cpu)?).await?;
    /// let mut prices = runtime.subscribe_host(&PRICES, QueueOptions::new()).await?;
    /// runtime.sender().publish_many(&PRICES, &[(1, 10), (2, 20)]).await.into_result()?;
    ///
    /// let mut rows = Vec::new();
    /// assert_eq!(prices.recv_many(&mut rows, 65_536).await, 2);
    /// assert_eq!(rows, [(1, 10), (2, 20)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn recv_many(&mut self, into: &mut Vec<(K, M)>, most: usize) -> usize {
        tokio::task::coop::consume_budget().await;
        let mut batches = self.queue.take(&self.hub, most);
        if batches.is_empty() && most > 0 && poll_fn(|cx| self.queue.poll_ready(cx)).await {
            batches = self.queue.take(&self.hub, most);
        }
        let before = into.len();
        for batch in &batches {
            let (Run { count, words, .. }, stride) = (batch.run(), words::count::<K, M>());
            into.extend((0..count).map(|index| decode(&words[index * stride..][..stride])));
        }
        into.len() - before
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Stream for Deliveries<M, K, R> {
    type Item = Delivery<M, K, R>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let Some(batch) = ready!(self.queue.poll_next(&self.hub, cx)) else {
            return Poll::Ready(None);
        };
        budget.made_progress();
        if self.topic.0 != batch.topic {
            self.topic = (batch.topic, self.hub.routing.name_of(batch.topic));
        }
        let (key, message) = decode(batch.run().words);
        let responder = Responder {
            answer: batch.publisher,
            cause: batch.cause,
            is_recovered: batch.flags & cell::RECOVERED != 0,
            reply: PhantomData,
        };
        Poll::Ready(Some(Delivery { topic: self.topic.1.clone(), key, message, responder }))
    }
}

impl<M, K, R> Drop for Deliveries<M, K, R> {
    fn drop(&mut self) {
        self.hub.hosts.close(&self.hub, &self.queue, true);
        if self.hub.routing.unsubscribe_all(&self.wanted) {
            self.hub.executor().routing_changed();
        }
    }
}

impl<M, K, R> fmt::Debug for Deliveries<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliveries").finish_non_exhaustive()
    }
}

/// One message for a host subscriber.
#[derive(Debug)]
#[non_exhaustive]
pub struct Delivery<M, K = (), R = ()> {
    /// The topic that it was published on.
    pub topic: Arc<str>,
    /// The key that it carries.
    pub key: K,
    /// The message.
    pub message: M,
    /// Answers it, if it was asked.
    pub responder: Responder<R>,
}

/// Answers one message. After a drop, one who asked gets no answer from this subscriber.
pub struct Responder<R> {
    answer: Option<Reply>,
    cause: Option<Cause>,
    is_recovered: bool,
    reply: PhantomData<fn(R)>,
}

impl<R: DeviceData> Responder<R> {
    /// Whether somebody waits for the answer.
    pub fn is_asked(&self) -> bool {
        self.answer.is_some()
    }

    /// Tells why the one who asked waits no longer: `Timeout`, or `Withdrawn` if it dropped the ask.
    #[doc(hidden)]
    pub fn asker(
        &self,
    ) -> Option<impl Fn() -> Option<crate::CallErrorKind> + Send + Sync + use<R>> {
        self.answer.as_ref().map(Reply::asker)
    }

    /// Whether a message from before a restart has caused it.
    #[doc(hidden)]
    pub fn is_recovered(&self) -> bool {
        self.is_recovered
    }

    /// What `settle` waits for, with [`until_handled`](super::QueueOptions::until_handled).
    #[doc(hidden)]
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref()
    }

    /// Answers, if somebody asked.
    pub fn reply(self, reply: R) {
        if let Some(answer) = self.answer {
            answer.give(vec![Part::of(Ok(reply))]);
        }
    }

    /// Answers for a subscriber that is many grains: all to one who asked, or else the failures to
    /// `settle`.
    #[doc(hidden)]
    pub fn reply_for_each(self, answers: impl IntoIterator<Item = Result<R, CallError>>) {
        let answers = answers.into_iter();
        match (self.answer, &self.cause) {
            (Some(answer), _) => answer.give(answers.map(Part::of).collect()),
            (None, Some(cause)) => answers.filter_map(Result::err).for_each(|it| cause.fail(it)),
            (None, None) => {}
        }
    }

    /// Gives the error to the one who asked, or else to `settle` if that waits for this message.
    pub fn fail(self, error: CallError) {
        match (self.answer, &self.cause) {
            (Some(answer), _) => answer.give(vec![Part::failure(error)]),
            (None, Some(cause)) => cause.fail(error),
            (None, None) => crate::throttled!(warn, "a subscriber failed: {error}"),
        }
    }
}

impl<R> fmt::Debug for Responder<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").field("asked", &self.answer.is_some()).finish_non_exhaustive()
    }
}
