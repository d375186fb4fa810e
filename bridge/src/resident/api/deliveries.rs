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

use super::queue_handle::bytes_of;
use crate::CallError;
use crate::resident::Loss;
use crate::resident::api::queue_handle::QueueHandle;
use crate::resident::batch::Run;
use crate::resident::generations::Cause;
use crate::resident::memory::words;
use crate::resident::part::Part;
use crate::resident::subscribers::{Publisher, TopicBatch};

/// How a stream's messages become values.
enum Decoder<M, K> {
    Words(fn(Run<'_>, &mut Vec<(K, M)>)),
    Bytes(Read<M, K>),
}

type Read<M, K> = fn(&[u8], &[u8]) -> Option<(K, M)>;

fn decode<K: DeviceKey, M: DeviceData>(run: Run<'_>, into: &mut Vec<(K, M)>) {
    let (Run { count, words, .. }, stride) = (run, words::count::<K, M>());
    into.extend((0..count).map(|index| {
        let words = &words[index * stride..][..stride];
        (words::load(words), words::load(&words[words_for(K::SIZE)..]))
    }));
}

/// The messages of a host subscriber.
///
/// The stream ends when its last subscription does, or the runtime, after the messages that it
/// still holds. A drop unsubscribes, and counts those messages as undeliverable.
pub struct Deliveries<M, K = (), R = ()> {
    handle: QueueHandle,
    decoder: Decoder<M, K>,
    /// The stream's number with whoever subscribes it, and what ends its subscriptions.
    owner: (u64, Option<Box<dyn FnOnce() + Send + Sync>>),
    types: PhantomData<fn(R)>,
}

#[doc(hidden)]
impl<M: DeviceData, K: DeviceKey, R> Deliveries<M, K, R> {
    /// Reads a queue that has the sizes of `K` and `M`.
    pub fn of_data(handle: QueueHandle) -> Self {
        assert_eq!(handle.queue.sizes(), Some((K::SIZE, M::SIZE)));
        Self { handle, decoder: Decoder::Words(decode), owner: (0, None), types: PhantomData }
    }
}

impl<M, K, R> Deliveries<M, K, R> {
    /// Reads any queue. A message that `read` refuses is undeliverable.
    #[doc(hidden)]
    pub fn of_bytes(handle: QueueHandle, read: Read<M, K>) -> Self {
        Self { handle, decoder: Decoder::Bytes(read), owner: (0, None), types: PhantomData }
    }

    /// Gives it a number, and has its drop call `end`.
    #[doc(hidden)]
    pub fn owned(mut self, number: u64, end: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.owner = (number, Some(Box::new(end)));
        self
    }

    /// Its queue, and its number.
    #[doc(hidden)]
    pub fn handle(&self) -> (&QueueHandle, u64) {
        (&self.handle, self.owner.0)
    }

    fn decode(&self, batch: &TopicBatch, into: &mut Vec<(K, M)>) {
        let (QueueHandle { hub, queue }, run) = (&self.handle, batch.run());
        match self.decoder {
            Decoder::Words(decode) => decode(run, into),
            Decoder::Bytes(read) => {
                for (key, message) in run.iter().map(|words| bytes_of(queue.sizes(), words)) {
                    match read(key, message) {
                        Some(both) => into.push(both),
                        None => hub.failures.lose(Loss::Undeliverable(batch.topic.1.clone()), 1),
                    }
                }
            }
        }
    }

    /// How many messages it has dropped, as its [`Overflow`](crate::resident::Overflow) says.
    pub fn dropped(&self) -> u64 {
        self.handle.queue.dropped()
    }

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
        let (queue, before) = (&self.handle.queue, into.len());
        while most > 0 && into.len() == before {
            let batches = queue.take(most);
            batches.iter().for_each(|batch| self.decode(batch, into));
            if batches.is_empty() && !poll_fn(|cx| queue.poll_ready(cx)).await {
                break;
            }
        }
        into.len() - before
    }
}

impl<M, K, R> Stream for Deliveries<M, K, R> {
    type Item = Delivery<M, K, R>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let (queue, mut one) = (&self.handle.queue, Vec::new());
        loop {
            let budget = ready!(tokio::task::coop::poll_proceed(cx));
            let Some(batch) = ready!(queue.poll_next(cx)) else { return Poll::Ready(None) };
            budget.made_progress();
            self.decode(&batch, &mut one);
            let Some((key, message)) = one.pop() else { continue };
            let responder = Responder {
                answer: batch.publisher,
                cause: batch.cause,
                is_recovered: batch.flags & cell::RECOVERED != 0,
                reply: PhantomData,
            };
            return Poll::Ready(Some(Delivery { topic: batch.topic.1, key, message, responder }));
        }
    }
}

impl<M, K, R> Drop for Deliveries<M, K, R> {
    fn drop(&mut self) {
        let QueueHandle { hub, queue } = &self.handle;
        hub.hosts.close(queue, true);
        if let Some(end) = self.owner.1.take() {
            end();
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
    answer: Option<Publisher>,
    cause: Option<Cause>,
    is_recovered: bool,
    reply: PhantomData<fn(R)>,
}

impl<R: DeviceData> Responder<R> {
    /// Whether somebody waits for the answer.
    pub fn is_asked(&self) -> bool {
        self.answer.is_some()
    }

    /// Until when a silo's asker waits.
    #[doc(hidden)]
    pub fn deadline(&self) -> Option<std::time::Instant> {
        if let Some(Publisher::Outside(_, deadline)) = self.answer { deadline } else { None }
    }

    /// Whether a message from before a restart has caused it.
    #[doc(hidden)]
    pub fn is_recovered(&self) -> bool {
        self.is_recovered
    }

    /// What `settle` waits for, with [`until_handled`](crate::resident::QueueOptions::until_handled).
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

    /// Gives the bytes of replies to one who asked, or else the failures to `settle`.
    #[doc(hidden)]
    pub fn reply_with_bytes(self, answers: Vec<Result<Vec<u8>, CallError>>) {
        let words = |bytes: Vec<u8>| crate::resident::memory::words::padded(&bytes);
        let parts =
            |answer: Result<_, _>| Part { item: 0, key: Vec::new(), reply: answer.map(words) };
        let answers = answers.into_iter();
        match (self.answer, &self.cause) {
            (Some(answer), _) => answer.give(answers.map(parts).collect()),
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
