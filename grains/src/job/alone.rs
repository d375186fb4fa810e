//! Runs a job on a lone silo.
//!
//! Each step enters the device as one injection, together with its progress. A snapshot has all of an injection or
//! none, so the stored positions are always those of the stored grains. A watermark is used only after the injection
//! that has it, so no snapshot shows its effects without it.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use tokio::time::timeout;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Batch, Durability, To};

use super::intake::{Intake, Step};
use super::limits::{CHUNKS_IN_FLIGHT, CROWDED, IN_FLIGHT_ONE_IN, LISTING_PERIOD, STASHED_WEIGHT};
use super::progress::Progress;
use super::{Counts, JobError};
use crate::limits::LONGEST_WAIT;
use crate::silo::Silo;
use crate::store::{Commit, Expect};

pub(super) async fn run<R: Send + 'static>(
    mut intake: Intake<R>,
    stored: Progress,
) -> Result<Counts, JobError> {
    let (silo, changed) = (intake.silo.same_sender(), intake.adopt(stored));
    (0..intake.parts.len()).for_each(|partition| intake.open(partition));
    let mut in_flight = VecDeque::from([(0, inject(&intake, Step { changed, ..Step::default() }))]);
    let (mut bytes, most_bytes) = (0, silo.runtime().spill_bytes() / IN_FLIGHT_ONE_IN);
    while intake.parts.iter().any(|part| part.reader.is_some()) {
        while in_flight.len()
            >= if bytes < most_bytes { CHUNKS_IN_FLIGHT.end } else { CHUNKS_IN_FLIGHT.start }
        {
            let (own, ran) = in_flight.pop_front().expect("there are some");
            ran.await.map_err(JobError::Stopped)?;
            bytes -= own;
        }
        let mut step = intake.step(until_caught_up(&silo).await, LISTING_PERIOD).await?;
        // Before the step's watermark is used, so that a new partition holds that back too.
        let names = intake.listed()?;
        for partition in intake.add(names)? {
            intake.open(partition);
            step.changed.push(partition);
        }
        if !step.changed.is_empty() {
            let own = step.batches.iter().map(|batch| weight(&silo, batch)).sum();
            in_flight.push_back((own, inject(&intake, step)));
            bytes += own;
            intake.count();
        }
    }
    try_join_all(in_flight.into_iter().map(|(_, ran)| ran)).await.map_err(JobError::Stopped)?;
    finish(&silo, intake.job.time.is_some()).await.map_err(JobError::Stopped)?;
    Ok(intake.count())
}

fn weight(silo: &Silo, batch: &Batch) -> usize {
    let methods = &silo.runtime().program().methods;
    let waits = matches!(batch.to, To::Method(method) if methods[method].takes_event);
    batch.bytes.len() + if waits { 0 } else { batch.count * STASHED_WEIGHT }
}

/// Waits while the grains have fallen behind. Gives the share of their budget that waiting events take then.
async fn until_caught_up(silo: &Silo) -> f64 {
    let (runtime, timers) = (silo.runtime(), silo.device_timers());
    runtime.until_relieved().await;
    let watermark = timers.watermark();
    while runtime.waiting_events() > CROWDED && !timers.has_reached(watermark) {
        _ = timeout(Duration::from_millis(10), timers.reached(watermark)).await;
    }
    runtime.waiting_events()
}

fn inject<R: Send + 'static>(
    intake: &Intake<R>,
    step: Step,
) -> BoxFuture<'static, Result<(), CallErrorKind>> {
    let (silo, parts) = (&intake.silo, step.changed.iter().map(|&number| &intake.parts[number]));
    let progress =
        || parts.fold(Commit::new(), |all, part| part.reached.add_to(all, &part.key, Expect::Any));
    let ran = silo.outbox().inject_records(
        step.batches,
        silo.checkpoints().stores().then(progress),
        step.dead,
    );
    if intake.job.time.is_some() {
        silo.device_timers().raise_watermark(intake.watermark());
    }
    ran
}

async fn finish(silo: &Silo, has_time: bool) -> Result<(), CallErrorKind> {
    if has_time {
        tokio::select! {
            _ = silo.device_timers().reached(u64::MAX) => {}
            kind = silo.runtime().failed() => return Err(kind),
        }
    }
    silo.runtime().drained(LONGEST_WAIT).await?;
    silo.checkpoints().catch_up(|how, _| how != Durability::Volatile).await
}
