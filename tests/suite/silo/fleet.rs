//! The grains and topics that these tests share.

use tokio::sync::oneshot;
use warpgrain::{
    CallError, Context, Device, DeviceData, ResidentOptions, Silo, SiloBuilder, Table, Topic, Turn,
};
use warpgrain::{grain, resident};

pub const READINGS: Topic<u64, u64, u64> = Topic::new("fleet.readings");
pub const ALERTS: Topic<u64> = Topic::new("fleet.alerts");
pub const PRICES: Table<u64> = Table::new("prices");

#[derive(DeviceData, Default)]
pub struct Meter {
    total: u64,
}

#[resident]
impl Meter {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.total += amount;
        self.total
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn divide(&mut self, by: u64) {
        self.total /= by;
    }

    /// Adds, and publishes the new total as an alert.
    pub fn alert(&mut self, amount: u64, turn: &mut Turn) -> u64 {
        self.total += amount;
        turn.publish(ALERTS, self.total);
        self.total
    }

    /// One hop of a rally with the desk of the same key.
    pub fn volley(&mut self, left: u64, turn: &mut Turn) {
        self.total += 1;
        turn.send(Desk::VOLLEY, turn.key(), left);
    }

    pub fn tick(&mut self, step: u64, turn: &mut Turn) -> u64 {
        turn.send(Desk::NOTE, 0, 100 * step + turn.key());
        self.total * turn.table(PRICES)[0]
    }
}

/// A host grain that notes what it is told.
#[derive(Default)]
pub struct Desk {
    notes: Vec<u64>,
}

#[grain]
impl Desk {
    pub fn note(&mut self, value: u64) -> u64 {
        assert!(value != u64::MAX, "a value that is too large");
        self.notes.push(value);
        self.notes.len() as u64
    }

    pub fn notes(&self) -> Vec<u64> {
        self.notes.clone()
    }

    pub async fn volley(&mut self, left: u64, cx: &Context<Self>) {
        self.notes.push(left);
        if left > 0 {
            cx.grain::<Meter>(*cx.key()).one_way().volley(left - 1).await.unwrap();
        }
    }

    /// Publishes so many readings of 1 for the meter with its key, and gives each one's outcome.
    pub async fn report(
        &mut self,
        count: usize,
        cx: &Context<Self>,
    ) -> Vec<Result<u64, CallError>> {
        let readings = vec![(*cx.key(), 1); count];
        cx.topic(READINGS).ask_many(&readings).await.into_replies().iter().collect()
    }

    async fn hold(&mut self, held: oneshot::Sender<()>, release: oneshot::Receiver<()>) {
        _ = held.send(());
        _ = release.await;
    }
}

pub fn builder(device: Device) -> SiloBuilder {
    with_room(device, 1000)
}

pub fn with_room(device: Device, meters: usize) -> SiloBuilder {
    let silo = Silo::builder().device(device).threads(2).queue_bytes(1 << 20).step_bytes(1 << 20);
    silo.grain::<Desk>().resident_with::<Meter>(ResidentOptions::volatile().capacity(meters))
}

pub async fn start(device: Device) -> Silo {
    builder(device).start().await.unwrap()
}

/// Keeps a desk in a turn until the sender is dropped.
pub async fn hold(silo: &Silo, desk: u64) -> oneshot::Sender<()> {
    let ((held, is_held), (release, released)) = (oneshot::channel(), oneshot::channel());
    silo.grain::<Desk>(desk).one_way().hold(held, released).await.unwrap();
    is_held.await.unwrap();
    release
}

pub async fn notes(silo: &Silo, desk: u64) -> Vec<u64> {
    silo.grain::<Desk>(desk).notes().await.unwrap()
}
