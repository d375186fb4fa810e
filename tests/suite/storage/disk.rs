//! The store on disk: restarts, kills, and files that cannot be trusted.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use futures::future::join_all;
use tempfile::tempdir;
use warpgrain::store::{Commit, DiskStore, Expect, Store, StoreError, check_conformance};
use warpgrain::testing::VirtualClock;
use warpgrain::{CallErrorKind, Silo};
use warpgrain_tests::process::{again, given_directory, open_store as open, pass_again};
use warpgrain_tests::sized;

use super::account::{Account, bank};
use super::check;

const FILE: &str = "warpgrain.redb";

#[test]
fn the_disk_store_conforms() {
    check(async || {
        let directory = tempdir().unwrap();
        check_conformance(&open(directory.path()).unwrap()).await;
    });
}

#[test]
fn a_directory_has_one_user_and_is_free_after_shutdown() {
    check(async || {
        let directory = tempdir().unwrap();
        let path = directory.path().join("new/store");
        let first = bank(open(&path).unwrap()).await;
        first.grain::<Account>("ada").one_way().deposit(5).await.unwrap();
        assert_eq!(DiskStore::open(&path).unwrap_err(), StoreError::InUse(path.clone()));
        first.shutdown().await.unwrap();
        let second = bank(open(&path).unwrap()).await;
        assert_eq!(second.grain::<Account>("ada").balance().await.unwrap(), 5);
    });
}

#[test]
fn tags_and_epochs_go_on_after_a_restart() {
    check(async || {
        let directory = tempdir().unwrap();
        let put = Commit::new().put("pages", b"k", b"v", Expect::Any);
        let store = open(directory.path()).unwrap();
        let (old, first) =
            (store.claim(0).await.unwrap(), store.commit(put.clone()).await.unwrap());
        drop(store);
        let store = open(directory.path()).unwrap();
        assert_ne!(store.commit(put.clone().during(old)).await.unwrap(), first);
        store.claim(0).await.unwrap();
        assert_eq!(store.commit(put.during(old)).await, Err(StoreError::Fenced { shard: 0 }));
    });
}

#[test]
fn no_acknowledged_change_is_lost_to_a_kill() {
    const ACCOUNTS: usize = 16;
    check(async || {
        if let Some(directory) = given_directory() {
            let silo = &bank(open(&directory).unwrap()).await;
            let deposits = (0..ACCOUNTS).map(async |key| {
                while let Ok(balance) = silo.grain::<Account>(key.to_string()).deposit(1).await {
                    println!("\nacknowledged {key} {balance}");
                }
            });
            join_all(deposits).await;
            return;
        }
        let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(9));
        let mut balances = [0u64; ACCOUNTS];
        for _ in 0..sized(10, 200) {
            let mut child = again(directory.path(), "").spawn().unwrap();
            let mut left = random.i32(1..100);
            for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
                let Some(("acknowledged", rest)) = line.split_once(' ') else { continue };
                let (key, balance) = rest.split_once(' ').unwrap();
                balances[key.parse::<usize>().unwrap()] = balance.parse().unwrap();
                left -= 1;
                if left == 0 {
                    let second = DiskStore::open(directory.path());
                    assert!(matches!(second, Err(StoreError::InUse(_))), "{second:?}");
                    std::thread::sleep(std::time::Duration::from_micros(random.u64(..3000)));
                    child.kill().unwrap();
                }
            }
            child.wait().unwrap();
            assert!(left <= 0, "the child ended by itself");
            let silo = bank(open(directory.path()).unwrap()).await;
            for (key, known) in balances.iter_mut().enumerate() {
                let stored = silo.grain::<Account>(key.to_string()).balance().await.unwrap();
                assert!(stored == *known || stored == *known + 1, "{stored} after {known}");
                *known = stored;
            }
            silo.shutdown().await.unwrap();
        }
    });
}

