//! The parts that a silo's handles share, and the order in which they stop.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use warpgrain_bridge::Bridge;

use crate::durable::catalog::Catalog;
use crate::durable::resident_state::Checkpoints;
use crate::error::ShutdownError;
use crate::host::Hosts;
use crate::job::Jobs;
use crate::limits::STORED_GRACE;
use crate::observe::Observer;
use crate::router::Router;
use crate::timers::{DeviceTimers, Reminders};
use crate::topics::Topics;

type Stopped = Shared<BoxFuture<'static, Result<(), ShutdownError>>>;

pub(super) struct Parts {
    pub hosts: Arc<Hosts>,
    pub topics: Arc<Topics>,
    pub reminders: Arc<Reminders>,
    pub device_timers: DeviceTimers,
    pub jobs: Jobs,
    pub checkpoints: Checkpoints,
    pub catalog: Arc<Catalog>,
    pub bridge: Bridge,
    pub observer: Observer,
    #[cfg(feature = "cluster")]
    pub node: OnceLock<Arc<crate::cluster::Node>>,
    #[cfg(feature = "cluster")]
    pub services: OnceLock<Arc<crate::cluster::Services>>,
    stopped: OnceLock<Stopped>,
}

/// Shuts the silo down when the program's last handle goes.
pub(super) struct Owner(pub Arc<Parts>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop(self.0.shut_down(self.0.hosts.settings.timeout));
    }
}

impl Parts {
    pub fn new(
        hosts: Hosts,
        bridge: Bridge,
        reminders: Arc<Reminders>,
        checkpoints: Checkpoints,
        catalog: Arc<Catalog>,
        is_observed: bool,
    ) -> Arc<Self> {
        let hosts = Arc::new(hosts);
        hosts.site.outbox.serve(Arc::<Hosts>::downgrade(&hosts));
        Arc::new(Self {
            topics: Topics::new(Router::new(hosts.clone()), is_observed),
            hosts,
            reminders,
            device_timers: DeviceTimers::default(),
            jobs: Jobs::default(),
            checkpoints,
            catalog,
            bridge,
            observer: Observer::default(),
            #[cfg(feature = "cluster")]
            node: OnceLock::new(),
            #[cfg(feature = "cluster")]
            services: OnceLock::new(),
            stopped: OnceLock::new(),
        })
    }

    /// Begins the shutdown, if nobody has, on a thread that outlives it.
    pub fn shut_down(self: &Arc<Self>, grace: Duration) -> Stopped {
        let stopped = self.stopped.get_or_init(|| {
            self.device_timers.stop();
            // A node serves on until it has handed its shards over.
            if self.topics.router.is_alone() {
                self.hosts.drain();
            }
            let task = self.hosts.arbiters.clock.runtime().spawn(self.clone().stop(grace));
            task.map(|ended| ended.expect("the shutdown runs none of the user's code"))
                .boxed()
                .shared()
        });
        stopped.clone()
    }

    /// Whether no other node can have had the subscriptions that this one has remembered from its start.
    fn has_run_alone(&self) -> bool {
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services.get() {
            return services.has_always_been_alone();
        }
        true
    }

    async fn stop(self: Arc<Self>, grace: Duration) -> Result<(), ShutdownError> {
        let (runtime, outbox) = (&self.hosts.site.runtime, &self.hosts.site.outbox);
        let store = self.hosts.store();
        self.checkpoints.resume();
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services.get() {
            services.hand_over(grace).await;

            self.hosts.drain();
        }
        let is_through = runtime.drained(grace.min(STORED_GRACE)).await.is_ok();
        outbox.hold_back();
        let deadline = crate::time::after(grace);
        #[cfg(feature = "cluster")]
        if let Some(services) = self.services.get() {
            // What is left after that fails, and is reported.
            _ = services.settler.wind_down(crate::time::Deadline::after(grace)).await;
        }
        let left = deadline.saturating_duration_since(std::time::Instant::now());
        let mut settled = runtime.settle_within(left.max(grace.min(STORED_GRACE))).await;
        #[cfg(feature = "cluster")]
        if let Some(node) = self.node.get() {
            node.routes.write().rescued = None;
        }
        let grains = self.hosts.close(crate::time::after(grace)).await;

        if grains == 0 && settled.is_ok() {
            // For what the grains' last hooks have sent, and for saves that failed.
            settled = runtime.settle_within(grace).await;
        }
        runtime.drain(grace).await;
        let saved = self.checkpoints.stop().await;
        let dropped = outbox.store_kept(grace).await;
        let last_writes = async {
            outbox.flush().await;
            if let Err(error) = outbox.store_memory().await {
                tracing::warn!(
                    "the next run will not know this one's subscriptions and tables: {error}"
                );
            } else if is_through && self.observer.has_started() && self.has_run_alone() {
                outbox.forget_last_run().await;
            }
        };
        _ = tokio::time::timeout(grace, last_writes).await;
        outbox.stop().await;
        self.observer.stop().await;
        #[cfg(feature = "cluster")]
        let lost = match self.services.get() {
            Some(services) => services.leave(grace).await.check(grains, dropped),
            None => Ok(()),
        };
        runtime.shutdown().await;
        self.topics.close();
        if let Some(store) = store {
            _ = tokio::task::spawn_blocking(move || store.close()).await;
        }
        tracing::debug!(cut_off = grains, "the silo has shut down");
        saved.map_err(ShutdownError::Unsaved)?;
        #[cfg(feature = "cluster")]
        lost?;
        match grains {
            cut_off if dropped > 0 => {
                Err(ShutdownError::Lost { shards: 0, grains: 0, cut_off, messages: dropped })
            }
            0 => Ok(settled?),
            _ => Err(ShutdownError::CutOff { grains, waited: grace }),
        }
    }
}
