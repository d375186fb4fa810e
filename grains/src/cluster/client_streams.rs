//! The streams of a cluster's clients.
//!
//! Nobody dials a client. So one node keeps a stream in its place, and the client pulls the messages
//! from there into its own. If that node goes, the client's stream ends: it never skips a message.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use warpgrain_bridge::resident::{
    Deliveries, Offer, Overflow, QueueHandle, QueueOptions, Responder, Subscription,
};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Node;
use super::limits::{CLIENT_STREAM_LIFE, FRAME_BYTES};
use super::membership::NodeId;
use crate::directory::{Form, Subscriber};
use crate::durable::host_state::portable;
use crate::envelope::{Blobs, Kind};
use crate::host::Deadline;
use crate::router::{Batch, Callee, Chore, Source, Verb, garbled};
use crate::topics::Asked;

#[derive(Default)]
pub struct ClientStreams {
    /// On a client, by their numbers there.
    own: Mutex<HashMap<u64, Own>>,
    /// On a node, by numbers that the clients have drawn.
    kept: Mutex<HashMap<u64, Arc<Kept>>>,
}

struct Own {
    limit: (usize, Overflow),
    /// Its node and its number there, once it has a subscription.
    place: Option<(NodeId, u64)>,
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

/// What a client wants of the stream that a node keeps for it.
#[derive(Serialize, Deserialize)]
enum Wish {
    Subscribe {
        pattern: String,
        types: u64,
        form: Form,
        limit: (usize, Overflow),
        high_priority: bool,
        is_first: bool,
    },
    Unsubscribe(u64),
    /// Its next messages, or with `false` only that it stays.
    Pull(bool),
    Answer(u64, Vec<Result<Vec<u8>, CallError>>),
    Close,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Subscribed(u64),
    /// Each has a topic, a key and a message; and if it is asked, the ask's number.
    Messages(Vec<(Arc<str>, Blobs, Option<u64>)>),
    Ended,
}

impl ClientStreams {
    /// Notes a client's new stream, and gives the options of its own queue. Only the node can refuse.
    pub fn note(&self, stream: u64, options: QueueOptions) -> QueueOptions {
        self.own.lock().insert(stream, Own { limit: options.limit(), place: None });
        if options.limit().1 == Overflow::Refuse {
            options.overflow(Overflow::Wait)
        } else {
            options
        }
    }

    /// For a node that leaves: its clients can read what it still holds.
    pub fn end_kept(&self) {
        self.kept.lock().values().for_each(|kept| kept.queue.0.end());
    }
}

/// The client's side.
impl Node {
    pub async fn subscribe_as_client(
        self: &Arc<Self>,
        asked: Asked<'_>,
    ) -> Result<Subscription, TopicError> {
        let Asked {
            pattern,
            types,
            subscriber: Subscriber::Stream { number, .. },
            high_priority,
            ..
        } = asked
        else {
            return Err(TopicError::Cluster(
                "a client cannot subscribe grains; do it on a node".to_owned(),
            ));
        };
        let queue = self.router().queues.get(&number).ok_or(TopicError::Ended)?.clone();
        let (place, limit, is_first) = {
            let mut all = self.client_streams.own.lock();
            let own = all.get_mut(&number).ok_or(TopicError::Ended)?;
            let (is_first, mut peers) = (own.place.is_none(), self.peers());
            peers.retain(|&peer| !self.is_excused(peer) && self.routes.read().link(peer).is_some());
            let drawn = self.new_number();
            let drawn =
                peers.get((drawn / 2) as usize % peers.len().max(1)).map(|&node| (node, drawn));
            own.place = own.place.or(drawn);
            (
                own.place
                    .ok_or_else(|| TopicError::Cluster("no node can be reached".to_owned()))?,
                own.limit,
                is_first,
            )
        };
        let (pattern, form) = (pattern.to_owned(), (*queue.form).clone());
        let wish =
            Wish::Subscribe { pattern, types: types.0, form, limit, high_priority, is_first };
        let subscription = match self.wish(place, &wish).await {
            Ok(Reply::Subscribed(subscription)) => subscription,
            Ok(_) => return Err(TopicError::Ended),
            Err(error) => return Err(TopicError::Cluster(error.to_string())),
        };
        if is_first {
            self.tasks.spawn(self.clone().keep_pulling(place, queue.handle));
        }
        let node = Arc::downgrade(self);
        let end = move || async move {
            if let Some(node) = node.upgrade() {
                drop(node.wish(place, &Wish::Unsubscribe(subscription)).await);
            }
        };
        Ok(Subscription::outside(subscription, Box::new(move || end().boxed())))
    }

