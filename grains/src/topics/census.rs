//! What an observed silo shows of its topics.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;
use warpgrain_bridge::resident::watch::{TopicCensus, as_typed};
use warpgrain_kernels::runtime::WISHES;

use super::Topics;
use crate::directory::{Audience, Interest, Reach};
use crate::limits::{SUBSCRIBERS_SHOWN, TOPICS_COUNTED, TOPICS_SHOWN};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Host,
    Resident,
}

#[derive(Serialize)]
pub struct Census {
    pub count: usize,
    pub subscriptions: usize,
    /// Since the start. An estimate.
    pub published: u64,
    pub busiest: Vec<TopicRow>,
}

#[derive(Serialize)]
pub struct TopicRow {
    pub name: String,
    pub rate: f64,
    pub queued: usize,
    pub subscriptions: usize,
    /// The first few.
    pub subscribers: Vec<(String, Kind)>,
}

impl Topics {
    /// Counts what the host publishes, unless the device does.
    pub(super) fn count(&self, topic: &str, messages: usize, audience: &Audience) {
        if audience.members.is_empty() {
            self.runtime().count_unheard(messages);
        }
        let Some(mut published) = self.published.as_ref().map(|it| it.lock()) else { return };
        let is_full = published.len() >= TOPICS_COUNTED && !published.contains_key(topic);
        // No topic has the empty name.
        let topic = if is_full { "" } else { topic };
        match published.get_mut(topic) {
            Some(count) => *count += messages as u64,
            None => drop(published.insert(topic.into(), messages as u64)),
        }
    }

    /// The topics since the last census, given what the device has counted; and how many messages
    /// wait in subscribers' queues.
    pub fn census(&self, on_device: Vec<TopicCensus>, seconds: f64) -> (Census, usize) {
        let mut counts =
            self.published.as_ref().map(|it| std::mem::take(&mut *it.lock())).unwrap_or_default();
        for topic in on_device
            .into_iter()
            .filter(|it| !Audience::is_stand_in(&it.name) && &*it.name != WISHES)
        {
            *counts.entry(topic.name).or_default() += topic.published;
        }
        let published = counts.values().sum();
        counts.remove("");
        let (count, subscriptions, some) = self.directory.census(TOPICS_SHOWN);
        some.into_iter().for_each(|name| _ = counts.entry(name).or_default());
        let mut busiest = Vec::from_iter(counts);
        busiest.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));

        let in_exits = self.in_exits();
        let row = |(name, published): (Arc<str>, u64)| {
            let (some, subscriptions) = self.directory.sample(&name, 8 * SUBSCRIBERS_SHOWN);
            let exit = self.directory.handlers_topics.iter().position(|topic| topic.name == name);
            TopicRow {
                name: name.to_string(),
                rate: published as f64 / seconds,
                queued: exit.map_or(0, |it| in_exits[it])
                    + some.iter().map(|it| self.depth_of(it)).sum::<usize>(),
                subscriptions,
                subscribers: some
                    .iter()
                    .take(SUBSCRIBERS_SHOWN)
                    .map(|it| self.describe(it))
                    .collect(),
            }
        };
        let busiest = busiest.into_iter().take(TOPICS_SHOWN).map(row).collect();
        let queued = self
            .router
            .queues
            .iter()
            .map(|queue| queue.handle.depth())
            .chain(in_exits.clone())
            .sum();
        (Census { count, subscriptions, published, busiest }, queued)
    }

    fn describe(&self, interest: &Interest) -> (String, Kind) {
        let Some(grains) = interest.grains() else { return ("a stream".to_owned(), Kind::Host) };
        let (grain, method) = (&grains.address.grain, &grains.address.method);
        let show = |key| {
            self.router
                .receivers()
                .at(&grains.address)
                .map(|it| as_typed(&it.show_key(key)))
                .unwrap_or_default()
        };
        let name = match &grains.reach {
            Reach::Keyed | Reach::Converted(_) => format!("{grain}::{method}, by key"),
            Reach::One(key) => format!("{grain}({}).{method}", show(key)),
            Reach::All => format!("{grain}::{method}, all"),
            Reach::Pages(name) => format!("the stream {}", String::from_utf8_lossy(name)),
        };
        (name, if interest.is_resident() { Kind::Resident } else { Kind::Host })
    }
}
