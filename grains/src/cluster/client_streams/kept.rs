//! The streams that a node keeps for clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use warpgrain_bridge::resident::{Deliveries, QueueHandle, QueueOptions, Responder, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Reply, Wish};
use crate::cluster::Node;
use crate::cluster::limits::{CLIENT_STREAM_LIFE, FRAME_BYTES};
use crate::directory::Subscriber;
use crate::envelope::Blobs;
use crate::router::garbled;
use crate::topics::Asked;
use crate::value::portable;

pub struct KeptStreams {
    node: Arc<Node>,
    /// By numbers that the clients have drawn.
    kept: Mutex<HashMap<u64, Arc<Kept>>>,
}

struct Kept {
    stream: tokio::sync::Mutex<Deliveries<Vec<u8>, Vec<u8>>>,
    queue: (QueueHandle, u64),
    state: Mutex<KeptState>,
}

struct KeptState {
    last_heard: Instant,
    /// These two by numbers that the client knows.
    subscriptions: HashMap<u64, Subscription>,
    asks: HashMap<u64, Responder<()>>,
}

impl KeptStreams {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), kept: Default::default() })
    }

    /// For a node that leaves: its clients can read what it still holds.
    pub fn end_all(&self) {
        self.kept.lock().values().for_each(|kept| kept.queue.0.end());
    }

    pub async fn serve(
        self: &Arc<Self>,
        (stream, wish): (&[u8], &[u8]),
    ) -> Result<Vec<u8>, CallError> {
        let stream = u64::from_le_bytes(stream.try_into().map_err(|_| garbled())?);
        let granted = self.grant(stream, portable::from_bytes(wish).ok_or_else(garbled)?).await;
        let refusal = |error| {
            CallError::new(CallErrorKind::Topic(error), Outcome::DidNotRun, "a client's stream")
        };
        granted.map(|reply| portable::to_bytes(&reply)).map_err(refusal)
    }

    async fn grant(self: &Arc<Self>, stream: u64, wish: Wish) -> Result<Reply, TopicError> {
        if let Wish::Subscribe {
            types, form, limit: (capacity, overflow), is_first: true, ..
        } = &wish
        {
            let read = |queue| {
                Deliveries::of_bytes(queue, |key, message| Some((key.to_vec(), message.to_vec())))
            };
            let options = QueueOptions::new().capacity(*capacity).overflow(*overflow);
            let own = self.node.topics.open_stream((*types, form.clone().into()), options, read)?;
            let (queue, (subscriptions, asks)) =
                ((own.handle().0.clone(), own.handle().1), Default::default());
            let state = Mutex::new(KeptState { last_heard: Instant::now(), subscriptions, asks });
            self.kept.lock().insert(stream, Arc::new(Kept { stream: own.into(), queue, state }));
            self.node.tasks.spawn(self.clone().drop_when_silent(stream));
        }
        let Some(kept) = self.kept.lock().get(&stream).cloned() else {
            return Ok(Reply::Ended);
        };
        kept.state.lock().last_heard = Instant::now();
        match wish {
            Wish::Subscribe { pattern, types, high_priority, .. } => {
                warpgrain_bridge::topic::wildcard_prefix(&pattern)?;
                let subscriber = Subscriber::Stream { node: self.node.id(), number: kept.queue.1 };
                let asked = Asked {
                    pattern: &pattern,
                    types: (types, 0),
                    subscriber,
                    queue: None,
                    high_priority,
                    on_device: None,
                };
                let (subscription, number) =
                    (self.node.topics.subscribe(asked).await?, self.node.new_number());
                kept.state.lock().subscriptions.insert(number, subscription);
                return Ok(Reply::Subscribed(number));
            }
            Wish::Unsubscribe(number) => {
                let subscription = kept.state.lock().subscriptions.remove(&number);
                futures::future::OptionFuture::from(subscription.map(Subscription::unsubscribe))
                    .await;
            }
            Wish::Pull(true) => return Ok(self.pull(&kept).await),
            Wish::Pull(false) => {}
            Wish::Answer(ask, said) => {
                let responder = kept.state.lock().asks.remove(&ask);
                responder
                    .into_iter()
                    .for_each(|responder| responder.reply_with_bytes(said.clone()));
            }
            Wish::Close => {
                kept.queue.0.end();
                let _kept = self.kept.lock().remove(&stream);
            }
        }
        Ok(Reply::Messages(Vec::new()))
    }

    async fn pull(&self, kept: &Kept) -> Reply {
        let (mut stream, mut messages, mut bytes) = (kept.stream.lock().await, Vec::new(), 0);
        let mut next = match timeout(CLIENT_STREAM_LIFE / 4, stream.recv()).await {
            Ok(None) => return Reply::Ended,
            first => first.ok().flatten(),
        };
        while let Some(delivery) = next {
            let (mut both, ask) = (
                Blobs::one(delivery.key),
                delivery.responder.is_asked().then(|| self.node.new_number()),
            );
            both.push(&delivery.message);
            bytes += both.bytes() + delivery.topic.len();
            messages.push((delivery.topic, both, ask));
            kept.state.lock().asks.extend(ask.map(|ask| (ask, delivery.responder)));
            next = (bytes < FRAME_BYTES)
                .then(|| tokio::task::unconstrained(stream.recv()).now_or_never())
                .flatten()
                .flatten();
        }
        Reply::Messages(messages)
    }

    async fn drop_when_silent(self: Arc<Self>, stream: u64) {
        let silence =
            || self.kept.lock().get(&stream).map(|it| it.state.lock().last_heard.elapsed());
        while let Some(left) = silence().and_then(|silence| CLIENT_STREAM_LIFE.checked_sub(silence))
        {
            sleep(left).await;
        }
        let _kept = self.kept.lock().remove(&stream);
    }
}
