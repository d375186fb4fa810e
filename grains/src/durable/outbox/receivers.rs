//! The grain types and methods of this program, by the addresses that messages have for them.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_bridge::GrainType;
use warpgrain_bridge::resident::Durability;
use warpgrain_kernels::runtime::Program;

use super::{HostType, MethodInfo};
use crate::envelope::{Address, Envelope, Kind, signature};
use crate::format::fingerprint;
use crate::value::{Codec, Payload};

/// Whether a message must be stored with its sender's change.
pub fn must_store(from: Durability, to: Durability) -> bool {
    from == Durability::Durable || from.min(to) > Durability::Volatile
}

pub struct Receivers {
    pub program: Arc<Program>,
    pub hosts: Vec<Arc<HostType>>,
    /// By the program's numbers.
    pub residents: Vec<ResidentType>,
    /// The resident methods by the program's numbers, and then the host methods.
    methods: Vec<Arc<Method>>,
    by_address: HashMap<Arc<Address>, usize>,
    /// By their grain's type and their place in it.
    by_type: HashMap<(TypeId, u16), usize, foldhash::fast::RandomState>,
}

#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub struct ResidentType {
    pub grain: GrainType,
    pub name: String,
    /// The signature of its key and state.
    pub types: u64,
    pub is_stored: bool,
}

pub struct Method {
    pub address: Arc<Address>,
    /// The fingerprint of its reply, or the name of a type that cannot become bytes.
    pub reply: Result<u64, &'static str>,
    pub durability: Durability,
    pub place: Place,
}

pub enum Place {
    Resident {
        grain: GrainType,
        number: usize,
        argument_size: usize,
    },
    /// The codec of its argument, or the name of a type that has none; and that of its reply.
    Host {
        grain: Arc<HostType>,
        info: MethodInfo,
        codec: Result<Codec, &'static str>,
        reply: Option<Codec>,
    },
}

impl Receivers {
    /// The name by which addresses know a resident type. One that the program lacks has its own.
    pub fn resident_name(&self, grain: GrainType) -> &str {
        self.program
            .grain_number(grain.state.id)
            .map_or(grain.name, |number| &self.residents[number].name)
    }

    /// `stored` gives the name and the durability of a resident type that has options. Volatile types
    /// that share a name go by their full paths.
    pub fn new(
        program: &Arc<Program>,
        stored: impl Fn(GrainType) -> Option<(String, Durability)>,
        mut hosts: Vec<HostType>,
    ) -> Self {
        let options = |grain: GrainType| {
            stored(grain).unwrap_or_else(|| (grain.name.to_owned(), Durability::Volatile))
        };
        let options: Vec<_> = program.grains.iter().map(|entry| options(entry.grain)).collect();
        let resident = |(grain, (name, durability)): (GrainType, &(String, Durability))| {
            let is_shared = options.iter().filter(|other| other.0 == *name).count() > 1;
            let is_stored = *durability > Durability::Volatile;
            let name = if is_shared && !is_stored { grain.state.name } else { name }.to_owned();
            let types = signature([grain.key, grain.state].map(fingerprint));
            ResidentType { grain, name, types, is_stored }
        };
        let names: Vec<_> = hosts.iter().map(|host| host.name).collect();
        for host in hosts.iter_mut().filter(|host| !host.is_durable) {
            if names.iter().filter(|&&name| name == host.name).count() > 1 {
                host.name = host.path;
            }
        }
        let residents: Vec<_> =
            program.grains.iter().map(|it| it.grain).zip(&options).map(resident).collect();
        let hosts: Vec<_> = hosts.into_iter().map(Arc::new).collect();

        let (mut methods, mut by_type) = (Vec::new(), HashMap::default());
        for (number, method) in program.methods.iter().enumerate() {
            let (entry, handler) = (&program.grains[method.grain], &method.handler);
            let (grain, durability) = (entry.grain, options[method.grain].1);
            let is_transaction = program.transaction(number).is_some();
            let address = Arc::new(Address {
                kind: Kind::Resident,
                grain: residents[method.grain].name.clone(),
                method: if is_transaction {
                    Address::of_transaction(handler.name)
                } else {
                    handler.name.to_owned()
                },
                key: fingerprint(grain.key),
                argument: fingerprint(handler.argument),
            });
            let place = Place::Resident { grain, number, argument_size: handler.argument.size };
            if !is_transaction {
                by_type.insert((grain.state.id, (number - entry.first_method) as u16), number);
            }
            methods.push(Arc::new(Method {
                address,
                reply: Ok(fingerprint(handler.reply)),
                durability,
                place,
            }));
        }
        for (grain, method) in
            hosts.iter().flat_map(|it| it.methods.iter().map(move |method| (it, method)))
        {
            let (info, codec, reply) = (method.info, method.argument, method.reply);
            let address = Arc::new(Address {
                kind: Kind::Host,
                grain: grain.name.to_owned(),
                // The silo's own methods go by names that no other can have.
                method: if info.is_own() {
                    format!("({})", info.name)
                } else {
                    info.name.to_owned()
                },
                key: 0,
                argument: codec.map_or(0, |codec| codec.fingerprint),
            });
            let durability =
                if grain.is_durable { Durability::Durable } else { Durability::Volatile };
            let place = Place::Host { grain: grain.clone(), info, codec, reply: reply.ok() };
            if !info.is_own() {
                by_type.insert((grain.id, info.index), methods.len());
            }
            methods.push(Arc::new(Method {
                address,
                reply: reply.map(|it| it.fingerprint),
                durability,
                place,
            }));
        }
        let by_address = methods.iter().map(|method| method.address.clone()).zip(0..).collect();
        Self { program: program.clone(), hosts, residents, methods, by_address, by_type }
    }

