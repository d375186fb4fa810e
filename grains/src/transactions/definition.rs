//! The program's transactions and their grain types, as a coordinator sees them.

use std::any::TypeId;
use std::sync::Arc;

use warpgrain_bridge::resident::{Batch, Durability, To};
use warpgrain_bridge::{CallError, GrainType};

use super::HostFunction;
use crate::durable::outbox::{HostType, Receivers};
use crate::durable::resident_state::{Policy, Schema};
use crate::envelope::{Address, Envelope, HOST_FUNCTIONS, Kind, signature};
use crate::format::fingerprint;
use crate::router::{Callee, Verb};

pub struct Definitions {
    /// The resident types by the program's numbers, and then the host types.
    pub(super) types: Vec<Type>,
    /// For each resident method and transaction, by the program's numbers.
    pub(super) residents: Vec<Arc<Definition>>,
    hosts: Vec<Arc<Definition>>,
}

pub(super) struct Type {
    pub id: TypeId,
    /// For its holders.
    pub callee: Callee,
    /// The address of a stored resident type's new states, and how earlier ones are read.
    pub states: Option<(Arc<Address>, Arc<Schema>)>,
    pub durability: Durability,
    pub place: Place,
}

pub(super) enum Place {
    Resident(GrainType),
    Host(Arc<HostType>),
}

/// A function over grains. A resident grain's method is one over a single grain.
pub(super) struct Definition {
    pub name: &'static str,
    /// The name of its first grain's type.
    pub first: &'static str,
    pub address: Arc<Address>,
    /// Each grain's place among the types, and whether it is taken by `&mut`.
    pub grains: Vec<(usize, bool)>,
    /// The bytes of its resident grains' states.
    pub weight: usize,
    pub body: Body,
}

pub(super) enum Body {
    /// With its number in the program.
    Resident(usize),
    Host(HostFunction),
}

impl Type {
    pub fn kind(&self) -> Kind {
        self.callee.address.kind
    }

    /// A grain as errors name it.
    pub fn show(&self, key: &[u8]) -> String {
        let key = match &self.place {
            Place::Resident(grain) => (grain.show_key)(key),
            Place::Host(host) => (host.show_key)(key),
        };
        format!("{}({key})", self.callee.address.grain)
    }
}

impl Definitions {
    /// The error says which transaction cannot run, and what to write.
    pub fn new(
        receivers: &Receivers,
        policy: &Policy,
        functions: Vec<HostFunction>,
        in_cluster: bool,
    ) -> Result<Self, String> {
        let callee = |kind, grain: &str, key, argument| {
            let (grain, method) = (grain.to_owned(), "(state)".to_owned());
            Callee::at(Verb::Hold, Arc::new(Address { kind, grain, method, key, argument }))
        };
        let residents = receivers.residents.iter().map(|it| Type {
            id: it.grain.state.id,
            callee: callee(
                Kind::Resident,
                &it.name,
                fingerprint(it.grain.key),
                fingerprint(it.grain.state),
            ),
            durability: policy
                .options_of(it.grain)
                .map_or(Durability::Volatile, |options| options.1),
            states: policy
                .stored()
                .find(|schema| schema.grain.state == it.grain.state)
                .map(|schema| (Arc::new(schema.address_of_states()), Arc::new(schema.clone()))),
            place: Place::Resident(it.grain),
        });
        let hosts = receivers.hosts.iter().map(|it| Type {
            id: it.id,
            callee: callee(Kind::Host, it.name, it.key, 0),
            states: None,
            durability: if it.is_durable { Durability::Durable } else { Durability::Volatile },
            place: Place::Host(it.clone()),
        });
        let mut all = Self {
            types: residents.chain(hosts).collect(),
            residents: Vec::new(),
            hosts: Vec::new(),
        };

        let program = &receivers.program;
        for (number, method) in program.methods.iter().enumerate() {
            let (name, first) = (method.handler.name, program.grains[method.grain].grain.name);
            let grains = match program.transaction(number) {
                Some(_)
                    if in_cluster && all.types[method.grain].durability != Durability::Durable =>
                {
                    return Err(format!(
                        "the transaction `{name}` may span nodes, so its grains must be durable; register `{first}` with `ResidentOptions::durable()`"
                    ));
                }
                Some(entry) => entry.participants.iter().map(|it| (it.grain, it.writes)).collect(),
                None => vec![(method.grain, !method.handler.read_only)],
            };
            let (address, weight) =
                (receivers.resident(number).address.clone(), all.weigh(&grains));
            all.residents.push(Arc::new(Definition {
                name,
                first,
                address,
                grains,
                weight,
                body: Body::Resident(number),
            }));
        }
        for function in functions {
            if all.of_host(function.path).is_none() {
                let name = function.name;
                let definition = all
                    .define(function)
                    .map_err(|problem| format!("the transaction `{name}` {problem}"))?;
                all.hosts.push(Arc::new(definition));
            }
        }
        Ok(all)
    }

