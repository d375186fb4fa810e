//! Reading a named stream.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::Stream;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use warpgrain_bridge::resident::QueueOptions;
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Topic};

use super::journal::{Journal, Reading, Terms, Written};
use crate::directory::{Form, Types};
use crate::durable::outbox::RETRY_PAUSE;
use crate::host::HostMethod;
use crate::limits::LONGEST_STREAM_NAME;
use crate::router::Verb;
use crate::silo::Silo;
use crate::time::after;

/// A reader of a stored stream, from [`TopicRef::named_stream`](crate::TopicRef::named_stream).
///
/// The stream keeps each message until it is [acknowledged](Self::acknowledge), also while nobody
/// reads, and through restarts. A new reader starts after the last acknowledged message. The silo needs
/// [`named_streams`](crate::SiloBuilder::named_streams).
///
/// Reading waits out a failure of the store or of a node. It ends when the silo shuts down, or the
/// stream is deleted. A message that does not read as an `M` is an error, and the next one follows.
///
/// ```
/// use warpgrain::{Topic, testing::TestSilo};
///
/// const ORDERS: Topic<String> = Topic::new("orders");
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut silo = TestSilo::start(|silo| silo.named_streams()).await?;
/// let mut billing = silo.topic(ORDERS).named_stream("billing").await?;
/// silo.topic(ORDERS).publish("tea".into()).await?;
/// silo.topic(ORDERS).publish("cake".into()).await?;
/// let first = billing.recv().await.unwrap()?;
/// billing.acknowledge(first.position).await?;
///
/// silo.crash().await?;
/// let mut billing = silo.topic(ORDERS).named_stream("billing").await?;
/// assert_eq!(billing.recv().await.unwrap()?.message, "cake");
/// # Ok(())
/// # }
/// ```
pub struct NamedStream<M, K = ()> {
    silo: Silo,
    name: String,
    /// Tells it from other streams that have had its name.
    born: u64,
    form: Arc<Form>,
    read: Read<M, K>,
    /// The position of the next message that it gives.
    next: u64,
    dropped: u64,
    pages: VecDeque<(u64, crate::directory::Published)>,
    /// The lock only makes the reader `Sync`.
    reading: Option<Mutex<BoxFuture<'static, Option<Reading>>>>,
}

type Read<M, K> = fn(&[u8], &[u8]) -> Option<(K, M)>;

/// One message of a [`NamedStream`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry<M, K = ()> {
    /// Counts the stream's messages from 1, and is the same for every reader.
    pub position: u64,
    /// The topic that it was published on.
    pub topic: Arc<str>,
    /// The key that it carries.
    pub key: K,
    /// The message.
    pub message: M,
}

impl<M, K> NamedStream<M, K> {
    pub(in crate::topics) async fn open(
        silo: &Silo,
        name: &str,
        (pattern, types): (&str, Types),
        (form, read): (Arc<Form>, Read<M, K>),
        options: QueueOptions,
    ) -> Result<Self, CallError> {
        let types = options.check().and_then(|()| silo.topics().directory.admit(pattern, &types));
        let (types, (capacity, overflow)) =
            (types.map_err(|error| refusal(name, error))?, options.limit());
        let (silo, terms) = (
            silo.own().with_timeout(silo.timeout()),
            Terms { born: 0, types: types.0, capacity: capacity as u64, overflow },
        );
        let Some(born) =
            silo.call_journal(Journal::OPEN, name, (pattern.to_owned(), terms)).await?
        else {
            let why = "it has messages of other types; delete it, or choose another name";
            return Err(refusal(name, TopicError::Unfit(why.to_owned())));
        };
        Ok(Self {
            born,
            silo,
            name: name.to_owned(),
            form,
            read,
            next: 1,
            dropped: 0,
            pages: VecDeque::new(),
            reading: None,
        })
    }

