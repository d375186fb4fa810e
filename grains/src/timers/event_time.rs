//! Event time: runs resident grains' events and event timers up to the watermark.
//!
//! It goes in rounds, between which everything settles. In a round a type runs as far as nothing that can
//! reach it is still to come: so a pipeline takes a round for each stage, however far the watermark has
//! moved, and types that can reach each other or themselves take one for each moment.

use std::time::Duration;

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
    /// with all that they cause. `u64::MAX` ends event time. In a cluster it is that of all nodes.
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
        raise(&self.watermark, to);
    }

    /// Ends once all has run up to a watermark, or gives none at shutdown.
    pub fn reached(&self, watermark: u64) -> impl Future<Output = Option<()>> + Send + use<> {
        let mut reached = self.reached.subscribe();
        self.until_stopped(async move { drop(reached.wait_for(|&it| it >= watermark).await) })
    }

    pub fn has_reached(&self, watermark: u64) -> bool {
        self.last_reached() >= watermark
    }

    pub fn last_reached(&self) -> u64 {
        *self.reached.borrow()
    }

    pub fn note_reached(&self, watermark: u64) {
        raise(&self.reached, watermark);
        self.raise_watermark(watermark);
    }
}

fn raise(time: &tokio::sync::watch::Sender<u64>, to: u64) {
    time.send_if_modified(|time| std::mem::replace(time, to.max(*time)) < to);
}

/// Each type's first event or timer.
pub(crate) type Due = Vec<(usize, Moment)>;

/// What a round runs.
pub(crate) enum Round {
    /// Each type from its first moment up to a limit.
    Stages(Vec<(usize, Moment, Moment)>),
    /// Nothing is left before this watermark.
    Reached(u64),
}

/// Where a round is to run.
enum Scene {
    Here(u64),
    #[cfg(feature = "cluster")]
    Nodes(crate::cluster::Survey),
}

pub(super) async fn follow_watermark(silo: Silo) {
    let timers = silo.device_timers();
    let (mut watermarks, mut backoff) = (timers.watermark.subscribe(), Backoff::new());
    loop {
        let watermark = *watermarks.borrow_and_update();
        // A late message may set a timer that is overdue.
        let is_overdue =
            silo.next_moments().iter().any(|&(_, next)| next <= Moment::of_timers(watermark));
        if is_overdue || !timers.has_reached(watermark) {
            if let Err(kind) = advance(&silo, watermark).await {
                tracing::debug!("event time has to wait: {kind}");
                backoff.pause().await;
                continue;
            }
            backoff = Backoff::new();
            timers.note_reached(watermark);
        }
        tokio::select! {
            _ = watermarks.changed() => {}
            () = silo.runtime().agenda_changed(Clock::Event) => {}
        }
    }
}

async fn advance(silo: &Silo, watermark: u64) -> Result<(), CallErrorKind> {
    let (end, mut before, mut backoff) = (Moment::of_timers(watermark), Vec::new(), Backoff::new());
    loop {
        let (scene, mut due) = settle(silo).await?;
        due.retain(|&(_, moment)| moment <= end);
        if due.is_empty() {
            return scene.run(silo, Round::Reached(watermark)).await;
        } else if due == before {
            backoff.pause().await;
        } else {
            backoff = Backoff::new();
        }
        let reach = reach_of_types(silo);
        let reaches = |from: usize, to: usize| reach[from] >> to & 1 != 0;
        let stage = |&(grain, first): &(usize, Moment)| {
            let upstream = due.iter().filter(|&&(other, _)| reaches(other, grain));
            let bounds = upstream
                .map(|&(other, next)| if reaches(grain, other) { next } else { next.previous() });
            (grain, first, bounds.fold(end, Moment::min))
        };
        scene.run(silo, Round::Stages(due.iter().map(stage).collect())).await?;
        before = due;
    }
}

async fn settle(silo: &Silo) -> Result<(Scene, Due), CallErrorKind> {
    #[cfg(feature = "cluster")]
    if let Some(services) = silo.services() {
        return services
            .event_time
            .survey(silo.timeout())
            .await
            .map(|(survey, due)| (Scene::Nodes(survey), due));
    }
    silo.runtime().settle_for_event_time(None, Duration::MAX).await?;
    Ok((Scene::Here(silo.runtime().interruptions()), silo.next_moments()))
}

impl Scene {
    async fn run(self, silo: &Silo, round: Round) -> Result<(), CallErrorKind> {
        match self {
            Self::Here(interruptions) => silo.run_round(round, interruptions).await,
            #[cfg(feature = "cluster")]
            Self::Nodes(survey) => survey.run(round, silo.timeout()).await,
        }
    }
}

impl Silo {
    fn timed_types(&self) -> impl Iterator<Item = usize> {
        let types = self.runtime().program().grains.iter().enumerate();
        types.filter(|(_, entry)| entry.has_event_time()).map(|(grain, _)| grain)
    }

    /// Those of this silo's grains.
    pub(crate) fn next_moments(&self) -> Due {
        self.timed_types()
            .filter_map(|grain| Some((grain, self.runtime().next_moment(grain)?)))
            .collect()
    }

    /// Runs this silo's part of a round, unless event time has had more `interruptions` by then.
    pub(crate) async fn run_round(
        &self,
        round: Round,
        interruptions: u64,
    ) -> Result<(), CallErrorKind> {
        match round {
            Round::Stages(stages) => {
                for (grain, first, limit) in stages {
                    self.run_stage(grain, (first, limit), interruptions).await?;
                }
            }
            Round::Reached(watermark) => {
                // From now on earlier events run at once.
                for grain in Vec::from_iter(self.timed_types()) {
                    self.runtime()
                        .run_until(
                            grain,
                            Moment::of_timers(watermark),
                            interruptions,
                            self.outbox().serves_last_run(),
                        )
                        .await?;
                }
                self.device_timers().note_reached(watermark);
            }
        }
        Ok(())
    }

    /// Runs a type up to a limit, unless later stages must catch up first with the events that it has sent. It looks for
    /// that after each stride of event time, which grows while that is not so.
    async fn run_stage(
        &self,
        grain: usize,
        (mut next, limit): (Moment, Moment),
        interruptions: u64,
    ) -> Result<(), CallErrorKind> {
        let (runtime, strides) = (self.runtime(), &self.device_timers().strides);
        let most = runtime.waiting_events() + STAGE_LEAD;
        while next <= limit {
            let stride = *strides.lock().entry(grain).or_insert(1);
            let end = next.later_by(stride).min(limit);
            while runtime
                .run_until(grain, end, interruptions, self.outbox().serves_last_run())
                .await?
                && runtime.waiting_events() < most
            {}
            if runtime.waiting_events() >= most {
                strides.lock().insert(grain, stride / 2);
                break;
            } else if end < limit {
                strides.lock().insert(grain, stride.saturating_mul(2).max(1));
            }
            // Timers that have to wait are tried again in the next round.
            let Some(later) = runtime.next_moment(grain).filter(|&later| later > end) else {
                break;
            };
            next = later;
        }
        Ok(())
    }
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
