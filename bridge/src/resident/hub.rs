//! The host's side of a runtime: all that its handles, tasks and executor share.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, Cell};

use super::executor::{Built, Executor, Plan};
use super::failures::Failures;
use super::held::Held;
use super::home::home;
use super::host::{Queue, Subscribers};
use super::lane::{Lane, Port, Request};
use super::limits::{DEADLINE_TICK, Limits};
use super::routing::Routing;
use super::settle::Epochs;
use super::step::Steps;
use super::sweep::Gathering;
use crate::{Bridge, CallError, CallErrorKind, DeviceError, Outcome};

pub(super) struct Hub {
    pub bridge: Bridge,
    pub program: Arc<Program>,
    pub limits: Limits,
    pub executor: Box<dyn Executor>,
    pub lanes: Box<[Lane]>,
    pub callers_poll: bool,
    pub routing: Routing,
    pub hosts: Subscribers,
    pub held: Held,
    pub epochs: Epochs,
    pub failures: Arc<Failures>,
    pub gathering: Gathering,
    pub steps: Steps,
    /// Wakes the task that checks deadlines.
    pub deadlines: Notify,
    /// Runs the runtime's own tasks, on a thread of its own, so that users need no tokio.
    pub tasks: Handle,
    pub closed: OnceLock<CallErrorKind>,
    closing: Notify,
    started: (Instant, u64),
}

impl Hub {
    pub(super) fn start(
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
        let hub = Arc::new(Self {
            bridge,
            steps: Steps::new(plan.program.grains.len()),
            program: plan.program,
            limits: plan.limits,
            executor: built.executor,
            lanes: (0..built.lanes).map(|index| Lane::new(&built.lane_memory, index)).collect(),
            callers_poll: built.callers_poll,
            routing,
            hosts: Subscribers::new(built.gates),
            held: Held::default(),
            epochs: Epochs::new(&failures),
            failures,
            gathering: Gathering::default(),
            deadlines: Notify::new(),
            tasks: tasks.handle().clone(),
            closed: OnceLock::new(),
            closing: Notify::new(),
            started: (Instant::now(), since_1970.as_nanos() as u64),
        });

        tasks.spawn(hub.clone().check_deadlines());
        let own = hub.clone();
        let thread = std::thread::Builder::new().name("warpgrain-tasks".to_owned());
        let started =
            thread.spawn(move || tasks.block_on(own.closing.notified())).map_err(no_thread);
        if let Err(error) = started.and_then(|_| hub.executor.start(&hub)) {
            hub.close(CallErrorKind::ShutDown);
            return Err(error);
        }
        Ok(hub)
    }

    async fn check_deadlines(self: Arc<Self>) {
        loop {
            self.deadlines.notified().await;
            let mut any = true;
            while any {
                tokio::time::sleep(DEADLINE_TICK).await;
                let now = Instant::now();
                any = self.lanes.iter().filter(|lane| lane.expire(&self, now)).count() > 0;
            }
        }
    }

    /// Nanoseconds since the Unix epoch, on a clock that never goes back.
    pub(super) fn now(&self) -> u64 {
        self.started.1 + self.started.0.elapsed().as_nanos() as u64
    }

    /// A way into a lane for the runtime's own requests.
    pub(super) fn port(self: &Arc<Self>, lane: usize) -> Arc<Port> {
        Arc::new(Port { hub: self.clone(), index: lane % self.lanes.len(), _owner: None })
    }

    /// Asks the device about itself and about a grain type.
    pub(super) async fn probe(
        self: &Arc<Self>,
        grain: usize,
        epoch: usize,
        flags: u32,
    ) -> Result<Cell, CallErrorKind> {
        let request = Request::new(cell::PROBE, grain as u32, 0, cell::CELL_WORDS);
        let outcomes = self.port(home()).submit_words(request.in_epoch(epoch, flags), &[]).await;
        outcomes.cells.first().copied().ok_or_else(|| self.why_closed())
    }

    /// Runs a task to its end, whether or not the caller keeps waiting.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, CallErrorKind> {
        let (done, result) = oneshot::channel();
        self.tasks.spawn(async move { done.send(task.await).is_ok() });
        result.await.map_err(|_| self.why_closed())
    }

    pub(super) fn why_closed(&self) -> CallErrorKind {
        self.closed.get().cloned().unwrap_or(CallErrorKind::ShutDown)
    }

    /// Waits until turns see a change to the routing. The queues that it left without a
    /// subscription end once their last messages have come.
    pub(super) async fn apply_routing(self: &Arc<Self>, ended: Vec<Arc<Queue>>) {
        self.executor.routing_changed();
        if !ended.is_empty() {
            let hub = self.clone();
            self.tasks.spawn(async move {
                hub.executor.routing_applied().await;
                ended.iter().for_each(|queue| hub.hosts.close(&hub, queue, false));
            });
        }
        self.executor.routing_applied().await;
    }

    /// The error of a turn of `method`.
    pub(super) fn error(
        &self,
        kind: CallErrorKind,
        outcome: Outcome,
        method: usize,
        key: Option<&[u32]>,
    ) -> CallError {
        CallError::new(kind, outcome, self.program.describe(method, key))
    }

    /// Fails all that is in flight, refuses all that follows, and lets the threads end.
    pub(super) fn close(self: &Arc<Self>, kind: CallErrorKind) {
        if self.closed.set(kind.clone()).is_err() {
            return;
        }
        if let CallErrorKind::DeviceLost(why) = &kind {
            tracing::error!("the resident runtime has stopped: {why}");
        }
        self.executor.stop();
        self.lanes.iter().for_each(|lane| lane.close(self, &kind));
        self.held.clear();
        self.hosts.close_all(self);
        self.closing.notify_one();
    }
}

/// Closes the hub when the last of the users' handles is dropped.
pub(super) struct Owner(pub Arc<Hub>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(CallErrorKind::ShutDown);
    }
}
