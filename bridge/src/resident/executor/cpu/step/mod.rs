//! Steps on the CPU. They follow the same orders as the step kernel, and halt where `planner.cuh` does.

mod filing;
pub(crate) mod keys;
pub(super) mod pool;
mod rounds;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use parking_lot::Mutex;
use warpgrain_kernels::grain::{Fault, Offers};
use warpgrain_kernels::runtime::launch::{StepOrder, StepReport};
use warpgrain_kernels::runtime::new_keys::KeySeed;
use warpgrain_kernels::runtime::{Program, cell};

use self::keys::Parents;
use self::pool::Pool;
use self::rounds::{Round, Slice, Sweep};
use super::tile::Tile;
use crate::resident::executor::event::Sender;
use crate::resident::executor::paused::StepResults;
use crate::resident::limits::STEP_SLICE;
use crate::resident::memory::words;
use crate::resident::step::{Offered, Spill, SpillTarget, boards, reply_entry_words};

/// The offers on each board. They change only while no tile runs.
pub(crate) type Boards = Arc<[Option<Arc<Offers>>]>;

pub(super) struct Steps {
    /// Two for messages, and `OFFERS`.
    pub pools: [Pool; 3],
    pub parents: Parents,
    pub boards: Mutex<Boards>,
    plan: Mutex<Plan>,
}

#[derive(Default)]
struct Plan {
    order: StepOrder,
    argument: Vec<u32>,
    stage: Stage,
    report: StepReport,
    is_attended: bool,
    /// No step starts after this.
    last_start: Option<Instant>,
    replies: Vec<AtomicU32>,
    fault: Option<Fault>,
}

#[derive(Default)]
enum Stage {
    #[default]
    BeginStep,
    Sweep(Sweep),
    EndRound,
    Spill,
    BeginRound,
    Deliver(Round),
    Publish,
}

impl Steps {
    pub(super) fn new(units: usize, boards: usize) -> Self {
        let (parents, plan) = Default::default();
        Self {
            pools: [units; 3].map(Pool::new),
            parents,
            boards: Mutex::new(vec![None; boards].into()),
            plan,
        }
    }

    /// The pool that turns with these flags write their messages to.
    #[inline]
    pub(super) fn pool(&self, flags: u32) -> &Pool {
        &self.pools[usize::from(flags & cell::ODD != 0)]
    }

    /// Goes on until it halts. `tile` has no messages.
    pub(super) fn obey(&self, tile: &Tile<'_>, order: StepOrder, argument: &[u32]) -> StepReport {
        let (plan, ends_at) = (&mut *self.plan.lock(), Instant::now() + STEP_SLICE);
        match order.kind {
            cell::ORDER_SWEEP => {
                *plan = Plan {
                    order,
                    argument: argument.to_vec(),
                    last_start: Some(ends_at),
                    ..Plan::default()
                };
                self.pools.iter().for_each(|pool| pool.reuse(pool.take()));
            }
            cell::ORDER_COUNT => plan.stage = Stage::EndRound,
            cell::ORDER_SPILL => plan.stage = Stage::Spill,
            cell::ORDER_DELIVER => plan.stage = Stage::BeginRound,
            cell::ORDER_PUBLISH => plan.stage = Stage::Publish,
            _ => {}
        }
        plan.order.flags |= order.flags & (cell::LAST_ROUND | cell::BY_HOST);
        loop {
            let boards = &self.boards.lock().clone();
            let (tile, generation) = (&Tile { boards, ..*tile }, plan.order.generation as usize);
            let halt =
                self.advance(plan, &Slice { tile, generation, flags: plan.report.flags, ends_at });
            if let Some(halt) = halt.or((Instant::now() > ends_at).then_some(cell::HALT_FOR_TIME)) {
                return StepReport { halt, ..plan.report };
            }
        }
    }

