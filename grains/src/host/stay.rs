//! What the silo does before and after each turn of one activation.

use std::cell::Cell;
use std::time::Duration;

use warpgrain_bridge::CallErrorKind;

use super::context::Context;
use super::current;
use super::grain::{HostGrain, Payload};
use super::idle::Idle;
use super::method::Access;
use super::ticket::Wants;
use super::timer::Timers;
use super::unsaved;
use crate::state::{Saved, StateError};

/// The silo's part of a [`Context`].
pub(super) struct Stay<G> {
    pub timers: Timers,
    pub saved: Option<Box<Saved<G>>>,
    pub idle: Option<Box<Idle>>,
    fate: Cell<Fate>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stays,
    Leaves,
    ToBeDeleted,
    /// Its record is gone or is another, so what is in memory must not be saved.
    Replaced,
}

impl<G> Stay<G> {
    pub fn new(timers: Timers, saved: Option<Saved<G>>, idle: Option<Idle>) -> Self {
        let (saved, idle) = (saved.map(Box::new), idle.map(Box::new));
        Self { timers, saved, idle, fate: Cell::new(Fate::Stays) }
    }

    pub fn leave(&self) {
        self.fate.update(|fate| fate.max(Fate::Leaves));
    }

    pub fn delete(&self) {
        self.fate.update(|fate| fate.max(Fate::ToBeDeleted));
    }

    /// The grain's record, while it is still the grain's to write.
    pub fn writable(&self) -> Option<&Saved<G>> {
        self.saved.as_deref().filter(|_| self.fate.get() != Fate::Replaced)
    }

    pub fn is_leaving(&self) -> bool {
        self.fate.get() != Fate::Stays
    }
}

impl<G: HostGrain> Context<G> {
    pub(super) fn turn_limit(&self) -> Duration {
        self.silo().hosts().settings.turn_limit
    }

    pub(super) fn turn_starts(&self, access: Access) {
        if access == Access::Mutable {
            self.hold_sends();
        }
        if let Some(idle) = &self.stay.idle {
            idle.turn_starts();
        }
    }

    /// Makes what a durable grain's running turn sends from now on wait for the store.
    pub(super) fn hold_sends(&self) {
        if self.stay.saved.is_some() {
            current::turn().inspect(|turn| turn.unsaved.begin());
        }
    }

    /// Makes durable what a turn with `access` has done, before its sends and its reply.
    pub(super) async fn turn_ends(&self, grain: &G, access: Access) -> Result<(), CallErrorKind> {
        let Stay { saved, idle, fate, .. } = &self.stay;
        // Boxed, so that volatile grains do not carry the room for these futures.
        match (fate.get(), saved) {
            (Fate::ToBeDeleted, _) => Box::pin(self.erase()).await?,
            (Fate::Stays | Fate::Leaves, Some(saved)) if access != Access::Replace => {
                Box::pin(saved.save(grain)).await.map_err(StateError::into_kind)?;
            }
            _ => {}
        }
        if unsaved::holds_sends() {
            Box::pin(unsaved::release()).await;
            current::turn().inspect(|turn| turn.unsaved.end());
        }
        if let Some(idle) = idle {
            let left = saved.as_ref().and_then(|saved| saved.time_left());
            if left == Some(Duration::ZERO) {
                self.stay.leave();
            }
            let used = current::turn().is_some_and(|turn| turn.wants != Wants::End);
            idle.turn_ends(&self.silo().hosts().site.time, used, left);
        }
        Ok(())
    }

    /// The turn of a message that loads a record or, without one, deletes the grain.
    pub(super) async fn replace(&self, argument: Payload) -> Result<Payload, CallErrorKind> {
        match (argument.downcast(), &self.stay.saved) {
            (Ok(record), Some(saved)) => {
                saved.replace(Some(*record)).await.map_err(StateError::into_kind)?;
                self.stay.fate.set(Fate::Replaced);
            }
            _ => self.erase().await?,
        }
        Ok(Box::new(()))
    }

    /// Removes the grain's record, and then its reminders.
    async fn erase(&self) -> Result<(), CallErrorKind> {
        if let Some(saved) = &self.stay.saved {
            saved.replace(None).await.map_err(StateError::into_kind)?;
        }
        let silo = self.silo();
        let forgotten = silo.reminders().forget::<G>(silo, self.key()).await;
        forgotten.map_err(|error| CallErrorKind::MaybeStored(error.to_string()))?;
        self.stay.fate.set(Fate::Replaced);
        Ok(())
    }
}
