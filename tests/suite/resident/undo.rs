//! A large state of which a turn changes little, and which is rolled back from notes of that.

use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{Device, DeviceData, GrainType, Turn, device, resident};
use warpgrain_kernels::runtime::Program;

use super::grains::{Counter, start_with, state};

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
struct Bin {
    label: [u8; 3],
    count: u16,
}

#[derive(DeviceData, Clone, Debug, Default, PartialEq)]
struct Shelves {
    turns: u8,
    bins: [[Bin; 20]; 3],
    last: [u8; 5],
}

#[device]
fn stock(bin: &mut Bin, amount: u16) {
    bin.label[amount as usize % 3] ^= amount as u8;
    bin.count += amount;
}

#[resident]
impl Shelves {
    /// Writes some places twice, and may fail after each write.
    fn put(&mut self, shelf: u8, bin: u8, amount: u16) {
        self.turns = self.turns.wrapping_add(1);
        self.last = [bin; 5];
        let mut spare = Bin::default();
        let row = &mut self.bins[shelf as usize];
        stock(if bin == 0 { &mut spare } else { &mut row[bin as usize] }, amount);
        row.swap(1, bin as usize);
        stock(&mut row[1], amount / 2);
    }

    /// Sends more than a turn stages, so a GPU rolls it back and repeats it.
    fn announce(&mut self, turn: &mut Turn) {
        for bin in &mut self.bins[0] {
            if bin.count == 0 {
                bin.count = 1;
                break;
            }
        }
        for _ in 0..40 {
            turn.send(Counter::ADD, 0, 1);
        }
    }

    fn clear(&mut self) {
        self.bins = Default::default();
    }

    fn all(&self) -> Shelves {
        self.clone()
    }
}

#[test]
fn only_a_handler_with_few_writes_takes_notes() {
    let program =
        Program::link(&[GrainType::of::<Shelves>(), GrainType::of::<Counter>()], &[]).unwrap();
    let takes_notes: Vec<_> = program.methods.iter().map(|it| it.cuda.notes.is_some()).collect();
    assert_eq!(takes_notes[..3], [true, true, false]);
    assert!(!takes_notes[4..].contains(&true), "a small state is copied");
}

warpgrain_tests::on_both_devices! {
    async fn failed_turns_leave_no_trace(device: Device) {
        let builder = Runtime::builder().grain_with_capacity::<Shelves>(8);
        let runtime = start_with(device, builder.grain_with_capacity::<Counter>(8)).await;
        let (sender, mut random) = (runtime.sender(), fastrand::Rng::with_seed(1));
        let put = |_| (random.u64(..3), (random.u8(..4), random.u8(..21), random.u16(..40_000)));
        let puts: Vec<_> = (0..600).map(put).collect();
        let replies = sender.call_many(Shelves::PUT, &puts).await;

        let (mut models, mut failed) = (vec![Shelves::default(); 3], 0);
        for (&(key, (shelf, bin, amount)), reply) in puts.iter().zip(replies.iter()) {
            match reply {
                Ok(()) => models[key as usize].put(shelf, bin, amount),
                Err(_) => failed += 1,
            }
        }
        assert!((200..500).contains(&failed), "{failed} turns failed");
        for (key, model) in (0..).zip(models) {
            assert_eq!(sender.call(Shelves::ALL, key, ()).await.unwrap(), model);
        }

        sender.call(Shelves::CLEAR, 0, ()).await.unwrap();
        sender.call(Shelves::ANNOUNCE, 0, ()).await.unwrap();
        runtime.settle().await.unwrap();
        let [first, second, ..] = sender.call(Shelves::ALL, 0, ()).await.unwrap().bins[0];
        assert_eq!((first.count, second.count, state(&runtime, 0).await.total), (1, 0, 40));
    }
}
