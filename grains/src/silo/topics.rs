//! Publishing and subscribing through a silo.

use std::borrow::Borrow;

use warpgrain_bridge::resident::{Deliveries, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, DeviceKey, Topic};

use super::Silo;
use crate::topics::{Subscriber, TopicRef};

impl Silo {
    /// A reference to a topic, for publishing and asking.
    #[inline]
    pub fn topic<M, K, R>(&self, topic: impl Borrow<Topic<M, K, R>>) -> TopicRef<M, K, R> {
        TopicRef::new(self.same_sender(), topic.borrow().clone())
    }

    /// Subscribes to a topic, or by a wildcard to all topics of the same types below a prefix.
    ///
    /// Every publish that starts after this returns is delivered, until
    /// [`unsubscribe`](Subscription::unsubscribe); dropping the subscription does not end it. A
    /// subscriber that matches a topic through several subscriptions gets each message once.
    ///
    /// ```
    /// use warpgrain::{Silo, Subscriber, Topic, grain};
    ///
    /// const SALES: Topic<u32, u64, u32> = Topic::new("shop.sales");
    ///
    /// #[derive(Default)]
    /// struct Till(u32);
    ///
    /// #[grain]
    /// impl Till {
    ///     fn ring_up(&mut self, price: u32) -> u32 {
    ///         self.0 += price;
    ///         self.0
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let silo = Silo::builder().grain::<Till>().start().await?;
    /// silo.subscribe(&SALES, Subscriber::keyed(Till::RING_UP)).await?;
    /// let totals = silo.topic(SALES).ask_many(&[(1, 5), (2, 7), (1, 10)]).await;
    /// assert_eq!(totals.into_replies().into_result()?, [5, 7, 15]);
    /// # Ok(silo.shutdown().await?)
    /// # }
    /// ```
    pub async fn subscribe<M: 'static, K: 'static, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        subscriber: Subscriber<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        subscriber.check_rememberable(self)?;
        subscriber.subscribe(self, topic).await
    }

    /// Subscribes a new stream to a topic or a wildcard of device data, until the stream is dropped.
    /// `silo.topic(&topic).stream()` does the same for a topic of any types.
    pub async fn stream<M: Streamed, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
    ) -> Result<Deliveries<M, K, R>, TopicError> {
        self.stream_with(topic, QueueOptions::new()).await
    }

    /// As [`stream`](Self::stream), with a queue of another size, or one that refuses or drops.
    pub async fn stream_with<M: Streamed, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        options: QueueOptions,
    ) -> Result<Deliveries<M, K, R>, TopicError> {
        self.topic(topic).stream_with(options).await
    }
}

/// The message of a topic that [`Silo::stream`] can read: any [`DeviceData`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no device data, so `silo.stream` cannot read its topic",
    note = "write `silo.topic(&topic).stream()`, which reads a topic of any types"
)]
pub trait Streamed: DeviceData {}

#[diagnostic::do_not_recommend]
impl<M: DeviceData> Streamed for M {}
