//! What the silo does before and after each turn of one activation.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::CallErrorKind;

use super::commit::{Unsure, commit_turn};
use super::context::Context;
use super::grain::HostGrain;
use super::idle::Idle;
use super::ticket::Wants;
use super::timer::Timers;
use super::{current, outgoing, sharing};
use crate::durable::outbox::Access;
use crate::host::state::Saved;
use crate::store::{Commit, Etag, Timed};
use crate::value::{Payload, StateError};

/// The silo's part of a [`Context`].
pub(super) struct Lifecycle<G> {
    pub timers: Timers,
    pub saved: Option<Arc<Saved<G>>>,
    pub idle: Option<Box<Idle>>,
    fate: Cell<Fate>,
    unsure: Cell<Unsure>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stays,
    Leaves,
    ToBeDeleted,
    /// Its record is gone or is another, so what is in memory must not be saved.
    Replaced,
    /// Its record may be another, which it could not read. It leaves without its hook.
    Abandoned,
}

impl<G> Lifecycle<G> {
    pub fn new(timers: Timers, saved: Option<Saved<G>>, idle: Option<Idle>) -> Self {
        let (saved, idle) = (saved.map(Arc::new), idle.map(Box::new));
        Self { timers, saved, idle, fate: Cell::new(Fate::Stays), unsure: Cell::new(None) }
    }

    pub fn leave(&self) {
        self.fate.update(|fate| fate.max(Fate::Leaves));
    }

    pub fn abandon(&self) {
        self.fate.set(Fate::Abandoned);
    }

    pub fn is_abandoned(&self) -> bool {
        self.fate.get() == Fate::Abandoned
    }

    pub fn delete(&self) {
        self.fate.update(|fate| fate.max(Fate::ToBeDeleted));
    }

    /// The grain's record, while it is still the grain's to write.
    pub fn writable(&self) -> Option<&Saved<G>> {
        self.saved.as_deref().filter(|_| self.fate.get() != Fate::Replaced)
    }

    /// Whether the running turn ends with a plain save.
    pub fn keeps_record(&self) -> bool {
        self.fate.get() <= Fate::Leaves
    }

    /// Keeps the grain from being collected as idle, until it [rests](Context::rests).
    pub fn wakes(&self) {
        if let Some(idle) = &self.idle {
            idle.turn_starts();
        }
    }

    pub fn note_unsure(&self, unsure: Unsure) {
        self.unsure.set(unsure);
    }

    /// Waits until the next activation's messages cannot pass this one's.
    pub async fn until_sure(&self) {
        if let Some(unsure) = self.unsure.take() {
            _ = unsure.await;
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.fate.get() != Fate::Stays
    }
}

impl<G: HostGrain> Context<G> {
    pub(super) fn turn_limit(&self) -> Duration {
        self.silo().hosts().settings.turn_limit
    }

    pub(super) fn turn_starts(&self) {
        if self.lifecycle.saved.is_some()
            && let Some(turn) = current::turn()
        {
            turn.outgoing.begin();
        }
        self.lifecycle.wakes();
    }

    pub(super) async fn turn_ends(&self, grain: &G, access: Access) -> Result<(), CallErrorKind> {
        self.store_turn(grain, access).await?;
        self.rests(current::look(|turn| turn.wants != Wants::End));
        Ok(())
    }

    /// Makes durable what a turn with `access` has done, before its sends and its reply.
    pub(super) async fn store_turn(&self, grain: &G, access: Access) -> Result<(), CallErrorKind> {
        let Lifecycle { saved, fate, .. } = &self.lifecycle;
        // Boxed, so that volatile grains do not carry the room for these futures.
        match (fate.get(), saved) {
            (Fate::ToBeDeleted, _) => Box::pin(self.erase()).await?,
            (Fate::Abandoned, _) => {}
            (fate, Some(saved)) => {
                let grain =
                    Some(grain).filter(|_| access != Access::Replace && fate != Fate::Replaced);
                Box::pin(self.save_as(saved, grain)).await.map_err(StateError::into_kind)?;
            }
            (_, None) => {}
        }
        let has_wishes = outgoing::has_wishes();
        if has_wishes && saved.is_none() {
            Box::pin(self.silo().topics().grant(outgoing::take_wishes())).await;
        }
        if (saved.is_some() || has_wishes)
            && let Some(turn) = current::turn()
        {
            turn.outgoing.end();
        }
        Ok(())
    }

    /// Sets the time at which the grain is idle. A timer's turn has not `used` it.
    pub(super) fn rests(&self, used: bool) {
        let Lifecycle { saved, idle, .. } = &self.lifecycle;
        if let Some(idle) = idle {
            let left = saved.as_ref().and_then(|saved| saved.time_left());
            if left == Some(Duration::ZERO) {
                self.lifecycle.leave();
            }
            idle.turn_ends(&self.silo().hosts().site.time, used, left);
        }
    }

    /// Stores a change with what the running turn has sent.
    async fn commit(&self, store: &Timed, change: Commit) -> Result<Option<Etag>, StateError> {
        commit_turn((store, self.silo().topics()), change, |it| self.lifecycle.note_unsure(it))
            .await
    }

    /// Commits the running turn, with the state of `grain` if that may have changed.
    pub(super) async fn save_as(
        &self,
        saved: &Saved<G>,
        grain: Option<&G>,
    ) -> Result<(), StateError> {
        // If those have failed, so does this save.
        sharing::store_earlier_turns();
        saved.save(grain, async |store: &Timed, change| self.commit(store, change).await).await
    }

    async fn replace_record(
        &self,
        saved: &Saved<G>,
        record: Option<Vec<u8>>,
    ) -> Result<(), CallErrorKind> {
        let commit = async |store: &Timed, change| self.commit(store, change).await;
        saved.replace(record, commit).await.map_err(StateError::into_kind)
    }

    /// The turn of a message that loads a record or, without one, deletes the grain.
    pub(super) async fn replace(&self, argument: Payload) -> Result<Payload, CallErrorKind> {
        match (argument.downcast(), &self.lifecycle.saved) {
            (Ok(record), Some(saved)) => {
                self.replace_record(saved, Some(*record)).await?;
                self.lifecycle.fate.set(Fate::Replaced);
            }
            _ => self.erase().await?,
        }
        Ok(Box::new(()))
    }

    /// Removes the grain's record with its subscriptions, and then its reminders.
    async fn erase(&self) -> Result<(), CallErrorKind> {
        outgoing::reverse_wishes();
        for interest in self.silo().topics().lasting_for::<G>(self.key()) {
            outgoing::wish((Arc::unwrap_or_clone(interest), false));
        }
        if let Some(saved) = &self.lifecycle.saved {
            self.replace_record(saved, None).await?;
        } else if outgoing::has_wishes() {
            self.silo().topics().grant(outgoing::take_wishes()).await;
        }
        let silo = self.silo();
        let forgotten = silo.reminders().forget::<G>(silo, self.key()).await;
        forgotten.map_err(|error| CallErrorKind::MaybeStored(error.to_string()))?;
        self.lifecycle.fate.set(Fate::Replaced);
        Ok(())
    }
}
