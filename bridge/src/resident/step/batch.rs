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

use super::spills::{self, Served, Spill, SpillTarget};
use super::sweep::{Swept, call_each};
use super::{Wanted, reply_entry_words};
use crate::resident::To;
use crate::resident::executor::paused::{Paused, Pick, StepResults};
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::paging::cold_tier::Key;
use crate::resident::part::Part;
use crate::resident::pause::{paused, with_turns};
use crate::resident::routing::version::{Route, Routes};
use crate::{CallErrorKind, DeviceError};

pub(super) struct Batch {
    hub: Arc<Hub>,
    generation: usize,
    began: Instant,
    /// `BY_HOST`, once the host orders all envelopes.
    flags: u32,
    report: StepReport,
    results: Option<StepResults>,
    /// What the sweep's turns that went through a lane have come to.
    called: Swept,
    /// The active grains that were not on the device as the sweep began, until they are called.
    cold: Vec<Key>,
    /// How many grains the last sweep has had.
    pub grains: usize,
    /// For a type that has none yet. It keeps this only if a step runs.
    pub origin: Option<[u64; 2]>,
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

impl Batch {
    pub(super) fn new(hub: &Arc<Hub>, generation: usize) -> Self {
        let (report, called, cold, served) = Default::default();
        Self {
            hub: hub.clone(),
            generation,
            began: Instant::now(),
            flags: 0,
            report,
            results: None,
            called,
            cold,
            grains: 0,
            origin: None,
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
        let (hub, grain) = (&self.hub.clone(), self.hub.program.methods[wanted.method].grain);
        if hub.steps.needs_origin(&hub.program, grain) {
            self.origin = Some(paused(hub, |hub, device| Ok(origin(hub, device)?)).await?.0);
        }
        self.sweep(wanted, number, false).await?;
        let numbering = hub.state.cold_tier(grain).numbering();
        let mut is_at_rest = self.report.halt == cell::HALT_AT_REST;
        if self.report.halt == cell::HALT_AFTER_ROUND {
            is_at_rest = self.grains == 0 && wanted.most.is_some();
            if !is_at_rest {
                self.attend(wanted, number + self.report.steps).await?;
            }
        }
        Ok(self.ended(wanted.method, numbering, is_at_rest))
    }

    /// Starts the first step. With `by_host`, the device halts after its sweep, and the host gets all envelopes.
    pub(super) async fn sweep(
        &mut self,
        wanted: &Wanted,
        number: u64,
        by_host: bool,
    ) -> Result<(), CallErrorKind> {
        let (hub, method) = (&self.hub, wanted.method);
        let grain = hub.program.methods[method].grain;
        hub.state.pin(true);
        let by_host = by_host
            || (0..hub.program.grains.len()).any(|grain| hub.state.cold_tier(grain).has_cold());
        self.flags = if by_host { cell::BY_HOST } else { 0 };
        let modes = [
            (!wanted.argument.is_empty(), cell::NUMBERED),
            (by_host, cell::ATTENDED),
            (wanted.most.is_some(), cell::ENDS_AT_REST),
        ];
        let origin = hub.steps.types.lock()[grain].count.origin.or(self.origin);
        let order = StepOrder {
            kind: cell::ORDER_SWEEP,
            flags: cell::STEP | self.flags,
            method: method as u32,
            generation: self.generation as u32,
            mode: modes.iter().filter(|mode| mode.0).fold(0, |all, mode| all | mode.1),
            // They depend on the routing that the turns see.
            boards: 0,
            number,
            steps: wanted.most.unwrap_or(1),
            seed: origin.map_or([0; 2], |origin| KeySeed(origin).with(grain as u64).0),
        };
        self.cold = self.follow(order, wanted).await?;
        self.grains = self.report.visited as usize + self.cold.len();
        Ok(())
    }

    /// Ends a step whose offers the host has put on the boards.
    pub(super) async fn end_by_host(&mut self, method: usize) -> Result<Ended, CallErrorKind> {
        let report = self.report;
        let read = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            Ok(device.step_results(hub, method, &report)?)
        };
        self.results = Some(paused(&self.hub, read).await?);
        Ok(Ended { numbering: None, ..self.ended(method, (0, 0), false) })
    }

