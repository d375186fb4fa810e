//! Combined messages and reduced replies.

use warpgrain::{CallErrorKind, Device, DeviceData, FaultCause, Silo, Turn, device, resident};
use warpgrain_tests::on_both_devices;

use super::{builder, room, size};
use crate::outbox::rig::all;

/// Sums of these have other bits in any other order.
#[device]
fn weight(key: u64) -> f32 {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as f32 / (1 + key % 1000) as f32
}

/// The documented tree: sixteen at a time from the left, and then those sums in the same way.
fn tree(values: &[f32]) -> f32 {
    match values {
        [only] => *only,
        _ => tree(&Vec::from_iter(
            values.chunks(16).map(|group| group[1..].iter().fold(group[0], |a, b| a + b)),
        )),
    }
}

#[derive(DeviceData, Default)]
pub struct Voter;

#[resident]
impl Voter {
    #[reduce(sum)]
    fn vote(&self, turn: &mut Turn) -> f32 {
        let key = turn.key();
        turn.send(Urn::ADD, 0, weight(key));
        turn.send(Urn::ADD, 1 + key % 7, weight(key));
        if key % 50 == 20 {
            turn.send(Urn::HALVE, 1 + key % 7, ());
        }
        weight(key)
    }

    #[reduce(max)]
    fn highest(&self, turn: &mut Turn) -> u64 {
        turn.key()
    }

    #[reduce(sum)]
    fn overflow(&self) -> u8 {
        100
    }

    fn pour(&self, turn: &mut Turn) {
        turn.send(Urn::FILL, 0, if turn.key() == 2 { 250 } else { 10 });
    }

    /// Each mark must find all that this grain has counted before it, and nothing later.
    fn flood(&self, urn: u64, times: u32, with_marks: bool, turn: &mut Turn) {
        for time in 1..=times {
            turn.send(Urn::COUNT, urn, 1);
            if with_marks && time % 10 == 0 {
                turn.send(Urn::MARK, urn, u64::from(time));
            }
        }
    }

    fn spill(&self, turn: &mut Turn) {
        for _ in 0..40 {
            turn.send(Urn::SIP, 0, 200);
        }
    }
}

#[derive(DeviceData, Default, Debug, PartialEq)]
pub struct Urn {
    sum: f32,
    turns: u64,
    count: u64,
}

#[resident]
impl Urn {
    #[combine(sum)]
    fn add(&mut self, weight: f32) {
        self.sum += weight;
        self.turns += 1;
    }

    fn halve(&mut self) {
        self.sum /= 2.0;
    }

    #[combine(sum)]
    fn fill(&mut self, amount: u8) {
        self.count += u64::from(amount);
    }

    #[combine(sum)]
    fn sip(&mut self, amount: u8) {
        self.count += u64::from(amount);
    }

    #[combine(sum)]
    fn count(&mut self, more: u64) {
        self.count += more;
        self.turns += 1;
    }

    fn mark(&self, count: u64) {
        assert!(self.count == count, "a merge has passed a mark");
    }
}

async fn start(device: Device, voters: u64, on_device: usize) -> Silo {
    let silo =
        builder(device).resident_with::<Voter>(room(on_device)).resident_with::<Urn>(room(1000));
    let (silo, mut keys) = (silo.start().await.unwrap(), Vec::from_iter(0..voters));
    fastrand::shuffle(&mut keys);
    silo.load(keys.into_iter().map(|key| (key, Voter))).await.unwrap();
    silo
}

async fn compare(device: Device, voters: u64, on_device: usize) {
    let silo = start(device, voters, on_device).await;
    let everyone = Vec::from_iter((0..voters).map(weight));
    assert_ne!(tree(&everyone), everyone.iter().sum::<f32>());
    assert_eq!(silo.step(Voter::VOTE).await.unwrap().total(), Some(tree(&everyone)));
    assert_eq!(silo.step(Voter::HIGHEST).await.unwrap().total(), Some(voters - 1));

    let mut expected = vec![Urn { sum: tree(&everyone), turns: 1, count: 0 }];
    for rest in 0..7 {
        let (mut urn, keys) = (Urn::default(), Vec::from_iter((rest..voters).step_by(7)));
        for run in keys.split_inclusive(|key| key % 50 == 20) {
            urn.add(tree(&Vec::from_iter(run.iter().copied().map(weight))));
            run.iter().filter(|&key| key % 50 == 20).for_each(|_| urn.halve());
        }
        expected.push(urn);
    }
    assert_eq!(Vec::from_iter(all::<Urn>(&silo).await.into_values()), expected);
}

on_both_devices! {
    async fn a_step_merges_each_run_by_one_tree(device: Device) within 200 {
        let voters = size(device, [600, 5000, 1_100_000]);
        compare(device, voters, 2 * voters as usize).await;
    }

    async fn the_tree_is_the_same_for_grains_that_are_paged_out(device: Device) within 200 {
        compare(device, 400, 64).await;
    }

    async fn a_merge_that_fails_in_a_step_fails_only_its_later_message(device: Device) {
        for on_device in [10, 2] {
            let silo = start(device, 4, on_device).await;
            let is_overflow = |kind: &CallErrorKind| matches!(kind, CallErrorKind::Failed(it) if it.cause == FaultCause::Overflow);
            let error = silo.step(Voter::POUR).await.unwrap_err();
            assert!(is_overflow(error.kind()) && error.to_string().contains("Urn(0).fill"), "{error}");
            assert_eq!(all::<Urn>(&silo).await[&0].count, 30);
            assert!(is_overflow(silo.steps(Voter::OVERFLOW, 3).await.unwrap_err().kind()));
            let next = silo.step(Voter::HIGHEST).await.unwrap();
            assert_eq!((next.number(), next.total()), (2, Some(3)));
        }
    }

    async fn a_step_without_grains_has_no_total(device: Device) {
        let step = start(device, 0, 10).await.step(Voter::VOTE).await.unwrap();
        assert_eq!((step.total(), step.steps(), step.grains()), (None, 1, 0));
    }

    async fn outside_steps_merges_lose_nothing_and_pass_nothing(device: Device) within 200 {
        let (voters, times) = size(device, [(20, 30), (200, 100), (2000, 100)]);
        let silo = start(device, voters, 10_000).await;
        let floods = Vec::from_iter((0..voters).map(|key| (key, (key % 3, times, false))));
        silo.call_many(Voter::FLOOD, &floods).await.into_result().unwrap();
        silo.settle().await.unwrap();
        let urns = all::<Urn>(&silo).await;
        let (count, turns) = urns.values().fold((0, 0), |sum, urn| (sum.0 + urn.count, sum.1 + urn.turns));
        assert!(count == voters * u64::from(times) && turns < count / 2, "{count} in {turns} turns");

        let marked = Vec::from_iter((0..voters.min(500)).map(|key| (key, (10 + key, times, true))));
        silo.call_many(Voter::FLOOD, &marked).await.into_result().unwrap();
        silo.settle().await.unwrap();
        assert!(all::<Urn>(&silo).await.range(10..).map(|it| it.1.count).eq(marked.iter().map(|_| u64::from(times))));
    }

    async fn outside_steps_two_that_cannot_be_merged_are_both_delivered(device: Device) {
        let silo = start(device, 1, 10).await;
        silo.grain::<Voter>(0).spill().await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(all::<Urn>(&silo).await[&0].count, 8000);
    }
}
