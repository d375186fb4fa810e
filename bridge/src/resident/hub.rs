//! The host's side of a runtime: all that its handles, tasks and executor share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};
use warpgrain_kernels::grain::Destination;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, Cell};

use super::budget::Budget;
use super::deletions::Deletions;
use super::executor::{Built, Executor, Plan};
use super::failures::Failures;
use super::lane::{Lane, Port, Request};
use super::limits::{DEADLINE_TICK, Limits};
use super::memory::home::home;
use super::options::Durability;
use super::paging::State;
use super::pause::Pauses;
use super::routing::Routing;
use super::routing::ownership::Shards;
use super::routing::version::Target;
use super::settle::Generations;
use super::snapshot::commits::Commits;
use super::snapshot::injection::Injector;
use super::snapshot::output::Outputs;
use super::stash::Stash;
use super::step::Steps;
use super::step::sweep::Gathering;
use super::subscribers::{Queue, Subscribers};
use super::time::agenda::Agenda;
use super::time::waiting::WaitingEvents;
use super::until;
use super::watch::Watch;
use crate::{Bridge, CallError, CallErrorKind, DeviceError, Outcome};

// Aligned, so that its reference count shares no line with what each call reads.
#[repr(align(128))]
pub(crate) struct Hub {
    pub program: Arc<Program>,
    pub limits: Limits,
    pub plan: Plan,
    first: Engine,
    /// The CPU, once it has taken over from a GPU that failed.
    pub spare: OnceLock<Engine>,
    pub lanes: Box<[Lane]>,
    pub callers_poll: bool,
    pub routing: Routing,
    pub hosts: Subscribers,
    pub stash: Stash,
    pub generations: Generations,
    pub failures: Arc<Failures>,
    pub gathering: Gathering,
    pub watch: Watch,
    pub steps: Steps,
    pub state: State,
    pub deletions: Deletions,
    pub agenda: Arc<Agenda>,
    pub waiting_events: WaitingEvents,
    pub shards: Shards,
    pub budget: Arc<Budget>,
    pub outputs: Outputs,
    pub injector: Injector,
    pub commits: Commits,
    pub has_durable_subscribers: AtomicBool,
    pub pauses: Pauses,
    /// Tells of events that have been handled, and of a failure.
    pub events: Notify,
    /// Changes while there is traffic.
    pub activity: watch::Sender<()>,
    /// Whether there has been any since the last snapshot.
    pub changed: watch::Sender<bool>,
    /// Why the device serves no more, if it does not.
    pub health: watch::Sender<Option<CallErrorKind>>,
    pub has_failed: AtomicBool,
    /// Wakes the task that checks deadlines.
    pub deadlines: Notify,
    /// Runs the runtime's own tasks, on a thread of its own, so that users need no tokio.
    pub tasks: Handle,
    pub closed: OnceLock<CallErrorKind>,
    closing: Notify,
    started: (Instant, u64),
}

/// An executor, and its device.
pub(crate) struct Engine {
    pub executor: Box<dyn Executor>,
    pub bridge: Bridge,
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
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let agenda = Arc::new(Agenda::new(plan.program.grains.len()));
        let hub = Arc::new(Self {
            steps: Steps::new(plan.program.grains.len()),
            state: State::new(&plan, &built.rooms, &agenda),
            deletions: Deletions::default(),
            agenda,
            waiting_events: WaitingEvents::new(plan.program.grains.len(), built.lanes),
            shards: Shards::new(!plan.in_shards),
            budget: Budget::new(plan.limits.spill_bytes, &built.credits),
            outputs: Outputs::default(),
            injector: Injector::default(),
            commits: Commits::default(),
            has_durable_subscribers: false.into(),
            pauses: Pauses::default(),
            events: Notify::new(),
            activity: watch::Sender::new(()),
            changed: watch::Sender::new(false),
            health: watch::Sender::new(None),
            has_failed: false.into(),
            program: plan.program.clone(),
            limits: plan.limits.clone(),
            plan,
            first: Engine { executor: built.executor, bridge },
            spare: OnceLock::new(),
            lanes: (0..built.lanes).map(|index| Lane::new(&built.lane_memory, index)).collect(),
            callers_poll: built.callers_poll,
            routing,
            hosts: Subscribers::new(built.credits),
            stash: Stash::default(),
            generations: Generations::new(&failures),
            failures,
            gathering: Gathering::default(),
            watch: Watch::default(),
            deadlines: Notify::new(),
            tasks: tasks.handle().clone(),
            closed: OnceLock::new(),
            closing: Notify::new(),
            started: (Instant::now(), since_1970.as_nanos() as u64),
        });

