//! Seeded mixes of transactions, calls, sends and failures, which a serial order must explain.

mod checker;
mod grains;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::{BoxFuture, join_all, try_join_all};
use futures::{FutureExt, TryFutureExt};
use warpgrain::store::MemoryStore;
use warpgrain::{CallError, CallErrorKind, Device, Outcome, Silo};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use self::checker::{Grain, Turn, unexplained};
pub use self::grains::with_both;
use self::grains::*;
use crate::outbox::rig::{builder, durable, volatile};

const CELLS: u64 = 12;
const FOLDERS: u64 = 4;
const SENDERS: u64 = 4;

fn new_run() -> u64 {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    RUNS.fetch_add(1, Ordering::Relaxed)
}

/// A one-way message has no reply.
type Sent = BoxFuture<'static, Result<Option<Reply>, CallError>>;

/// Sends one message. Gives its grains, each with whether it may change, and whether it is the sender's own.
fn send(
    silo: &Silo,
    op: &mut Op,
    kind: u8,
    rng: &mut fastrand::Rng,
) -> (Vec<(Grain, bool)>, bool, Sent) {
    use Grain::{Cell as C, Folder as F};
    let mut keys = Vec::from_iter(0..CELLS);
    rng.shuffle(&mut keys);
    let (a, b, c, f) = (keys[0], keys[1], keys[2], rng.u64(..FOLDERS));
    let (g, id) = ((f + rng.u64(1..FOLDERS)) % FOLDERS, format!("{} {}", op.notary, op.id));
    // A method's `Err` undoes nothing, and a one-way message that fails is a dead letter.
    if matches!((kind, op.end), (0 | 10 | 12, End::Refuse) | (1..=5 | 12, _)) {
        op.end = End::Keep;
    }
    let (cell, op, both) = (silo.grain::<Cell>(a), *op, vec![(C(a), true), (C(b), true)]);
    let (read, sent) = (|seen| Some(Err(seen)), |()| None);
    let (grains, sent) = match kind {
        0 => (vec![(C(a), true)], cell.touch(op).map_ok(Some).boxed()),
        1 => (vec![(C(a), false)], cell.look().map_ok(read).boxed()),
        2 => (vec![(C(a), true)], cell.one_way().touch(op).map_ok(sent).boxed()),
        3 => (both, silo.start_transaction(PAIR, (a, b), op).map_ok(sent).boxed()),
        4 => (both, silo.grain::<Cell>(c).relay((a, b), op).map_ok(sent).boxed()),
        5 => (
            [a, b, a].map(|it| (C(it), false)).into(),
            silo.transact(VIEW, (a, b, a), ()).map_ok(read).boxed(),
        ),
        6 | 7 => (both, silo.transact(PAIR, (a, b), op).map_ok(Some).boxed()),
        8 => (
            vec![(C(a), false), (C(b), true), (C(c), false)],
            silo.transact(TRIPLE, (a, b, c), op).map_ok(Some).boxed(),
        ),
        9 => (both, silo.transact_once(&id, PAIR, (a, b), op).map_ok(Some).boxed()),
        10 => (vec![(C(a), true)], cell.with_call_id(id).touch(op).map_ok(Some).boxed()),
        11 => (
            vec![(C(a), true), (F(f), true), (F(g), false)],
            silo.transact(MIXED, (a, f, g), op).map_ok(Some).boxed(),
        ),
        12 => (vec![(F(f), true)], silo.grain::<Folder>(f).touch(op).map_ok(Some).boxed()),
        _ => (vec![(C(a), true), (F(f), true), (F(g), false)], {
            let op = Op { end: End::Keep, ..op };
            silo.start_transaction(MIXED, (a, f, g), op).map_ok(sent).boxed()
        }),
    };
    (grains, kind != 4, sent)
}

/// One sender's turns, each with whether it has sent what it found, and that if it has replied.
async fn sender(
    silo: Silo,
    kinds: u8,
    (run, number): (u64, u64),
    seed: u64,
    count: u64,
) -> Vec<(Turn, bool, Option<Seen>)> {
    let (mut rng, mut turns) = (fastrand::Rng::with_seed(seed * SENDERS + number), Vec::new());
    let mut ids = (0..count).map(|n| 1 + n * SENDERS + number).peekable();
    while ids.peek().is_some() {
        let burst = Vec::from_iter(ids.by_ref().take(rng.usize(1..30)).map(|id| {
            let end = rng.choice([[End::Keep; 8].as_slice(), &[End::Refuse, End::Fail]].concat());
            let mut op = Op { notary: run, id, end: end.unwrap() };
            let (grains, is_own, sent) = send(&silo, &mut op, rng.u8(..kinds), &mut rng);
            let turn = Turn { id, sender: is_own.then_some(number), grains, seen: Seen::default() };
            sent.map(move |outcome| (turn, op.end, outcome))
        }));
        for (mut turn, end, outcome) in join_all(burst).await {
            match outcome {
                Ok(None) => turns.push((turn, true, None)),
                Ok(Some(Ok(seen))) => turns.push((turn, true, Some(seen))),
                Ok(Some(Err(seen))) => {
                    turn.grains.iter_mut().for_each(|grain| grain.1 = false);
                    turns.push((turn, false, Some(seen)));
                }
                Err(error) => {
                    let is_own = matches!(
                        error.kind(),
                        CallErrorKind::Failed(_) | CallErrorKind::Panicked(_)
                    );
                    assert!(
                        end == End::Fail && is_own && error.outcome() == Outcome::Ran,
                        "{error}"
                    );
                }
            }
        }
    }
    turns
}

