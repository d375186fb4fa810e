//! The thread that keeps the kernel on the GPU while there is work.
//!
//! A launch runs for a time slice of 10 ms, and the next is queued behind it. Driver calls that
//! wait for the whole device, such as a free, get their turn in between. After a launch without
//! work, and only if every lane agrees under its lock, the launcher parks.
//!
//! Runtimes that have work on the same GPU [share](super::sharing) its blocks. If there are too few
//! for each lane to have one, they take turns in short slices.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::resources::{Resources, TIME_SLICE};
use super::sharing::Share;
use super::{Chore, Desk};
use crate::DeviceError;
use crate::device::cuda::{DEVICE_DEADLINE, Event};
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;

/// How often the launcher looks at its launches.
const TICK: Duration = Duration::from_micros(500);
/// How long launches go on after the last sign of work; more than one time slice.
const LINGER: Duration = TIME_SLICE.saturating_add(Duration::from_millis(5));
/// A launch's time slice while another runtime's blocks wait for its multiprocessors.
const SHORT_SLICE: Duration = Duration::from_micros(500);
/// How long turns run at least, between two jobs.
const SHORTEST_SLICE: Duration = Duration::from_micros(200);
/// How long the launcher watches for the kernel to leave before it sleeps between looks. A kernel
/// with short turns leaves sooner than the shortest sleep ends.
const WATCH: Duration = Duration::from_micros(300);
/// Each commit of a durable type is soon followed by the job for the next. So the launcher watches
/// for one this long after the last, since waking it would be a good part of a durable call.
const JOB_GAP: Duration = Duration::from_millis(2);
/// How often the kernel looks whether it is asked to leave; and how often while a job is expected.
/// Each look is a read across the link, which slows the polls of the lanes.
const HERALD: Duration = Duration::from_micros(50);
const EAGER_HERALD: Duration = Duration::from_micros(5);
/// While changes to the routing follow each other this closely, the next launch waits for them,
/// but no longer than `MOST_DELAY`.
const CHANGE_GAP: Duration = Duration::from_micros(200);
const MOST_DELAY: Duration = Duration::from_millis(5);

pub(super) struct Launcher {
    hub: Arc<Hub>,
    desk: Arc<Desk>,
    resources: Resources,
    /// The launches that have not been seen to end, each with its number.
    launches: VecDeque<(u32, Event)>,
    spare_events: Vec<Event>,
    /// The GPU's ordinal, and the blocks of a runtime that has it to itself.
    gpu: usize,
    all_blocks: u32,
    share: Option<Share>,
    last_job: Option<Instant>,
    /// Whether the last turns were a step's, so that the resident kernel comes before the next job.
    has_stepped: bool,
}

enum Work {
    Launch,
    Turns { job: Chore, may_have_queued: bool },
}

impl Launcher {
    pub(super) fn new(hub: Arc<Hub>, desk: Arc<Desk>, gpu: usize, resources: Resources) -> Self {
        let (all_blocks, launches) = (resources.shape.blocks[0], VecDeque::new());
        Self {
            hub,
            desk,
            resources,
            launches,
            spare_events: Vec::new(),
            gpu,
            all_blocks,
            share: None,
            last_job: None,
            has_stepped: false,
        }
    }

    pub(super) fn run(mut self) {
        if let Err(why) = self.serve() {
            self.resources.ask_to_leave();
            self.hub.lose_device(why);
        }
        let Self { desk, resources, launches, share, .. } = self;
        drop(share);
        let mut orders = desk.orders.lock();
        *orders = super::Orders { stop: true, ..super::Orders::default() };
        drop(orders);
        if launches.is_empty() {
            drop(resources);
        } else {
            // A kernel may still be running, and must not outlive what it points to.
            std::mem::forget(resources);
        }
        desk.gone.send_replace(true);
        desk.pump.notify_one();
    }

    fn serve(&mut self) -> Result<(), String> {
        while let Some(work) = self.await_work() {
            self.update_routing()?;
            let (idle, tell) = match work {
                Work::Launch => (self.launch_while_busy(), None),
                Work::Turns { job, may_have_queued } => {
                    self.fit_to_share();
                    self.has_stepped = true;
                    let tell = (job.run)(&mut self.resources);
                    (if may_have_queued { self.are_rings_empty() } else { Ok(true) }, Some(tell))
                }
            };
            let idle = idle.map_err(|it| it.to_string())?;
            if self.resources.is_broken() {
                return Err(format!("a GPU thread waited for {DEVICE_DEADLINE:?} in vain"));
            }
            self.desk.event_ring.drain(&self.hub, usize::MAX);
            let lanes = self.hub.lanes.iter();
            let awake = lanes.filter(|lane| !lane.service_and_sleep(&self.hub)).count() > 0;
            let mut orders = self.desk.orders.lock();
            (orders.running, orders.awake) = (false, orders.awake || awake || !idle);
            orders.waiters.clear();
            drop(orders);
            if let Some(tell) = tell {
                tell();
            }
        }
        Ok(())
    }

    fn update_routing(&mut self) -> Result<(), String> {
        if self.hub.routing.version() != self.desk.routing.load(Ordering::Relaxed) {
            let routing =
                self.hub.routing.current(self.hub.bridge()).map_err(|it| it.to_string())?;
            let version = routing.version;
            self.resources.set_routing(routing).map_err(|it| it.to_string())?;
            self.desk.routing.store(version, Ordering::Release);
            for lane in &self.hub.lanes {
                lane.service(&self.hub);
            }
        }
        Ok(())
    }

