//! What has not gone with a node's shards.

use parking_lot::Mutex;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::error::ShutdownError;
use crate::host::{Site, Term};

/// What a node has lost since it began to leave. The fields are those of [`ShutdownError::Lost`].
#[derive(Default, PartialEq)]
pub(crate) struct Losses {
    pub shards: usize,
    pub grains: usize,
    pub messages: usize,
}

impl Losses {
    /// Fails if anything was lost. The silo has itself `cut_off` so many grains, and `dropped` so many messages.
    pub fn check(self, cut_off: usize, dropped: usize) -> Result<(), ShutdownError> {
        if self == Self::default() {
            return Ok(());
        }
        let Self { shards, grains, messages } = self;
        Err(ShutdownError::Lost { shards, grains, cut_off, messages: messages + dropped })
    }
}

/// Counts and reports what did not go with a host shard. If its handoff records were `unwritten`, they
/// had so many grains and one-way messages.
pub(super) fn note_losses(
    losses: &Mutex<Losses>,
    site: &Site,
    term: &Term,
    unwritten: Option<(usize, usize)>,
) {
    let (unmovable, (grains, messages)) = (term.take_unmovable(), unwritten.unwrap_or_default());
    {
        let mut losses = losses.lock();
        losses.shards += usize::from(unwritten.is_some());
        losses.grains += unmovable.len() + grains;
        losses.messages += messages;
    }
    let report = |kind, outcome, target: &str| {
        site.report(CallError::new(kind, outcome, target));
    };
    for (grain, why) in unmovable {
        let why = format!("its state cannot go to its next node, where it starts anew: {why}");
        report(CallErrorKind::CannotCross(why), Outcome::Ran, grain);
    }
    if grains + messages > 0 {
        let why = format!(
            "the lease ended during its move, so {grains} volatile grains and {messages} one-way \
             messages may be lost"
        );
        report(
            CallErrorKind::Unreachable(why),
            Outcome::MayHaveRun,
            &format!("shard {}", term.shard()),
        );
    }
}
