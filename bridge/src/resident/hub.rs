//! The host's side of a runtime: its parts, and how they start and stop.
//!
//! Lanes, subscribers' queues, outputs, commits and routing are handed the parts that they use, and do not know the hub.
//! The parts that drive the device get the hub itself, since they form a loop: an event stashes a message, whose replay
//! goes through a lane to the executor, which has events.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, Cell};

use super::activity::Activity;
use super::answer::Replies;
use super::budget::Budget;
use super::commits::Commits;
use super::deletions::Deletions;
use super::executor::engines::{Engine, Engines};
use super::executor::{Built, Executor};
use super::failures::Failures;
use super::feeding::Feeders;
use super::generations::Generations;
use super::lane::{Lane, Request, Server};
use super::limits::{DEADLINE_TICK, DEFAULT_QUEUE_ONE_IN};
use super::memory::home::home;
use super::options::Durability;
use super::outputs::Outputs;
use super::paging::State;
use super::part::Part;
use super::pause::locks::Pauses;
use super::plan::Plan;
use super::port::Port;
use super::routing::Routing;
use super::routing::version::Routes;
use super::sending::Source;
use super::shards::Shards;
use super::snapshot::injection::Injector;
use super::stash::Stash;
use super::status::Status;
use super::step::Steps;
use super::subscribers::{Queue, QueueContext, Subscribers};
use super::time::agenda::Agenda;
use super::time::waiting::WaitingEvents;
use super::until;
use super::watch::Watch;
use crate::{Bridge, CallError, CallErrorKind, Device, DeviceError};

// Aligned, so that its reference count shares no line with what each call reads.
#[repr(align(128))]
pub(crate) struct Hub {
    pub program: Arc<Program>,
    pub plan: Arc<Plan>,
    pub engines: Engines,
    pub lanes: Box<[Lane]>,
    pub callers_poll: bool,
    pub routing: Routing,
    pub hosts: Subscribers,
    pub stash: Stash,
    pub generations: Arc<Generations>,
    pub failures: Arc<Failures>,

    pub watch: Watch,
    pub steps: Steps,
    pub state: State,
    pub deletions: Deletions,
    pub agenda: Arc<Agenda>,
    pub waiting_events: WaitingEvents,
    pub shards: Shards,
    pub budget: Arc<Budget>,
    pub outputs: Arc<Outputs>,
    pub injector: Injector,
    pub commits: Arc<Commits>,
    pub feeders: Feeders,
    pub pauses: Pauses,
    /// Tells of events that have been handled, and of a failure.
    pub events: Notify,
    pub activity: Activity,
    pub status: Arc<Status>,
    /// Wakes the task that checks deadlines.
    pub deadlines: Notify,
    /// Runs the runtime's own tasks, on a thread of its own, so that users need no tokio.
    pub tasks: Handle,
    closing: Notify,
}

impl Hub {
    pub(crate) fn start(
        bridge: Bridge,
        plan: Plan,
        routing: Routing,
        built: Built,
    ) -> Result<Arc<Self>, DeviceError> {
        let no_thread = |error: std::io::Error| DeviceError::NoThread(error.to_string());
        let tasks = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let tasks = tasks.map_err(no_thread)?;
        let failures = Arc::new(Failures::new());
        let (plan, status) = (Arc::new(plan), Arc::new(Status::default()));
        let generations = Arc::new(Generations::new(&failures));
        let commits =
            Commits::new(status.clone(), tasks.handle().clone(), plan.limits.call_timeout);
        let agenda = Arc::new(Agenda::new(plan.program.grains.len()));
        let budget = Budget::new(plan.limits.spill_bytes, &built.credits);
        let outputs = Outputs::new(
            plan.clone(),
            commits.clone(),
            budget.clone(),
            generations.clone(),
            failures.clone(),
        );
        let queues = QueueContext {
            generations: generations.clone(),
            commits: commits.clone(),
            outputs: outputs.clone(),
            names: routing.names.clone(),
            plan: plan.clone(),
            budget: budget.clone(),
            failures: failures.clone(),
            tasks: tasks.handle().clone(),
            most_bytes: plan.limits.spill_bytes / DEFAULT_QUEUE_ONE_IN,
        };
        let hub = Arc::new(Self {
            steps: Steps::new(plan.program.grains.len()),
            state: State::new(&plan, &built.rooms, &agenda),
            deletions: Deletions::default(),
            waiting_events: WaitingEvents::new(&plan, &agenda, built.lanes),
            agenda,
            shards: Shards::new(!plan.in_shards),
            budget,
            outputs,
            injector: Injector::default(),
            commits,
            feeders: Feeders::default(),
            pauses: Pauses::default(),
            events: Notify::new(),
            activity: Activity::default(),
            status,
            program: plan.program.clone(),

            plan,
            engines: Engines::new(Engine { executor: built.executor, bridge }),
            lanes: (0..built.lanes).map(|index| Lane::new(&built.lane_memory, index)).collect(),
            callers_poll: built.callers_poll,
            routing,
            hosts: Subscribers::new(built.credits, queues),
            stash: Stash::default(),
            generations,
            failures,

            watch: Watch::default(),
            deadlines: Notify::new(),
            tasks: tasks.handle().clone(),
            closing: Notify::new(),
        });

        tasks.spawn(hub.clone().check_deadlines());
        tasks.spawn(hub.clone().end_storms());
        tasks.spawn(Deletions::keep_removing(hub.clone()));
        Injector::start(&hub);
        hub.state.start(&hub);
        let own = hub.clone();
        let thread = std::thread::Builder::new().name("warpgrain-tasks".to_owned());
        let started =
            thread.spawn(move || tasks.block_on(own.closing.notified())).map_err(no_thread);
        if let Err(error) = started.and_then(|_| hub.executor().start(&hub)) {
            hub.close(CallErrorKind::ShutDown);
            return Err(error);
        }
        Ok(hub)
    }

