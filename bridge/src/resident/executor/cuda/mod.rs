//! The CUDA executor: a resident kernel, and two threads.
//!
//! The launcher launches the kernel, and changes what the kernel sees between launches. The pump
//! reads the event ring, and takes the replies that no caller polls for. They are two because a
//! launch can block behind another thread's driver call, which waits for a kernel that waits for
//! the pump.

mod boards;
mod device_io;
mod event_ring;
mod launcher;
mod maintenance;
mod overflow;
mod pump;
mod resources;
mod selection;
mod sharing;
mod step;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{oneshot, watch};
use warpgrain_kernels::runtime::launch::SIGNAL_NOW;

use self::event_ring::EventRing;
use self::launcher::Launcher;
use self::resources::Resources;
use self::step::StepKernel;
use super::{Built, Executor, Job, Tell};
use crate::DeviceError;
use crate::device::cuda::{DEVICE_DEADLINE, DeviceMemory, Gpu, Stream};
use crate::resident::hub::Hub;
use crate::resident::memory::Shared;
use crate::resident::off_thread;
use crate::resident::plan::Plan;
use crate::resident::routing::rows::{Rows, Uploaded};

struct Cuda {
    gpu: Arc<Gpu>,
    desk: Arc<Desk>,
    /// Until the launcher takes them.
    resources: Mutex<Option<Resources>>,
    window: tokio::sync::OnceCell<Shared>,
    can_step: tokio::sync::OnceCell<()>,
    turns: Shared,
    grain_types: usize,
    /// How many words of `turns` a block has: one for each grain type, and then for each topic.
    counters: usize,
}

/// Where the launcher and the pump get their orders.
struct Desk {
    orders: Mutex<Orders>,
    launcher: Condvar,
    pump: Condvar,
    event_ring: EventRing,
    /// The version of the routing in the kernel's argument.
    routing: AtomicU64,
    /// Whether the launcher has left the device.
    gone: watch::Sender<bool>,
}

/// As a [`Job`].
struct Chore {
    has_turns: bool,
    run: Box<dyn FnOnce(&mut Resources) -> Tell + Send>,
}

#[derive(Default)]
struct Orders {
    /// A lane or a ring may have work.
    awake: bool,
    /// The kernel is launched, or about to be with the routing of that moment.
    running: bool,
    halted: bool,
    stop: bool,
    /// To be done between launches.
    jobs: VecDeque<Chore>,
    /// Those who wait until turns see the routing as it was when they asked.
    waiters: Vec<oneshot::Sender<()>>,
    changed_at: Option<Instant>,
}

pub(crate) fn build(gpu: &Arc<Gpu>, plan: &Plan) -> Result<Built, DeviceError> {
    let (resources, shared) = Resources::new(gpu, plan)?;
    let lanes = resources.lanes();
    let desk = Desk {
        orders: Mutex::default(),
        launcher: Condvar::new(),
        pump: Condvar::new(),
        event_ring: EventRing::new(shared.event_ring, &resources),
        routing: AtomicU64::new(0),
        gone: watch::Sender::new(false),
    };
    let executor = Box::new(Cuda {
        gpu: gpu.clone(),
        desk: Arc::new(desk),
        resources: Mutex::new(Some(resources)),
        window: tokio::sync::OnceCell::new(),
        can_step: tokio::sync::OnceCell::new(),
        turns: shared.turns,
        grain_types: plan.program.grains.len(),
        counters: plan.program.grains.len() + plan.program.topics.len(),
    });
    Ok(Built {
        executor,
        lanes,
        lane_memory: shared.lanes,
        credits: shared.credits,
        rooms: shared.rooms,
        callers_poll: true,
    })
}

impl Cuda {
    fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.desk.orders.lock());
        self.desk.launcher.notify_one();
    }

    async fn between_launches<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Resources) -> Result<T, DeviceError> + Send + 'static,
    ) -> Result<T, DeviceError> {
        let (done, result) = oneshot::channel();
        let run = Box::new(|resources: &mut Resources| {
            let result = job(resources);
            Box::new(|| drop(done.send(result))) as Tell
        });
        let job = Chore { has_turns: false, run };
        self.order(|orders| orders.jobs.extend((!orders.stop).then_some(job)));
        result.await.unwrap_or(Err(DeviceError::TimedOut(DEVICE_DEADLINE)))
    }
}

