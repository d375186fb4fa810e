//! A transaction that cannot keep its promises does not start.

use warpgrain::store::MemoryStore;
use warpgrain::{CallErrorKind, Device, DeviceData, Outcome, SiloBuilder};
use warpgrain::{grain, resident, transaction};

use super::grains::*;
use crate::outbox::rig::{builder, durable, volatile};

#[derive(Default)]
struct Note(u64);

#[grain]
impl Note {}

#[derive(Default, DeviceData)]
struct Tally(u64);

#[resident]
impl Tally {}

#[transaction(host)]
fn jot(note: &mut Note, wallet: &Wallet) {
    note.0 = wallet.0;
}

#[transaction]
fn count(tally: &mut Tally, account: &Account) {
    tally.0 = account.balance;
}

#[test]
fn the_error_says_what_to_write() {
    type Setup = fn(SiloBuilder) -> SiloBuilder;
    let cases: [(Setup, &str); 5] = [
        (|silo| silo.transaction(GIVE), "uses `Wallet`, which is not registered"),
        (|silo| with_all(silo).grain::<Note>().transaction(JOT), "make `Note` durable"),
        (
            |silo| with_accounts(silo, volatile()).grain::<Wallet>().transaction(PAY_IN),
            "make `Account` durable",
        ),
        (|silo| with_accounts(silo, volatile()).transaction(COUNT), "`Tally`"),
        (|silo| with_accounts(silo, durable()).resident::<Tally>().transaction(COUNT), "durab"),
    ];
    warpgrain_tests::within(60, move || async move {
        for (setup, advice) in cases {
            let started = setup(builder(Device::Cpu).store(MemoryStore::new())).start().await;
            let error = started.unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    });
}

#[test]
fn one_that_is_not_registered_does_not_run() {
    warpgrain_tests::within(60, || async {
        let silo = builder(Device::Cpu).store(MemoryStore::new()).resident::<Tally>();
        let silo = with_accounts(silo, volatile()).grain::<Wallet>().start().await.unwrap();
        let unregistered = (CallErrorKind::Unregistered, Outcome::DidNotRun);
        assert_eq!(failure(silo.transact(COUNT, (1, 2), ()).await), unregistered);
        assert_eq!(failure(silo.transact(GIVE, ("a", "b"), 1).await), unregistered);
    });
}
