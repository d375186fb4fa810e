//! Seeded subscriptions, publishes and restarts against a model, alone and on three nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, StreamExt};
use warpgrain::store::MemoryStore;
use warpgrain::{
    Context, Deliveries, Device, DeviceData, ResidentOptions, Silo, SiloBuilder, Subscriber,
    Subscription, Topic, Turn, grain, resident,
};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::{builder, cluster, shared_out};

/// Topics under `n` carry numbers, and those under `t` texts.
const NAMES: [&str; 6] = ["n.a", "n.b", "n.b.c", "t.a", "t.b", "t.b.c"];
const WILDCARDS: [&str; 4] = ["n.*", "n.b.*", "t.*", "t.b.*"];
const FIRST: Topic<u64, u64> = Topic::new("n.a");

fn numbers(name: &str) -> Topic<u64, u64> {
    Topic::named(name)
}

fn texts(name: &str) -> Topic<String, u64> {
    Topic::named(name)
}

#[derive(Default)]
struct Listener(Vec<u64>);

#[grain(durable = 0)]
impl Listener {
    fn number(&mut self, number: u64) {
        self.0.push(number);
    }

    fn text(&mut self, text: String) {
        self.0.push(text.parse().unwrap());
    }

    fn follow(&self, pattern: String, does: bool, cx: &Context<Self>) {
        match (pattern.starts_with('n'), does) {
            (true, true) => cx.subscribe(numbers(&pattern), Self::NUMBER),
            (true, false) => cx.unsubscribe(numbers(&pattern), Self::NUMBER),
            (false, true) => cx.subscribe(texts(&pattern), Self::TEXT),
            (false, false) => cx.unsubscribe(texts(&pattern), Self::TEXT),
        }
        .unwrap();
    }

    async fn relay(&self, name: String, messages: Vec<(u64, u64)>, cx: &Context<Self>) -> Vec<u32> {
        publish(cx.silo(), &name, &messages).await
    }

    fn heard(&self) -> Vec<u64> {
        self.0.clone()
    }
}

/// It keeps a sum in which order matters.
#[derive(Default, DeviceData)]
struct Meter(u64);

#[resident]
impl Meter {
    fn number(&mut self, number: u64) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(number);
    }

    fn relay(&self, key: u64, number: u64, turn: &mut Turn) {
        turn.send(FIRST, key, number);
    }

    fn sum(&self) -> u64 {
        self.0
    }
}

async fn publish(silo: &Silo, name: &str, messages: &[(u64, u64)]) -> Vec<u32> {
    let as_texts = Vec::from_iter(messages.iter().map(|(key, number)| (*key, number.to_string())));
    match name.starts_with('n') {
        true => silo.topic(numbers(name)).publish_many(messages).await.into_result().unwrap(),
        false => silo.topic(texts(name)).publish_many(&as_texts).await.into_result().unwrap(),
    }
}

/// Each kind has keys of its own, so that a grain's messages have one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Who {
    KeyedHosts,
    KeyedResidents,
    Host(u64),
    Resident(u64),
    Stream(usize),
    Named(&'static str),
}

enum Stream {
    Numbers(Deliveries<u64, u64>),
    Texts(Deliveries<String, u64>),
}

