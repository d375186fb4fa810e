//! A queue as a silo uses it: by the bytes of its messages, and without a lane.

use std::sync::Arc;

use futures::FutureExt;
use smallvec::SmallVec;
use tokio::sync::oneshot;
use warpgrain_kernels::runtime::cell::{self, words_for};

use crate::resident::api::subscription::host_route;
use crate::resident::batch::Run;
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::part::Part;
use crate::resident::sending::one_way_flags;
use crate::resident::subscribers::{Publisher, Queue, QueueOptions, Sizes, TopicBatch};
use crate::resident::{Cause, Runtime, Subscription};
use crate::topic::TopicError;
use crate::topic::types::Types;
use crate::{CallError, CallErrorKind, Outcome, Overload};

/// The queue of a subscriber.
#[derive(Clone)]
pub struct QueueHandle {
    pub(crate) hub: Arc<Hub>,
    pub(crate) queue: Arc<Queue>,
}

/// What the sender of some messages waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// Room for each. It may be refused.
    Publish,
    /// The subscriber's answers, until a deadline.
    Ask(std::time::Instant),
    /// Nothing: they are in the queue at once, unless that refuses.
    Accepted,
    /// The same for what a step has published, which no queue refuses.
    OfStep,
}

/// What a subscriber has said of one message: its replies, padded to whole words, or errors.
type Said = Vec<Result<Vec<u8>, CallError>>;

#[doc(hidden)]
impl Runtime {
    /// Opens a queue that takes the host's messages only through its handle, and ends only by that.
    /// With `hears_turns`, it can be [subscribed](QueueHandle::hear_turns) to what turns publish.
    pub fn open_queue(
        &self,
        options: QueueOptions,
        sizes: Sizes,
        hears_turns: bool,
    ) -> Result<QueueHandle, TopicError> {
        let (hub, options) = (self.hub().clone(), QueueOptions { is_outside: true, ..options });
        let queue = hub.hosts.open((options, sizes, None), hears_turns)?;
        if hub.status.is_closed() {
            Err(TopicError::ShutDown)
        } else {
            Ok(QueueHandle { hub, queue })
        }
    }
}

impl QueueHandle {
    /// Whether it is a queue of this runtime.
    pub fn is_of(&self, runtime: &Runtime) -> bool {
        Arc::ptr_eq(&self.hub, runtime.hub())
    }

    /// How many messages it holds.
    pub fn depth(&self) -> usize {
        self.queue.depth()
    }

    /// Ends once all that it holds now is within its capacity, or it has ended.
    pub fn room(&self) -> impl Future<Output = ()> + Send + use<> {
        self.queue.until_room(false)
    }

    /// Takes no more messages. What it holds can still be read.
    pub fn end(&self) {
        self.hub.hosts.close(&self.queue, false);
    }

    /// Subscribes it to what turns publish on the program's topic with this number.
    /// That is in force once [`Runtime::routing_applied`] has ended.
    pub fn hear_turns(&self, number: usize) -> Result<Subscription, TopicError> {
        let (hub, topic) = (&self.hub, &self.hub.program.topics[number]);
        if self.queue.sizes() != Some((topic.key.size, topic.message.size)) {
            return Err(TopicError::Unfit(format!(
                "resident grains publish `{}` as device data; in generic code, bound its message by \
                 `DeviceData` and its key by `DeviceKey`",
                topic.name
            )));
        }
        let queue = hub.hosts.get(self.queue.id()).filter(|own| Arc::ptr_eq(own, &self.queue));
        let (queue, wanted) =
            (queue.ok_or(TopicError::Ended)?, host_route(&self.queue, Types::of(topic)));
        let number =
            hub.routing.subscribe(&topic.name, wanted, false, &|_| Ok(Some(queue.clone())))?;
        Ok(Subscription::new(hub, number))
    }

    /// Hands it keys and messages, at once and in order. They must have its sizes. The future gives the
    /// numbers of those that the subscriber has said something of, and what.
    pub fn offer(
        &self,
        topic: &Arc<str>,
        messages: &[(&[u8], &[u8])],
        (how, recovered): (Offer, bool),
        cause: &Cause,
    ) -> impl Future<Output = Vec<(usize, Said)>> + Send + use<> {
        let queue = &self.queue;
        let flags = one_way_flags(recovered);
        let is_accepted = matches!(how, Offer::Accepted | Offer::OfStep);
        let flags = flags | if is_accepted { cell::FROM_VOLATILE } else { 0 };
        let batch = |messages: &[(&[u8], &[u8])]| {
            let (generation, words) = (cause.generation(), words_of(queue.sizes(), messages));
            let run = Run { generation, flags, count: messages.len(), words: &words };
            TopicBatch::new((0, topic.clone()), run, Some(cause.clone()))
        };
        let deadline = if let Offer::Ask(deadline) = how { Some(deadline) } else { None };
        let together = match queue.sizes() {
            Some(_) if deadline.is_none() => queue.room().min(messages.len()),
            _ => 0,
        };
        let is_taken = together > 0 && queue.take_in(batch(&messages[..together]), false);
        let (mut refused, mut awaited) = (Vec::new(), Vec::new());
        for number in if is_taken { together } else { 0 }..messages.len() {
            let batch = batch(&messages[number..=number]);
            if !is_accepted {
                let (publisher, parts) = oneshot::channel();
                let publisher = Some(Publisher::Outside(publisher, deadline));
                queue.receive(TopicBatch { publisher, asked: deadline.is_some(), ..batch });
                awaited.push((number, parts));
            } else if !queue.take_in(batch, how == Offer::OfStep) {
                let full = CallErrorKind::Overloaded(Overload::Receiver);
                refused
                    .push((number, vec![Err(CallError::new(full, Outcome::DidNotRun, &**topic))]));
            }
        }

        async move {
            let bytes = |part: Part| part.reply.map(|words| bytemuck::cast_slice(&words).to_vec());
            for (number, parts) in awaited {
                let said = parts.map(|parts| parts.into_iter().flatten().map(bytes).collect());
                refused
                    .extend(Some((number, said.await)).filter(|it: &(_, Said)| !it.1.is_empty()));
            }
            refused
        }
    }
}

fn words_of(sizes: Sizes, messages: &[(&[u8], &[u8])]) -> SmallVec<[u32; 16]> {
    let mut words = SmallVec::new();
    for &(key, message) in messages {
        match sizes {
            Some(sizes) => assert_eq!(sizes, (key.len(), message.len())),
            None => words.extend([key.len() as u32, message.len() as u32]),
        }
        let (start, key_words) = (words.len(), words_for(key.len()));
        words.resize(start + key_words + words_for(message.len()), 0);
        words::join((key, message), key_words, bytemuck::cast_slice_mut(&mut words[start..]));
    }
    words
}

/// The key and the message that these words of a queue stand for.
pub(super) fn bytes_of(sizes: Sizes, words: &[u32]) -> (&[u8], &[u8]) {
    let ((key, message), words) = match sizes {
        Some(sizes) => (sizes, words),
        None => ((words[0] as usize, words[1] as usize), &words[2..]),
    };
    let bytes: &[u8] = bytemuck::cast_slice(words);
    (&bytes[..key], &bytes[4 * words_for(key)..][..message])
}