    #[inline]
    pub(crate) fn executor(&self) -> &dyn Executor {
        &*self.engines.current().executor
    }

    pub(crate) fn bridge(&self) -> &Bridge {
        &self.engines.current().bridge
    }

    /// Whether the runtime owns the grains of `method` whose keys start these words.
    #[inline(always)]
    pub(crate) fn owns(&self, method: usize, keys: &[u32]) -> bool {
        self.shards.owns_grains(&self.program, method, keys)
    }

    /// For a turn whose messages have this generation and these flags.
    #[inline]
    pub(crate) fn source<'a>(
        &'a self,
        routes: &'a Routes,
        generation: usize,
        flags: u32,
    ) -> Source<'a> {
        let Self { plan, shards, outputs, hosts, failures, .. } = self;
        Source { plan, shards, outputs, hosts, failures, routes, generation, flags }
    }

    async fn end_storms(self: Arc<Self>) {
        // A device that has failed is quiet too.
        let is_quiet = async |generation| self.is_quiet(generation).await.unwrap_or(true);
        let are_rings_empty =
            || async { !self.program.sends || is_quiet(0).await && is_quiet(1).await };
        self.budget.end_storms(are_rings_empty).await;
    }

    async fn check_deadlines(self: Arc<Self>) {
        loop {
            self.deadlines.notified().await;
            let mut any = true;
            while any {
                tokio::time::sleep(DEADLINE_TICK).await;
                let now = Instant::now();
                any = self.lanes.iter().filter(|lane| lane.expire(&self, now)).count() > 0;
                self.activity.note();
            }
        }
    }

    /// Tells the device the time, if it cannot keep it by itself.
    #[inline]
    pub(crate) fn tell_time(&self) {
        self.plan.clock.iter().for_each(|clock| self.executor().set_time(clock()));
    }

    /// Waits until the events before a position that a probe gave are handled.
    pub(crate) async fn events_handled(&self, position: u32) {
        until(&self.events, || {
            self.executor().has_handled(position) || self.status.failure().is_some()
        })
        .await;
    }

    /// Waits until the events of all turns that have been answered are handled.
    pub(crate) async fn all_events_handled(self: &Arc<Self>) -> Result<(), CallErrorKind> {
        let probe = self.probe(0, self.generations.current(), 0).await?;
        self.events_handled(probe[cell::PROBE_EVENTS as usize]).await;
        Ok(())
    }

    /// Takes the replies of all turns before a snapshot, and marks later ones as after it.
    pub(crate) fn note_snapshot(self: &Arc<Self>, number: u64) {
        self.lanes.iter().for_each(|lane| lane.note_snapshot(self, number));
    }

    /// A way into a lane for the runtime's own requests.
    pub(crate) fn port(self: &Arc<Self>, lane: usize) -> Arc<Port> {
        Port::new(self.clone(), lane % self.lanes.len(), None)
    }

    /// A way into the lane that is the last to become a thread's own.
    pub(crate) fn own_port(self: &Arc<Self>) -> Arc<Port> {
        self.port(self.lanes.len() - 1)
    }

    /// Asks the device about itself and about a grain type.
    pub(crate) async fn probe(
        self: &Arc<Self>,
        grain: usize,
        generation: usize,
        flags: u32,
    ) -> Result<Cell, CallErrorKind> {
        let request = Request::new(cell::PROBE, grain as u32, 0, cell::CELL_WORDS);
        let outcomes =
            self.port(home()).submit_words(request.in_generation(generation, flags), &[]).await;
        outcomes
            .words
            .first_chunk()
            .copied()
            .filter(|_| outcomes.answered > 0)
            .ok_or_else(|| self.status.why_closed())
    }

    /// Runs a task to its end, whether or not the caller keeps waiting.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, CallErrorKind> {
        let (done, result) = oneshot::channel();
        // Boxed, so that tokio's code for a task is compiled once.
        self.tasks.spawn(async move { done.send(task.await).is_ok() }.boxed());
        result.await.map_err(|_| self.status.why_closed())
    }

    /// Lets go of the names that nothing subscribes to, once enough have gathered. Their ids stay
    /// taken, and their wildcards in force, until all messages so far have run.
    pub(crate) fn retire_names(self: &Arc<Self>) {
        let (hub, hidden) = (self.clone(), self.routing.hide_unused(&self.plan.topic_ids));
        if hidden.is_empty() {
            return;
        }
        // So that no later sweep hides them again meanwhile.
        let in_use = Vec::from_iter(hidden.iter().map(|named| named.publishers.clone()));
        self.tasks.spawn(async move {
            let _in_use = in_use;
            let patience = hub.plan.limits.call_timeout;
            while let Err(CallErrorKind::Timeout(_)) =
                super::settle::drain(hub.clone(), patience).await
            {}
            hub.routing.forget(hidden);
        });
    }

    /// Waits until turns see a change to the routing. The queues that it left without a
    /// subscription end once their last messages have come.
    pub(crate) async fn apply_routing(self: &Arc<Self>, ended: Vec<Arc<Queue>>) {
        self.retire_names();
        self.executor().routing_changed();
        if !ended.is_empty() {
            let hub = self.clone();
            self.tasks.spawn(async move {
                hub.executor().routing_applied().await;
                ended.iter().for_each(|queue| hub.hosts.close(queue, false));
            });
        }
        self.executor().routing_applied().await;
    }

    /// Fails all that is in flight, and all that follows unless the CPU takes over.
    pub(crate) fn lose_device(self: &Arc<Self>, why: String) {
        let kind = CallErrorKind::DeviceLost(why);
        if !self.status.fail(&kind) {
            return;
        }
        tracing::error!("the resident runtime has stopped: {kind}");
        // On the hub's own thread, since the caller may hold any lock.
        let hub = self.clone();
        self.tasks.spawn(async move {
            if hub.plan.falls_back && hub.bridge().device() != Device::Cpu {
                hub.abandon(&kind);
            } else {
                hub.close(kind);
            }
        });
    }

    /// Stops the executor, and fails all that is in flight.
    pub(crate) fn abandon(self: &Arc<Self>, kind: &CallErrorKind) {
        self.executor().stop();
        self.events.notify_waiters();
        self.injector.clear(kind);
        self.lanes.iter().for_each(|lane| lane.close(self, kind));
        self.stash.clear();
        self.deletions.clear();
        self.waiting_events.clear();
        self.hosts.forget_unstored();
        // A snapshot that has been taken may still be stored, and must then have its outputs.
        let next = self.commits.next();
        self.outputs.take(|it| it.snapshot >= next && it.from != Durability::Volatile);
        self.commits.end(u64::MAX, &Err(kind.clone()));
    }

    /// Fails all that is in flight, refuses all that follows, and lets the threads end.
    pub(crate) fn close(self: &Arc<Self>, kind: CallErrorKind) {
        if !self.status.close(&kind) {
            return;
        }
        self.abandon(&kind);
        self.hosts.close_all(&self.feeders.queues());
        self.closing.notify_one();
    }
}

/// An output holds the queue whose room it takes, and a queue holds the outputs.
impl Drop for Hub {
    fn drop(&mut self) {
        self.outputs.take(|_| true);
    }
}

impl Server for Arc<Hub> {
    fn routing(&self) -> u64 {
        self.executor().routing()
    }

    fn wake(&self, lane: usize, inline: bool) {
        self.executor().wake(self, lane, inline);
    }

    fn record(&self, error: CallError) {
        self.failures.record(error);
    }
}

impl Replies for Hub {
    fn resolve(self: Arc<Self>, lane: usize, position: u64, parts: Vec<Part>) {
        self.lanes[lane].resolve(&self, position, parts);
    }
}

/// Closes the hub when the last of the users' handles is dropped.
pub(crate) struct Owner(pub Arc<Hub>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(CallErrorKind::ShutDown);
    }
}