    /// The next message, or none once the stream has ended. Dropping the future loses none.
    pub async fn recv(&mut self) -> Option<Result<Entry<M, K>, CallError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Waits for a message, and appends up to `most` to `into`. Returns how many, which is 0 only if
    /// `most` is or the stream has ended. Those before an error are appended too.
    pub async fn recv_many(
        &mut self,
        into: &mut Vec<Entry<M, K>>,
        most: usize,
    ) -> Result<usize, CallError> {
        let before = into.len();
        if most > 0 {
            into.extend(self.recv().await.transpose()?);
        }
        while into.len() - before < most
            && let Some(entry) = self.take()
        {
            into.push(entry?);
        }
        Ok(into.len() - before)
    }

    /// Removes the message at this position and all before it. This reader goes on after them.
    pub async fn acknowledge(&mut self, position: u64) -> Result<(), CallError> {
        match self
            .silo
            .call_journal(Journal::ACKNOWLEDGE, &self.name, (self.born, position))
            .await?
        {
            None => {
                return Err(refusal(
                    &self.name,
                    TopicError::Unfit("it has been deleted".to_owned()),
                ));
            }
            Some(last) if position > last => {
                let why = format!("it has no message {position} yet; its last is {last}");
                return Err(refusal(&self.name, TopicError::Unfit(why)));
            }
            _ => self.next = self.next.max(position + 1),
        }
        Ok(())
    }

    /// Ends the stream's subscription to a topic or a wildcard. What it holds can still be read.
    pub async fn unsubscribe<R>(&self, topic: &Topic<M, K, R>) -> Result<(), CallError> {
        self.silo.call_journal(Journal::UNSUBSCRIBE, &self.name, topic.name().to_owned()).await
    }

    /// How many messages the stream had dropped, as its overflow policy says, when it was last read.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(crate) fn silo(&self) -> &Silo {
        &self.silo
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Asks how far a sink has it, unless it has been deleted. Reading goes on from there.
    pub(crate) async fn rewind(&mut self) -> Result<Option<Written>, CallError> {
        let written = self.silo.call_journal(Journal::WRITTEN, &self.name, self.born).await?;
        (self.next, self.pages, self.reading) =
            (written.as_ref().map_or(0, |it| it.through) + 1, VecDeque::new(), None);
        Ok(written)
    }

    /// Does nothing unless its sink's writer is the `old` one.
    pub(crate) async fn replace_writer(
        &self,
        old: Option<u64>,
        new: Option<u64>,
    ) -> Result<(), CallError> {
        self.silo.call_journal(Journal::REPLACE_WRITER, &self.name, (old, new)).await
    }

    /// Acknowledges, together with a sink's mark. Returns whether the stream still exists, and has that writer.
    pub(crate) async fn commit(
        &self,
        writer: Option<u64>,
        position: u64,
        mark: Vec<u8>,
    ) -> Result<bool, CallError> {
        self.silo
            .call_journal(Journal::COMMIT, &self.name, ((self.born, writer), position, mark))
            .await
    }

    /// Asks for the position of the stream's last message, unless it has been deleted.
    pub(crate) fn last(
        &self,
    ) -> impl Fn() -> BoxFuture<'static, Result<Option<u64>, CallError>> + Send + Sync + use<M, K>
    {
        let (silo, name, born) = (self.silo.same_sender(), self.name.clone(), self.born);
        move || {
            let (silo, name) = (silo.same_sender(), name.clone());
            Box::pin(async move { silo.call_journal(Journal::ACKNOWLEDGE, &name, (born, 0)).await })
        }
    }

    /// The next message that has been fetched.
    fn take(&mut self) -> Option<Result<Entry<M, K>, CallError>> {
        while self.pages.pop_front_if(|(last, _)| *last < self.next).is_some() {}
        let (last, page) = self.pages.front()?;
        let first = last + 1 - page.len() as u64;
        let position = self.next.max(first);
        self.next = position + 1;
        let (key, message) = page.get((position - first) as usize);
        let is_alike = (page.form.key, page.form.message) == (self.form.key, self.form.message);
        Some(match is_alike.then(|| (self.read)(key, message)).flatten() {
            Some((key, message)) => Ok(Entry { position, topic: page.topic.clone(), key, message }),
            None => {
                let why = format!("message {position} was written as another type");
                Err(CallError::new(
                    CallErrorKind::Mismatch(why),
                    Outcome::DidNotRun,
                    target(&self.name),
                ))
            }
        })
    }
}

