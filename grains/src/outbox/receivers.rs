//! The methods of this program that a stored message can be for.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_bridge::GrainType;
use warpgrain_bridge::resident::Durability;
use warpgrain_kernels::runtime::Program;

use crate::envelope::{Address, Codec, Envelope, Kind};
use crate::format::fingerprint;
use crate::host::{HostReceiver, MethodInfo};

/// Whether a message must be stored with its sender's change.
pub fn must_store(from: Durability, to: Durability) -> bool {
    from == Durability::Durable || from.min(to) > Durability::Volatile
}

pub struct Receivers {
    /// The resident methods by the program's numbers, and then the host methods.
    methods: Vec<Arc<Method>>,
    by_address: HashMap<Arc<Address>, usize>,
    /// By their grain's type and their place in it.
    by_type: HashMap<(TypeId, u16), usize, foldhash::fast::RandomState>,
}

pub struct Method {
    pub address: Arc<Address>,
    pub durability: Durability,
    pub place: Place,
}

pub enum Place {
    Resident {
        grain: GrainType,
        number: usize,
        argument_size: usize,
    },
    /// The codec of its argument, or the name of a type that has none.
    Host {
        grain: Arc<HostReceiver>,
        info: MethodInfo,
        codec: Result<Codec, &'static str>,
    },
}

impl Receivers {
    /// `stored` gives the name and the durability of a resident type that has options. Volatile types
    /// that share a name go by their full paths.
    pub fn new(
        program: &Program,
        stored: impl Fn(GrainType) -> Option<(String, Durability)>,
        hosts: Vec<HostReceiver>,
    ) -> Self {
        let mut all =
            Self { methods: Vec::new(), by_address: HashMap::new(), by_type: HashMap::default() };
        let options = |grain: GrainType| {
            stored(grain).unwrap_or_else(|| (grain.name.to_owned(), Durability::Volatile))
        };
        let residents: Vec<_> = program.grains.iter().map(|entry| options(entry.grain)).collect();
        for (number, method) in program.methods.iter().enumerate() {
            let (entry, (name, durability)) =
                (&program.grains[method.grain], &residents[method.grain]);
            let (grain, argument) = (entry.grain, method.handler.argument);
            let is_shared = residents.iter().filter(|other| other.0 == *name).count() > 1;
            let is_volatile = *durability == Durability::Volatile;
            let address = Address {
                kind: Kind::Resident,
                grain: if is_shared && is_volatile { grain.state.name } else { name }.to_owned(),
                method: method.handler.name.to_owned(),
                key: fingerprint(grain.key),
                argument: fingerprint(argument),
            };
            let place = Place::Resident { grain, number, argument_size: argument.size };
            all.add(
                (grain.state.id, (number - entry.first_method) as u16),
                address,
                *durability,
                place,
            );
        }
        let names: Vec<_> = hosts.iter().map(|host| host.name).collect();
        for grain in hosts.into_iter().map(Arc::new) {
            let is_shared = names.iter().filter(|&&name| name == grain.name).count() > 1;
            let name = if is_shared && !grain.is_durable { grain.path } else { grain.name };
            let durability =
                if grain.is_durable { Durability::Durable } else { Durability::Volatile };
            for method in &grain.methods {
                let (info, codec) = (method.info, method.argument);
                let address = Address {
                    kind: Kind::Host,
                    grain: name.to_owned(),
                    method: info.name.to_owned(),
                    key: 0,
                    argument: codec.map_or(0, |codec| codec.fingerprint),
                };
                let place = Place::Host { grain: grain.clone(), info, codec };
                all.add((grain.id, info.index), address, durability, place);
            }
        }
        all
    }

    fn add(&mut self, id: (TypeId, u16), address: Address, durability: Durability, place: Place) {
        let address = Arc::new(address);
        self.by_address.insert(address.clone(), self.methods.len());
        self.by_type.insert(id, self.methods.len());
        self.methods.push(Arc::new(Method { address, durability, place }));
    }

    /// The method at this place in a grain type.
    pub fn method(&self, grain: TypeId, index: u16) -> Option<&Arc<Method>> {
        Some(&self.methods[*self.by_type.get(&(grain, index))?])
    }

    /// The resident method with this number in the program.
    pub fn resident(&self, number: usize) -> &Arc<Method> {
        &self.methods[number]
    }

    pub fn at(&self, address: &Address) -> Option<&Arc<Method>> {
        Some(&self.methods[*self.by_address.get(address)?])
    }

    /// The method that an envelope's messages fit.
    pub fn of(&self, envelope: &Envelope) -> Option<&Arc<Method>> {
        self.at(&envelope.address).filter(|method| match method.place {
            Place::Resident { grain, argument_size, .. } => {
                let key_size = if envelope.to_all { 0 } else { grain.key.size };
                envelope.stride() == key_size + argument_size
            }
            Place::Host { codec, .. } => codec.is_ok(),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Method>> {
        self.methods.iter()
    }

    /// Whether any type is stored, so that the outbox can have work.
    pub fn has_stored(&self) -> bool {
        self.all().any(|method| method.durability > Durability::Volatile)
    }
}

impl Method {
    /// A grain's key as people read it.
    pub fn show_key(&self, key: &[u8]) -> String {
        match &self.place {
            Place::Resident { grain, .. } => (grain.show_key)(key),
            Place::Host { grain, .. } => (grain.show_key)(key),
        }
    }
}