#[async_trait]
impl Executor for Cuda {
    fn start(&self, hub: &Arc<Hub>) -> Result<(), DeviceError> {
        let spawn = |name: &str, work: Box<dyn FnOnce() + Send>| {
            let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(work);
            spawned.map(drop).map_err(|error| DeviceError::NoThread(error.to_string()))
        };
        let (own, desk) = (hub.clone(), self.desk.clone());
        spawn("warpgrain-pump", Box::new(move || pump::run(&own, &desk)))?;
        hub.tasks.spawn(self.desk.event_ring.overflow.clone().drain(hub.clone()));
        let resources = self.resources.lock().take();
        let gpu = self.gpu.context().ordinal();
        let launcher = resources.map(|it| Launcher::new(hub.clone(), self.desk.clone(), gpu, it));
        spawn("warpgrain-launcher", Box::new(|| launcher.into_iter().for_each(Launcher::run)))
    }

    fn wake(&self, _: &Arc<Hub>, _: usize, _: bool) {
        self.order(|orders| orders.awake = true);
    }

    fn routing(&self) -> u64 {
        self.desk.routing.load(Ordering::Acquire)
    }

    fn turns(&self, grain: usize) -> u64 {
        let blocks = self.turns.iter().skip(grain).step_by(self.counters);
        blocks.map(|turns| turns.load(Ordering::Relaxed)).sum()
    }

    fn published(&self, topic: usize) -> u64 {
        self.turns(self.grain_types + topic)
    }

    fn routing_changed(&self) {
        let mut orders = self.desk.orders.lock();
        orders.changed_at = Some(Instant::now());
        if orders.running {
            self.desk.launcher.notify_one();
        }
    }

    async fn routing_applied(&self) {
        let (done, applied) = oneshot::channel();
        {
            let mut orders = self.desk.orders.lock();
            if !orders.running {
                return;
            }
            orders.waiters.push(done);
        }
        self.desk.launcher.notify_one();
        // An error means that the launcher has gone, and with it every turn.
        applied.await.ok();
    }

    fn upload(&self, rows: &dyn Rows) -> Result<Option<Uploaded>, DeviceError> {
        let stream = Stream::new(&self.gpu)?;
        let memory = DeviceMemory::holding(&stream, &rows.to_bytes())?;
        stream.wait_idle(DEVICE_DEADLINE)?;
        Ok(Some(Uploaded {
            address: memory.address(),
            length: rows.count(),
            _owner: Arc::new(memory),
        }))
    }

    fn has_handled(&self, position: u32) -> bool {
        self.desk.event_ring.has_handled(position)
    }

    async fn prepare_steps(&self, hub: &Arc<Hub>) -> Result<(), DeviceError> {
        let add = async || {
            let (gpu, hub) = (self.gpu.clone(), hub.clone());
            let kernel = off_thread(move || StepKernel::new(&gpu, &hub.plan)).await??;
            self.between_launches(|resources| resources.add_stepping(kernel)).await
        };
        self.can_step.get_or_try_init(add).await.copied()
    }

    async fn gathering_window(&self) -> Result<Shared, DeviceError> {
        self.window.get_or_try_init(|| self.between_launches(Resources::add_window)).await.cloned()
    }

    fn when_paused(&self, hub: &Arc<Hub>, job: Job) {
        let (hub, desk) = (hub.clone(), Arc::downgrade(&self.desk));
        let run = Box::new(move |resources: &mut Resources| {
            let tell = (job.run)(&hub, resources);
            match (resources.refill(&hub), desk.upgrade()) {
                (Ok(true), Some(desk)) => desk.orders.lock().awake = true,
                (Ok(_), _) => {}
                (Err(error), _) => hub.lose_device(format!("a ring was not refilled: {error}")),
            }
            tell
        });
        let job = Chore { has_turns: job.has_turns, run };
        self.order(|orders| orders.jobs.extend((!orders.stop).then_some(job)));
    }

    fn halt(&self, _: &Arc<Hub>, halted: bool) {
        self.order(|orders| orders.halted = halted);
    }

    fn set_time(&self, now: u64) {
        self.desk.event_ring.signals()[SIGNAL_NOW / 8].fetch_max(now, Ordering::Relaxed);
    }

    fn stop(&self) {
        self.order(|orders| orders.stop = true);
        self.desk.event_ring.overflow.clear();
        self.desk.pump.notify_one();
    }

    async fn stopped(&self) {
        // An error cannot come, since the desk holds the sender.
        self.desk.gone.subscribe().wait_for(|&gone| gone).await.ok();
    }
}