    fn define(&self, function: HostFunction) -> Result<Definition, String> {
        if self.hosts.iter().any(|other| other.name == function.name) {
            return Err("has the name of another; rename one".to_owned());
        }
        let mut grains = Vec::new();
        for (grain, writes) in &function.grains {
            let (name, place) = (grain.name, self.types.iter().position(|it| it.id == grain.id));
            let place = place.ok_or_else(|| {
                format!("uses `{name}`, which is not registered; add it to the builder too")
            })?;
            if self.types[place].durability != Durability::Durable {
                return Err(format!("is stored whole or not at all, so make `{name}` durable"));
            } else if !(grain.is_whole)() {
                return Err(format!(
                    "works on stored states, and `{name}` has fields beside that; make the whole type `durable`"
                ));
            }
            grains.push((place, *writes));
        }
        let argument = function.argument.map_err(|name| {
            format!("may have to try again, so its argument must be stored; derive serde's `Serialize` and `Deserialize` for `{name}`")
        })?;
        let types = || grains.iter().map(|&(place, _)| &self.types[place]);
        let address = Arc::new(Address {
            kind: if types().any(|it| it.kind() == Kind::Host) {
                Kind::Host
            } else {
                Kind::Resident
            },
            grain: HOST_FUNCTIONS.to_owned(),
            method: Address::of_transaction(function.name),
            key: types().fold(0, |all, it| signature([all, it.callee.address.key])),
            argument: argument.fingerprint,
        });
        let (name, first, weight) = (function.name, function.grains[0].0.name, self.weigh(&grains));
        Ok(Definition { name, first, address, grains, weight, body: Body::Host(function) })
    }

    fn weigh(&self, grains: &[(usize, bool)]) -> usize {
        let size = |&(place, _): &(usize, bool)| match self.types[place].place {
            Place::Resident(grain) => grain.state.size,
            Place::Host(_) => 0,
        };
        grains.iter().map(size).sum()
    }

    pub(super) fn of_host(&self, path: &str) -> Option<&Arc<Definition>> {
        self.hosts
            .iter()
            .find(|it| matches!(&it.body, Body::Host(function) if function.path == path))
    }

    pub(super) fn at(&self, address: &Address) -> Option<&Arc<Definition>> {
        self.hosts.iter().chain(self.residents.iter().rev()).find(|it| *it.address == *address)
    }

    /// Whether the program has the transaction that stored messages are for.
    pub fn has(&self, address: &Address) -> bool {
        address.is_transaction() && self.at(address).is_some()
    }

    /// Whether the program has any transaction.
    #[inline]
    pub fn has_any(&self) -> bool {
        !self.hosts.is_empty()
            || self.residents.last().is_some_and(|it| it.address.is_transaction())
    }

    /// The new states of resident grains that an envelope has, as this program's.
    pub fn states_in(&self, envelope: &Envelope) -> Option<Batch> {
        let mut schemas = self
            .types
            .iter()
            .enumerate()
            .filter_map(|(number, it)| Some((number, &it.states.as_ref()?.1)));
        let (number, schema) = schemas.find(|it| it.1.name == envelope.address.grain)?;
        let (key_size, argument_size) = (schema.stamp.key_size, schema.stamp.state_size);
        let bytes = schema.read_states(envelope)?;
        Some(Batch {
            to: To::States(number),
            count: envelope.count,
            key_size,
            argument_size,
            bytes,
        })
    }

    /// The place of the type that another silo asks to hold.
    pub(super) fn to_hold(&self, callee: &Callee) -> Result<usize, CallError> {
        let is_it =
            |it: &Type| it.callee.address == callee.address && it.durability > Durability::Volatile;
        self.types.iter().position(is_it).ok_or_else(|| {
            callee.mismatch("does not store this type, or has another key or state for it")
        })
    }
}
