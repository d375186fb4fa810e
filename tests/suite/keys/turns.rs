//! Calls, sends and topics by such keys.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use warpgrain::store::MemoryStore;
use warpgrain::{
    Device, DeviceData, FixedString, Outcome, ResidentOptions, Silo, SiloBuilder, Subscriber, Turn,
    grain, resident,
};
use warpgrain_bridge::{CudaSource, GrainType};
use warpgrain_kernels::runtime::{KernelSource, Program};
use warpgrain_tests::{architecture, on_both_devices};

use super::grains::*;

fn builder(device: Device) -> SiloBuilder {
    with_receivers(Silo::builder().device(device).threads(2).store(MemoryStore::new()))
}

#[derive(Default)]
struct Inbox(u32);

#[grain(key = String)]
impl Inbox {
    fn reset(&mut self, to: u32) -> u32 {
        std::mem::replace(&mut self.0, to)
    }

    fn count(&mut self, more: u32) -> u32 {
        self.0 += more;
        self.0
    }
}

#[derive(DeviceData, Default)]
struct Page;

#[resident(key = FixedString<256>)]
impl Page {
    fn visit(&self, number: u8, turn: &mut Turn) {
        let method = if number == 0 { Inbox::RESET } else { Inbox::COUNT };
        turn.send(method, turn.key(), 1);
        // The key's type is still inferred from the method.
        turn.send(Total::ADD, (1, number.into()), 1);
        turn.send(Total::ADD, Default::default(), 1);
    }
}

#[derive(DeviceData, Default)]
struct LongPart;

#[resident]
impl LongPart {
    fn tell(&self, name: FixedString<65>, turn: &mut Turn) {
        turn.send(Log::<(String, u64)>::NOTE, (name, 1), 1);
    }
}

#[derive(DeviceData, Default)]
struct LongKey;

#[resident(key = (u8, u64, [u8; 241]))]
impl LongKey {}

on_both_devices! {
    async fn a_key_is_one_grain_whoever_makes_it(device) {
        for options in [ResidentOptions::volatile(), ResidentOptions::durable().active_capacity(8)] {
            let silo = builder(device).resident_with::<Spending>(options).start().await.unwrap();
            let mut random = fastrand::Rng::with_seed(2);
            let (mut cards, mut totals) = (BTreeMap::<_, u64>::new(), HashMap::<_, u64>::new());
            let sent = Vec::from_iter((1..200).map(|amount| (any_card(&mut random), amount)));
            let replies = silo.call_many(Spending::ADD, &sent).await.into_result().unwrap();
            for (&(card, amount), reply) in sent.iter().zip(replies) {
                assert_eq!(*cards.entry(card).and_modify(|it| *it += amount).or_insert(amount), reply);
            }
            silo.call_many(Spending::PASS, &sent).await.into_result().unwrap();
            silo.settle().await.unwrap();
            for &(card, amount) in &sent {
                *cards.entry(Card { tenant: card.tenant + 1, ..card }).or_default() += amount;
                *totals.entry((card.tenant, card.number)).or_default() += amount;
            }

            let scan = silo.scan::<Spending>().await.unwrap().map_ok(|(card, it)| (card, it.0));
            let mut scanned: Vec<_> = scan.try_collect().await.unwrap();
            scanned.sort_unstable();
            assert_eq!(scanned, Vec::from_iter(cards));
            for (key, total) in totals {
                assert_eq!(silo.grain::<Total>(key).add(0).await.unwrap(), total);
            }
            assert_eq!(silo.grain::<Spending>(sent[0].0).own().await.unwrap(), sent[0].0);
            silo.shutdown().await.unwrap();
        }
    }

    async fn turns_and_topics_reach_host_grains_by_any_key(device) {
        for options in [ResidentOptions::volatile(), ResidentOptions::durable()] {
            let silo = builder(device).resident_with::<Spending>(options).start().await.unwrap();
            check_reports(&silo).await;
            silo.shutdown().await.unwrap();
        }
    }

    async fn a_keyed_topic_reaches_resident_grains_and_streams(device) {
        let silo = builder(device).resident::<Spending>().start().await.unwrap();
        silo.subscribe(&SWIPES, Subscriber::keyed(Spending::ADD)).await.unwrap();
        let (mut stream, card) = (silo.stream(&SWIPES).await.unwrap(), card(1, 2, "ab"));
        silo.topic(SWIPES).publish(card, 10).await.unwrap();
        silo.grain::<Spending>(card).swipe(100).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(silo.peek::<Spending>(card).await.unwrap(), Some(Spending(111)));
        for _ in 0..2 {
            assert_eq!(stream.recv().await.unwrap().key, card);
        }
    }

    async fn the_longest_text_arrives_and_a_longer_key_is_refused_at_start(device) {
        let silo = builder(device).resident::<Page>().grain::<Inbox>().start().await.unwrap();
        let longest = "é".repeat(128);
        silo.try_grain::<Page>(&longest).unwrap().visit(9).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(silo.grain::<Inbox>(longest).count(0).await.unwrap(), 1);
        let totals = silo.call_many(Total::ADD, &[((1, 9), 0), ((0, 0), 0)]).await;
        assert_eq!(totals.into_result().unwrap(), [1, 1]);

        let error = builder(device).resident::<LongPart>().start().await.unwrap_err().to_string();
        assert!(error.contains("`FixedString<65>`") && error.contains("64 bytes"), "{error}");
        let error = builder(device).resident::<LongKey>().start().await.unwrap_err().to_string();
        assert!(error.contains("the key of `LongKey` is 264 bytes, and the limit is 256"), "{error}");
        let pairs = |length| silo.grain::<Log<(String, u64)>>(("x".repeat(length), 1));
        pairs(1014).note(1).await.unwrap();
        let error = pairs(1015).note(1).await.unwrap_err();
        assert!(error.outcome() == Outcome::DidNotRun && error.to_string().contains("1024"), "{error}");
    }

    async fn errors_and_dead_letters_show_the_key(device) {
        let silo = builder(device).resident::<Spending>().start().await.unwrap();
        let (grain, shown) = (silo.grain::<Spending>(card(1, 2, "ab")), r#"Card { tenant: 1, number: 2, name: "ab" }"#);
        grain.add(1).await.unwrap();
        let error = grain.add(u64::MAX).await.unwrap_err().to_string();
        assert!(error.contains(shown), "{error}");
        let error = silo.grain::<Log<(String, u64)>>(("ab", 2)).note(13).await.unwrap_err().to_string();
        assert!(error.contains(r#"("ab", 2)"#), "{error}");

        grain.report(13).await.unwrap();
        silo.settle().await.unwrap_err();
        let letters = silo.dead_letters().list(10).await.unwrap();
        let mut keys = Vec::from_iter(letters.into_iter().map(|it| it.key));
        keys.sort_unstable();
        assert_eq!(keys, [r#""ab""#, r#"("ab", 2)"#, shown, r#"Login { tenant: Tenant("ab"), user: 7 }"#]);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_sends_by_such_keys() {
    let types = [GrainType::of::<Spending>(), GrainType::of::<Total>(), GrainType::of::<Page>()];
    let program = &Program::link(&types, &[]).unwrap();
    let topic_ids = &vec![1; program.topics.len()];
    let source = CudaSource::new(KernelSource { program, topic_ids, threads: 256 }.to_string());
    let cubin = source.compile(architecture()).unwrap_or_else(|it| panic!("{it}"));
    assert!(cubin.starts_with(b"\x7fELF"));
}
