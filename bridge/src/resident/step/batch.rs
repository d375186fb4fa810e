//! The steps that a device runs on one order, for the holder of the `walks` lock.
//!
//! The device orders envelopes by itself while all their receivers are on it. Once a turn has left anything to the
//! host, the host attends the rest of that step, round by round. Once a receiver is not on the device, the host orders
//! all envelopes, so that grains are free to come and go.

use std::sync::Arc;
use std::time::Instant;

use warpgrain_kernels::grain::Fault;
use warpgrain_kernels::runtime::cell;
use warpgrain_kernels::runtime::launch::{StepOrder, StepReport};
use warpgrain_kernels::runtime::new_keys::KeySeed;

use super::spills::{self, Served, Spill};
use super::sweep::{Swept, call_each};
use super::{Wanted, reply_entry_words};
use crate::resident::executor::paused::{Paused, Pick, StepResults};
use crate::resident::hub::Hub;
use crate::resident::lane::Part;
use crate::resident::memory::words;
use crate::resident::paging::cold_tier::Key;
use crate::resident::pause::{paused, with_turns};
use crate::{CallErrorKind, DeviceError};

/// How many records are read from a device at a time.
const READ_AT_ONCE: usize = 1 << 16;

pub(super) struct Batch<'a> {
    hub: &'a Arc<Hub>,
    generation: usize,
    began: Instant,
    /// `BY_HOST`, once the host orders all envelopes.
    flags: u32,
    report: StepReport,
    results: Option<StepResults>,
    /// What the sweep's turns that went through a lane have come to.
    called: Swept,
    pub served: Served,
}

/// The last step of a batch.
pub(super) struct Ended {
    pub grains: usize,
    /// The key and the reply of each grain, if those are kept.
    pub entries: Vec<u32>,
    /// Changes when records get new numbers. `None` unless the entries are those of all records, in order.
    pub numbering: Option<u64>,
    pub total: Result<Option<Vec<u8>>, Fault>,
    pub is_at_rest: bool,
}

impl<'a> Batch<'a> {
    pub(super) fn new(hub: &'a Arc<Hub>, generation: usize) -> Self {
        let (report, called, served) = Default::default();
        Self {
            hub,
            generation,
            began: Instant::now(),
            flags: 0,
            report,
            results: None,
            called,
            served,
        }
    }

    /// How many have ended.
    pub(super) fn steps(&self) -> u64 {
        self.report.steps
    }

    /// The first step has this number.
    pub(super) async fn run(
        &mut self,
        wanted: &Wanted,
        number: u64,
    ) -> Result<Ended, CallErrorKind> {
        let (hub, method) = (self.hub, wanted.method);
        let grain = hub.program.methods[method].grain;
        hub.state.pin(true);
        if hub.program.makes_keys && hub.steps.origin.get().is_none() {
            let origin = paused(hub, |hub, device| Ok(origin(hub, device)?)).await?;
            hub.steps.origin.get_or_init(|| origin);
        }
        let has_cold =
            (0..hub.program.grains.len()).any(|grain| hub.state.cold_tier(grain).has_cold());
        self.flags = if has_cold { cell::BY_HOST } else { 0 };
        let modes = [
            (!wanted.argument.is_empty(), cell::NUMBERED),
            (has_cold, cell::ATTENDED),
            (wanted.most.is_some(), cell::ENDS_AT_REST),
        ];
        let order = StepOrder {
            kind: cell::ORDER_SWEEP,
            flags: cell::STEP | self.flags,
            method: method as u32,
            generation: self.generation as u32,
            mode: modes.iter().filter(|mode| mode.0).fold(0, |all, mode| all | mode.1),
            boards: hub.program.methods[method].replaces,
            number,
            steps: wanted.most.unwrap_or(1),
            seed: hub.steps.origin.get().map_or([0; 2], |origin| origin.with(grain as u64).0),
        };
        let cold = self.follow(order, wanted).await?;
        let (removed, numbering) = hub.state.cold_tier(grain).numbering();
        let mut is_at_rest = self.report.halt == cell::HALT_AT_REST;
        let grains = self.report.visited as usize + cold.len();
        if self.report.halt == cell::HALT_AFTER_ROUND {
            is_at_rest = grains == 0 && wanted.most.is_some();
            if !is_at_rest {
                self.attend(wanted, number + self.report.steps, cold).await?;
            }
        }

        let StepResults { replies, total } =
            self.results.take().unwrap_or(StepResults { replies: Vec::new(), total: Ok(None) });
        let (stride, mut entries) =
            (reply_entry_words(&hub.program, method), Vec::with_capacity(replies.len()));
        for entry in replies.chunks_exact(stride.max(1)).filter(|entry| entry[0] != 0) {
            entries.extend_from_slice(&entry[1..]);
        }
        let is_whole = self.report.is_listed == 0
            && removed == 0
            && entries.len() == grains * stride.saturating_sub(1);
        let Swept { gathered, parts, .. } = std::mem::take(&mut self.called);
        if stride > 0 {
            entries.extend(gathered);
            for Part { key, reply, .. } in parts {
                entries.extend(key.into_iter().chain(reply.into_iter().flatten()).take(stride - 1));
            }
        }
        Ok(Ended { grains, entries, numbering: is_whole.then_some(numbering), total, is_at_rest })
    }

