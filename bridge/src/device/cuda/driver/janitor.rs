//! A thread for the releases that wait until every running kernel has left.
//!
//! Its queue holds one entry for each object that existed, so memory bounds it.

use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use crate::device::DeviceError;

type Chore = Box<dyn FnOnce() + Send>;

/// How long an exiting process waits for the chore in hand.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<Result<mpsc::Sender<Chore>, DeviceError>> = OnceLock::new();

/// Held during each chore, and for good once the process exits.
static WORKING: Mutex<()> = Mutex::new(());

/// Starts the thread, once. Called after the driver has started, so that [`stop`] runs before the
/// driver's own exit handlers.
pub(super) fn start() -> Result<(), DeviceError> {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    let queue = QUEUE.get_or_init(|| {
        let (queue, chores) = mpsc::channel::<Chore>();
        let work = move || {
            for chore in chores {
                let _working = WORKING.lock();
                chore();
            }
        };
        let thread = std::thread::Builder::new().name("warpgrain-janitor".into());
        thread.spawn(work).map_err(|error| DeviceError::NoThread(error.to_string()))?;
        atexit(stop);
        Ok(queue)
    });
    queue.as_ref().map(drop).map_err(Clone::clone)
}

/// Keeps the janitor out of a driver that is being torn down.
extern "C" fn stop() {
    // `try_lock_for` would park, which needs thread-local storage that is gone by now.
    let start = std::time::Instant::now();
    while start.elapsed() < EXIT_PATIENCE {
        if let Some(working) = WORKING.try_lock() {
            return std::mem::forget(working);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Runs `chore` soon, after those before it.
pub(super) fn defer(chore: impl FnOnce() + Send + 'static) {
    // Every driver object holds a `Gpu`, which exists only once `start` has succeeded.
    if let Some(Ok(queue)) = QUEUE.get() {
        let _ = queue.send(Box::new(chore));
    }
}
