//! The grains of the mixed load.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use warpgrain::{
    CallError, Context, DeviceData, ResidentOptions, SiloBuilder, Topic, Turn, grain, kernel,
    resident,
};

/// To a `Repeater` by key, which passes each on to `HEARD` through another.
pub const SAID: Topic<u64, u64> = Topic::new("soak.said");
pub const HEARD: Topic<u64> = Topic::new("soak.heard");
/// To a `Desk` by key.
pub const ASKED: Topic<u64, u64, u64> = Topic::new("soak.asked");

/// The `Paged` grains, of which a quarter fit on the device.
pub const PAGED_GRAINS: usize = 4096;

pub fn add_to(silo: SiloBuilder) -> SiloBuilder {
    let paged = ResidentOptions::checkpointed().active_capacity(PAGED_GRAINS / 4);
    silo.resident_with::<Hot>(ResidentOptions::checkpointed())
        .resident_with::<Paged>(paged)
        .resident_with::<Kept>(ResidentOptions::durable())
        .resident::<Repeater>()
        .grain::<Desk>()
        .grain::<Visit>()
}

macro_rules! sums {
    ($($name:ident),*) => {$(
        #[derive(Default, DeviceData)]
        pub struct $name(u64);

        #[resident]
        impl $name {
            pub fn add(&mut self, amount: u64) -> u64 {
                self.0 += amount;
                self.0
            }
        }
    )*};
}

sums!(Hot, Paged, Kept);

#[derive(Default, DeviceData)]
pub struct Repeater(u64);

#[resident]
impl Repeater {
    pub fn hear(&mut self, word: u64, turn: &mut Turn) {
        self.0 += 1;
        turn.send(Repeater::REPEAT, turn.key() + 1, word);
    }

    pub fn repeat(&self, word: u64, turn: &mut Turn) {
        turn.publish(HEARD, word);
    }

    pub fn halve(&self, number: u64, by: u64) -> u64 {
        number / by
    }
}

/// Leaves memory almost at once, so that ever new keys make activations come and go.
#[derive(Default)]
pub struct Desk;

#[grain(idle = Duration::from_millis(50))]
impl Desk {
    pub async fn divide(&self, number: u64, cx: &Context<Self>) -> Result<u64, CallError> {
        cx.grain::<Repeater>(number % 64).halve(number, 2).await
    }

    pub fn echo(&self, number: u64) -> u64 {
        number
    }

    pub fn wind_up(&self, bell: UnboundedSender<u64>, cx: &Context<Self>) {
        cx.after(Duration::from_millis(1), Self::RING, bell);
    }

    pub fn ring(&self, bell: UnboundedSender<u64>, cx: &Context<Self>) {
        _ = bell.send(*cx.key());
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Visit(u64);

#[grain(durable)]
impl Visit {
    pub fn count(&mut self, cx: &Context<Self>) -> u64 {
        cx.deactivate();
        self.0 += 1;
        self.0
    }
}

#[kernel]
pub fn double(index: usize, numbers: &[u32], doubled: &mut u32) {
    *doubled = 2 * numbers[index];
}
