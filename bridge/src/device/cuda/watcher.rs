//! Waits for the GPU without holding an async thread.
//!
//! The driver's own callbacks stall their stream and come tens of microseconds late, so a thread
//! asks instead: without pause at first, and then ever less often. With nothing to watch it sleeps.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures::channel::oneshot;

use crate::device::DeviceError;

/// A task asks by itself for this long, which covers a short kernel at a lower cost than waking.
const TASK_SPIN: Duration = Duration::from_micros(50);

/// The watcher does not sleep while anything is younger than this.
const WATCHER_SPIN: Duration = Duration::from_micros(500);

/// The most that the watcher adds to long work.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Says whether it has finished, and is dropped then.
type Watch = Box<dyn FnMut() -> bool + Send>;

/// The handle of a thread, which ends once this is dropped and all it watches has finished.
pub(super) struct Watcher(mpsc::Sender<Watch>);

impl Watcher {
    pub(super) fn start() -> Result<Self, DeviceError> {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().name("warpgrain-watcher".into());
        thread.spawn(move || watch(&receiver)).map_err(|e| DeviceError::NoThread(e.to_string()))?;
        Ok(Self(sender))
    }

    /// Waits until `is_done` says so, or fails.
    pub(super) async fn until(
        &self,
        is_done: impl Fn() -> Result<bool, DeviceError> + Send + 'static,
    ) -> Result<(), DeviceError> {
        let start = Instant::now();
        while start.elapsed() < TASK_SPIN {
            if is_done()? {
                return Ok(());
            }
        }
        let (sender, outcome) = oneshot::channel();
        let mut sender = Some(sender);
        self.add(Box::new(move || match is_done() {
            Ok(false) => sender.as_ref().is_none_or(oneshot::Sender::is_canceled),
            outcome => {
                let _ = sender.take().map(|sender| sender.send(outcome.map(drop)));
                true
            }
        }));
        outcome.await.unwrap_or_else(|_| Err(DeviceError::NoThread("the watcher has ended".into())))
    }

    /// Keeps a value until `is_done` says so, or fails, after which nothing runs on the GPU.
    pub(super) fn keep<T: Send + 'static>(
        &self,
        value: T,
        is_done: fn(&T) -> Result<bool, DeviceError>,
    ) {
        self.add(Box::new(move || is_done(&value) != Ok(false)));
    }

    fn add(&self, watch: Watch) {
        // Without a watcher nobody learns when the GPU is done, so what it uses is never freed.
        std::mem::forget(self.0.send(watch));
    }
}

fn watch(arrivals: &mpsc::Receiver<Watch>) {
    while let Ok(first) = arrivals.recv() {
        let (mut watches, mut newest) = (vec![first], Instant::now());
        loop {
            watches.retain_mut(|is_finished| !is_finished());
            if watches.is_empty() {
                break;
            }
            let pause = match newest.elapsed() {
                age if age < WATCHER_SPIN => Duration::ZERO,
                age => (age / 32).min(LONGEST_PAUSE),
            };
            match arrivals.recv_timeout(pause) {
                Ok(watch) => {
                    watches.push(watch);
                    newest = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) => std::thread::yield_now(),
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(pause),
            }
        }
    }
}
