//! The threads that host grains run on: an actix system of the silo's own.
//!
//! The silo never borrows the application's system, so it behaves the same under `#[tokio::main]`
//! and `#[actix::main]`.

use std::io;

use actix::{Actor, Addr, Arbiter, ArbiterHandle, Handler, Message, System};
use futures::future::LocalBoxFuture;
use tokio::sync::oneshot;

use super::clock::Clock;
use crate::silo::Silo;

pub(crate) struct Arbiters {
    pub clock: Clock,
    threads: Vec<(ArbiterHandle, Addr<Host>)>,
}

/// The actor that runs one arbiter's activations. They share its handle on the silo.
#[derive(Default)]
struct Host {
    silo: Option<Silo>,
}

/// An activation that has yet to reach its thread.
pub(super) type Life = Box<dyn FnOnce(Silo) -> LocalBoxFuture<'static, ()> + Send>;

enum Order {
    Serve(Silo),
    Activate(Life),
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
            (Order::Activate(life), Some(silo)) => drop(actix::spawn(life(silo.same_sender()))),
            (Order::Activate(_), None) => unreachable!("`serve` comes before the first call"),
        }
    }
}

impl Arbiters {
    pub async fn start(threads: usize) -> io::Result<Self> {
        let (started, arbiters) = oneshot::channel();
        std::thread::Builder::new().name("warpgrain-silo".into()).spawn(move || {
            System::with_tokio_rt(runtime).block_on(async {
                let (clock, unused) = Clock::new();
                let threads = (0..threads).map(|_| {
                    let arbiter = Arbiter::with_tokio_rt(runtime).handle();
                    let host = Host::start_in_arbiter(&arbiter, |_| Host::default());
                    (arbiter, host)
                });
                drop(started.send(Self { clock, threads: threads.collect() }));
                unused.await;
            });
        })?;
        arbiters.await.map_err(|_| io::Error::other("the system refused a thread or a poller"))
    }

    /// Gives each arbiter its own handle on the silo.
    pub fn serve(&self, silo: impl Fn() -> Silo) {
        self.threads.iter().for_each(|(_, host)| host.do_send(Order::Serve(silo())));
    }

    /// Runs an activation. The same `hash` picks the same arbiter, and so the same sender, which
    /// keeps a grain's messages in order from one activation to the next.
    ///
    /// A stopped arbiter drops `life`, and that fails the grain's messages.
    pub(super) fn activate(&self, hash: usize, life: Life) {
        self.threads[hash % self.threads.len()].1.do_send(Order::Activate(life));
    }

    /// Ends the threads, and with them whatever turns are still running.
    pub fn stop(&self) {
        for (arbiter, _) in &self.threads {
            arbiter.stop();
        }
    }
}

impl Drop for Arbiters {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A runtime with every driver that the application has compiled in, for its database pools.
fn runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a tokio runtime for an arbiter")
}
