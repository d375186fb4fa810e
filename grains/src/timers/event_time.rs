//! Event time: runs resident grains' events and event timers up to the watermark.
//!
//! It goes in rounds, between which everything settles. In a round a type runs as far as nothing that can
//! reach it is still to come: so a pipeline takes a round for each stage, however far the watermark has
//! moved, and types that can reach each other or themselves take one for each moment.

use warpgrain_bridge::resident::Moment;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::limits::MAX_GRAIN_TYPES;

use super::DeviceTimers;
use super::device::Backoff;
use crate::durable::outbox::Place;
use crate::limits::STAGE_LEAD;
use crate::silo::Silo;

/// A bit for each resident type.
type Types = u64;

const _: () = assert!(MAX_GRAIN_TYPES <= Types::BITS as usize);

impl Silo {
    /// Says that no event before `watermark` is still to be sent, and waits until the earlier
    /// [`Event`](crate::Event)s have run, and the [`EventTimer`](crate::EventTimer)s that are due by then,
    /// with all that they cause. `u64::MAX` ends event time.
    ///
    /// The watermark never goes back, and starts at 0 in each run. It goes on to `watermark` even if this
    /// times out. A [job](crate::job) with event time does all this by itself.
    pub async fn advance_event_time(&self, watermark: u64) -> Result<(), CallError> {
        let error = |kind, outcome| CallError::new(kind, outcome, "event time");
        if self.hosts().site.cause_of_turn().is_some() {
            let path = "a turn -> advance_event_time -> that turn".to_owned();
            return Err(error(CallErrorKind::Cycle(path), Outcome::DidNotRun));
        }
        self.device_timers().raise_watermark(watermark);
        let (reached, timeout) = (self.device_timers().reached(watermark), self.timeout());
        match self
            .hosts()
            .site
            .clock
            .run(async move { tokio::time::timeout(timeout, reached).await })
            .await
        {
            Ok(Some(())) => Ok(()),
            Ok(None) => Err(error(CallErrorKind::ShutDown, Outcome::MayHaveRun)),
            Err(_) => Err(error(CallErrorKind::Timeout(timeout), Outcome::MayHaveRun)),
        }
    }
}

impl DeviceTimers {
    pub fn watermark(&self) -> u64 {
        *self.watermark.borrow()
    }

    pub fn raise_watermark(&self, to: u64) {
        self.watermark
            .send_if_modified(|watermark| std::mem::replace(watermark, to.max(*watermark)) < to);
    }

    /// Ends once all has run up to a watermark, or gives none at shutdown.
    pub fn reached(&self, watermark: u64) -> impl Future<Output = Option<()>> + Send + use<> {
        let mut reached = self.reached.subscribe();
        self.until_stopped(async move { drop(reached.wait_for(|&it| it >= watermark).await) })
    }

    pub fn has_reached(&self, watermark: u64) -> bool {
        *self.reached.borrow() >= watermark
    }
}

pub(super) async fn follow_watermark(silo: Silo) {
    let (timers, runtime) = (silo.device_timers(), silo.runtime());
    let types = runtime.program().grains.iter().enumerate();
    let timed =
        Vec::from_iter(types.filter(|(_, entry)| entry.has_event_time()).map(|(grain, _)| grain));
    let (mut watermarks, mut backoff) = (timers.watermark.subscribe(), Backoff::new());
    let mut strides = [1; MAX_GRAIN_TYPES];
    loop {
        let watermark = *watermarks.borrow_and_update();
        let end = Moment::of_timers(watermark);
        // A late message may set a timer that is overdue.
        let is_overdue =
            timed.iter().any(|&grain| runtime.next_moment(grain).is_some_and(|it| it <= end));
        if is_overdue || !timers.has_reached(watermark) {
            if advance(&silo, &timed, end, &mut strides).await.is_err() {
                backoff.pause().await;
                continue;
            }
            timers.reached.send_replace(watermark);
        }
        tokio::select! {
            _ = watermarks.changed() => {}
            () = runtime.agenda_changed(Clock::Event) => {}
        }
    }
}

