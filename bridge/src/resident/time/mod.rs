//! Firing timers, and running events in the order of their time. The silo says when.

pub(crate) mod agenda;
mod part;
pub(crate) mod pile;
mod unsorted;
pub(crate) mod waiting;
mod workers;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::sync::RwLockReadGuard;
use tokio::time::timeout;
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::cell::{self, TIMER_GROUP};

use super::executor::paused::Paused;
use super::hub::Hub;
use super::lane::Request;
use super::limits::RELEASE_POLL;
use super::memory::home::new_sender;
use super::pause::paused;
use super::sending::one_way_flags;
use super::stash::Stash;
use super::step::sweep::TURNS_PER_CELL;
use super::{Cause, Runtime, Settling, settle};
use crate::CallErrorKind;
use crate::resident::port::Pending;

/// A place in event time. The timers of a time come before its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u128);

impl Moment {
    /// Up to which a watermark lets things run: the timers of its time, but not the events.
    pub fn of_timers(time: u64) -> Self {
        Self(2 * u128::from(time) + 1)
    }

    fn of_events(time: u64) -> Self {
        Self(Self::of_timers(time).0 + 1)
    }

    /// The one before.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// The one so much event time later.
    pub fn later_by(self, time: u64) -> Self {
        Self(self.0 + 2 * u128::from(time))
    }

    /// The time before which all events are at or before this.
    fn horizon(self) -> u64 {
        u64::try_from(self.0 / 2).unwrap_or(u64::MAX)
    }

    /// The last time whose timers are.
    fn timers(self) -> Option<u64> {
        Some((self.0.checked_sub(1)? / 2) as u64)
    }
}

#[doc(hidden)]
impl Runtime {
    /// What turns see as the time.
    pub fn now(&self) -> u64 {
        self.hub().plan.now()
    }

    /// No wall timer is due before this.
    pub fn next_wall_timer(&self) -> Option<u64> {
        let hub = self.hub();
        (0..hub.program.grains.len()).filter_map(|grain| hub.agenda.first(grain, Clock::Wall)).min()
    }

    /// No event timer and no waiting event of a type is before this.
    pub fn next_moment(&self, grain: usize) -> Option<Moment> {
        let hub = self.hub();
        let timer = hub.agenda.first(grain, Clock::Event).map(Moment::of_timers);
        timer.into_iter().chain(hub.waiting_events.first(grain).map(Moment::of_events)).min()
    }

    /// Ends once either of those may have become earlier, since this last ended. For one caller.
    pub async fn agenda_changed(&self, clock: Clock) {
        self.hub().agenda.changed[clock as usize].notified().await;
    }

    /// Waits until both know what all turns that have been answered have set.
    pub async fn timers_known(&self) {
        let hub = self.hub().clone();
        self.hub().run(async move { hub.all_events_handled().await }).await.ok();
    }

    /// The share of `spill_bytes` that waiting events take.
    pub fn waiting_events(&self) -> f64 {
        self.hub().waiting_events.weight() as f64 / self.hub().plan.limits.spill_bytes as f64
    }

    /// Whether turns are kept from running.
    pub fn is_paused(&self) -> bool {
        *self.hub().pauses.is_halted.borrow()
    }

    /// Waits until turns that the host calls may send.
    pub async fn until_relieved(&self) {
        self.hub().budget.until(0).await;
    }

    /// How often event time has been interrupted.
    pub fn interruptions(&self) -> u64 {
        self.hub().agenda.interruptions.load(SeqCst)
    }

    /// Ends every [`run_until`](Self::run_until) so far. None touches a grain that comes in a later pause. Gives the new
    /// number of interruptions.
    pub fn interrupt_event_time(&self) -> u64 {
        self.hub().agenda.interruptions.fetch_add(1, SeqCst) + 1
    }

