//! Shared tables, replaced while traffic runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{
    Bridge, CallErrorKind, Device, DeviceData, FaultCause, Table, Turn, resident,
};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

/// Every row of version `v` holds `v`, and there are `rows(v)` of them.
#[derive(DeviceData, Clone, Copy, Debug)]
struct Row {
    odd: bool,
    version: u64,
}

const ROWS: Table<Row> = Table::new("rows");
const WEIGHTS: Table<f32> = Table::new("weights");

fn rows(version: u64) -> usize {
    (version * 37 % 101) as usize
}

#[derive(DeviceData, Default)]
struct Reader {
    reads: u32,
}

#[resident]
impl Reader {
    /// The version, its length, and how many of its rows belong to it.
    fn scan(&mut self, turn: &mut Turn) -> (u64, usize, usize) {
        let version = turn.table_version(ROWS);
        let belongs = |row: &Row| row.version == version && row.odd == (version % 2 == 1);
        let own = turn.table(ROWS).iter().filter(|row| belongs(row)).count();
        (turn.table_version(ROWS), turn.table(ROWS).len(), own)
    }

    fn weight(&mut self, at: usize, turn: &mut Turn) -> (f32, u32) {
        self.reads += 1;
        (turn.table(WEIGHTS)[at], self.reads)
    }
}

async fn start(device: Device) -> Runtime {
    let builder = Runtime::builder().grain_with_capacity::<Reader>(1_000);
    builder.start(&Bridge::new(device).unwrap()).await.unwrap()
}

on_both_devices! {
    async fn a_turn_sees_one_whole_version_and_never_an_older_one(device: Device) {
        let runtime = start(device).await;
        let last = if on_emulator() { 12 } else { sized(60, 600) };
        let (set, seen) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
        let readers = [0u64, 100].map(|first_key| {
            let (sender, set, seen) = (runtime.sender(), set.clone(), seen.clone());
            let batch: Vec<_> = (0..200).map(|i| (first_key + i % 20, ())).collect();
            tokio::spawn(async move {
                let mut floor = 0;
                while floor < last {
                    floor = set.load(SeqCst);
                    let mut latest = [floor; 20];
                    let replies = sender.call_many(Reader::SCAN, &batch).await;
                    for (i, reply) in replies.iter().enumerate() {
                        let (version, length, own) = reply.unwrap();
                        assert_eq!((length, own), (rows(version), length), "version {version}");
                        assert!(version >= latest[i % 20], "{version} after {}", latest[i % 20]);
                        latest[i % 20] = version;
                    }
                    seen.fetch_max(latest[0], SeqCst);
                }
            })
        });
        for version in 1..=last {
            let row = Row { odd: version % 2 == 1, version };
            runtime.set_table(ROWS, vec![row; rows(version)]).await.unwrap();
            set.store(version, SeqCst);
            // The replacements must not outrun the traffic.
            while version % 3 == 0
                && seen.load(SeqCst) < version
                && !readers.iter().any(|reader| reader.is_finished())
            {
                tokio::task::yield_now().await;
            }
        }
        for reader in readers {
            reader.await.unwrap();
        }
        assert_eq!(seen.load(SeqCst), last);
    }

    async fn a_table_has_any_length_and_reading_past_it_fails_the_turn(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        let out_of_range = async |at| {
            let error = sender.call(Reader::WEIGHT, 1, at).await.unwrap_err();
            let CallErrorKind::Failed(fault) = error.kind() else { panic!("{error}") };
            assert_eq!(fault.cause, FaultCause::IndexOutOfRange);
        };
        out_of_range(0).await;

        let length = sized(300_000, 30_000_000);
        let weights = (0..length).map(|i| (i % 1_000) as f32).collect::<Vec<_>>();
        runtime.set_table(WEIGHTS, weights).await.unwrap();
        assert_eq!(sender.call(Reader::WEIGHT, 1, length - 1).await.unwrap(), (999.0, 1));
        out_of_range(length).await;
        out_of_range(usize::MAX).await;

        runtime.set_table(WEIGHTS, vec![0.5]).await.unwrap();
        out_of_range(1).await;
        assert_eq!(sender.call(Reader::WEIGHT, 1, 0).await.unwrap(), (0.5, 2));
        assert_eq!(sender.call(Reader::SCAN, 1, ()).await.unwrap(), (0, 0, 0));
    }
}