    pub fn close_client_stream(self: &Arc<Self>, stream: u64) {
        let place = self.client_streams.own.lock().remove(&stream).and_then(|own| own.place);
        drop(place.map(|place| self.wish(place, &Wish::Close)));
    }

    fn wish(
        self: &Arc<Self>,
        (node, stream): (NodeId, u64),
        wish: &Wish,
    ) -> impl Future<Output = Result<Reply, CallError>> + Send + use<> {
        let callee =
            Callee::new(Verb::Chore(node, Chore::ClientStream), Kind::Host, "a client's stream");
        let batch = Batch::of(
            callee,
            Blobs::one(stream.to_le_bytes().into()),
            Blobs::one(portable::to_bytes(wish)),
        );
        let sent = self.send(batch, Source::aside(Deadline::after(CLIENT_STREAM_LIFE)));
        sent.map(|gathered| portable::from_bytes(gathered.only()?).ok_or_else(garbled))
    }

    async fn keep_pulling(self: Arc<Self>, place: (NodeId, u64), queue: QueueHandle) {
        while let Ok(Reply::Messages(messages)) = self.wish(place, &Wish::Pull(true)).await {
            for (topic, both, ask) in
                messages.into_iter().filter(|it| it.1.is_sound() && it.1.len() == 2)
            {
                let how = ask
                    .map_or(Offer::Accepted, |_| Offer::Ask(Instant::now() + CLIENT_STREAM_LIFE));
                let said = queue.offer(
                    &topic,
                    &[(both.get(0), both.get(1))],
                    (how, false),
                    &self.hosts.site.runtime.cause(),
                );
                let Some(ask) = ask else { continue };
                let node = self.clone();
                let answer = move |said: Vec<(_, Vec<_>)>| {
                    Wish::Answer(ask, said.into_iter().flat_map(|it| it.1).collect())
                };
                tokio::spawn(said.then(move |said| node.wish(place, &answer(said))));
            }
            let mut room = queue.room().boxed();
            while timeout(CLIENT_STREAM_LIFE / 4, &mut room).await.is_err() {
                drop(self.wish(place, &Wish::Pull(false)));
            }
        }
        queue.end();
    }
}

/// The node's side.
impl Node {
    pub(super) async fn keep_client_stream(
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
            let own = self.topics.open_stream((*types, form.clone().into()), options, read)?;
            let (queue, (subscriptions, asks)) =
                ((own.handle().0.clone(), own.handle().1), Default::default());
            let state = Mutex::new(KeptState { last_heard: Instant::now(), subscriptions, asks });
            self.client_streams
                .kept
                .lock()
                .insert(stream, Arc::new(Kept { stream: own.into(), queue, state }));
            self.tasks.spawn(self.clone().drop_when_silent(stream));
        }
        let Some(kept) = self.client_streams.kept.lock().get(&stream).cloned() else {
            return Ok(Reply::Ended);
        };
        kept.state.lock().last_heard = Instant::now();
        match wish {
            Wish::Subscribe { pattern, types, high_priority, .. } => {
                warpgrain_bridge::topic::wildcard_prefix(&pattern)?;
                let subscriber = Subscriber::Stream { node: self.id(), number: kept.queue.1 };
                let asked = Asked {
                    pattern: &pattern,
                    types: (types, 0),
                    subscriber,
                    queue: None,
                    high_priority,
                    on_device: None,
                };
                let (subscription, number) =
                    (self.topics.subscribe(asked).await?, self.new_number());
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
                let _kept = self.client_streams.kept.lock().remove(&stream);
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
                delivery.responder.is_asked().then(|| self.new_number()),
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
        let silence = || {
            self.client_streams
                .kept
                .lock()
                .get(&stream)
                .map(|it| it.state.lock().last_heard.elapsed())
        };
        while let Some(left) = silence().and_then(|silence| CLIENT_STREAM_LIFE.checked_sub(silence))
        {
            sleep(left).await;
        }
        let _kept = self.client_streams.kept.lock().remove(&stream);
    }
}