    /// Waits for all messages so far, or those before a cut, and all that they cause. It reports no failure of theirs.
    pub async fn settle_for_event_time(
        &self,
        cut: Option<&Settling>,
        patience: Duration,
    ) -> Result<(), CallErrorKind> {
        let (hub, older) = (self.hub().clone(), cut.map(Settling::older));
        let settle = async move {
            let timed =
                hub.program.grains.iter().enumerate().filter(|(_, entry)| entry.has_event_time());
            let mut stalls = Vec::from_iter(timed.map(|(grain, _)| Stall::new(&hub.stash, grain)));
            let mut drained = pin!(async {
                match older {
                    Some(older) => {
                        settle::within(patience, settle::drain_generation(&hub, older)).await
                    }
                    None => settle::drain(hub.clone(), patience).await,
                }
            });
            loop {
                match timeout(hub.plan.limits.stall_timeout.max(RELEASE_POLL), &mut drained).await {
                    Ok(drained) => return drained,
                    Err(_) => stalls.iter_mut().for_each(|stall| stall.check(&hub)),
                }
            }
        };
        self.hub().run(settle).await.flatten()
    }

    /// Fires the wall timers that are due by `time`. Those that have to wait stay due.
    pub async fn fire_wall_timers(&self, time: u64, recovered: bool) -> Result<(), CallErrorKind> {
        let (hub, order) = (
            self.hub().clone(),
            Order { cause: self.cause(), flags: one_way_flags(recovered), since: None },
        );
        let fire = async move {
            for grain in 0..hub.program.grains.len() {
                fire(&hub, grain, (Clock::Wall, time), &order).await?;
            }
            Ok(())
        };
        self.hub().run(fire).await.flatten()
    }

    /// Runs the next of a type's events up to a moment, and returns true. If none is left, it fires the
    /// type's event timers up to there instead. Those that have to wait stay due. It fails once there have been more than so many `interruptions`.
    pub async fn run_until(
        &self,
        grain: usize,
        moment: Moment,
        interruptions: u64,
        recovered: bool,
    ) -> Result<bool, CallErrorKind> {
        let hub = self.hub().clone();
        let run = async move {
            let (horizon, flags) = (moment.horizon(), one_way_flags(recovered));
            let has_events = hub.waiting_events.first(grain).is_some_and(|time| time < horizon);
            if has_events {
                hub.budget.until(0).await;
            }
            let cause = hub.generations.cause_in(hub.generations.current());
            if hub.program.grains[grain].takes_events && hub.agenda.raise_horizon(grain, horizon) {
                let request = Request::new(cell::TICK, grain as u32, 4, 0)
                    .in_generation(cause.generation(), 0);
                ended(hub.own_port().submit_words(request, &tick(0, cell::SETS_HORIZON, horizon)))
                    .await?;
            }
            let order = Order { cause, flags, since: Some(interruptions) };
            if has_events {
                release(&hub, grain, horizon, &order).await?;
            } else if let Some(time) = moment.timers() {
                fire(&hub, grain, (Clock::Event, time), &order).await?;
            }
            Ok(has_events)
        };
        self.hub().run(run).await.flatten()
    }
}

/// What the turns of one firing or release have in common.
struct Order {
    cause: Cause,
    flags: u32,
    /// For event time, the number of interruptions that it was decided after.
    since: Option<u64>,
}

impl Order {
    /// Keeps pauses and snapshots off, if the order still holds.
    async fn begin<'a>(
        &self,
        hub: &'a Hub,
    ) -> Result<Option<RwLockReadGuard<'a, ()>>, CallErrorKind> {
        let Some(since) = self.since else { return Ok(None) };
        let guard = hub.pauses.transfers.read().await;
        if hub.agenda.interruptions.load(SeqCst) != since {
            return Err(CallErrorKind::Unreachable("shards have moved".to_owned()));
        }
        Ok(Some(guard))
    }
}

/// The words of a `TICK`.
fn tick(group: usize, mode: u32, time: u64) -> [u32; 4] {
    [group as u32, mode, time as u32, (time >> 32) as u32]
}

async fn ended(pending: Pending) -> Result<(), CallErrorKind> {
    pending.await.end.map_or(Ok(()), |end| Err(end.kind))
}

