//! A grain that writes down what it is told, and that a test can hold in a turn.

use std::time::Duration;

use tokio::sync::oneshot;
use warpgrain::{GrainRef, HostCall, Silo, SiloBuilder, grain};

/// A timeout that a test means to run into.
pub const SOON: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Journal(Vec<u32>);

#[grain]
impl Journal {
    pub fn note(&mut self, entry: u32) -> usize {
        self.0.push(entry);
        self.0.len()
    }

    pub fn read(&self) -> Vec<u32> {
        self.0.clone()
    }

    pub fn fail(&mut self, why: String) {
        panic!("{why}");
    }

    pub async fn hold(&mut self, held: oneshot::Sender<()>, release: oneshot::Receiver<()>) {
        _ = held.send(());
        _ = release.await;
    }
}

pub fn builder() -> SiloBuilder {
    Silo::builder().threads(2).grain::<Journal>()
}

/// Keeps `journal` in a turn until the sender is dropped.
pub async fn hold(journal: &GrainRef<Journal>) -> (oneshot::Sender<()>, HostCall<()>) {
    let ((held, is_held), (release, released)) = (oneshot::channel(), oneshot::channel());
    let call = journal.hold(held, released);
    is_held.await.unwrap();
    (release, call)
}