#[test]
fn a_full_disk_fails_the_call_and_destroys_nothing() {
    check(async || {
        if let Some(directory) = given_directory() {
            let silo = bank(open(&directory).unwrap()).await;
            for key in 0.. {
                let account = silo.grain::<Account>(key.to_string());
                if let Err(error) = account.note(100_000).await {
                    use CallErrorKind::{MaybeStored, NotStored};
                    assert!(matches!(error.kind(), NotStored(_) | MaybeStored(_)), "{error}");
                    assert!(error.to_string().contains("File too large"), "{error}");
                    break;
                }
            }
            // A change that needs no more room goes through again.
            assert_eq!(silo.grain::<Account>("ada").deposit(1).await.unwrap(), 6);
            return;
        }
        let directory = tempdir().unwrap();
        let silo = bank(open(directory.path()).unwrap()).await;
        silo.grain::<Account>("ada").deposit(5).await.unwrap();
        silo.shutdown().await.unwrap();
        // A limit on the size of files stands in for the disk: writes past it fail.
        pass_again(directory.path(), "trap '' XFSZ; ulimit -f 4096;");
        let silo = bank(open(directory.path()).unwrap()).await;
        assert_eq!(silo.grain::<Account>("ada").balance().await.unwrap(), 6);
    });
}

/// The bytes that this process has read from files.
fn bytes_read() -> u64 {
    let counters = fs::read_to_string("/proc/self/io").unwrap();
    counters.lines().next().unwrap().strip_prefix("rchar: ").unwrap().parse().unwrap()
}

#[test]
fn a_commit_that_still_has_no_room_fails_without_a_look_at_the_file() {
    check(async || {
        let put = |key: u8, size| Commit::new().put("c", &[key], vec![key; size], Expect::Any);
        let Some(directory) = given_directory() else {
            let directory = tempdir().unwrap();
            open(directory.path()).unwrap().commit(put(0, 1 << 20)).await.unwrap();
            return pass_again(directory.path(), "trap '' XFSZ; ulimit -S -f 8192;");
        };
        let store = open(&directory).unwrap();
        store.commit(put(1, 10 << 20)).await.unwrap_err();
        let before = bytes_read();
        for _ in 0..3 {
            let error = store.commit(put(1, 10 << 20)).await.unwrap_err();
            let cost = bytes_read() - before;
            assert!(cost < 100_000, "failed commits went through {cost} bytes of the file");
            assert!(matches!(error, StoreError::Unavailable(_)), "{error}");
            assert!(error.to_string().contains("no room"), "{error}");
        }
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);

        // A smaller one may fit inside the file.
        store.commit(put(2, 1)).await.unwrap();
        store.commit(put(1, 10 << 20)).await.unwrap_err();
        let mut make_room = Command::new("prlimit");
        make_room.args(["--fsize=unlimited:", "--pid", &std::process::id().to_string()]);
        assert!(make_room.status().unwrap().success());
        store.commit(put(1, 10 << 20)).await.unwrap();
    });
}

#[test]
fn reads_go_on_beside_a_full_disk() {
    check(async || {
        let put = |key: u8, size| Commit::new().put("c", &[key], vec![key; size], Expect::Any);
        let Some(directory) = given_directory() else {
            let directory = tempdir().unwrap();
            let store = open(directory.path()).unwrap();
            for key in 0..8 {
                store.commit(put(key, 200_000)).await.unwrap();
            }
            store.commit(Commit::new().put("d", b"k", b"v", Expect::Any)).await.unwrap();
            drop(store);
            return pass_again(directory.path(), "trap '' XFSZ; ulimit -f 16384;");
        };
        let store = open(&directory).unwrap();
        for round in 0..5 {
            store.commit(put(9, 10 << 20)).await.unwrap_err();
            let before = bytes_read();
            assert_eq!(store.read("d", b"k").await.unwrap().unwrap().value, b"v");
            let cost = bytes_read() - before;
            assert!(cost < 800_000, "a read went through {cost} bytes of the file");

            // Reads beside a failing commit see the last one that succeeded.
            store.commit(Commit::new().put("d", b"round", [round], Expect::Any)).await.unwrap();
            let read = async || {
                assert_eq!(store.read("d", b"round").await.unwrap().unwrap().value, [round])
            };
            let reads = async {
                loop {
                    join_all([read(), read(), read()]).await;
                }
            };
            tokio::select! {
                failed = store.commit(put(9, 10 << 20)) => assert!(failed.is_err()),
                () = reads => {}
            }
            assert!(matches!(DiskStore::open(&directory), Err(StoreError::InUse(_))));
        }

        // They go on even while the file cannot be opened again for writing.
        fs::rename(directory.join(FILE), directory.join("away")).unwrap();
        store.commit(put(9, 10 << 20)).await.unwrap_err();
        assert!(matches!(store.commit(put(8, 1)).await, Err(StoreError::Unavailable(_))));
        assert_eq!(store.read("d", b"round").await.unwrap().unwrap().value, [4]);
        assert_eq!(store.scan("c", b"", 99).await.unwrap().len(), 8);
        fs::rename(directory.join("away"), directory.join(FILE)).unwrap();
        store.commit(put(8, 1)).await.unwrap();
        assert_eq!(store.scan("c", b"", 99).await.unwrap().len(), 9);
    });
}

