//! All the host grains of a silo: takes their messages in, and activates them.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use dashmap::Entry;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::task::AbortHandle;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::activation::Activation;
use super::arbiters::Arbiters;
use super::call::{HostCall, HostSend, Pending};
use super::clock::Deadline;
use super::current;
use super::directory::{AnyDirectory, Directory};
use super::grain::{HostGrain, Payload};
use super::mailbox::{Letter, Mailbox, Owner};
use super::method::{HostMethod, MethodInfo};
use super::request::Terms;
use super::site::Site;
use super::ticket::{Origin, Ticket, Wants};
use super::timer::TimerCount;
use super::unsaved::{self, Route};
use crate::grain::Key;
use crate::limits::Settings;
use crate::state::Durable;
use crate::store::Timed;

const SERVING: u8 = 0;
/// Only what earlier messages cause is taken, so that work under way can finish.
const DRAINING: u8 = 1;
const CLOSED: u8 = 2;

pub(crate) struct Hosts {
    pub arbiters: Arbiters,
    pub site: Arc<Site>,
    pub settings: Settings,
    /// The silo's own.
    pub timers: TimerCount,
    /// The silo's part in a cluster, which has these grains in turn.
    #[cfg(feature = "cluster")]
    pub node: std::sync::OnceLock<std::sync::Weak<crate::cluster::Node>>,
    pub(super) directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
    /// Each activation holds one permit.
    room: Arc<Semaphore>,
    phase: AtomicU8,
    /// Tells the silo's own tasks to end. Each holds a receiver until it has.
    closed: watch::Sender<bool>,
    /// Given up at shutdown, so that the store can be opened again while handles still exist.
    store: Mutex<Option<Timed>>,
}

impl Hosts {
    pub fn new(
        arbiters: Arbiters,
        site: Site,
        settings: Settings,
        directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
        store: Option<Timed>,
    ) -> Self {
        let room = Arc::new(Semaphore::new(settings.activations as usize));
        Self {
            site: Arc::new(site),
            arbiters,
            settings,
            timers: TimerCount::default(),
            #[cfg(feature = "cluster")]
            node: Default::default(),
            directories,
            room,
            phase: AtomicU8::new(SERVING),
            closed: watch::Sender::new(false),
            store: Mutex::new(store),
        }
    }

    /// Sends a call. Within a turn, it ends no later than that turn's own deadline.
    pub fn call<G: HostGrain, A: Send + 'static, R>(
        &self,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostCall<R> {
        if unsaved::would_pass(|| route::<G>(key)) {
            return HostCall::new(Err(refusal::<G>(
                CallErrorKind::BehindUnsaved,
                key,
                method.info,
            )));
        }
        let own = Deadline::after(terms.timeout);
        let inherited = current::turn().and_then(|turn| turn.deadline());
        let wants = Wants::Reply(inherited.map_or(own, |inherited| inherited.min(own)));
        let origin = &mut self.origin(terms);
        #[cfg(feature = "cluster")]
        if self.node.get().is_some() {
            return self.post_in_cluster::<G, R>(
                method.info,
                key,
                Box::new(argument),
                wants,
                origin,
            );
        }
        HostCall::new(self.post::<G>(method.info, key, Box::new(argument), wants, origin))
    }

