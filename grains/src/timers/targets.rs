//! Finds the grain type and the method that a reminder means.

use std::any::TypeId;

use super::record::Entry;
use super::{Callable, ReminderError, Target};
use crate::format::reminder::Id;
use crate::grain::Grain;

/// The grain types of a silo, each once.
#[derive(Default)]
pub(crate) struct Targets(Vec<Target>);

impl Targets {
    /// Adds a type, unless it is here.
    pub fn add(&mut self, target: Target) {
        if self.get(target.grain).is_none() {
            self.0.push(target);
        }
    }

    /// Adds a type, in the place of what is known of it.
    pub fn replace(&mut self, target: Target) {
        self.0.retain(|known| known.grain != target.grain);
        self.0.push(target);
    }

    pub(super) fn get(&self, grain: TypeId) -> Option<&Target> {
        self.0.iter().find(|target| target.grain == grain)
    }

    /// The type `G`, and what the keys of one grain's reminders start with.
    pub(super) fn grain<G: Grain>(
        &self,
        key: &G::Key,
    ) -> Result<(&Target, Vec<u8>), ReminderError> {
        let found = self.get(TypeId::of::<G>()).and_then(|own| Some((own, (own.encode)(key)?)));
        let (own, key) = found.ok_or(ReminderError::Unregistered(G::NAME))?;
        self.named(own.is_resident, own.name.as_bytes())
            .ok_or(ReminderError::Ambiguous(G::NAME))?;
        Ok((own, Id::prefix(own.is_resident, &own.name, &key)))
    }

    pub(super) fn of(&self, id: &Id) -> Option<&Target> {
        self.named(id.is_resident(), id.parts().0)
    }

    pub(super) fn method(&self, id: &Id, entry: &Entry) -> Option<&Callable> {
        self.of(id)?.methods.iter().find(|method| method.name == entry.method)
    }

    /// The one type of its kind that is stored under a name.
    fn named(&self, is_resident: bool, name: &[u8]) -> Option<&Target> {
        let fits = |it: &&Target| (it.is_resident, it.name.as_bytes()) == (is_resident, name);
        let mut all = self.0.iter().filter(fits);
        all.next().filter(|_| all.next().is_none())
    }
}
