//! The grain types of this program, and what its builder says has become of earlier ones.

use std::any::TypeId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use warpgrain_bridge::{DeviceData, GrainType, TypeInfo};

use super::Kind;
use crate::durable::host_state::{Durable, Reading};
use crate::durable::resident_state::Schema;
use crate::envelope::bytes_of;
use crate::error::StartError;
use crate::format::fingerprint;
use crate::key::Key;
use crate::value::layout::{Fit, Layout, Revisions, compare, keeps_host_keys};

#[derive(Default)]
pub(crate) struct Program {
    types: Vec<Declared>,
    /// Old and new names.
    pub renames: Vec<(String, String)>,
    pub retired: Vec<String>,
    pub rekeys: Vec<Rekey>,
}

/// One of the program's types.
pub(crate) struct Declared {
    id: TypeId,
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) key: Layout,
    pub(super) state: State,
}

pub(super) enum State {
    /// Only its reminders and subscriptions are stored.
    Volatile,
    Host {
        reading: Reading,
        is_key: fn(&[u8]) -> bool,
    },
    Resident(Box<Schema>),
}

/// Makes a type's keys from those that it had before.
#[derive(Clone)]
pub(crate) struct Rekey {
    grain: TypeId,
    pub(super) from: Layout,
    /// Of a resident type.
    pub(super) from_data: Option<TypeInfo>,
    /// How a message's address names the type of the new key.
    pub(super) key_type: u64,
    convert: Convert,
}

/// Gives none if the bytes are no old key.
type Convert = Arc<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;

impl Program {
    /// Adds a type, unless it is here.
    pub fn declare(&mut self, declared: Declared) {
        if self.types.iter().all(|known| known.id != declared.id) {
            self.types.push(declared);
        }
    }

    /// Adds a type, in the place of what is known of it.
    pub fn redeclare(&mut self, declared: Declared) {
        self.types.retain(|known| known.id != declared.id);
        self.types.push(declared);
    }

    /// Refuses what the builder was told, if that contradicts itself.
    pub fn check(&self) -> Result<(), StartError> {
        let refuse = |why: String| Err(StartError::Options(why));
        for (from, to) in &self.renames {
            let line = format!("`.renamed({from:?}, {to:?})`");
            let Some(target) = self.renamed_to(from) else {
                return refuse(format!(
                    "{line} leads to no type of this silo; give its stored name"
                ));
            };
            if self.get(target.kind, from).is_some() {
                return refuse(format!(
                    "the silo still has a type `{from}`; remove that, or {line}"
                ));
            }
            if self.retires(from) || self.renames.iter().any(|it| it.0 == *from && it.1 != *to) {
                return refuse(format!("the builder says two things of `{from}`; remove one"));
            }
        }
        if self.rekeys.iter().any(|it| self.types.iter().all(|known| known.id != it.grain)) {
            return refuse("`rekeyed` names a type that the silo lacks; add that too".to_owned());
        }
        Ok(())
    }

    /// One for each kind and name.
    pub(super) fn types(&self) -> impl Iterator<Item = &Declared> {
        let is_first =
            |it: &&Declared| self.get(it.kind, &it.name).is_some_and(|to| to.id == it.id);
        self.types.iter().filter(is_first)
    }

    /// Volatile types may share a name, with each other and with one stored type.
    pub(super) fn get(&self, kind: Kind, name: &str) -> Option<&Declared> {
        let named = self.types.iter().filter(|it| it.kind == kind && it.name == name);
        named.min_by_key(|it| matches!(it.state, State::Volatile))
    }

    /// The type that an old name leads to, through any number of renames.
    pub(super) fn renamed_to(&self, old: &str) -> Option<&Declared> {
        let next = |name: &str| self.renames.iter().find(|it| it.0 == name).map(|it| &*it.1);
        let names = std::iter::successors(next(old), |name| next(name)).take(self.renames.len());
        let last = names.last()?;
        self.types().find(|it| it.name == last)
    }

    pub(super) fn retires(&self, name: &str) -> bool {
        self.retired.iter().any(|it| it == name)
    }

    /// The function for keys of the layout `stored`, or if that is not known, the type's first.
    pub(super) fn rekey(&self, of: &Declared, stored: Option<&Layout>) -> Option<&Rekey> {
        let mut all = self.rekeys.iter().filter(|it| it.grain == of.id);
        let Some(stored) = stored else { return all.next() };
        let exact = all.clone().find(|it| keeps_keys(of.kind, stored, &it.from));
        // A key that encodes itself is known by its name, which the old type may have had to give up.
        let stored = stored.without_own_keys();
        exact.or_else(|| all.find(|it| keeps_keys(of.kind, &stored, &it.from.without_own_keys())))
    }
}

pub(super) fn keeps_keys(kind: Kind, old: &Layout, new: &Layout) -> bool {
    match kind {
        Kind::Host if keeps_host_keys(old, new) => true,
        _ => compare(kind, old, new) == Fit::Same,
    }
}

impl Declared {
    pub fn of_host<G: 'static, K: Key>(name: &str, durable: Option<&Durable<G>>) -> Self {
        let name = durable.map_or(name, |it| it.name).to_owned();
        let is_key = |bytes: &[u8]| K::decode(bytes).is_some();
        let state = durable
            .map_or(State::Volatile, |it| State::Host { reading: it.reading.clone(), is_key });
        Self { id: TypeId::of::<G>(), kind: Kind::Host, name, key: Layout::of_key::<K>(), state }
    }

    pub fn of_resident(grain: GrainType, name: &str, stored: Option<&Schema>) -> Self {
        Self {
            id: grain.state.id,
            kind: Kind::Resident,
            name: name.to_owned(),
            key: Layout::of_data(grain.key),
            state: stored.cloned().map(Box::new).map_or(State::Volatile, State::Resident),
        }
    }

    /// Where the type's readers find them.
    pub(super) fn revisions(&self) -> Option<&Revisions> {
        match &self.state {
            State::Volatile => None,
            State::Host { reading, .. } => Some(&reading.revisions),
            State::Resident(schema) => Some(&schema.revisions),
        }
    }
}

impl Rekey {
    pub fn of_host<G: 'static, Old: Key, K: Key>(
        convert: impl Fn(Old) -> K + Send + Sync + 'static,
    ) -> Self {
        let convert = Arc::new(move |old: &[u8]| Some(convert(Old::decode(old)?).encode()));
        Self {
            grain: TypeId::of::<G>(),
            from: Layout::of_key::<Old>(),
            from_data: None,
            key_type: 0,
            convert,
        }
    }

    pub fn of_resident<Old: DeviceData, New: DeviceData>(
        grain: GrainType,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let convert = Arc::new(move |old: &[u8]| {
            (old.len() == Old::SIZE).then(|| bytes_of(&convert(Old::load(old))))
        });
        let from = TypeInfo::of::<Old>();
        Self {
            grain: grain.state.id,
            from: Layout::of_data(from),
            from_data: Some(from),
            key_type: fingerprint(grain.key),
            convert,
        }
    }

    /// The new key's bytes, or why there are none.
    pub(super) fn convert(&self, old: &[u8]) -> Result<Vec<u8>, String> {
        match catch_unwind(AssertUnwindSafe(|| (self.convert)(old))) {
            Ok(Some(new)) => Ok(new),
            Ok(None) => Err(format!(
                "the stored key {old:02x?} is no {}; give the function the old key's type",
                self.from.describe()
            )),
            Err(_) => Err(format!("the function panicked at the key {old:02x?}; mend it")),
        }
    }
}
