//! Random subscriptions and publishes, against a list of subscriptions.

use std::collections::BTreeSet;

use warpgrain_bridge::resident::{Overflow, Runtime, Subscriber, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Topic, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::start_with;

const MAX_SUBSCRIPTIONS: usize = 65_535;
const MAX_NAMES: usize = 32_768;

const NAMES: [&str; 12] = [
    "costarring",
    "liquid",
    "zero.nsnyalff",
    "physics",
    "physicsx.a",
    "physics.particles",
    "physics.fluid",
    "physics.fluid.cells",
    "physics.fluid.cells.x",
    "Physics.fluid",
    "physics.",
    "température.salle",
];
const WILDCARDS: [&str; 5] = ["*", "physics.*", "physics.fluid.*", "zero.*", "température.*"];

#[derive(DeviceData, Default)]
struct Listener(u64);

#[resident]
impl Listener {
    fn hear(&mut self, message: u64, turn: &mut Turn) -> (u64, u64) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(message);
        (turn.key(), self.0)
    }
}

fn topic(name: &str) -> Topic<u64, (), (u64, u64)> {
    Topic::named(name)
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => name.len() > prefix.len() && name.starts_with(prefix),
        None => pattern == name,
    }
}

struct Entry {
    pattern: &'static str,
    key: u64,
    high: bool,
    subscription: Subscription,
}

struct Model {
    runtime: Runtime,
    entries: Vec<Entry>,
    named: BTreeSet<&'static str>,
    digests: [u64; 6],
    /// What other names and subscriptions take of the limits.
    other_names: usize,
    other_size: usize,
    refusals: usize,
}

impl Model {
    /// Names that a subscription spells out count towards the limits. Others count only while a wildcard
    /// matches them, and may be forgotten even then.
    fn check_refusal(
        &mut self,
        found: Option<&TopicError>,
        name: Option<&'static str>,
        pattern: Option<&str>,
    ) {
        let spelled =
            self.entries.iter().map(|entry| entry.pattern).filter(|it| !it.ends_with('*'));
        let least = self.refusal(spelled.collect(), name, pattern);
        let most = self.refusal(self.named.clone(), name, pattern);
        match found {
            None => assert_eq!(least, None, "{name:?} {pattern:?}"),
            Some(TopicError::TooManyNames(_)) => assert_eq!(found, most.as_ref()),
            Some(error) => {
                assert!(most.is_some() && *error == TopicError::TooManySubscriptions, "{error}")
            }
        }
        self.refusals += usize::from(found.is_some());
    }

    /// The error, if naming and subscribing these beside `names` would pass a limit.
    fn refusal(
        &self,
        mut names: BTreeSet<&'static str>,
        name: Option<&'static str>,
        pattern: Option<&str>,
    ) -> Option<TopicError> {
        names.extend(name);
        let size = |pattern: &str| {
            let is_wildcard = pattern.ends_with('*');
            let others = if pattern == "*" { self.other_names } else { 0 };
            usize::from(is_wildcard)
                + others
                + names.iter().filter(|name| matches(pattern, name)).count()
        };
        let patterns = self.entries.iter().map(|entry| entry.pattern).chain(pattern);
        if self.other_names + names.len() > MAX_NAMES {
            return Some(TopicError::TooManyNames(MAX_NAMES));
        }
        let total = self.other_size + patterns.map(size).sum::<usize>();
        (total > MAX_SUBSCRIPTIONS).then_some(TopicError::TooManySubscriptions)
    }

    async fn subscribe(&mut self, pattern: &'static str, key: u64, high: bool) {
        let name = Some(pattern).filter(|pattern| !pattern.ends_with('*'));
        // One publish at a time fills no queue, so a queue must make no difference.
        let subscriber = match (key, Subscriber::grain(Listener::HEAR, key)) {
            (1, subscriber) => subscriber.capacity(1),
            (4, subscriber) => subscriber.overflow(Overflow::DropOldest),
            (_, subscriber) => subscriber,
        };
        let subscriber = if high { subscriber.high_priority() } else { subscriber };
        let subscribed = self.runtime.subscribe(&topic(pattern), subscriber).await;
        self.check_refusal(subscribed.as_ref().err(), name, Some(pattern));
        if let Ok(subscription) = subscribed {
            self.named.extend(name);
            self.entries.push(Entry { pattern, key, high, subscription });
        }
    }

