//! What steps leave for later ones beside the grains' states: how many there have been, and the boards.
//!
//! One part of that is stored, and goes with the snapshots: the counts of stored types, and the boards that those
//! can offer on. The other part is volatile.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::boards::{self, Offered};
use crate::resident::Runtime;
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;
use crate::resident::pause::paused;
use crate::resident::plan::Plan;
use crate::{CallErrorKind, DeviceError};

/// How far a type's steps have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepCount {
    /// The number of the next.
    pub steps: u64,
    /// Stands for the grains that there were at the first. New keys depend on it, so a run that starts from another's
    /// grains makes other keys.
    pub origin: Option<[u64; 2]>,
}

/// The stored or the volatile part, by the program's numbers. What is left out is as before any step.
#[derive(Debug, Default)]
pub struct StepMemory {
    /// For types.
    pub counts: Vec<(usize, StepCount)>,
    /// For boards. Each must have as many words as its offers need.
    pub boards: Vec<(usize, Offered)>,
}

fn types(plan: &Plan, stored: bool) -> impl Iterator<Item = usize> {
    (0..plan.program.grains.len()).filter(move |&grain| plan.is_stored(grain) == stored)
}

fn boards(plan: &Plan, stored: bool) -> impl Iterator<Item = usize> {
    let is_stored = |board| plan.program.is_offered_by(board, |grain| plan.is_stored(grain));
    (0..plan.program.boards.len()).filter(move |&board| is_stored(board) == stored)
}

/// Has the next snapshot take the stored part, if a step of this type can have changed it.
pub(super) fn note_change(hub: &Hub, grain: usize) {
    if hub.plan.is_stored(grain) || boards(&hub.plan, true).next().is_some() {
        hub.steps.is_unstored.store(true, SeqCst);
    }
}

/// The stored part for a snapshot, unless the one before has had it.
pub(crate) fn take_changed(
    hub: &Hub,
    device: &mut dyn Paused,
) -> Result<Option<StepMemory>, DeviceError> {
    hub.steps.is_unstored.swap(false, SeqCst).then(|| read(hub, device, true)).transpose()
}

fn read(hub: &Hub, device: &mut dyn Paused, stored: bool) -> Result<StepMemory, DeviceError> {
    let count = |grain: usize| (grain, hub.steps.types.lock()[grain].count);
    let counts =
        types(&hub.plan, stored).map(count).filter(|it| it.1 != StepCount::default()).collect();
    let mut memory = StepMemory { counts, boards: Vec::new() };
    for board in boards(&hub.plan, stored) {
        memory.boards.extend(Some((board, device.board(hub, board)?)).filter(|it| it.1.count > 0));
    }
    Ok(memory)
}

#[doc(hidden)]
impl Runtime {
    /// The volatile part of what steps have left.
    pub async fn volatile_step_memory(&self) -> Result<StepMemory, CallErrorKind> {
        paused(self.hub(), |hub, device| Ok(read(hub, device, false)?)).await
    }

    /// Replaces the `stored` part, or else the volatile one. All else in `memory` is passed over.
    pub async fn set_step_memory(
        &self,
        stored: bool,
        memory: StepMemory,
    ) -> Result<(), CallErrorKind> {
        let set = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            for grain in types(&hub.plan, stored) {
                let found = memory.counts.iter().find(|it| it.0 == grain);
                hub.steps.types.lock()[grain].count = found.map(|it| it.1).unwrap_or_default();
            }
            for board in boards(&hub.plan, stored) {
                let found = memory.boards.iter().find(|it| it.0 == board && it.1.count > 0);
                let build = |(_, offered): &(_, Offered)| {
                    boards::build(&hub.program, board, offered.each(&hub.program, board).collect())
                };
                device.set_board(
                    board,
                    found.map(build).transpose().map_err(CallErrorKind::Failed)?,
                )?;
            }
            hub.steps.is_unstored.fetch_and(!stored, SeqCst);
            Ok(())
        };
        paused(self.hub(), set).await
    }
}
