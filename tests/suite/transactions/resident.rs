//! Transactions that run on the device.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use serde::Deserialize;
use warpgrain::job::{Job, JsonLinesSource};
use warpgrain::{CallErrorKind, Device, DeviceData, FixedString, Outcome, ResidentOptions, Silo};
use warpgrain::{Table, Topic, Turn, WallTimer, resident, transaction};
use warpgrain::{store::MemoryStore, testing::TestSilo};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::*;
use crate::outbox::rig::{all, builder, checkpointed, durable, small, volatile};

const FEES: Table<u64> = Table::new("fees");
const SALES: Topic<(u32, u64)> = Topic::new("sales");

#[derive(Clone, Copy, Debug, Default, DeviceData)]
pub struct Card {
    spent: u64,
    bills: u32,
    due: WallTimer,
}

#[resident(key = FixedString<10>)]
impl Card {
    #[timer(due)]
    fn bill(&mut self) {
        self.bills += 1;
    }
}

/// It has no method of its own.
#[derive(Clone, Copy, Debug, Default, DeviceData)]
pub struct Shop {
    sales: u8,
}

#[resident(key = u16)]
impl Shop {}

/// It does all that a turn can before it refuses an amount of 13, or faults for want of a fee.
#[transaction]
pub fn purchase(
    card: &mut Card,
    shop: &mut Shop,
    amount: u64,
    fee: u32,
    turn: &mut Turn,
) -> Result<u64, u8> {
    card.spent += amount;
    shop.sales += 1;
    card.due.set(turn.now() + 1_000_000_000);
    turn.send(Account::DEPOSIT, turn.key().1 as u64, amount);
    turn.publish(SALES, (turn.key().1 as u32, amount));
    card.spent += turn.table(FEES)[fee as usize];
    if amount == 13 { Err(shop.sales) } else { Ok(card.spent) }
}

/// Too large for a thread's registers.
#[derive(Clone, Copy, DeviceData)]
pub struct Crate([u32; 300]);

impl Default for Crate {
    fn default() -> Self {
        Self([1; 300])
    }
}

#[resident]
impl Crate {}

#[transaction]
#[allow(clippy::too_many_arguments)]
pub fn ship(
    a: &mut Crate,
    b: &mut Crate,
    c: &Crate,
    d: &mut Account,
    e: &mut Account,
    f: &Account,
    g: &mut Shop,
    h: &Shop,
    slot: u16,
) -> Result<u64, ()> {
    let at = slot as usize % 300;
    a.0[at] += c.0[at];
    b.0[299 - at] += a.0[at];
    d.balance += f.balance;
    e.balance += u64::from(h.sales);
    g.sales += 1;
    if slot >= 300 { Err(()) } else { Ok(d.balance + u64::from(b.0[299 - at])) }
}

async fn accounts(device: Device, options: ResidentOptions<Account>) -> Silo {
    with_accounts(builder(device).store(MemoryStore::new()), options).start().await.unwrap()
}

fn many() -> usize {
    if on_emulator() { 600 } else { sized(20_000, 2_000_000) }
}

async fn a_bulk_runs_as_if_one_by_one(silo: &Silo, accounts: u64, count: usize) {
    let mut books = Books::default();
    for seed in 0..3 {
        let mut orders = orders(seed, accounts, count);
        // Without hot accounts, a GPU's tiles run side by side.
        orders.retain(|((from, to), _)| seed > 0 || from.min(to) >= &3);
        let replies = silo.transact_many(TRANSFER, &orders).await.into_result().unwrap();
        let expected = Vec::from_iter(orders.iter().map(|order| books.run(order)));
        assert!(expected.iter().any(Result::is_ok) && expected.iter().any(Result::is_err));
        assert_eq!(replies.iter().zip(&expected).position(|(a, b)| a != b), None);
    }
    books.compare(silo).await;
}