/// When this ends, the agenda knows of the timers that these have set.
async fn fire(
    hub: &Arc<Hub>,
    grain: usize,
    (clock, time): (Clock, u64),
    order: &Order,
) -> Result<(), CallErrorKind> {
    if hub.agenda.has_cold(grain, clock, time) {
        // A grain's `on_activate` must not run while the runtime is paused.
        hub.pauses.until_halted(false).await;
        let bring = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            Ok(hub.state.cold_tier(grain).bring_due(hub, device, clock, time)?)
        };
        let brought = paused(hub, bring).await;
        brought.inspect_err(|kind| {
            hub.lose_device(format!("grains could not be brought to the device: {kind}"))
        })?;
    }
    if hub.agenda.first(grain, clock).is_none_or(|due| due > time) {
        return Ok(());
    }
    let no_pause = order.begin(hub).await?;
    let groups = hub.agenda.take(grain, clock, time);
    if groups.is_empty() {
        return Ok(());
    }
    let request = Request::new(cell::TICK, grain as u32, 4, 0)
        .in_generation(order.cause.generation(), order.flags);
    let mut request = Request { sender: new_sender(), ..request };
    request.header.cells = TIMER_GROUP as usize / TURNS_PER_CELL;
    let mode = |is_unknown: bool| clock as u32 | if is_unknown { cell::VISITS_ALL } else { 0 };
    let ticks = Vec::from_iter(groups.iter().map(|it| tick(it.number, mode(it.is_unknown), time)));
    let shares = ticks.chunks(ticks.len().div_ceil(hub.lanes.len())).enumerate();
    let sent =
        Vec::from_iter(shares.map(|(lane, share)| {
            hub.port(lane).submit_each(request, share.len(), |at| &share[at])
        }));
    if no_pause.is_some() {
        let ports = Vec::from_iter((0..sent.len()).map(|lane| hub.port(lane)));
        try_join_all(ports.iter().map(|port| port.all_read(request.sender))).await?;
    }
    drop(no_pause);
    for pending in sent {
        ended(pending).await?;
    }
    hub.all_events_handled().await
}

/// Runs the next of a type's events that are before `horizon`.
async fn release(
    hub: &Arc<Hub>,
    grain: usize,
    horizon: u64,
    order: &Order,
) -> Result<(), CallErrorKind> {
    // A snapshot must find each event waiting, stashed or in its grain's state.
    let no_snapshot = order.begin(hub).await?;
    let (sender, terms) = (
        new_sender(),
        (order.cause.generation(), order.flags | hub.plan.durability(grain).flags()),
    );
    let (sent, last) = hub.waiting_events.take((grain, horizon), |lane, batches| {
        let port = hub.port(lane);
        (Vec::from_iter(batches.iter().map(|batch| port.submit_batch(sender, terms, batch))), port)
    });
    let used = sent.iter().filter(|(sent, _)| !sent.is_empty());

    try_join_all(
        Vec::from_iter(used.map(|(_, port)| port.clone())).iter().map(|port| port.all_read(sender)),
    )
    .await?;
    drop(no_snapshot);
    hub.waiting_events.note_run(grain, !hub.stash.is_empty());

    // A grain's timers wait for its own stashed events, so all up to the last event can fire meanwhile.
    let (mut ran, mut stall) = (
        pin!(try_join_all(sent.into_iter().flat_map(|(sent, _)| sent).map(ended))),
        Stall::new(&hub.stash, grain),
    );
    loop {
        fire(hub, grain, (Clock::Event, last), order).await?;
        if let Ok(ran) = timeout(RELEASE_POLL, &mut ran).await {
            return ran.map(drop);
        } else if hub.agenda.first(grain, Clock::Event).is_some_and(|due| due <= last) {
            stall = Stall::new(&hub.stash, grain);
        }
        stall.check(hub);
    }
}

/// Watches the messages that wait for room in a type's table. Event time waits for them, and later timers would
/// make the room, so they fail once none has got any for too long.
struct Stall {
    grain: usize,
    waiting: Option<u64>,
    since: Instant,
}

impl Stall {
    fn new(stash: &Stash, grain: usize) -> Self {
        Self { grain, waiting: stash.first_without_room(grain), since: Instant::now() }
    }

    fn check(&mut self, hub: &Arc<Hub>) {
        let now = Self::new(&hub.stash, self.grain);
        if now.waiting != self.waiting {
            *self = now;
        } else if self.waiting.is_some() && self.since.elapsed() >= hub.plan.limits.stall_timeout {
            let capacity = hub.state.cold_tier(self.grain).room.capacity;
            hub.stash.fail_without_room(hub, self.grain, &CallErrorKind::TableFull { capacity });
        }
    }
}
