//! What each store holds once its messages and its overdue reminders have run.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use warpgrain::{Resident, Silo};

use super::grains::*;

const DIGITS: u64 = 123_456;
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const YEAR_2100: Duration = Duration::from_secs(4_102_444_800);

pub async fn all<G: Resident>(silo: &Silo) -> BTreeMap<G::Key, G> {
    silo.scan::<G>().await.unwrap().try_collect().await.unwrap()
}

/// Waits for the ticks and the messages, and checks every stored value.
pub async fn check(silo: &Silo) {
    check_reminders(silo).await;
    silo.settle().await.unwrap();

    let vaults = (0..u64::from(KEYS)).map(|key| {
        let balance = 100 + key + if key == 3 { 5000 } else { 0 };
        (key, Vault { balance, direct: DIGITS, keyed: DIGITS, to_all: DIGITS })
    });
    assert_eq!(all::<Vault>(silo).await, BTreeMap::from_iter(vaults));

    let meters = all::<Meter>(silo).await.into_iter().map(|(key, it)| (key, it.reading, it.direct));
    let expected = (0..KEYS).map(|key| (key, Some(key as f32 - 0.5), DIGITS));
    assert_eq!(Vec::from_iter(meters), Vec::from_iter(expected));

    assert_eq!(all::<Herald>(silo).await, BTreeMap::from([(7, Herald { said: 6 })]));

    let ledgers = silo.stored::<Ledger>();
    let ledgers: BTreeMap<String, Ledger> = ledgers.scan().try_collect().await.unwrap();
    let ada = Ledger { entries: vec![18, -15, 41], note: None };
    let zoe = Ledger { entries: vec![i64::MIN], note: Some("gelöscht".into()) };
    assert_eq!(ledgers, BTreeMap::from([("ada".into(), ada), ("zoë".into(), zoe)]));
}

/// The ledger "ada" and vault 3 each have an overdue reminder, which goes, and one that stays.
async fn check_reminders(silo: &Silo) {
    let (ledger, vault) = loop {
        let ledger = silo.reminders_of::<Ledger>("ada").await.unwrap();
        let vault = silo.reminders_of::<Vault>(3).await.unwrap();
        if ledger.iter().chain(&vault).all(|it| it.name != "overdue") {
            break (ledger, vault);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    };
    for (reminders, method) in [(ledger, "enter"), (vault, "deposit")] {
        let found = reminders.iter().map(|it| (&*it.name, &*it.method, it.due, it.period));
        let weekly = ("weekly", method, SystemTime::UNIX_EPOCH + YEAR_2100, Some(WEEK));
        assert_eq!(Vec::from_iter(found), [weekly]);
    }
}