#[derive(Default)]
struct Model {
    /// Those of one run, each with its node.
    running: Vec<(&'static str, Who, usize, Option<Subscription>)>,
    lasting: BTreeSet<(&'static str, Who)>,
    streams: Vec<Stream>,
    heard: BTreeMap<Who, Vec<u64>>,
}

impl Model {
    /// Notes a publish, and gives its number of subscribers.
    fn publish(&mut self, name: &str, key: u64, number: u64) -> u32 {
        let matches = |pattern: &str| {
            pattern.strip_suffix('*').map_or(pattern == name, |it| name.starts_with(it))
        };
        let all = self.running.iter().map(|it| (it.0, it.1)).chain(self.lasting.iter().copied());
        let subscribers = BTreeSet::from_iter(all.filter(|it| matches(it.0)).map(|it| it.1));
        for &who in &subscribers {
            let who = match who {
                Who::KeyedHosts => Who::Host(key),
                Who::KeyedResidents => Who::Resident(key),
                one => one,
            };
            self.heard.entry(who).or_default().push(number);
        }
        subscribers.len() as u32
    }

    async fn subscribe(
        &mut self,
        silo: &Silo,
        node: usize,
        pattern: &'static str,
        random: &mut fastrand::Rng,
    ) {
        let (is_number, key) = (pattern.starts_with('n'), random.u64(10..13));
        let (numbers, texts) = (numbers(pattern), texts(pattern));
        let (who, subscription) = match (random.usize(..5), is_number) {
            (0, true) => (
                Who::KeyedResidents,
                silo.subscribe(&numbers, Subscriber::keyed(Meter::NUMBER)).await,
            ),
            (1, true) => (
                Who::Resident(key),
                silo.subscribe(&numbers, Subscriber::grain(Meter::NUMBER, key)).await,
            ),
            (2, true) => (
                Who::KeyedHosts,
                silo.subscribe(&numbers, Subscriber::keyed(Listener::NUMBER)).await,
            ),
            (3, true) => (
                Who::Host(key),
                silo.subscribe(&numbers, Subscriber::grain(Listener::NUMBER, key).capacity(8))
                    .await,
            ),
            (0 | 1, false) => {
                (Who::KeyedHosts, silo.subscribe(&texts, Subscriber::keyed(Listener::TEXT)).await)
            }
            (2 | 3, false) => (
                Who::Host(key),
                silo.subscribe(&texts, Subscriber::grain(Listener::TEXT, key)).await,
            ),
            _ => {
                self.running.push((pattern, Who::Stream(self.streams.len()), node, None));
                return self.streams.push(match is_number {
                    true => Stream::Numbers(silo.stream(&numbers).await.unwrap()),
                    false => Stream::Texts(silo.topic(texts).stream().await.unwrap()),
                });
            }
        };
        self.running.push((pattern, who, node, Some(subscription.unwrap())));
    }

    async fn check(mut self, silo: &Silo) {
        for key in (0..3).chain(10..13).chain(20..23) {
            let mut heard = |who| self.heard.remove(&who).unwrap_or_default();
            assert_eq!(
                silo.grain::<Listener>(key).heard().await.unwrap(),
                heard(Who::Host(key)),
                "listener {key}"
            );
            let sum = heard(Who::Resident(key))
                .iter()
                .fold(0, |sum: u64, it| sum.wrapping_mul(31).wrapping_add(*it));
            assert_eq!(silo.grain::<Meter>(key).sum().await.unwrap(), sum, "meter {key}");
        }
        for (number, stream) in self.streams.into_iter().enumerate() {
            let mut stream = match stream {
                Stream::Numbers(stream) => stream.map(|it| it.message).boxed(),
                Stream::Texts(stream) => stream.map(|it| it.message.parse().unwrap()).boxed(),
            };
            let heard = std::iter::from_fn(|| {
                tokio::task::unconstrained(stream.next()).now_or_never().flatten()
            });
            assert_eq!(
                Vec::from_iter(heard),
                self.heard.remove(&Who::Stream(number)).unwrap_or_default()
            );
        }
        for (who, mut expected) in self.heard {
            let Who::Named(name) = who else { panic!("{who:?} was not checked") };
            let end = format!("{name}.end");
            let stream = match name {
                "n" => silo
                    .topic(numbers(&end))
                    .named_stream(name)
                    .await
                    .unwrap()
                    .map(|it| it.unwrap().message)
                    .boxed(),
                _ => silo
                    .topic(texts(&end))
                    .named_stream(name)
                    .await
                    .unwrap()
                    .map(|it| it.unwrap().message.parse().unwrap())
                    .boxed(),
            };
            publish(silo, &end, &[(0, 0)]).await;
            expected.push(0);
            assert_eq!(
                stream.take(expected.len()).collect::<Vec<_>>().await,
                expected,
                "the stream {name}"
            );
        }
    }
}

fn grains(silo: SiloBuilder) -> SiloBuilder {
    silo.named_streams()
        .grain::<Listener>()
        .resident_with::<Meter>(ResidentOptions::durable().capacity(64))
}

async fn run(seed: u64, steps: u64, count: usize, start: impl AsyncFn(usize) -> Silo) {
    println!("seed {seed}");
    let (mut random, mut model, mut nodes) =
        (fastrand::Rng::with_seed(seed), Model::default(), Vec::new());
    for node in 0..count {
        nodes.push(start(node).await);
    }
    for step in 0..steps {
        let node = random.usize(..count);
        let (silo, pattern) =
            (&nodes[node], *random.choice(Vec::from_iter(NAMES.iter().chain(&WILDCARDS))).unwrap());
        match random.usize(..20) {
            _ if step % 30 == 29 => {
                silo.shutdown().await.unwrap();
                model.running.retain(|it| it.2 != node);
                nodes[node] = start(node).await;
                if count > 1 {
                    shared_out(&nodes).await;
                }
            }
            0..5 => model.subscribe(silo, node, pattern, &mut random).await,
            5 | 6 if let Some(place) = model.running.iter().position(|it| it.3.is_some()) => {
                model.running.remove(place).3.unwrap().unsubscribe().await;
            }
            7..10 => {
                let key = random.u64(20..23);
                let does = model.lasting.insert((pattern, Who::Host(key)))
                    || !model.lasting.remove(&(pattern, Who::Host(key)));
                silo.grain::<Listener>(key).follow(pattern.to_owned(), does).await.unwrap();
            }
            10 => {
                model.lasting.insert((pattern, Who::Named(&pattern[..1])));
                match &pattern[..1] {
                    "n" => drop(silo.topic(numbers(pattern)).named_stream("n").await.unwrap()),
                    _ => drop(silo.topic(texts(pattern)).named_stream("t").await.unwrap()),
                }
            }
            publisher => {
                let name = if publisher > 17 { "n.a" } else { NAMES[random.usize(..NAMES.len())] };
                let messages = Vec::from_iter(
                    (1..random.u64(2..6)).map(|it| (random.u64(..3), 10 * step + it)),
                );
                let counts = Vec::from_iter(
                    messages.iter().map(|&(key, number)| model.publish(name, key, number)),
                );
                match publisher {
                    18.. => {
                        let calls = Vec::from_iter(messages.iter().map(|&it| (99, it)));
                        silo.call_many(Meter::RELAY, &calls).await.into_result().unwrap();
                    }
                    15.. => assert_eq!(
                        silo.grain::<Listener>(99).relay(name.to_owned(), messages).await.unwrap(),
                        counts,
                        "step {step}"
                    ),
                    _ => assert_eq!(publish(silo, name, &messages).await, counts, "step {step}"),
                }
                silo.settle().await.unwrap();
            }
        }
    }
    model.check(&nodes[0]).await;
    futures::future::try_join_all(nodes.iter().map(Silo::shutdown)).await.unwrap();
}

on_both_devices! {
    async fn alone(device: Device) within 300 {
        for seed in 0..if on_emulator() { 1 } else { sized(4, 100) } {
            let store = MemoryStore::new();
            run(seed, 100, 1, async |_| grains(builder(device)).store(store.clone()).start().await.unwrap()).await;
        }
    }

    #[ignore = "needs PostgreSQL"]
    async fn on_three_nodes_postgres(device: Device) within 600 {
        for seed in 0..sized(1, 10) {
            let url = warpgrain_tests::postgres::url();
            let start = async |node| {
                let silo = grains(builder(if node == 0 { device } else { Device::Cpu }));
                silo.cluster(cluster(&url).await).start().await.unwrap()
            };
            run(seed, 100, 3, start).await;
        }
    }
}