        tasks.spawn(hub.clone().check_deadlines());
        tasks.spawn(Budget::end_storms(hub.clone()));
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
        &*self.spare.get().unwrap_or(&self.first).executor
    }

    pub(crate) fn bridge(&self) -> &Bridge {
        &self.spare.get().unwrap_or(&self.first).bridge
    }

    /// How many turns of a grain type have run, on both devices if the CPU has taken over.
    pub(crate) fn turns(&self, grain: usize) -> u64 {
        [&self.first].into_iter().chain(self.spare.get()).map(|it| it.executor.turns(grain)).sum()
    }

    pub(crate) fn published_on_gpu(&self, topic: usize) -> u64 {
        self.first.executor.published(topic)
    }

    pub(crate) fn is_on_spare(&self) -> bool {
        self.spare.get().is_some()
    }

    pub(crate) fn note_activity(&self) {
        self.activity.send_replace(());
        self.changed.send_if_modified(|changed| !std::mem::replace(changed, true));
    }

    async fn check_deadlines(self: Arc<Self>) {
        loop {
            self.deadlines.notified().await;
            let mut any = true;
            while any {
                tokio::time::sleep(DEADLINE_TICK).await;
                let now = Instant::now();
                any = self.lanes.iter().filter(|lane| lane.expire(&self, now)).count() > 0;
                self.note_activity();
            }
        }
    }

    /// Nanoseconds since the Unix epoch, on a clock that never goes back.
    pub(crate) fn now(&self) -> u64 {
        match &self.plan.clock {
            Some(clock) => clock(),
            None => self.started.1 + self.started.0.elapsed().as_nanos() as u64,
        }
    }

    /// Tells the device the time, if it cannot keep it by itself.
    #[inline]
    pub(crate) fn tell_time(&self) {
        self.plan.clock.iter().for_each(|clock| self.executor().set_time(clock()));
    }

    /// Where a handler on the host sends to.
    #[inline]
    pub(crate) fn target_of(&self, to: &Destination) -> Option<Target> {
        let number = self.program.number_of(to)?;
        Some(match number & cell::TO_TOPIC {
            0 if number & cell::TO_BOARD != 0 => return None,
            0 => Target::Method(number as usize),
            _ => Target::Topic(self.plan.topic_ids[(number ^ cell::TO_TOPIC) as usize]),
        })
    }

    /// The program's number of a topic that its handlers publish to.
    pub(crate) fn topic_number(&self, id: u32) -> usize {
        self.plan.topic_ids.iter().position(|&it| it == id).expect("linking has found the topic")
    }

    /// Waits until the events before a position that a probe gave are handled.
    pub(crate) async fn events_handled(&self, position: u32) {
        until(&self.events, || self.executor().has_handled(position) || self.failure().is_some())
            .await;
    }

    /// Waits until the events of all turns that have been answered are handled.
    pub(crate) async fn all_events_handled(self: &Arc<Self>) -> Result<(), CallErrorKind> {
        let probe = self.probe(0, self.generations.current(), 0).await?;
        self.events_handled(probe[cell::PROBE_EVENTS as usize]).await;
        Ok(())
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
        outcomes.cells.first().copied().ok_or_else(|| self.why_closed())
    }

    /// Runs a task to its end, whether or not the caller keeps waiting.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, CallErrorKind> {
        let (done, result) = oneshot::channel();
        self.tasks.spawn(async move { done.send(task.await).is_ok() });
        result.await.map_err(|_| self.why_closed())
    }

    pub(crate) fn why_closed(&self) -> CallErrorKind {
        self.failure().unwrap_or(CallErrorKind::ShutDown)
    }

    /// Why nothing is served, if nothing is.
    #[inline]
    pub(crate) fn failure(&self) -> Option<CallErrorKind> {
        let lost = || self.has_failed.load(Ordering::Acquire).then(|| self.health.borrow().clone());
        self.closed.get().cloned().or_else(|| lost().flatten())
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
                ended.iter().for_each(|queue| hub.hosts.close(&hub, queue, false));
            });
        }
        self.executor().routing_applied().await;
    }

    /// The error of a turn of `method`.
    pub(crate) fn error(
        &self,
        kind: CallErrorKind,
        outcome: Outcome,
        method: usize,
        key: Option<&[u32]>,
    ) -> CallError {
        CallError::new(kind, outcome, self.program.describe(method, key))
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
        self.hosts.forget_unstored(self);
        // A snapshot that has been taken may still be stored, and must then have its outputs.
        let next = self.commits.next();
        self.outputs.take(|it| it.snapshot >= next && it.from != Durability::Volatile);
        self.commits.end(u64::MAX, &Err(kind.clone()));
    }

    /// Fails all that is in flight, refuses all that follows, and lets the threads end.
    pub(crate) fn close(self: &Arc<Self>, kind: CallErrorKind) {
        if self.closed.set(kind.clone()).is_err() {
            return;
        }
        self.abandon(&kind);
        self.hosts.close_all(self);
        self.closing.notify_one();
    }
}

/// Closes the hub when the last of the users' handles is dropped.
pub(crate) struct Owner(pub Arc<Hub>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(CallErrorKind::ShutDown);
    }
}