    /// Does one stage, or a time slice of it. Gives the reason if it halts then.
    fn advance(&self, plan: &mut Plan, slice: &Slice<'_>) -> Option<u32> {
        let (hub, pool) = (slice.tile.hub, self.pool(slice.flags));
        plan.stage = match std::mem::take(&mut plan.stage) {
            Stage::BeginStep => Stage::Sweep(self.begin_step(plan, slice.tile)),
            Stage::Sweep(sweep) if !sweep.run(slice) => Stage::Sweep(sweep),
            Stage::Sweep(Sweep { visited, replies, grains, .. }) => {
                let visited = visited.into_inner() as u32;
                if visited == 0 && plan.order.mode & cell::ENDS_AT_REST != 0 && !plan.is_attended {
                    return Some(cell::HALT_AT_REST);
                }
                (plan.report.visited, plan.report.replies, plan.replies) =
                    (visited, grains.len() as u32, replies);
                Stage::EndRound
            }
            Stage::EndRound => {
                plan.report.envelopes = pool.envelopes() as u32;
                plan.is_attended |= hub.steps.has_spills();
                match (plan.is_attended, plan.report.envelopes) {
                    (true, _) => return Some(cell::HALT_AFTER_ROUND),
                    (false, 0) => Stage::Publish,
                    (false, _) => Stage::BeginRound,
                }
            }
            Stage::Spill => {
                rounds::spill(slice, &pool.take());
                Stage::EndRound
            }
            Stage::BeginRound => {
                plan.report.flags = plan.order.flags | !slice.flags & cell::ODD;
                let envelopes = pool.envelopes();
                Stage::Deliver(Round::new(slice.tile, pool.take(), envelopes))
            }
            Stage::Deliver(round) if !round.run(slice) => Stage::Deliver(round),
            Stage::Deliver(round) => {
                self.pool(slice.flags ^ cell::ODD).reuse(round.posts);
                Stage::EndRound
            }
            Stage::Publish => {
                self.publish(plan, slice.tile);
                pool.reuse(pool.take());
                plan.report.steps += 1;
                let must_restart =
                    hub.program.grains.iter().any(|it| it.deletes && !it.restarts_in_place);
                let needs_host = plan.is_attended
                    || plan.fault.is_some()
                    || hub.steps.has_failed()
                    || must_restart;
                let is_late = plan.last_start.is_some_and(|at| Instant::now() > at);
                return (needs_host || is_late || plan.report.steps == plan.order.steps)
                    .then_some(cell::HALT_AFTER_STEP);
            }
        };
        None
    }

    fn begin_step(&self, plan: &mut Plan, tile: &Tile<'_>) -> Sweep {
        let (program, method) = (&tile.hub.program, plan.order.method as usize);
        let (entry, number) = (&program.methods[method], plan.order.number + plan.report.steps);
        if program.makes_keys {
            self.parents.begin_step(KeySeed(plan.order.seed).with(number));
        }
        let mut argument = plan.argument.clone();
        if plan.order.mode & cell::NUMBERED != 0 {
            argument[..2].copy_from_slice(&words::of(&number));
        }
        plan.is_attended = plan.order.mode & cell::ATTENDED != 0;
        plan.report.flags =
            plan.order.flags | cell::SWEPT | entry.total.map_or(0, |_| cell::GATHER);
        plan.report.is_listed =
            (program.grains[entry.grain].active_at.is_some() || program.deletes).into();
        let grains = tile.grains[entry.grain].take_swept();
        let replies = bytemuck::zeroed_vec(grains.len() * reply_entry_words(program, method));
        Sweep { method, argument, grains, next: 0.into(), visited: 0.into(), replies }
    }

    fn publish(&self, plan: &mut Plan, tile: &Tile<'_>) {
        let (program, pool) = (&tile.hub.program, &self.pools[cell::OFFERS as usize]);
        if program.boards.is_empty() {
            return;
        }
        let (posts, mut offers) = (pool.take(), vec![Vec::new(); program.boards.len()]);
        for offer in posts.sorted.iter().flat_map(|post| posts.envelopes(post)) {
            offers[usize::from(offer.target)].push(posts.words(offer));
        }
        let board = |(board, offers): (usize, Vec<_>)| match offers.len() {
            0 => tile.boards[board].clone().filter(|_| plan.order.boards >> board & 1 == 0),
            _ => boards::build(program, board, offers)
                .map(Arc::new)
                .map_err(|it| plan.fault = Some(it))
                .ok(),
        };
        *self.boards.lock() = offers.into_iter().enumerate().map(board).collect();
        pool.reuse(posts);
    }

    pub(super) fn take_offers(&self, program: &Program) -> Vec<Spill> {
        let (posts, mut offers) = (self.pools[cell::OFFERS as usize].take(), Vec::new());
        for post in &posts.sorted {
            let grain = usize::from(post.sender_type);
            let key = &posts.key(post, program.grains[grain].key_words);
            for (sequence, offer) in (post.sequence..).zip(posts.envelopes(post)) {
                let (sender, board) = (Sender { grain, key, sequence }, usize::from(offer.target));
                let (place, value) = program.offer_words(board);
                let words = &posts.words(offer)[..place + value];
                offers.push(Spill::new(&sender, SpillTarget::Board { board }, words));
            }
        }
        offers
    }

    pub(super) fn board(&self, program: &Program, board: usize) -> Offered {
        let offers = self.boards.lock()[board].clone();
        offers.map(|offers| Offered::of(program, board, &offers)).unwrap_or_default()
    }

    pub(super) fn set_board(&self, board: usize, offers: Option<Offers>) {
        Arc::make_mut(&mut self.boards.lock())[board] = offers.map(Arc::new);
    }

    pub(super) fn results(&self, total: Option<usize>) -> StepResults {
        let plan = &mut *self.plan.lock();
        let total =
            total.and_then(|board| Some(self.boards.lock()[board].as_ref()?.values.bytes.clone()));
        let replies =
            std::mem::take(&mut plan.replies).into_iter().map(AtomicU32::into_inner).collect();
        StepResults { replies, total: plan.fault.take().map_or(Ok(total), Err) }
    }
}