    /// `numbering` is that of the type's records at the sweep.
    fn ended(
        &mut self,
        method: usize,
        (removed, numbering): (usize, u64),
        is_at_rest: bool,
    ) -> Ended {
        let (hub, grains) = (&self.hub, self.grains);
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
        Ended { grains, entries, numbering: is_whole.then_some(numbering), total, is_at_rest }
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
                if order.kind == cell::ORDER_SWEEP && !hub.program.boards.is_empty() {
                    let routing =
                        hub.routing.current(hub.bridge()).map_err(CallErrorKind::Topic)?;
                    let subscribers = |topic| subscribers(hub, &routing.routes, topic);
                    order.boards = hub.program.replaced_by(method, subscribers);
                }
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
            let (own, report, results) = with_turns(&self.hub, slice).await?;
            cold.extend(own);
            if report.halt != cell::HALT_FOR_TIME {
                (self.report, self.results) = (report, results);
                return Ok(cold);
            }
            order = StepOrder { kind: cell::ORDER_RESUME, ..StepOrder::default() };
        }
    }

    pub(super) async fn order(&mut self, kind: u32, wanted: &Wanted) -> Result<(), CallErrorKind> {
        self.follow(StepOrder { kind, ..StepOrder::default() }, wanted).await.map(drop)
    }

    fn round_flags(&self) -> u32 {
        self.flags
            | if self.began.elapsed() > self.hub.plan.limits.call_timeout {
                cell::LAST_ROUND
            } else {
                0
            }
    }

    /// Takes the step with this number to its end, from a round whose turns on the device have run.
    async fn attend(&mut self, wanted: &Wanted, number: u64) -> Result<(), CallErrorKind> {
        let mut due = Vec::new();
        loop {
            due = self.finish_round(wanted, number, due).await?;
            if due.iter().any(|spill| matches!(spill.to, SpillTarget::Grain { .. })) {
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

    /// Runs what the device has left of a round, and the spills that are `due` in it. Gives those for the next.
    pub(super) async fn finish_round(
        &mut self,
        wanted: &Wanted,
        number: u64,
        due: Vec<Spill>,
    ) -> Result<Vec<Spill>, CallErrorKind> {
        let (hub, mut cold) = (&self.hub.clone(), std::mem::take(&mut self.cold));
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
            let gathers = reply_entry_words(&hub.program, wanted.method) > 0;
            call_each(
                hub,
                (wanted.method, &argument),
                &cold,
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
        Ok(self.take_spills())
    }

    fn take_spills(&self) -> Vec<Spill> {
        let mut spills = std::mem::take(&mut self.hub.steps.left.lock().spills);
        spills.iter_mut().for_each(|spill| spill.pass_queue(&self.hub.hosts));
        spills
    }
}

/// The methods of resident grains that hear one of the program's topics.
fn subscribers(hub: &Hub, routes: &Routes, topic: usize) -> Vec<usize> {
    let method = |route: &Route| match route.kind {
        cell::ROUTE_HOST => match hub.hosts.get(route.operand)?.feed()?.target() {
            To::Method(method) | To::All(method) => Some(method),
            _ => None,
        },
        _ => Some(route.method),
    };
    routes.of(hub.plan.topic_ids[topic]).filter_map(method).collect()
}

/// A hash of all grains' keys that does not depend on where they are: the sum of a hash of each.
pub(super) fn origin(hub: &Hub, device: &mut dyn Paused) -> Result<KeySeed, DeviceError> {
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
        for part in records.parts() {
            part?.chunks_exact(tier.shape.stride).for_each(|record| add(tier.shape.key(record)));
        }
    }
    Ok(KeySeed(sum))
}
