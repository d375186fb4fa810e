//! A stored grain's one-way transactions keep their place among its messages and calls.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use warpgrain::testing::TestSilo;
use warpgrain::{
    Context, Device, DeviceData, Silo, SiloBuilder, Turn, grain, resident, transaction,
};
use warpgrain_tests::on_both_devices;

use crate::outbox::rig::{durable, small};

/// How many grains of each type a sender writes to.
const WIDTH: u64 = 4;

#[warpgrain::device]
fn append(text: u64, letter: u64) -> u64 {
    text.wrapping_mul(31).wrapping_add(letter)
}

#[derive(DeviceData, Default)]
struct Tape(u64);

#[resident]
impl Tape {
    fn write(&mut self, letter: u64) {
        self.0 = append(self.0, letter);
    }

    fn read(&self) -> u64 {
        self.0
    }

    fn play(&self, is_joint: bool, a: u64, b: u64, letter: u64, turn: &mut Turn) {
        if is_joint {
            turn.send(TAPES, (a, b), letter);
        } else {
            turn.send(Tape::WRITE, a, letter);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Scroll(u64);

/// What is sent, to which two grains, and the letter.
type Act = (u8, u64, u64, u64);

#[grain(key = u64, durable)]
impl Scroll {
    fn write(&mut self, letter: u64) {
        self.0 = append(self.0, letter);
    }

    fn read(&self) -> u64 {
        self.0
    }

    async fn play(&self, acts: Vec<Act>, cx: &Context<Self>) {
        for (kind, a, b, letter) in acts {
            match kind {
                0 => cx.grain::<Tape>(a).one_way().write(letter).await,
                1 => cx.start_transaction(TAPES, (a, b), letter).await,
                2 => cx.grain::<Scroll>(a).one_way().write(letter).await,
                3 => cx.start_transaction(SCROLLS, (a, b), letter).await,
                _ => cx.start_transaction(MIXED, (a, b), letter).await,
            }
            .unwrap();
        }
    }

    /// Plays, commits, and looks, all in one turn.
    async fn play_and_look(&mut self, acts: Vec<Act>, key: u64, cx: &Context<Self>) -> (u64, u64) {
        self.play(acts, cx).await;
        cx.save(self).await.unwrap();
        self.look(key, cx).await
    }

    async fn doze(&self, until: Arc<Notify>) {
        until.notified().await;
    }

    async fn look(&self, key: u64, cx: &Context<Self>) -> (u64, u64) {
        tokio::try_join!(cx.grain::<Tape>(key).read(), cx.grain::<Scroll>(key).read()).unwrap()
    }
}

#[transaction]
fn tapes(a: &mut Tape, b: &mut Tape, letter: u64) {
    a.0 = append(a.0, letter);
    b.0 = append(b.0, letter);
}

#[transaction(host)]
fn scrolls(a: &mut Scroll, b: &mut Scroll, letter: u64) {
    (a.0, b.0) = (append(a.0, letter), append(b.0, letter));
}

#[transaction(host)]
fn mixed(a: &mut Tape, b: &mut Scroll, letter: u64) {
    (a.0, b.0) = (append(a.0, letter), append(b.0, letter));
}

pub fn with_writers(silo: SiloBuilder) -> SiloBuilder {
    silo.resident_with(durable::<Tape>())
        .grain::<Scroll>()
        .transaction(TAPES)
        .transaction(SCROLLS)
        .transaction(MIXED)
}

/// One sender, and what its tapes and scrolls should read.
pub struct Script {
    sender: u64,
    texts: [[u64; WIDTH as usize]; 2],
    rng: fastrand::Rng,
}

impl Script {
    pub fn new(number: u64) -> Self {
        Self {
            sender: 100 * number,
            texts: Default::default(),
            rng: fastrand::Rng::with_seed(number),
        }
    }

    fn next(&mut self, kinds: u8) -> Act {
        let (kind, a, letter) = (self.rng.u8(..kinds), self.rng.u64(..WIDTH), self.rng.u64(..));
        let b = (a + self.rng.u64(1..WIDTH)) % WIDTH;
        let written =
            [&[(0, a)][..], &[(0, a), (0, b)], &[(1, a)], &[(1, a), (1, b)], &[(0, a), (1, b)]];
        for &(ty, key) in written[usize::from(kind)] {
            let text = &mut self.texts[ty][key as usize];
            *text = append(*text, letter);
        }
        (kind, self.sender + 1 + a, self.sender + 1 + b, letter)
    }

    pub async fn play_on_host(&mut self, silo: &Silo) {
        for _ in 0..3 {
            let acts = Vec::from_iter((0..5).map(|_| self.next(5)));
            silo.grain::<Scroll>(self.sender).play(acts).await.unwrap();
        }
    }

    pub async fn play_on_device(&mut self, silo: &Silo) {
        let acts = Vec::from_iter((0..15).map(|_| self.next(2)));
        let sender = silo.grain::<Tape>(self.sender);
        let sent =
            acts.into_iter().map(|(kind, a, b, letter)| sender.play(kind == 1, a, b, letter));
        futures::future::try_join_all(sent).await.unwrap();
    }

    /// Has the host sender call its grains.
    pub async fn check(&self, silo: &Silo) {
        for key in 0..WIDTH {
            let seen = silo.grain::<Scroll>(self.sender).look(self.sender + 1 + key).await.unwrap();
            assert_eq!(
                seen,
                (self.texts[0][key as usize], self.texts[1][key as usize]),
                "grain {key}"
            );
        }
    }
}

pub async fn a_sender_may_call_a_grain_that_it_shares_one_with(silo: &Silo) {
    let sender = silo.grain::<Scroll>(7);
    for letter in 0..10 {
        let acts = vec![(3, 7, 8, letter), (3, 8, 9, letter)];
        tokio::try_join!(sender.play(acts), sender.look(9)).unwrap();
    }
    silo.settle().await.unwrap();
    assert_eq!(sender.read().await.unwrap(), (0..10).fold(0, append));
}

on_both_devices! {
    async fn filters_do_not_change_that_order(device: Device) {
        let filter = tower::util::MapRequestLayer::new(|call: warpgrain::filter::IncomingCall| call);
        let silo = TestSilo::start(move |silo| with_writers(small(silo, device)).layer(filter.clone())).await.unwrap();
        let mut script = Script::new(2);
        for _ in 0..3 {
            script.play_on_host(&silo).await;
            script.check(&silo).await;
        }
    }

    async fn a_call_passes_only_the_transactions_that_need_its_caller(device: Device) {
        let silo = TestSilo::start(move |silo| with_writers(small(silo, device))).await.unwrap();
        let acts = vec![(3, 8, 9, 1), (2, 8, 0, 2), (3, 7, 8, 3)];
        let (_, seen) = silo.grain::<Scroll>(7).play_and_look(acts, 8).await.unwrap();
        assert_eq!(seen, append(1, 2));
    }

    async fn a_call_waits_for_no_transaction_of_another_sender(device: Device) {
        let silo = TestSilo::start(move |silo| with_writers(small(silo, device))).await.unwrap();
        let (sender, alarm) = (silo.grain::<Scroll>(7), Arc::new(Notify::new()));
        let (dozed, looked) = (sender.doze(alarm.clone()), sender.play_and_look(vec![(3, 8, 9, 2)], 9));
        silo.grain::<Scroll>(1).play(vec![(3, 8, 7, 1)]).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        alarm.notify_one();
        dozed.await.unwrap();
        assert_eq!(looked.await.unwrap().1, 2);
    }

    async fn messages_that_wait_for_a_transaction_fill_the_outbox(device: Device) {
        let build = move |silo| with_writers(small(silo, device)).outbox_bytes(64 << 10);
        let (silo, alarm) = (TestSilo::start(build).await.unwrap(), Arc::new(Notify::new()));
        let dozed = silo.grain::<Scroll>(9).doze(alarm.clone());
        let sender = silo.grain::<Scroll>(7);
        sender.play(vec![(3, 8, 9, 1)]).await.unwrap();
        let (hasty, mut accepted) = (sender.with_timeout(Duration::from_secs(1)), 0);
        while hasty.play(vec![(2, 8, 0, 2); 10]).await.is_ok() {
            accepted += 10;
            assert!(accepted < 10_000, "nothing holds the sender up");
        }
        alarm.notify_one();
        dozed.await.unwrap();
        silo.settle().await.unwrap();
    }

    async fn a_host_grain_keeps_its_order_through_crashes(device: Device) within 120 {
        let mut silo = TestSilo::start(move |silo| with_writers(small(silo, device))).await.unwrap();
        let mut script = Script::new(1);
        for _ in 0..3 {
            script.play_on_host(&silo).await;
            script.check(&silo).await;
            script.play_on_host(&silo).await;
            silo.crash().await.unwrap();
        }
        script.check(&silo).await;
        a_sender_may_call_a_grain_that_it_shares_one_with(&silo).await;
    }
}
