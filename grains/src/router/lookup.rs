//! Finds what a callee stands for in this program.

use warpgrain_bridge::CallError;
#[cfg(feature = "cluster")]
use {
    super::Verb,
    crate::envelope::{Address, Kind},
    warpgrain_bridge::{CallErrorKind, GrainType, Outcome},
};

use super::Callee;
use crate::durable::outbox::{Method, Place, Receivers};

impl Receivers {
    pub fn find(&self, callee: &Callee) -> Result<&std::sync::Arc<Method>, CallError> {
        let (wanted, other) = (&*callee.address, "has another key or argument for this method");
        let Some(method) = self.at(wanted) else {
            let of_type = || {
                self.all().filter(|it| {
                    (it.address.kind, &it.address.grain) == (wanted.kind, &wanted.grain)
                })
            };
            return Err(callee.mismatch(match of_type().next() {
                None => "lacks this grain type",
                Some(_) if of_type().all(|it| it.address.method != wanted.method) => {
                    "lacks this method"
                }
                Some(_) => other,
            }));
        };
        match &method.place {
            Place::Host { codec: Err(_), .. } => Err(callee.mismatch("has other types for it")),
            Place::Host { grain, .. } if callee.key.is_some_and(|key| key != grain.key) => {
                Err(callee.mismatch(other))
            }
            _ if callee.reply.is_some() && callee.reply != method.reply.ok() => {
                Err(callee.mismatch("has another reply for this method"))
            }
            _ => Ok(method),
        }
    }
}

#[cfg(feature = "cluster")]
impl Receivers {
    /// What `verb` is sent to, for the state of a resident type.
    pub fn state_callee(&self, verb: Verb, grain: GrainType) -> Result<Callee, CallError> {
        let number = self.program.grain_number(grain.state.id);
        let own = &self.residents[number.ok_or_else(|| unregistered(grain.name))?];
        let (grain, method) = (own.name.clone(), String::new());
        Ok(Callee::at(
            verb,
            Address { kind: Kind::Resident, grain, method, key: own.types, argument: 0 }.into(),
        ))
    }

    /// The resident type whose state another node means.
    pub fn find_state(&self, callee: &Callee) -> Result<GrainType, CallError> {
        match self.residents.iter().find(|it| it.name == callee.address.grain) {
            None => Err(callee.mismatch("lacks this grain type")),
            Some(own) if own.types != callee.address.key => {
                Err(callee.mismatch("has another key or state for this type"))
            }
            Some(own) => Ok(own.grain),
        }
    }
}

#[cfg(feature = "cluster")]
pub fn unregistered(grain: &str) -> CallError {
    CallError::new(CallErrorKind::Unregistered, Outcome::DidNotRun, grain)
}
