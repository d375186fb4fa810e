//! The threads that host grains run on: an actix system of the silo's own.
//!
//! The silo never borrows the application's system, so it behaves the same under `#[tokio::main]`
//! and `#[actix::main]`. It makes each arbiter's thread itself, since one that actix makes has a small
//! stack, and ends when a turn stops its `Arbiter` or `System`.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Handler, Message, System};
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::executor::{Executor, RunQueue};
use super::mailbox::Mailbox;
use crate::limits::{ARBITER_STACK, LONGEST_WAIT, SHORTEST_BLOCK};
use crate::silo::Silo;
use crate::time::Clock;
use crate::value::use_arbiter_stack;

pub(crate) struct Arbiters {
    pub clock: Clock,
    threads: Vec<Arbiter>,
    /// How late a thread's pulse may be.
    patience: Duration,
}

/// One of the threads.
pub(super) struct Arbiter {
    pulse: Arc<Pulse>,
    host: Addr<Host>,
    pub queue: Arc<RunQueue>,
}

/// A thread's sign of life, and the way to end it.
struct Pulse {
    /// When the thread is to wake next, while it runs.
    due: Mutex<Option<Instant>>,
    stop: Notify,
}

/// The actor that runs one arbiter's activations. They share its handle on the silo.
struct Host {
    silo: Option<Silo>,
    executor: Rc<RefCell<Executor>>,
}

/// An activation that has yet to reach its thread.
pub(super) type Life = Box<dyn FnOnce(Silo) -> LocalBoxFuture<'static, ()> + Send>;

enum Order {
    Serve(Silo),
    Activate(Arc<Mailbox>, Life),
}

impl Message for Order {
    type Result = ();
}

impl Actor for Host {
    type Context = actix::Context<Self>;
}

impl Handler<Order> for Host {
    type Result = ();

    fn handle(&mut self, order: Order, _: &mut Self::Context) {
        match (order, &self.silo) {
            (Order::Serve(silo), _) => self.silo = Some(silo),
            (Order::Activate(mailbox, life), Some(silo)) => {
                self.executor.borrow_mut().spawn(mailbox, life(silo.same_sender()))
            }
            (Order::Activate(..), None) => unreachable!("`serve` comes before the first call"),
        }
    }
}

impl Arbiters {
    /// A thread that is held up for longer than `turn_limit` counts as blocked.
    pub async fn start(threads: usize, turn_limit: Duration) -> io::Result<Self> {
        let refused = |_| io::Error::other("the system refused a thread or a poller");
        let (started, silo_thread) = oneshot::channel();
        std::thread::Builder::new().name("warpgrain-silo".into()).spawn(move || {
            System::with_tokio_rt(runtime).block_on(async {
                let (clock, unused) = Clock::new();
                drop(started.send((clock, System::current())));
                unused.await;
            });
        })?;
        let (clock, system) = silo_thread.await.map_err(refused)?;
        let patience = turn_limit.clamp(SHORTEST_BLOCK, LONGEST_WAIT);
        let mut arbiters = Self { clock, threads: Vec::new(), patience };
        for _ in 0..threads {
            let pulse = Arc::new(Pulse { due: Mutex::new(None), stop: Notify::new() });
            let queue = Arc::<RunQueue>::default();
            let host = spawn(system.clone(), (pulse.clone(), queue.clone()), patience / 4)?;
            arbiters.threads.push(Arbiter { pulse, host: host.await.map_err(refused)?, queue });
        }
        Ok(arbiters)
    }

    /// For how long a thread has run none of its grains, if that is past the limit.
    pub fn blocked_for(&self) -> Option<Duration> {
        let late =
            self.threads.iter().filter_map(|it| Some(it.pulse.due.lock().as_ref()?.elapsed()));
        late.max().filter(|late| *late > self.patience)
    }

    /// Gives each arbiter its own handle on the silo.
    pub fn serve(&self, silo: impl Fn() -> Silo) {
        self.threads.iter().for_each(|it| it.host.do_send(Order::Serve(silo())));
    }

    /// The same `hash` picks the same arbiter, and so the same sender, which keeps a grain's messages
    /// in order from one activation to the next.
    pub(super) fn choose(&self, hash: usize) -> &Arbiter {
        &self.threads[hash % self.threads.len()]
    }

    /// Ends the threads, and with them whatever turns are still running.
    pub fn stop(&self) {
        for Arbiter { pulse, .. } in &self.threads {
            pulse.stop.notify_one();
        }
    }
}

impl Arbiter {
    /// Runs the activation of a mailbox that was made with this arbiter's queue. A stopped arbiter drops
    /// `life`, and that fails the grain's messages.
    pub fn activate(&self, mailbox: Arc<Mailbox>, life: Life) {
        self.host.do_send(Order::Activate(mailbox, life));
    }
}

impl Drop for Arbiters {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Starts an arbiter's thread, which wakes once in each `period` until it is stopped.
fn spawn(
    system: System,
    (pulse, queue): (Arc<Pulse>, Arc<RunQueue>),
    period: Duration,
) -> io::Result<oneshot::Receiver<Addr<Host>>> {
    let (started, host) = oneshot::channel();
    let thread = std::thread::Builder::new().name("warpgrain-host".into());
    thread.stack_size(ARBITER_STACK).spawn(move || {
        use_arbiter_stack();
        System::with_tokio_rt(runtime).block_on(async {
            // All of a silo's grains see one system, and so one of each `SystemService`.
            System::set_current(system);
            drop(started.send(Host { silo: None, executor: Executor::start(queue) }.start()));
            loop {
                let due = *pulse.due.lock().insert(Instant::now() + period);
                if tokio::time::timeout_at(due.into(), pulse.stop.notified()).await.is_ok() {
                    break;
                }
            }
            *pulse.due.lock() = None;
        });
    })?;
    Ok(host)
}

/// A runtime with every driver that the application has compiled in, for its database pools.
fn runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a tokio runtime for an arbiter")
}
