//! A client's side of its streams.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Offer, Overflow, QueueHandle, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;

use super::{Reply, Wish};
use crate::cluster::Node;
use crate::cluster::limits::CLIENT_STREAM_LIFE;
use crate::cluster::membership::NodeId;
use crate::directory::Subscriber;
use crate::envelope::{Blobs, Kind};
use crate::router::{Batch, Callee, Chore, Source, Verb, garbled};
use crate::time::Deadline;
use crate::topics::Asked;
use crate::value::portable;

pub struct OwnStreams {
    node: Arc<Node>,
    /// By their numbers on the client.
    own: Mutex<HashMap<u64, Own>>,
}

struct Own {
    limit: (usize, Overflow),
    /// Its node and its number there, once it has a subscription.
    place: Option<(NodeId, u64)>,
}

impl OwnStreams {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), own: Default::default() })
    }

    /// Notes a client's new stream, and gives the options of its own queue. Only the node can refuse.
    pub fn note(&self, stream: u64, options: QueueOptions) -> QueueOptions {
        self.own.lock().insert(stream, Own { limit: options.limit(), place: None });
        if options.limit().1 == Overflow::Refuse {
            options.overflow(Overflow::Wait)
        } else {
            options
        }
    }

    pub async fn subscribe(self: &Arc<Self>, asked: Asked<'_>) -> Result<Subscription, TopicError> {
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
        let queue = self.node.router().queues.get(&number).ok_or(TopicError::Ended)?.clone();
        let (place, limit, is_first) = {
            let mut all = self.own.lock();
            let own = all.get_mut(&number).ok_or(TopicError::Ended)?;
            let (is_first, mut peers) = (own.place.is_none(), self.node.peers());
            peers.retain(|&peer| {
                !self.node.is_excused(peer) && self.node.routes.read().link(peer).is_some()
            });
            let drawn = self.node.new_number();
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
            self.node.tasks.spawn(self.clone().keep_pulling(place, queue.handle));
        }
        let streams = Arc::downgrade(self);
        let end = move || async move {
            if let Some(streams) = streams.upgrade() {
                drop(streams.wish(place, &Wish::Unsubscribe(subscription)).await);
            }
        };
        Ok(Subscription::outside(subscription, Box::new(move || end().boxed())))
    }

    pub fn close(&self, stream: u64) {
        let place = self.own.lock().remove(&stream).and_then(|own| own.place);
        drop(place.map(|place| self.wish(place, &Wish::Close)));
    }

    fn wish(
        &self,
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
        let sent = self.node.send(batch, Source::aside(Deadline::after(CLIENT_STREAM_LIFE)));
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
                    &self.node.hosts.site.runtime.cause(),
                );
                let Some(ask) = ask else { continue };
                let streams = self.clone();
                let answer = move |said: Vec<(_, Vec<_>)>| {
                    Wish::Answer(ask, said.into_iter().flat_map(|it| it.1).collect())
                };
                tokio::spawn(said.then(move |said| streams.wish(place, &answer(said))));
            }
            let mut room = queue.room().boxed();
            while timeout(CLIENT_STREAM_LIFE / 4, &mut room).await.is_err() {
                drop(self.wish(place, &Wish::Pull(false)));
            }
        }
        queue.end();
    }
}