/// Runs senders on these silos in turn. The grains must be new. With `stored` they are of both kinds.
pub async fn run_and_check(silos: &[Silo], stored: bool, seed: u64, count: u64) {
    let (run, kinds) = (new_run(), if stored { 14 } else { 9 });
    let start = |(silo, number): (&Silo, u64)| {
        tokio::spawn(sender(silo.clone(), kinds, (run, number), seed, count))
    };
    let sent = try_join_all(silos.iter().cycle().zip(0..SENDERS).map(start)).await.unwrap();
    for silo in silos.iter().chain(silos) {
        silo.settle().await.unwrap();
    }

    let mut witnessed = HashMap::new();
    for (_, id, seen) in WITNESSED.lock().unwrap().extract_if(.., |it| it.0 == run) {
        assert_eq!(witnessed.insert(id, seen), None, "seed {seed}: {id} has run twice");
    }
    let mut turns = Vec::new();
    for (turn, has_sent, reply) in sent.into_iter().flatten() {
        let sent = witnessed.remove(&turn.id);
        assert!(
            sent.is_some() == has_sent && sent.zip(reply).is_none_or(|(a, b)| a == b),
            "seed {seed}: {turn:?}"
        );
        turns.push(Turn { seen: reply.or(sent).unwrap(), ..turn });
    }
    assert_eq!(witnessed, HashMap::new(), "seed {seed}: a turn that failed has sent");

    let folders = (0..FOLDERS).filter(|_| stored).map(Grain::Folder);
    for (grain, id) in (0..CELLS).map(Grain::Cell).chain(folders).zip(1 + count * SENDERS..) {
        let seen = match grain {
            Grain::Cell(key) => silos[0].grain::<Cell>(key).look().await.unwrap(),
            Grain::Folder(key) => silos[0].grain::<Folder>(key).look().await.unwrap(),
        };
        let changes = turns.iter().filter(|turn| turn.grains.contains(&(grain, true)));
        assert_eq!(seen[0].version, changes.count() as u64, "seed {seed}: {grain:?}");
        turns.push(Turn { id, sender: None, grains: vec![(grain, false)], seen });
    }
    let left = unexplained(turns);
    assert!(left.is_empty(), "seed {seed}: no order has {:#?}", &left[..left.len().min(6)]);
}

fn seeds() -> impl Iterator<Item = (u64, u64)> {
    let (seeds, count) = if on_emulator() { (1, 50) } else { (sized(2, 30) as u64, 300) };
    (0..seeds).map(move |seed| (seed, count))
}

on_both_devices! {
    async fn of_volatile_grains(device: Device) within 200 {
        for (seed, count) in seeds() {
            let silo = with_cells(builder(device), volatile()).start().await.unwrap();
            run_and_check(&[silo], false, seed, 4 * count).await;
        }
    }

    async fn of_paged_grains(device: Device) within 200 {
        for (seed, count) in seeds() {
            let silo = with_cells(builder(device), volatile().active_capacity(5));
            run_and_check(&[silo.start().await.unwrap()], false, seed, count).await;
        }
    }

    async fn of_durable_grains_of_both_kinds(device: Device) within 200 {
        for (seed, count) in seeds() {
            let options = if seed % 2 == 0 { durable() } else { durable().active_capacity(7).device_capacity(3) };
            let silo = with_both(builder(device).store(MemoryStore::new()), options);
            run_and_check(&[silo.start().await.unwrap()], true, seed, count).await;
        }
    }
}

/// The planted bugs are a pair that runs as two calls, with a reading between them, and a sender's turns out of order.
#[test]
fn the_checker_finds_planted_bugs() {
    warpgrain_tests::within(60, || async {
        let silo = with_cells(builder(Device::Cpu), volatile()).start().await.unwrap();
        let op = Op { notary: new_run(), id: 1, end: End::Keep };
        let touch = async |key| silo.grain::<Cell>(key).touch(op).await.unwrap().unwrap()[0];
        let view = async || silo.transact(VIEW, (1, 2, 2), ()).await.unwrap();
        let (before, first, between, second) =
            (view().await, touch(1).await, view().await, touch(2).await);
        let turn = |id, sender, writes, seen| Turn {
            id,
            sender,
            grains: vec![(Grain::Cell(1), writes), (Grain::Cell(2), writes)],
            seen,
        };
        let pair = turn(1, Some(0), true, [first, second, second]);
        let is_explained = |reading| unexplained(vec![pair.clone(), reading]).is_empty();
        assert!(
            is_explained(turn(2, None, false, before))
                && is_explained(turn(2, Some(0), false, view().await))
        );
        assert!(!is_explained(turn(2, None, false, between)));
        assert!(!is_explained(turn(2, Some(0), false, before)));
    });
}