    /// Has the device follow an order until it halts, for another reason than time. For a sweep, gives the keys of the
    /// active grains that were not on the device as it began.
    async fn follow(
        &mut self,
        mut order: StepOrder,
        wanted: &Wanted,
    ) -> Result<Vec<Key>, CallErrorKind> {
        let (method, mut cold) = (wanted.method, Vec::new());
        loop {
            order.flags |= self.round_flags();
            let argument =
                if order.kind == cell::ORDER_SWEEP { wanted.argument.clone() } else { Vec::new() };
            let slice = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
                let (entry, grain) =
                    (hub.program.grain_of(method), hub.program.methods[method].grain);
                let cold = match order.kind {
                    cell::ORDER_SWEEP => {
                        hub.state.cold_tier(grain).cold_keys(|state| entry.is_active(state))
                    }
                    _ => Vec::new(),
                };
                hub.tell_time();
                let report = device.step(hub, order, &argument)?;
                let has_ended = matches!(report.halt, cell::HALT_AFTER_STEP | cell::HALT_AT_REST)
                    && report.steps > 0;
                Ok((
                    cold,
                    report,
                    has_ended.then(|| device.step_results(hub, method, &report)).transpose()?,
                ))
            };
            let (own, report, results) = with_turns(self.hub, slice).await?;
            cold.extend(own);
            if report.halt != cell::HALT_FOR_TIME {
                (self.report, self.results) = (report, results);
                return Ok(cold);
            }
            order = StepOrder { kind: cell::ORDER_RESUME, ..StepOrder::default() };
        }
    }

    async fn order(&mut self, kind: u32, wanted: &Wanted) -> Result<(), CallErrorKind> {
        self.follow(StepOrder { kind, ..StepOrder::default() }, wanted).await.map(drop)
    }

    fn round_flags(&self) -> u32 {
        self.flags
            | if self.began.elapsed() > self.hub.limits.call_timeout { cell::LAST_ROUND } else { 0 }
    }

    /// Takes the step with this number to its end, from a round whose turns on the device have run.
    async fn attend(
        &mut self,
        wanted: &Wanted,
        number: u64,
        mut cold: Vec<Key>,
    ) -> Result<(), CallErrorKind> {
        let (hub, mut due) = (self.hub, Vec::new());
        loop {
            let (flags, deferred) =
                (self.report.flags, std::mem::take(&mut hub.steps.left.lock().deferred));
            let round = (self.generation, flags & !(cell::SWEPT | cell::GATHER));
            hub.state.pin(self.flags & cell::BY_HOST == 0);
            let has_turns = cold.len() + deferred.len() + due.len() > 0;
            let mut failures = Vec::new();
            if flags & cell::SWEPT != 0 {
                let key_words = hub.program.grain_of(wanted.method).key_words;
                cold.extend(deferred.iter().map(|(_, message)| Key::from(&message[..key_words])));
                let mut argument = wanted.argument.clone();
                argument.iter_mut().zip(words::of(&number)).for_each(|(to, word)| *to = word);
                let (keys, gathers) =
                    (std::mem::take(&mut cold), reply_entry_words(&hub.program, wanted.method) > 0);
                call_each(
                    hub,
                    (wanted.method, &argument),
                    &keys,
                    (self.generation, flags),
                    gathers,
                    &mut self.called,
                )
                .await?;
                failures.extend(self.called.parts.extract_if(.., |part| part.reply.is_err()));
            } else {
                failures.extend(spills::call_in_order(hub, &deferred, round).await);
            }
            failures.extend(spills::deliver(hub, due, round, &mut self.served).await?);
            failures
                .into_iter()
                .filter_map(|part| part.reply.err())
                .for_each(|error| hub.steps.fail(hub, error));
            if has_turns {
                self.order(cell::ORDER_COUNT, wanted).await?;
            }

            due = self.take_spills();
            if due.iter().any(|spill| spill.stays(hub)) {
                self.flags |= cell::BY_HOST;
                if self.report.envelopes > 0 {
                    self.order(cell::ORDER_SPILL, wanted).await?;
                    due.extend(self.take_spills());
                }
            }
            if self.report.envelopes == 0 && due.is_empty() {
                return self.order(cell::ORDER_PUBLISH, wanted).await;
            }
            self.order(cell::ORDER_DELIVER, wanted).await?;
        }
    }

    fn take_spills(&self) -> Vec<Spill> {
        let mut spills = std::mem::take(&mut self.hub.steps.left.lock().spills);
        spills.iter_mut().for_each(|spill| spill.pass_queue(self.hub));
        spills
    }
}

/// A hash of all grains' keys that does not depend on where they are.
fn origin(hub: &Hub, device: &mut dyn Paused) -> Result<KeySeed, DeviceError> {
    let mut sum = [0_u64; 2];
    for grain in 0..hub.program.grains.len() {
        let mut add = |key: &[u32]| {
            let own = KeySeed::default().with_grain(grain, key).0;
            sum = [0, 1].map(|half| sum[half].wrapping_add(own[half]));
        };
        let (tier, records) = (
            hub.state.cold_tier(grain),
            device.select(grain, Pick { none_of: cell::GONE, ..Pick::ALL })?,
        );
        tier.cold.keys().for_each(|key| add(key));
        for first in (0..records.len()).step_by(READ_AT_ONCE) {
            let part = records.read(first..records.len().min(first + READ_AT_ONCE))?;
            part.chunks_exact(tier.shape.stride).for_each(|record| add(tier.shape.key(record)));
        }
    }
    Ok(KeySeed(sum))
}
