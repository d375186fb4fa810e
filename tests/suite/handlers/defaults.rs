//! A `Default` whose value changes while the program runs, as one that reads a clock does.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tokio::sync::Mutex;
use warpgrain::resident::Runtime;
use warpgrain::{Bridge, DeviceData, device, resident};
use warpgrain_tests::on_both_devices;

static TODAY: AtomicU32 = AtomicU32::new(1);

#[derive(DeviceData)]
struct Day<const OFFSET: u32 = 0>(u32);

impl<const OFFSET: u32> Default for Day<OFFSET> {
    fn default() -> Self {
        Self(TODAY.load(Relaxed) + OFFSET)
    }
}

#[derive(DeviceData, Default)]
struct Entry {
    day: Day,
    count: u8,
}

#[device]
fn day<const OFFSET: u32>() -> Day<OFFSET> {
    Day::default()
}

#[derive(DeviceData, Default)]
struct Diary;

#[resident]
impl Diary {
    fn days(&self, missing: Option<Day>) -> [u32; 8] {
        let entry = Entry { count: 1, ..Default::default() };
        let (_, beside_text): (&str, Day) = Default::default();
        let week: [Day; 7] = Default::default();
        let borrowed: &Day = &Day::default();
        let mut emptied = Day::<0>(0);
        let zero = mem::take(&mut emptied).0;
        [
            day::<0>().0,
            day::<100>().0 - 100,
            entry.day.0,
            beside_text.0,
            week[6].0,
            borrowed.0,
            emptied.0 + zero,
            missing.unwrap_or_default().0,
        ]
    }
}

on_both_devices! {
    async fn a_turn_has_the_first_value_and_the_host_the_present_one(device) {
        static ALONE: Mutex<()> = Mutex::const_new(());
        let _alone = ALONE.lock().await;
        let bridge = Bridge::new(device).unwrap();
        for _ in 0..2 {
            let runtime = Runtime::builder().grain::<Diary>().start(&bridge).await.unwrap();
            let today = TODAY.fetch_add(1, Relaxed) + 1;
            assert_eq!(runtime.sender().call(Diary::DAYS, 1, None).await.unwrap(), [1; 8]);
            assert_eq!(day::<0>().0, today);
        }
    }
}