    fn are_rings_empty(&mut self) -> Result<bool, DeviceError> {
        Ok(!self.hub.program.sends
            || self.resources.ring_progress()?.iter().all(|ring| ring.1 == 0))
    }

    /// Does jobs until there are turns to run. None to stop.
    fn await_work(&mut self) -> Option<Work> {
        let desk = self.desk.clone();
        let (mut orders, mut delayed_since) = (desk.orders.lock(), None);
        // Jobs that come meanwhile wait for a launch, so that they cannot keep turns off for ever.
        let mut jobs = if std::mem::take(&mut self.has_stepped) { 0 } else { orders.jobs.len() };
        loop {
            if orders.stop {
                return None;
            } else if (jobs > 0 || !orders.awake || orders.halted)
                && let Some(job) = orders.jobs.pop_front()
            {
                jobs = jobs.saturating_sub(1);
                if job.has_turns {
                    orders.running = true;
                    desk.pump.notify_one();
                    return Some(Work::Turns {
                        job,
                        may_have_queued: std::mem::take(&mut orders.awake),
                    });
                }
                parking_lot::MutexGuard::unlocked(&mut orders, || (job.run)(&mut self.resources)());
                self.last_job = Some(Instant::now());
            } else if !orders.awake || orders.halted {
                self.share = None;
                desk.launcher.wait(&mut orders);
            } else if orders.changed_at.is_some_and(|at| at.elapsed() < CHANGE_GAP)
                && delayed_since.get_or_insert_with(Instant::now).elapsed() < MOST_DELAY
            {
                desk.launcher.wait_for(&mut orders, CHANGE_GAP);
            } else {
                (orders.running, orders.awake) = (true, false);
                desk.pump.notify_one();
                return Some(Work::Launch);
            }
        }
    }

    /// Sizes later launches by the runtime's share of the GPU, and gives that, in blocks.
    fn fit_to_share(&mut self) -> u32 {
        let share = self.share.get_or_insert_with(|| Share::take(self.gpu, &self.desk));
        let (blocks, lanes) = (share.of(self.all_blocks), self.resources.argument.teams);
        let slice = if blocks < lanes { SHORT_SLICE } else { TIME_SLICE };
        self.resources.shape.blocks[0] = blocks.max(lanes);
        self.resources.argument.slice_nanos = slice.as_nanos() as u64;
        blocks
    }

    /// Launches until there is no work, or something must change. Returns whether the last launch
    /// found no work.
    fn launch_while_busy(&mut self) -> Result<bool, DeviceError> {
        let began = Instant::now();
        let (mut worked_at, mut ended_at) = (began, began);
        let (mut tails, mut interrupted, mut idle) = (0, false, false);
        let (mut asked_at, mut blocks) = (None, self.fit_to_share());
        loop {
            while let Some((number, event)) = self.launches.front() {
                if !event.is_done()? {
                    break;
                }
                idle = !self.resources.was_busy(*number);
                ended_at = Instant::now();
                self.spare_events.extend(self.launches.pop_front().map(|(_, event)| event));
                if !idle {
                    worked_at = ended_at;
                }
            }
            let progress = || self.hub.lanes.iter().map(|lane| lane.progress());
            let now_tails = progress().map(|(tail, _)| tail).sum();
            if std::mem::replace(&mut tails, now_tails) != now_tails
                || progress().any(|it| it.0 != it.1)
            {
                worked_at = Instant::now();
            }

            interrupted |= self.resources.is_broken();
            let before = std::mem::replace(&mut blocks, self.fit_to_share());
            let must_shrink = blocks < before;
            let wanted = !interrupted && !must_shrink && (worked_at.elapsed() < LINGER || !idle);
            let expects_job = self.last_job.is_some_and(|at| at.elapsed() < JOB_GAP);
            while wanted && self.launches.len() < 2 {
                let herald = if expects_job { EAGER_HERALD } else { HERALD };
                self.resources.argument.herald_nanos = herald.as_nanos() as u64;
                let now = if self.hub.plan.clock.is_some() { 0 } else { self.hub.plan.now() };
                let event = self.spare_events.pop().map_or_else(|| self.resources.event(), Ok)?;
                self.launches.push_back((self.resources.launch(now, &event)?, event));
            }
            if self.launches.is_empty() {
                return Ok(idle && !interrupted && !must_shrink);
            }
            if ended_at.elapsed() > DEVICE_DEADLINE {
                return Err(DeviceError::TimedOut(DEVICE_DEADLINE));
            }

            let mut orders = self.desk.orders.lock();
            let is_current =
                self.hub.routing.version() == self.desk.routing.load(Ordering::Relaxed);
            if is_current {
                orders.waiters.clear();
            }
            let has_jobs = !orders.jobs.is_empty();
            let has_had_slice = began.elapsed() >= SHORTEST_SLICE;
            if !interrupted
                && (orders.stop
                    || orders.halted
                    || has_jobs && has_had_slice
                    || !is_current
                    || must_shrink)
            {
                interrupted = true;
                asked_at = Some(Instant::now());
                self.resources.ask_to_leave();
            }
            if asked_at.map_or(expects_job, |at| at.elapsed() < WATCH) {
                drop(orders);
                std::thread::yield_now();
            } else {
                let is_urgent = interrupted || has_jobs || blocks < self.resources.argument.teams;
                let pause = if is_urgent { TICK / 20 } else { TICK };
                self.desk.launcher.wait_for(&mut orders, pause);
            }
        }
    }
}
