//! Deactivates the grains of a type that have had no message for a whole period.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use warpgrain_kernels::runtime::cell::TOUCHED;

use crate::resident::Runtime;
use crate::resident::executor::paused::{Paused, Pick};
use crate::resident::hub::Hub;
use crate::resident::pause::paused;

/// Collects each `period`, and sleeps while the device has none of the type's grains.
pub(crate) async fn collect_regularly(hub: Arc<Hub>, grain: usize, period: Duration) {
    let mut activity = hub.activity.traffic.subscribe();
    while activity.changed().await.is_ok() {
        loop {
            tokio::time::sleep(period).await;
            if hub.state.collected_from_outside.load(Ordering::Relaxed) {
                return;
            }
            let _still = hub.pauses.walks.lock().await;
            if !collect(&hub, grain).await {
                break;
            }
        }
    }
}

/// For the holder of the `walks` lock. Returns whether any grain stays on the device.
async fn collect(hub: &Arc<Hub>, grain: usize) -> bool {
    let collect = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
        let mut tier = hub.state.cold_tier(grain);
        if tier.evict(hub, device, Pick { none_of: TOUCHED, ..Pick::ALL })? > 0 {
            // `on_deactivate` may have changed them.
            hub.activity.changed.send_replace(true);
        }
        tier.age(device)?;
        Ok(tier.counts(device)?.1)
    };
    matches!(paused(hub, collect).await, Ok(1..))
}

impl Runtime {
    /// Stops idle collection by the real clock. Gives the number and period of each type that the
    /// caller must [`collect_idle`](Self::collect_idle) from now on.
    #[doc(hidden)]
    pub fn hand_over_idle_collection(&self) -> Vec<(usize, Duration)> {
        let hub = self.hub();
        hub.state.collected_from_outside.store(true, Ordering::Relaxed);
        let types = hub.plan.options.iter().enumerate();
        types.filter_map(|(grain, options)| Some((grain, options.idle?))).collect()
    }

    /// Ends one period of a type, unless the runtime is paused. Returns whether another period
    /// would find anything to do without further messages.
    #[doc(hidden)]
    pub async fn collect_idle(&self, grain: usize) -> bool {
        let hub = self.hub().clone();
        let task = async move {
            let halted = hub.pauses.halted.lock().await;
            if halted.is_some() {
                return false;
            }
            let _still = hub.pauses.walks.lock().await;
            collect(&hub, grain).await
        };
        self.hub().run(task).await.unwrap_or(false)
    }
}