async fn advance(
    silo: &Silo,
    timed: &[usize],
    end: Moment,
    strides: &mut [u64],
) -> Result<(), CallErrorKind> {
    let (runtime, mut before, mut backoff) = (silo.runtime(), Vec::new(), Backoff::new());

    loop {
        runtime.settle_for_event_time().await?;
        let next = timed.iter().filter_map(|&grain| Some((grain, runtime.next_moment(grain)?)));
        let due = Vec::from_iter(next.filter(|&(_, moment)| moment <= end));
        if due.is_empty() {
            // From now on earlier events run at once.
            for &grain in timed {
                runtime.run_until(grain, end, silo.outbox().serves_last_run()).await?;
            }
            return Ok(());
        } else if due == before {
            backoff.pause().await;
        } else {
            backoff = Backoff::new();
        }
        let reach = reach_of_types(silo);
        let reaches = |from: usize, to: usize| reach[from] >> to & 1 != 0;
        for &(grain, first) in &due {
            let upstream = due.iter().filter(|&&(other, _)| reaches(other, grain));
            let bounds = upstream
                .map(|&(other, next)| if reaches(grain, other) { next } else { next.previous() });
            let limit = bounds.fold(end, Moment::min);
            run(silo, grain, (first, limit), &mut strides[grain]).await?;
        }
        before = due;
    }
}

/// Runs a type up to a limit, unless later stages must catch up first with the events that it has sent. It looks for
/// that after each `stride` of event time, which grows while that is not so.
async fn run(
    silo: &Silo,
    grain: usize,
    (mut next, limit): (Moment, Moment),
    stride: &mut u64,
) -> Result<(), CallErrorKind> {
    let runtime = silo.runtime();
    let most = runtime.waiting_events() + STAGE_LEAD;
    while next <= limit {
        let end = next.later_by(*stride).min(limit);
        while runtime.run_until(grain, end, silo.outbox().serves_last_run()).await?
            && runtime.waiting_events() < most
        {}
        if runtime.waiting_events() >= most {
            *stride /= 2;
            break;
        } else if end < limit {
            *stride = stride.saturating_mul(2).max(1);
        }
        // Timers that have to wait are tried again in the next round.
        let Some(later) = runtime.next_moment(grain).filter(|&later| later > end) else { break };
        next = later;
    }
    Ok(())
}

/// For each resident type, those that its messages can reach, through any number of others.
fn reach_of_types(silo: &Silo) -> Vec<Types> {
    let (outbox, program) = (silo.outbox(), silo.runtime().program());
    let subscribers = |topic: usize| {
        let topic = &outbox.directory.handlers_topics[topic];
        let Ok(audience) = outbox.directory.audience(&topic.name, &topic.types) else { return 0 };
        let live = audience
            .members
            .iter()
            .filter(|it| it.named_stream().is_none())
            .filter_map(|it| it.grains());
        let types =
            live.chain(&audience.remembered).filter_map(|it| outbox.receivers.at(&it.address));
        types.fold(0, |all: Types, method| match method.place {
            Place::Resident { number, .. } => all | 1 << program.methods[number].grain,
            // A host grain can call any.
            Place::Host { .. } => Types::MAX,
        })
    };
    let mut reach = Vec::from_iter(program.grains.iter().map(|entry| {
        let sent = entry.receivers.iter().map(|&grain| 1 << grain);
        sent.chain(entry.topics.iter().map(|&topic| subscribers(topic)))
            .fold(0, |all: Types, some| all | some)
    }));
    for through in 0..reach.len() {
        let further = reach[through];
        reach.iter_mut().filter(|it| **it >> through & 1 != 0).for_each(|it| *it |= further);
    }
    reach
}