    async fn publish(&mut self, name: &'static str, message: u64, asks: bool) {
        let sender = self.runtime.sender();
        let outcome = match asks {
            true => sender
                .ask(&topic(name), (), message)
                .await
                .map(|answers| (answers.len(), Some(answers))),
            false => sender.publish(&topic(name), (), message).await.map(|count| (count, None)),
        };
        let refusal = outcome.as_ref().err().map(|error| match error.kind() {
            CallErrorKind::Topic(refusal) => refusal,
            _ => panic!("{error}"),
        });
        self.check_refusal(refusal, Some(name), None);
        let Ok((count, answers)) = outcome else { return };
        self.named.insert(name);
        let matching = || self.entries.iter().filter(|entry| matches(entry.pattern, name));
        let mut keys = Vec::new();
        for entry in matching() {
            keys.extend((!keys.contains(&entry.key)).then_some(entry.key));
        }
        keys.sort_by_key(|&key| !matching().any(|entry| entry.key == key && entry.high));
        let hear = |key: u64| {
            let digest = &mut self.digests[key as usize];
            *digest = digest.wrapping_mul(31).wrapping_add(message);
            (key, *digest)
        };
        let expected: Vec<_> = keys.into_iter().map(hear).collect();
        assert_eq!(count, expected.len());
        if let Some(answers) = answers {
            assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), expected, "{name}");
        }
    }

    async fn play(&mut self, seed: u64, moves: usize) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..moves {
            let name = NAMES[random.usize(..NAMES.len())];
            match random.u8(..10) {
                0..2 => self.subscribe(name, random.u64(..6), random.u8(..4) == 0).await,
                2 => {
                    self.subscribe(
                        random.choice(WILDCARDS).unwrap(),
                        random.u64(..6),
                        random.bool(),
                    )
                    .await
                }
                3..5 if !self.entries.is_empty() => {
                    let entry = self.entries.remove(random.usize(..self.entries.len()));
                    entry.subscription.unsubscribe().await;
                }
                _ => self.publish(name, random.u64(..), random.bool()).await,
            }
        }
        self.runtime.settle().await.unwrap();
    }
}

async fn model(device: Device) -> Model {
    let runtime =
        start_with(device, Runtime::builder().grain_with_capacity::<Listener>(1 << 16)).await;
    let (entries, named, digests) = Default::default();
    Model { runtime, entries, named, digests, other_names: 0, other_size: 0, refusals: 0 }
}

on_both_devices! {
    async fn topics_behave_as_the_model(device: Device) {
        for seed in 0..if on_emulator() { 2 } else { sized(6, 12) as u64 } {
            model(device).await.play(seed, 250).await;
        }
    }

    async fn topics_behave_as_the_model_at_the_limits(device: Device) within 300 {
        let mut model = model(device).await;
        (model.other_names, model.other_size) = (MAX_NAMES - 8, MAX_SUBSCRIPTIONS - 12);
        let filler = |n: usize| topic(&format!("filler.{}", n % (MAX_NAMES - 8)));
        for n in 0..model.other_size {
            let subscriber = Subscriber::grain(Listener::HEAR, 100 + n as u64);
            model.runtime.subscribe(&filler(n), subscriber).await.unwrap();
        }
        model.play(7, sized(100, 400)).await;
        assert!(model.refusals > 0);

        for n in (0..MAX_NAMES - 8).step_by(331) {
            let answers = model.runtime.sender().ask(&filler(n), (), 5).await.unwrap();
            let keys = (n..model.other_size).step_by(MAX_NAMES - 8).map(|n| (100 + n as u64, 5));
            assert!(answers.into_iter().map(Result::unwrap).eq(keys));
        }
    }
}