on_both_devices! {
    async fn one_senders_bulk_gives_the_balances_of_one_by_one(device: Device) within 200 {
        for options in [volatile, checkpointed, durable] {
            a_bulk_runs_as_if_one_by_one(&accounts(device, options()).await, 2000, many()).await;
        }
    }

    async fn paged_out_grains_take_part(device: Device) within 200 {
        let silo = accounts(device, volatile().active_capacity(40).device_capacity(10)).await;
        a_bulk_runs_as_if_one_by_one(&silo, 400, (many() / 10).max(300)).await;
    }

    async fn senders_that_cross_never_deadlock_or_see_a_half(device: Device) within 200 {
        let silo = accounts(device, volatile()).await;
        let cross = |task: u64| {
            let silo = silo.clone();
            tokio::spawn(async move {
                let keys = |n: u64| ((n + task) % 2, (n + task + 1) % 2);
                let orders = Vec::from_iter((0..many() as u64 / 80).map(|n| (keys(n), n % 70)));
                for _ in 0..10 {
                    let sent = silo.transact_many(TRANSFER, &orders);
                    let (a, b) = silo.transact(BALANCES, keys(0), ()).await.unwrap();
                    assert_eq!(a + b, 2 * FUNDS);
                    sent.await.into_result().unwrap();
                }
            })
        };
        futures::future::try_join_all((0..8).map(cross)).await.unwrap();
    }

    async fn it_is_in_order_with_its_senders_calls(device: Device) {
        let silo = accounts(device, volatile()).await;
        let mut sent = Vec::new();
        for key in 0..50 {
            let deposit = silo.grain::<Account>(key).deposit(FUNDS);
            let transfer = silo.transact(TRANSFER, (key, key + 1), (key + 1) * 2 * FUNDS);
            let balance = silo.grain::<Account>(key + 1).balance();
            sent.push(async { (deposit.await.unwrap(), transfer.await.unwrap(), balance.await.unwrap()) });
        }
        for (key, replies) in (1..).zip(join_all(sent).await) {
            let moved = key * 2 * FUNDS;
            assert_eq!(replies, (moved, Ok(moved + FUNDS), moved + FUNDS));
        }
    }

    async fn a_grain_may_be_named_twice_only_to_be_read(device: Device) {
        let silo = accounts(device, volatile()).await;
        let error = silo.transact(TRANSFER, (7, 7), 1).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::SameGrain, Outcome::DidNotRun));
        assert!(error.to_string().contains("transfer"), "{error}");
        let replies = silo.transact_many(TRANSFER, &[((7, 8), 1), ((8, 8), 1), ((8, 7), 3)]).await;
        assert_eq!(Vec::from_iter(replies.into_iter().map(Result::ok)), [Some(Ok(101)), None, Some(Ok(102))]);
        assert_eq!(silo.transact(BALANCES, (7, 7), ()).await.unwrap(), (102, 102));
    }

    async fn only_one_that_ends_well_changes_sends_and_sets_timers(device: Device) {
        let silo = TestSilo::start(move |silo| {
            let silo = with_accounts(small(silo, device), volatile());
            silo.resident_with::<Card>(volatile()).resident_with::<Shop>(volatile()).transaction(PURCHASE)
        });
        let silo = silo.await.unwrap();
        silo.set_table(FEES, vec![2, 5]).await.unwrap();
        let mut sales = silo.topic(SALES).stream().await.unwrap();
        let card = |name: &str| name.parse::<FixedString<10>>().unwrap();
        let buy = |name, amount, fee| silo.transact(PURCHASE, (card(name), 9), (amount, fee));

        assert_eq!(buy("ada", 10, 1).await.unwrap(), Ok(15));
        assert_eq!(buy("bo", 13, 0).await.unwrap(), Err(2));
        assert!(matches!(failure(buy("bo", 20, 2).await), (CallErrorKind::Failed(_), Outcome::Ran)));
        assert_eq!(buy("ada", 30, 0).await.unwrap(), Ok(47));
        silo.advance(Duration::from_secs(2)).await;
        silo.settle().await.unwrap();

        let cards = all::<Card>(&silo).await.into_values().map(|it| (it.spent, it.bills));
        assert_eq!(Vec::from_iter(cards.filter(|&it| it != (0, 0))), [(47, 1)]);
        assert_eq!(all::<Shop>(&silo).await[&9].sales, 2);
        assert_eq!(silo.grain::<Account>(9).balance().await.unwrap(), FUNDS + 40);
        for amount in [10, 30] {
            assert_eq!(sales.next().await.unwrap().message, (9, amount));
        }
    }

    async fn eight_grains_of_three_types_and_large_states(device: Device) {
        let silo = with_accounts(builder(device), volatile()).resident_with::<Shop>(volatile());
        let silo = silo.resident_with::<Crate>(volatile().capacity(64)).transaction(SHIP);
        let silo = silo.start().await.unwrap();
        let (mut crates, mut accounts, mut shops) = ([Crate::default(); 4], [Account::default(); 4], [Shop::default(); 4]);
        let mut rng = fastrand::Rng::with_seed(3);
        let orders = Vec::from_iter((0..60).map(|_| {
            let mut keys = [0, 1, 2, 3];
            rng.shuffle(&mut keys);
            let [a, b, c, d] = keys;
            ((a, b, c, b, d, a, c as u16, d as u16), rng.u16(295..303))
        }));
        let replies = silo.transact_many(SHIP, &orders).await.into_result().unwrap();
        for (((a, b, c, _, _, _, _, d), slot), reply) in orders.into_iter().zip(replies) {
            let ([a, b, c, d], at) = ([a, b, c, d.into()].map(|it| it as usize), usize::from(slot));
            let expected = (slot < 300).then(|| {
                crates[a].0[at] += crates[c].0[at];
                crates[b].0[299 - at] += crates[a].0[at];
                accounts[b].balance += accounts[a].balance;
                accounts[d].balance += u64::from(shops[d].sales);
                shops[c].sales += 1;
                accounts[b].balance + u64::from(crates[b].0[299 - at])
            });
            assert_eq!(reply.ok(), expected);
        }
        assert!(all::<Crate>(&silo).await.values().map(|it| it.0).eq(crates.map(|it| it.0)));
        assert!(all::<Account>(&silo).await.into_values().eq(accounts));
    }

    async fn turns_and_callers_start_one_one_way(device: Device) {
        let silo = accounts(device, volatile()).await;
        silo.grain::<Account>(1).pay_later(2, 30).await.unwrap();
        silo.start_transaction(TRANSFER, (3, 2), 5).await.unwrap();
        silo.start_transaction(TRANSFER, (3, 2), 500).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(silo.transact(BALANCES, (1, 2), ()).await.unwrap(), (70, 135));

        silo.grain::<Account>(1).pay_later(1, 30).await.unwrap();
        silo.settle().await.unwrap_err();
        let letters = silo.dead_letters().list(9).await.unwrap();
        assert!(matches!(&letters[..], [it] if format!("{it:?}").contains("transfer")), "{letters:?}");
    }

    async fn a_source_starts_them_in_its_order(device: Device) {
        #[derive(Deserialize)]
        struct Line(u64, u64, u64);

        let (orders, directory) = (orders(5, 100, many() / 4), tempfile::tempdir().unwrap());
        let lines = orders.iter().map(|((from, to), amount)| format!("[{from}, {to}, {amount}]\n"));
        let file = directory.path().join("orders.jsonl");
        std::fs::write(&file, String::from_iter(lines)).unwrap();
        let silo = accounts(device, checkpointed()).await;
        let job = Job::new("orders", JsonLinesSource::new(file), |Line(from, to, amount), route| {
            route.transact(TRANSFER, (from, to), amount)
        });
        silo.start_job(job).await.unwrap().finished().await.unwrap();
        let mut books = Books::default();
        orders.iter().for_each(|order| _ = books.run(order));
        books.compare(&silo).await;
    }
}