#[test]
fn a_new_store_is_its_owners_alone() {
    let Some(parent) = given_directory() else {
        return pass_again(tempdir().unwrap().path(), "umask 0;");
    };
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (new, old) = (parent.join("new"), parent.join("old"));
    fs::create_dir(&old).unwrap();
    for directory in [&new, &old] {
        drop(open(directory).unwrap());
        assert_eq!(mode(&directory.join(FILE)), 0o600);
    }
    assert_eq!([mode(&new), mode(&old)], [0o700, 0o777]);
}

#[test]
#[ignore = "needs clang"]
fn a_new_stores_directories_are_synced_as_a_clang_shim_sees() {
    const SHIM: &str = r#"
        #include <stdio.h>
        #include <unistd.h>
        extern "C" int fsync(int file) {
            char link[64], path[4096] = {};
            snprintf(link, sizeof link, "/proc/self/fd/%d", file);
            return readlink(link, path, sizeof path - 1) < 0 || printf("\nsynced %s\n", path) < 0 ? -1 : 0;
        }"#;
    if let Some(parent) = given_directory() {
        std::env::set_current_dir(parent).unwrap();
        return drop(open(Path::new("new/store")).unwrap());
    }
    let temporary = tempdir().unwrap();
    let parent = temporary.path().canonicalize().unwrap();
    fs::write(parent.join("shim.cpp"), SHIM).unwrap();
    let mut clang = Command::new("clang++");
    clang.current_dir(&parent).args(["-shared", "-fPIC", "shim.cpp", "-o", "shim.so"]);
    assert!(clang.status().unwrap().success());
    let output = again(&parent, "").env("LD_PRELOAD", parent.join("shim.so")).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    for directory in [parent.join("new/store"), parent.join("new"), parent] {
        assert!(output.contains(&format!("synced {}\n", directory.display())), "{output}");
    }
}

#[test]
fn a_damaged_file_is_refused_and_not_replaced() {
    check(async || {
        const VALUE: &[u8] = b"a value that can be found in the file";
        let directory = tempdir().unwrap();
        let file = directory.path().join(FILE);
        let store = open(directory.path()).unwrap();
        store.commit(Commit::new().put("c", b"k", VALUE, Expect::Any)).await.unwrap();
        drop(store);
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.windows(VALUE.len()).position(|bytes| bytes == VALUE).unwrap()] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() / 2], &whole[..100], b"timestamp,value\n"] {
            fs::write(&file, damaged).unwrap();
            let error = open(directory.path()).unwrap_err();
            assert!(matches!(error, StoreError::Damaged(_)), "{error}");
            // redb may mark its header, in the first page, as in need of repair.
            assert!(fs::read(&file).unwrap().get(4096..) == damaged.get(4096..));
            assert_eq!(fs::metadata(&file).unwrap().len(), damaged.len() as u64);
        }
    });
}

#[test]
fn a_newer_format_is_refused() {
    let directory = tempdir().unwrap();
    let database = redb::Database::create(directory.path().join(FILE)).unwrap();
    let transaction = database.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, u64>::new("meta");
    transaction.open_table(meta).unwrap().insert("format", 2).unwrap();
    transaction.commit().unwrap();
    drop(database);
    assert_eq!(open(directory.path()).unwrap_err(), StoreError::NewerFormat { found: 2, known: 1 });
}

#[test]
fn a_store_of_format_1_opens() {
    check(async || {
        let directory = tempdir().unwrap();
        fs::write(directory.path().join(FILE), include_bytes!("format_1.redb")).unwrap();
        let clock = VirtualClock::new();
        let silo = Silo::builder().clock(clock.clone()).store(open(directory.path()).unwrap());
        let silo = silo.grain::<Account>().start().await.unwrap();
        // It holds balances of 1815 and 21, a reminder that pays the first 1 each minute, and one
        // that gives the second 100.
        clock.advance(std::time::Duration::from_secs(150)).await;
        assert_eq!(silo.grain::<Account>("ada").balance().await.unwrap(), 1817);
        assert_eq!(silo.grain::<Account>("température").balance().await.unwrap(), 121);
    });
}
