//! Programs that a silo refuses at its start.

use warpgrain::{Board, Device, DeviceData, Event, Resident, Space, Turn, resident};

use super::builder;

const PRICES: Board<u8, u32> = Board::new("prices");
const OTHER_PRICES: Space<u32, 2> = Space::new("prices", 1.0);

macro_rules! grains {
    ($($name:ident { $($method:tt)* })*) => {$(
        #[derive(DeviceData, Default)]
        struct $name;

        #[resident]
        impl $name { $($method)* }
    )*};
}

grains! {
    Hooked {
        fn on_activate(&mut self, turn: &mut Turn) {
            assert!(turn.offered(PRICES, 0).is_empty());
        }
    }
    Twins {
        fn tick(&self, turn: &mut Turn) {
            turn.offer(PRICES, 0, 1);
            turn.offer(OTHER_PRICES, [0.0; 2], 1);
        }
    }
    Unreduced {
        fn tick(&self, turn: &mut Turn) -> u32 {
            turn.total(Self::TICK).unwrap_or(0)
        }
    }
    Timely {
        #[combine(Timely::first)]
        fn hear(&self, _event: Event<u8>) {}

        fn first(first: Event<u8>, _second: Event<u8>) -> Event<u8> {
            first
        }
    }
    Choosy {
        fn tick(&self, step: u64, turn: &mut Turn) {
            let boards = [PRICES, PRICES];
            turn.offer(boards[step as usize % 2], 0, 1);
        }
    }
}

async fn refusal<G: Resident>() -> String {
    builder(Device::Cpu).resident::<G>().start().await.unwrap_err().to_string()
}

#[tokio::test]
async fn each_names_its_cause() {
    for (refusal, cause) in [
        (refusal::<Hooked>().await, "`Hooked::on_activate` is a hook or a transaction"),
        (refusal::<Twins>().await, "`prices` is the name of two different"),
        (refusal::<Unreduced>().await, "`Unreduced::tick` has no total"),
        (refusal::<Timely>().await, "`Timely::hear` takes an `Event`"),
        (refusal::<Choosy>().await, "not named as a constant"),
    ] {
        assert!(refusal.contains(cause), "{refusal}");
    }
}