    /// Sends a one-way message, at once or after the save of the turn that is running.
    pub fn send<G: HostGrain, A: Send + 'static, R>(
        self: &Arc<Self>,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        terms: &Terms,
    ) -> HostSend {
        let (method, argument, origin) = (method.info, Box::new(argument), self.origin(terms));
        // What will be refused anyway is refused while the turn can still hear of it.
        let holds = unsaved::holds_sends()
            && self.has(TypeId::of::<G>())
            && self.phase.load(Ordering::SeqCst) != CLOSED
            && origin.request.check().is_ok();
        if !holds {
            return self.send_now::<G>(method, key, argument, terms.timeout, origin);
        }
        let (hosts, own, timeout) = (self.clone(), key.clone(), terms.timeout);
        let send = move || hosts.send_now::<G>(method, &own, argument, timeout, origin);
        let held = unsaved::hold(route::<G>(key), 1, || send().map(Result::err));
        HostSend::held(held.map_err(|kind| refusal::<G>(kind, key, method)))
    }

    fn send_now<G: HostGrain>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        timeout: Duration,
        mut origin: Origin,
    ) -> HostSend {
        let wants = Wants::Room(Deadline::after(timeout));
        #[cfg(feature = "cluster")]
        if self.node.get().is_some() {
            return self.post_in_cluster::<G, ()>(method, key, argument, wants, &mut origin);
        }
        HostCall::new(self.post::<G>(method, key, argument, wants, &mut origin))
    }

    /// Hands on a topic's message, which waits for room as long as it takes.
    pub fn deliver<G: HostGrain, A: Send + 'static, R>(
        &self,
        method: HostMethod<G, A, R>,
        key: &G::Key,
        argument: A,
        mut origin: Origin,
    ) -> HostSend {
        let wants = Wants::Room(Deadline::after(Duration::MAX));
        let posted = self.post::<G>(method.info, key, Box::new(argument), wants, &mut origin);
        if let (Err(refusal), Some(listener)) = (&posted, origin.listener) {
            listener(Err(refusal.clone()));
        }
        HostCall::new(posted)
    }

    fn origin(&self, terms: &Terms) -> Origin {
        let (cause, request) = (self.site.cause_of_turn(), terms.whole_request());
        Origin { cause, listener: None, request, filtered: terms.filtered }
    }

    /// Takes `origin`, unless the message is refused.
    pub(super) fn post<G: HostGrain>(
        &self,
        method: MethodInfo,
        key: &G::Key,
        argument: Payload,
        wants: Wants,
        origin: &mut Origin,
    ) -> Result<Pending, CallError> {
        let refusal = |kind| refusal::<G>(kind, key, method);
        origin.request.check().map_err(refusal)?;
        let (erased, directory) =
            self.directory::<G>().ok_or_else(|| refusal(CallErrorKind::Unregistered))?;
        let caused = origin.cause.is_some();
        // Before the phase is read: a shutdown that we do not see must wait for this message.
        origin.cause.get_or_insert_with(|| self.site.runtime.cause());
        let open = || match self.phase.load(Ordering::SeqCst) {
            SERVING => Ok(()),
            DRAINING if caused => Ok(()),
            _ => Err(refusal(CallErrorKind::ShutDown)),
        };
        open()?;
        let deliver = |mailbox: &Arc<Mailbox>| {
            let ticket = Ticket::new(mailbox.clone(), method, wants, std::mem::take(origin));
            (mailbox.post(Letter::new(ticket.clone(), argument)), ticket)
        };
        let worker = directory.choose(key);
        let mailboxes = &directory.workers[worker];
        let (posted, ticket) = if let Some(mailbox) = mailboxes.get(key) {
            deliver(&mailbox)
        } else {
            match mailboxes.entry(key.clone()) {
                Entry::Occupied(mailbox) => deliver(mailbox.get()),
                Entry::Vacant(entry) => {
                    // Again under the key's lock: either `close` sees this entry, or we see it.
                    open()?;
                    let permit = self.room.clone().try_acquire_owned();
                    let permit = permit.map_err(|_| {
                        refusal(CallErrorKind::TooManyActivations {
                            limit: self.settings.activations,
                        })
                    })?;
                    let mailbox = Mailbox::new(
                        Owner { grain: G::NAME, key: Box::new(key.clone()) },
                        directory.options.mailbox.unwrap_or(self.settings.mailbox),
                        self.site.clone(),
                    );
                    let delivered = deliver(&entry.insert(mailbox.clone()));
                    let erased: Arc<dyn Any + Send + Sync> = erased.clone();
                    let shared = erased.downcast().expect("`directory` checked the type");
                    let activation =
                        Activation::<G>::new(shared, worker, key.clone(), mailbox, permit);
                    let hash = directory.workers[0].hash_usize(key).wrapping_add(worker);
                    self.arbiters.activate(hash, Box::new(|silo| Box::pin(activation.live(silo))));
                    delivered
                }
            }
        };
        // A letter that came back is dropped here, outside the locks, and that fails its ticket.
        Ok(Pending::new(ticket, posted.unwrap_or(None)))
    }

    pub(super) fn directory<G: HostGrain>(
        &self,
    ) -> Option<(&Arc<dyn AnyDirectory>, &Directory<G>)> {
        let (_, erased) = self.directories.iter().find(|(id, _)| *id == TypeId::of::<G>())?;
        Some((erased, (&**erased as &dyn Any).downcast_ref()?))
    }

    pub fn durable<G: HostGrain>(&self) -> Option<Arc<Durable<G>>> {
        self.directory::<G>()?.1.durable.clone()
    }

    /// The keys of the grains of a type that are in memory.
    pub fn active_keys<G: HostGrain>(&self) -> Vec<G::Key> {
        let workers = self.directory::<G>().into_iter().flat_map(|(_, it)| &it.workers);
        workers.flatten().map(|entry| entry.key().clone()).collect()
    }

    /// How many grains are in memory, of the types that have this name.
    pub fn active(&self, name: &str) -> usize {
        self.directories.iter().filter(|it| it.1.name() == name).map(|it| it.1.active()).sum()
    }

    /// Whether the silo has the grain type that `grain` identifies.
    pub fn has(&self, grain: TypeId) -> bool {
        self.directories.iter().any(|(id, _)| *id == grain)
    }

    pub fn store(&self) -> Option<Timed> {
        self.store.lock().clone()
    }

    /// Runs a task of the silo's own until it ends, or the host grains have closed.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let mut closed = self.closed.subscribe();
        let until_closed = async move {
            tokio::select! {
                biased;
                _ = closed.wait_for(|closed| *closed) => {}
                () = task => {}
            }
        };
        self.site.clock.runtime().spawn(until_closed).abort_handle()
    }

    /// Drops every grain as it is, with no hook, as the end of the process would.
    pub async fn halt(&self) {
        self.phase.store(CLOSED, Ordering::SeqCst);
        self.arbiters.stop();
        drop(self.room.acquire_many(self.settings.activations).await);
    }

    pub fn is_serving(&self) -> bool {
        self.phase.load(Ordering::Relaxed) == SERVING
    }

    /// Refuses messages from outside, and stops timers.
    pub fn drain(&self) {
        self.phase.fetch_max(DRAINING, Ordering::SeqCst);
    }

    /// Refuses all messages, and waits for the grains to deactivate. Returns how many had to be
    /// cut off at `deadline`.
    pub async fn close(&self, deadline: Instant) -> usize {
        self.phase.store(CLOSED, Ordering::SeqCst);
        self.directories.iter().for_each(|(_, directory)| directory.close());
        let all = self.settings.activations;
        // Permits that come back while we wait are kept for us, and returned when we give up.
        let gone = tokio::time::timeout_at(deadline.into(), self.room.acquire_many(all)).await;
        let left = if gone.is_ok() { 0 } else { all as usize - self.room.available_permits() };
        self.arbiters.stop();
        self.closed.send_replace(true);
        self.closed.closed().await;
        let store = self.store.lock().take();
        _ = tokio::task::spawn_blocking(|| drop(store)).await;
        left
    }
}

fn route<G: HostGrain>(key: &G::Key) -> Route {
    Route::Grain(TypeId::of::<G>(), key.encode())
}

pub(super) fn refusal<G: HostGrain>(
    kind: CallErrorKind,
    key: &G::Key,
    method: MethodInfo,
) -> CallError {
    CallError::new(kind, Outcome::DidNotRun, format!("{}({key:?}).{}", G::NAME, method.name))
}
