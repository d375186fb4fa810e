//! Bulks whose replies a GPU packs, beside those that it cannot.

use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{Bridge, Device, DeviceData, resident};
use warpgrain_kernels::runtime::limits::LANE_CELLS;
use warpgrain_tests::on_both_devices;

/// With its key, it fills eight cells.
type Long = [u32; 46];

#[derive(DeviceData, Default)]
struct Mirror;

#[resident]
impl Mirror {
    fn none(&self, x: u32) {
        assert!(x != 0);
    }

    fn one(&self, x: u32) -> u32 {
        u32::MAX / x
    }

    fn five(&self, x: u32) -> [u32; 5] {
        [u32::MAX / x, x, 2, 3, !x]
    }

    fn part(&self, long: Long) -> [u32; 7] {
        [long[0], 1, 2, 3, 4, 5, long[45]]
    }

    fn whole(&self, long: Long) -> [u32; 48] {
        [long[0]; 48]
    }
}

async fn start(device: Device) -> Runtime {
    Runtime::builder().grain::<Mirror>().start(&Bridge::new(device).unwrap()).await.unwrap()
}

on_both_devices! {
    async fn each_call_of_a_bulk_has_its_own_outcome(device: Device) within 300 {
        let (sender, mut random) = (start(device).await.sender(), fastrand::Rng::with_seed(3));
        for _ in 0..8 {
            let mut draw = || {
                let message = |random: &mut fastrand::Rng| (random.u64(..500), random.u32(..700));
                Vec::from_iter((0..random.usize(2..1200)).map(|_| message(&mut random)))
            };
            let [a, b, c, d, e] = [(); 5].map(|()| draw());
            let (none, one) = (sender.call_many(Mirror::NONE, &a), sender.call_many(Mirror::ONE, &b));
            drop(sender.call_many(Mirror::FIVE, &c));
            let (five, again) = (sender.call_many(Mirror::FIVE, &d), sender.call_many(Mirror::FIVE, &e));
            assert_eq!(sender.call(Mirror::ONE, 1, 1).await.unwrap(), u32::MAX);

            assert!(none.await.iter().map(|it| it.is_ok()).eq(a.iter().map(|it| it.1 != 0)));
            assert!(one.await.iter().map(Result::ok).eq(b.iter().map(|it| u32::MAX.checked_div(it.1))));
            for (replies, messages) in [(again.await, e), (five.await, d)] {
                let expected = messages.iter().map(|&(_, x)| Some([u32::MAX.checked_div(x)?, x, 2, 3, !x]));
                assert!(replies.iter().map(Result::ok).eq(expected));
            }
        }
    }

    /// A lap's mark comes round after eight laps.
    async fn a_cell_that_packed_replies_have_left_is_not_taken_for_a_reply(device: Device) within 300 {
        let sender = start(device).await.sender();
        for lap in 0..10 {
            let first = lap * LANE_CELLS as u32;
            let messages = Vec::from_iter((first..).take(LANE_CELLS / 8).map(|x| (u64::from(x % 512), [x; 46])));
            // Batches of another size begin at cells that the packed replies have left.
            for messages in messages.chunks(if lap % 8 == 1 { 100 } else { 256 }) {
                let sent = messages.iter().map(|it| it.1[0]);
                if lap % 8 == 1 {
                    let replies = sender.call_many(Mirror::WHOLE, messages).await.into_result().unwrap();
                    assert!(replies.into_iter().eq(sent.map(|x| [x; 48])));
                } else {
                    let replies = sender.call_many(Mirror::PART, messages).await.into_result().unwrap();
                    assert!(replies.into_iter().eq(sent.map(|x| [x, 1, 2, 3, 4, 5, x])));
                }
            }
        }
    }
}