/// Waits for messages from a position on. None once the stream or the silo has ended.
async fn fetch(silo: Silo, name: String, born: u64, from: u64) -> Option<Reading> {
    while silo.hosts().is_serving() {
        match silo
            .call_journal(Journal::READ, &name, (born, from))
            .await
            .map_err(|it| it.to_string())
            .flatten()
        {
            Ok(Some(reading)) if reading.pages.is_empty() => {
                silo.topics()
                    .watch(
                        &[(Verb::Watch, name.as_bytes())],
                        from.max(reading.first),
                        silo.timeout(),
                    )
                    .await;
            }
            Ok(reading) => return reading,
            Err(why) => {
                warpgrain_bridge::throttled!(
                    warn,
                    "the reader of {} has to wait: {why}",
                    target(&name)
                );
                silo.hosts().site.clock.sleep_until(after(RETRY_PAUSE)).await;
            }
        }
    }
    None
}

impl<M, K> Stream for NamedStream<M, K> {
    type Item = Result<Entry<M, K>, CallError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let own = self.get_mut();
        loop {
            if let Some(entry) = own.take() {
                return Poll::Ready(Some(entry));
            }
            let fetch = || {
                Mutex::new(Box::pin(fetch(
                    own.silo.same_sender(),
                    own.name.clone(),
                    own.born,
                    own.next,
                )) as _)
            };
            let reading = ready!(own.reading.get_or_insert_with(fetch).get_mut().as_mut().poll(cx));
            own.reading = None;
            let Some(Reading { first, dropped, pages }) = reading else { return Poll::Ready(None) };
            (own.next, own.dropped, own.pages) = (own.next.max(first), dropped, pages.into());
        }
    }
}

impl<M, K> fmt::Debug for NamedStream<M, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NamedStream").field("name", &self.name).field("next", &self.next).finish()
    }
}

impl Silo {
    /// Deletes a [`NamedStream`] with its messages and its subscriptions, if it exists.
    pub async fn delete_stream(&self, name: &str) -> Result<(), CallError> {
        let mut before = u64::MAX;
        loop {
            match self
                .own()
                .with_timeout(self.timeout())
                .call_journal(Journal::REMOVE, name, ())
                .await?
            {
                0 => return Ok(()),
                left if left < before => before = left,
                _ => {
                    let kind = CallErrorKind::NotStored(
                        "its messages cannot be read; try again".to_owned(),
                    );
                    return Err(CallError::new(kind, Outcome::Ran, target(name)));
                }
            }
        }
    }

    async fn call_journal<A: Send + 'static, R: 'static>(
        &self,
        method: HostMethod<Journal, A, R>,
        name: &str,
        argument: A,
    ) -> Result<R, CallError> {
        let why = match name.len() {
            _ if !self.hosts().has(std::any::TypeId::of::<Journal>()) => {
                "add `.named_streams()` to the silo's builder".to_owned()
            }
            1..=LONGEST_STREAM_NAME => {
                return self.hosts().call(method, &name.to_owned(), argument, self.terms()).await;
            }
            length => {
                format!("its name has {length} bytes; keep it between 1 and {LONGEST_STREAM_NAME}")
            }
        };
        Err(refusal(name, TopicError::Unfit(why)))
    }
}

fn target(name: &str) -> String {
    format!("the stream {:?}", String::from_iter(name.chars().take(64)))
}

fn refusal(name: &str, error: TopicError) -> CallError {
    CallError::new(CallErrorKind::Topic(error), Outcome::DidNotRun, target(name))
}
