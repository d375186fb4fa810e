//! Tells the device when to fire resident grains' wall timers.

use std::time::Duration;

use tokio::sync::watch;
use warpgrain_kernels::grain::Clock;

use crate::limits::{LONGEST_WAIT, TIMER_PAUSES};
use crate::silo::Silo;
use crate::time::Time;

/// The clocks of resident grains.
#[derive(Default)]
pub(crate) struct DeviceTimers {
    /// The watermark, and the one up to which all has run.
    pub(super) watermark: watch::Sender<u64>,
    pub(super) reached: watch::Sender<u64>,
    /// By type, how much event time it runs at once.
    pub(super) strides: parking_lot::Mutex<std::collections::HashMap<usize, u64>>,
    has_stopped: watch::Sender<bool>,
}

impl DeviceTimers {
    pub fn start(&self, silo: &Silo) {
        let types = &silo.runtime().program().grains;
        if types.iter().any(|entry| entry.has_clock(Clock::Wall)) {
            match silo.hosts().site.time {
                Time::Real { .. } => self.spawn(silo, by_real_time(silo.own())),
                Time::Virtual(_) => self.spawn(silo, by_virtual_time(silo.own())),
            }
        }
        self.spawn(silo, super::event_time::follow_watermark(silo.own()));
    }

    /// What is due stays with its grains.
    pub fn stop(&self) {
        self.has_stopped.send_replace(true);
    }

    /// Gives none if the silo shuts down first.
    pub fn until_stopped<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let mut has_stopped = self.has_stopped.subscribe();
        async move {
            tokio::select! {
                biased;
                _ = has_stopped.wait_for(|it| *it) => None,
                output = work => Some(output),
            }
        }
    }

    fn spawn(&self, silo: &Silo, task: impl Future<Output = ()> + Send + 'static) {
        silo.hosts().site.clock.runtime().spawn(self.until_stopped(task));
    }
}

/// Pauses that grow while timers cannot run.
pub(super) struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(TIMER_PAUSES.0)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = TIMER_PAUSES.1.min(2 * self.0);
    }
}

/// Returns whether all that were due have fired.
async fn fire(silo: &Silo) -> bool {
    let (runtime, now) = (silo.runtime(), silo.runtime().now());
    let is_due = || runtime.next_wall_timer().is_some_and(|due| due <= now);
    !is_due()
        || runtime.fire_wall_timers(now, silo.outbox().serves_last_run()).await.is_ok() && !is_due()
}

async fn by_real_time(silo: Silo) {
    let (runtime, mut backoff) = (silo.runtime(), Backoff::new());
    loop {
        let turns = runtime.turns();
        if fire(&silo).await || runtime.turns() != turns {
            backoff = Backoff::new();
        } else {
            backoff.pause().await;
        }
        let wait = runtime
            .next_wall_timer()
            .map_or(LONGEST_WAIT, |due| Duration::from_nanos(due.saturating_sub(runtime.now())));
        if !wait.is_zero() {
            _ = tokio::time::timeout(wait.min(LONGEST_WAIT), runtime.agenda_changed(Clock::Wall))
                .await;
        }
    }
}

/// Looks at the timers whenever the clock is about to move, since only then is it sure to know of all.
fn by_virtual_time(silo: Silo) -> impl Future<Output = ()> {
    let time = silo.hosts().site.time.clone();
    let (mut look, mut next) = (time.dozing_alarm(time.elapsed()), None);
    async move {
        let runtime = silo.runtime();
        loop {
            let _ringing = tokio::select! {
                Some(ringing) = async { Some(look.as_mut()?.await) } => ringing,
                Some(ringing) = async { Some(next.as_mut()?.await) } => ringing,
            };
            // A timer that cannot run must not keep the clock from moving.
            let all_due = async {
                let mut backoff = Backoff::new();
                while !runtime.is_paused() {
                    runtime.timers_known().await;
                    if runtime.next_wall_timer().is_none_or(|due| due > runtime.now()) {
                        return;
                    }
                    if !fire(&silo).await {
                        backoff.pause().await;
                    }
                    _ = runtime.drained(silo.timeout()).await;
                }
            };
            _ = tokio::time::timeout(silo.timeout(), all_due).await;
            let wait = runtime
                .next_wall_timer()
                .and_then(|due| due.checked_sub(runtime.now()))
                .filter(|&wait| wait > 0);
            next = wait.map(|wait| time.alarm(time.after(Duration::from_nanos(wait))));
            look = time.dozing_alarm(time.elapsed());
        }
    }
}