    pub fn host(&self, grain: TypeId) -> Option<&HostType> {
        self.hosts.iter().map(|host| &**host).find(|host| host.id == grain)
    }

    /// A host method, which may be one of the silo's own.
    #[cfg(feature = "cluster")]
    pub fn host_method(&self, grain: TypeId, method: MethodInfo) -> Option<&Arc<Method>> {
        self.method(grain, method.index).or_else(|| {
            self.all().find(|it| {
                matches!(&it.place, Place::Host { grain: own, info, .. }
                    if (own.id, info.index, info.name) == (grain, method.index, method.name))
            })
        })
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
    /// The bytes of a host grain's argument, which are known to read back; or why it has none.
    pub fn encode(&self, argument: &dyn std::any::Any) -> Result<Vec<u8>, String> {
        let bytes = self.encode_unchecked(argument)?;
        let reads_back = self.address.argument != 0 || self.decode(&bytes).is_some();
        if reads_back { Ok(bytes) } else { Err("it does not read back as it was".to_owned()) }
    }

    /// The same, for bytes that will probably never be read.
    pub fn encode_unchecked(&self, argument: &dyn std::any::Any) -> Result<Vec<u8>, String> {
        let Place::Host { codec: Ok(codec), .. } = &self.place else {
            return Err("it lacks serde's `Serialize` and `Deserialize`".to_owned());
        };
        match (codec.encode)(argument)? {
            bytes if bytes.len() <= super::LARGEST_ARGUMENT => Ok(bytes),
            bytes => Err(format!(
                "it has {} bytes, and the limit is {}",
                bytes.len(),
                super::LARGEST_ARGUMENT
            )),
        }
    }

    /// A host grain's argument.
    pub fn decode(&self, bytes: &[u8]) -> Option<Payload> {
        let Place::Host { codec: Ok(codec), .. } = &self.place else { return None };
        (codec.decode)(bytes)
    }

    pub fn knows_key(&self, key: &[u8]) -> bool {
        matches!(&self.place, Place::Host { grain, .. } if (grain.is_key)(key))
    }

    /// A grain's key as people read it.
    pub fn show_key(&self, key: &[u8]) -> String {
        match &self.place {
            Place::Resident { grain, .. } => (grain.show_key)(key),
            Place::Host { grain, .. } => (grain.show_key)(key),
        }
    }
}
