//! What every store must do.

use std::collections::HashSet;

use futures::future::join_all;

use super::{Commit, Etag, Expect, Record, Store, StoreError};
use crate::limits::{LARGEST_RECORD, LONGEST_RECORD_KEY};

/// Checks that `store`, which must be empty, keeps the promises of [`Store`]. Call it in a test.
///
/// # Panics
///
/// At the first promise that the store breaks.
pub async fn check_conformance(store: &dyn Store) {
    reads_back(store).await;
    checks_conditions(store).await;
    commits_all_or_nothing(store).await;
    scans_in_order(store).await;
    fences_old_epochs(store).await;
    refuses_what_is_too_large(store).await;
    lets_one_racer_win(store).await;
}

fn put(collection: &str, key: &[u8], value: &[u8], when: Expect) -> Commit {
    Commit::new().put(collection, key, value, when)
}

async fn value(store: &dyn Store, collection: &str, key: &[u8]) -> Option<Vec<u8>> {
    store.read(collection, key).await.expect("a read").map(|record| record.value)
}

async fn accepts(store: &dyn Store, commit: Commit) -> Etag {
    store.commit(commit).await.expect("a commit whose conditions hold")
}

async fn conflicts(store: &dyn Store, commit: Commit) {
    let result = store.commit(commit.clone()).await;
    assert!(matches!(result, Err(StoreError::Conflict { .. })), "{commit:?} gave {result:?}");
}

async fn reads_back(store: &dyn Store) {
    let every_byte = Vec::from_iter(0..=255);
    let places: [(&str, &[u8]); 6] = [
        ("ab", b"c"),
        ("a", b"bc"),
        ("A", b"bc"),
        ("a", b""),
        ("é'; --", b"\0"),
        ("a", &every_byte),
    ];
    let mut written = Vec::new();
    for (length, (collection, key)) in places.into_iter().enumerate() {
        assert_eq!(value(store, collection, key).await, None, "a record that nobody wrote");
        let bytes = every_byte.repeat(length);
        let etag = accepts(store, put(collection, key, &bytes, Expect::Any)).await;
        written.push((collection, Record::new(key.to_vec(), bytes, etag)));
    }
    for (collection, record) in written {
        assert_eq!(store.read(collection, &record.key).await, Ok(Some(record)));
    }
}

async fn checks_conditions(store: &dyn Store) {
    let remove = |when| Commit::new().remove("conditions", b"k", when);
    let put = |value, when| put("conditions", b"k", value, when);
    let first = accepts(store, put(b"1", Expect::Absent)).await;
    conflicts(store, put(b"2", Expect::Absent)).await;
    let second = accepts(store, put(b"2", Expect::Etag(first))).await;
    conflicts(store, put(b"3", Expect::Etag(first))).await;
    conflicts(store, remove(Expect::Etag(first))).await;
    assert_eq!(value(store, "conditions", b"k").await, Some(b"2".into()));
    accepts(store, remove(Expect::Etag(second))).await;
    assert_eq!(value(store, "conditions", b"k").await, None);
    accepts(store, remove(Expect::Any)).await;
    conflicts(store, put(b"3", Expect::Etag(second))).await;
    let third = accepts(store, put(b"1", Expect::Absent)).await;
    assert_eq!(HashSet::from([first, second, third]).len(), 3, "a tag was given twice");
}

async fn commits_all_or_nothing(store: &dyn Store) {
    let both =
        |value: &[u8], when| put("left", b"k", value, Expect::Any).put("right", b"k", value, when);
    let etag = accepts(store, both(b"1", Expect::Absent)).await;
    conflicts(store, both(b"2", Expect::Absent)).await;
    for collection in ["left", "right"] {
        let record = Record::new(b"k".into(), b"1".into(), etag);
        assert_eq!(store.read(collection, b"k").await, Ok(Some(record)));
    }
    let twice =
        put("left", b"k", b"3", Expect::Etag(etag)).put("left", b"k", b"4", Expect::Etag(etag));
    accepts(store, twice).await;
    assert_eq!(value(store, "left", b"k").await, Some(b"4".into()), "the later write wins");
    accepts(store, Commit::new()).await;
}

async fn scans_in_order(store: &dyn Store) {
    let keys: [&[u8]; 6] = [b"", b"\0", b"\0\0", b"a", b"ab", b"\xff"];
    let neighbours = put("sca", b"x", b"", Expect::Any).put("scan0", b"", b"", Expect::Any);
    let all =
        keys.iter().rev().fold(neighbours, |all, key| all.put("scan", key, *key, Expect::Any));
    let etag = accepts(store, all).await;
    let records = keys.map(|key| Record::new(key.into(), key.into(), etag));
    let cases: [(&[u8], _, _); 5] = [
        (b"", usize::MAX, 0..6),
        (b"\0", 2, 1..3),
        (b"aa", 9, 4..6),
        (b"\xff\0", 9, 0..0),
        (b"", 0, 0..0),
    ];
    for (from, limit, expected) in cases {
        assert_eq!(store.scan("scan", from, limit).await.as_deref(), Ok(&records[expected]));
    }
    assert_eq!(store.scan("scam", b"", 9).await, Ok(Vec::new()));
}

async fn fences_old_epochs(store: &dyn Store) {
    let claim = async |shard| store.claim(shard).await.expect("a claim");
    let page = |value| put("pages", b"k", value, Expect::Any);
    let (old, other) = (claim(1).await, claim(u32::MAX).await);
    accepts(store, page(b"1").during(old).during(other)).await;
    let new = claim(1).await;
    assert!(new.shard == 1 && new.number > old.number, "{new:?} follows {old:?}");
    let late = store.commit(page(b"2").during(other).during(old)).await;
    assert_eq!(late, Err(StoreError::Fenced { shard: 1 }));
    assert_eq!(value(store, "pages", b"k").await, Some(b"1".into()));
    accepts(store, page(b"3").during(new).during(other)).await;
}

async fn refuses_what_is_too_large(store: &dyn Store) {
    let (key, bytes) = (vec![1; LONGEST_RECORD_KEY + 1], vec![2; LARGEST_RECORD + 1]);
    for commit in [put("large", &key, b"", Expect::Any), put("large", b"", &bytes, Expect::Any)] {
        assert!(matches!(store.commit(commit).await, Err(StoreError::TooLarge { .. })));
    }
    accepts(store, put("large", &key[1..], &bytes[1..], Expect::Any)).await;
    assert!(value(store, "large", &key[1..]).await.is_some_and(|value| value == bytes[1..]));
}

async fn lets_one_racer_win(store: &dyn Store) {
    let race =
        (0..200u8).map(|racer| store.commit(put("race", &[racer % 10], &[racer], Expect::Absent)));
    let mut tags = HashSet::new();
    for (racer, result) in (0..).zip(join_all(race).await) {
        let won = value(store, "race", &[racer % 10]).await == Some(vec![racer]);
        match result {
            Ok(etag) => assert!(won && tags.insert(etag), "racer {racer} was told that it won"),
            Err(error) => assert!(!won && matches!(error, StoreError::Conflict { .. }), "{error}"),
        }
    }
    assert_eq!(tags.len(), 10);
}
