//! Where requests wait, in the order in which they came.
//!
//! A batch's callers all come back at once, and one lock would pass them at a microsecond each. So
//! each thread has a stripe of its own, and all share only the counter of tickets. A ticket is drawn
//! under the stripe's lock, so whoever reads the counter and then visits each stripe finds every request
//! below it.
//!
//! A caller draws its ticket and then reads `taken`; the taker adds to `taken`, and reads the counter
//! before it sleeps. So either the taker sees the request, or the caller sees that it must wake it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::BatchError;
use super::requests::{Caller, Requests};
use crate::time::helping_runtime;

/// Four times as many as can wait in the grain's turns, and a few megabytes of small requests.
const MAX_WAITING: usize = 65_536;

/// More threads than this share them.
const STRIPES: usize = 16;

pub(super) struct Intake<I, O> {
    stripes: [Apart<Mutex<Stripe<I, O>>>; STRIPES],
    tickets: Apart<AtomicU64>,
    /// The tickets that have gone into a batch, or were refused.
    taken: AtomicU64,
    /// The requests below this ticket are due.
    flushed: AtomicU64,
    stopped: AtomicBool,
    changed: Notify,
    max_size: usize,
    pub max_wait: Duration,
}

/// On cache lines of its own.
#[repr(align(128))]
struct Apart<T>(T);

struct Stripe<I, O> {
    requests: Vec<Request<I, O>>,
    /// The first caller's runtime, which is likely that of the others.
    helper: Option<Handle>,
}

struct Request<I, O> {
    ticket: u64,
    since: Instant,
    input: I,
    caller: Caller<O>,
}

/// What the taker has gathered from the stripes and not yet put in a batch.
pub(super) struct Gathered<I, O> {
    requests: VecDeque<Request<I, O>>,
    helper: Option<Handle>,
}

impl<I, O> Gathered<I, O> {
    pub fn new() -> Self {
        Self { requests: VecDeque::new(), helper: None }
    }
}

impl<I, O> Intake<I, O> {
    pub fn new(max_size: usize, max_wait: Duration) -> Self {
        let stripe = |_| Apart(Mutex::new(Stripe { requests: Vec::new(), helper: None }));
        Self {
            stripes: std::array::from_fn(stripe),
            tickets: Apart(AtomicU64::new(0)),
            taken: AtomicU64::new(0),
            flushed: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            changed: Notify::new(),
            max_size: max_size.max(1),
            max_wait,
        }
    }

    pub fn add(&self, input: I, caller: Caller<O>) -> Result<(), BatchError> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);

        let (since, mut stripe) = (Instant::now(), self.stripes[OWN.with(|own| *own)].0.lock());
        if self.stopped.load(SeqCst) {
            return Err(BatchError::Stopped);
        }
        let ticket = self.tickets.0.fetch_add(1, SeqCst);
        let ahead = ticket.saturating_sub(self.taken.load(SeqCst)) as usize;
        if ahead >= MAX_WAITING {
            self.taken.fetch_add(1, SeqCst);
            return Err(BatchError::Full { limit: MAX_WAITING });
        }
        if stripe.requests.is_empty() {
            stripe.helper = helping_runtime();
        }
        stripe.requests.push(Request { ticket, since, input, caller });
        drop(stripe);
        if ahead == 0 || ahead + 1 == self.max_size {
            self.changed.notify_one();
        }
        Ok(())
    }

    pub fn waiting(&self) -> u64 {
        self.tickets.0.load(SeqCst).saturating_sub(self.taken.load(SeqCst))
    }

    /// Makes the requests that are here due now.
    pub fn flush(&self) {
        self.flushed.fetch_max(self.tickets.0.load(SeqCst), SeqCst);
        self.changed.notify_one();
    }

    /// Refuses later requests. Those that are here still run.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.changed.notify_one();
    }

    /// Waits until a batch is due. None once it has been stopped, and is empty.
    pub async fn next(&self, gathered: &mut Gathered<I, O>) -> Option<Requests<I, O>> {
        loop {
            let stopped = self.stopped.load(SeqCst);
            self.gather(gathered);
            let Some(&Request { ticket, since, .. }) = gathered.requests.front() else {
                match stopped {
                    true if self.waiting() == 0 => return None,
                    true => {}
                    false => self.changed.notified().await,
                }
                continue;
            };
            let size = gathered.requests.len().min(self.max_size);
            let wait = self.max_wait.saturating_sub(since.elapsed());
            let is_flushed = stopped || ticket < self.flushed.load(SeqCst);
            if size == self.max_size || wait.is_zero() || is_flushed {
                self.taken.fetch_add(size as u64, SeqCst);
                let batch = gathered.requests.drain(..size).map(|each| (each.input, each.caller));
                return Some(Requests::new(since, batch, gathered.helper.clone()));
            }
            _ = timeout(wait, self.changed.notified()).await;
        }
    }

    /// Takes all requests below the present ticket.
    fn gather(&self, gathered: &mut Gathered<I, O>) {
        let (end, earlier) = (self.tickets.0.load(SeqCst), gathered.requests.len());
        for Apart(stripe) in &self.stripes {
            let Stripe { requests, helper } = &mut *stripe.lock();
            let below = requests.partition_point(|request| request.ticket < end);
            gathered.requests.extend(requests.drain(..below));
            gathered.helper = helper.take().or(gathered.helper.take());
        }
        if gathered.requests.len() > earlier {
            gathered.requests.make_contiguous()[earlier..].sort_by_key(|request| request.ticket);
        }
    }
}
