//! Stores on disk that are full, damaged, newer or old.

use std::fs;
use std::path::Path;

use tempfile::tempdir;
use warpgrain::store::{Commit, Expect, Store, StoreError};
use warpgrain::{CallErrorKind, CheckpointError, Device, Health, Silo, StartError};
use warpgrain_tests::process::{given_directory, open_store, pass_again};
use warpgrain_tests::within;

use super::grains::*;

const FILE: &str = "warpgrain.redb";

async fn start(directory: &Path) -> Result<Silo, StartError> {
    let silo = builder(Device::Cpu).store(open_store(directory).unwrap());
    silo.resident_with::<Account>(durable().capacity(1 << 20)).start().await
}

#[test]
fn a_full_disk_fails_the_calls_and_destroys_nothing() {
    const BATCH: u64 = 20_000;
    within(90, || async {
        if let Some(directory) = given_directory() {
            let silo = start(&directory).await.unwrap();
            for batch in 0.. {
                let deposits: Vec<_> = (0..BATCH).map(|n| (batch * BATCH + n, 1)).collect();
                if let Err(error) = silo.call_many(Account::DEPOSIT, &deposits).await.into_result()
                {
                    assert!(matches!(error.kind(), CallErrorKind::MaybeStored(_)), "{error}");
                    assert!(error.to_string().contains("File too large"), "{error}");
                    assert!(matches!(silo.health(), Health::Unsaved(_)));
                    return fs::write(directory.join("answered"), batch.to_string()).unwrap();
                }
            }
        }
        let directory = tempdir().unwrap();
        // A limit on the size of files stands in for the disk: writes past it fail.
        pass_again(directory.path(), "trap '' XFSZ; ulimit -f 8192;");
        let answered = fs::read_to_string(directory.path().join("answered")).unwrap();
        let answered = answered.parse::<u64>().unwrap() * BATCH;
        let silo = start(directory.path()).await.unwrap();
        let stored = balances(&silo).await;
        assert!(answered > 0 && (0..answered).all(|key| stored[key as usize] == (key, 1)));
        assert_eq!(deposit(&silo, 0, 1).await, 2);
    });
}

#[test]
fn a_damaged_or_newer_record_is_refused_and_stays() {
    within(90, || async {
        let directory = tempdir().unwrap();
        let silo = start(directory.path()).await.unwrap();
        deposit(&silo, 1, 5).await;
        silo.shutdown().await.unwrap();
        for name in ["warpgrain.checkpoint", "warpgrain.pages.Account"] {
            let read = async || open_store(directory.path()).unwrap().scan(name, b"", 9).await;
            let whole = read().await.unwrap().remove(0);
            let write = async |value: &[u8]| {
                let commit = Commit::new().put(name, &whole.key, value, Expect::Any);
                open_store(directory.path()).unwrap().commit(commit).await.unwrap();
            };
            let refusal = async |value: &[u8]| {
                write(value).await;
                let error = start(directory.path()).await.unwrap_err();
                assert_eq!(read().await.unwrap()[0].value, value);
                let StartError::Restore(CheckpointError::Store(error)) = error else { panic!() };
                error
            };
            let mut flipped = whole.value.clone();
            flipped[9] ^= 1;
            let error = refusal(&flipped).await;
            assert!(matches!(error, StoreError::Damaged(_)) && error.to_string().contains(name));
            let checksum = crc32fast::hash(&[name.as_bytes(), &whole.key, &[2]].concat());
            let newer = [&[2][..], &checksum.to_le_bytes()].concat();
            assert_eq!(refusal(&newer).await, StoreError::NewerFormat { found: 2, known: 1 });
            write(&whole.value).await;
        }
        assert_eq!(balances(&start(directory.path()).await.unwrap()).await, [(1, 5)]);
    });
}

#[test]
fn a_damaged_file_is_refused_and_not_replaced() {
    const BALANCE: u64 = 0x1234_5678_9ABC_DEF0;
    within(90, || async {
        let directory = tempdir().unwrap();
        let silo = start(directory.path()).await.unwrap();
        deposit(&silo, 1, BALANCE).await;
        silo.shutdown().await.unwrap();
        let file = directory.path().join(FILE);
        let mut bytes = fs::read(&file).unwrap();
        let at = bytes.windows(8).position(|it| it == BALANCE.to_le_bytes()).unwrap();
        bytes[at] ^= 1;
        fs::write(&file, &bytes).unwrap();
        assert!(matches!(open_store(directory.path()), Err(StoreError::Damaged(_))));
        assert!(fs::read(&file).unwrap()[4096..] == bytes[4096..]);
    });
}

/// The store has overwritten and deleted grains, integer and string keys, a message and a tag.
#[test]
fn a_store_of_format_1_opens() {
    within(90, || async {
        let directory = tempdir().unwrap();
        let open = || {
            fs::write(directory.path().join(FILE), include_bytes!("format_1.redb")).unwrap();
            let silo = builder(Device::Cpu).store(open_store(directory.path()).unwrap());
            silo.resident_with::<Gauge>(checkpointed()).resident_with::<Holder>(checkpointed())
        };
        // A silo without tags drops this one as soon as it has stored the message's turn.
        let tagged = open().tagged_checkpoints().resident_with::<Account>(checkpointed());
        let tagged = tagged.start().await.unwrap();
        assert_eq!(tagged.tag(), Some(b"offset 42".to_vec()));
        tagged.shutdown().await.unwrap();

        let silo = open().resident_with::<Account>(durable()).start().await.unwrap();
        assert_eq!(balances(&silo).await, [(1, 1815), (u64::MAX, 21)]);
        let gauge = silo.peek::<Gauge>(Name::try_from("température").unwrap()).await.unwrap();
        assert_eq!(gauge, Some(Gauge { count: 2, last: Some(-0.5) }));
        silo.settle().await.unwrap();
        assert_eq!(held_tokens(&silo).await, 900);
    });
}
