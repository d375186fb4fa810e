//! The methods of a program's stored types, by their numbers and by their names in the store.

use warpgrain_kernels::runtime::Program;

use crate::checkpoint::Policy;
use crate::checkpoint::format::{Address, fingerprint};

/// By the program's numbers of methods.
pub struct Addresses(Vec<Option<Entry>>);

pub struct Entry {
    /// The program's number of the type.
    pub grain: usize,
    pub key_size: usize,
    pub argument_size: usize,
    names: (String, &'static str),
    fingerprints: (u64, u64),
}

impl Addresses {
    pub fn new(policy: &Policy, program: &Program) -> Self {
        let entries = program.methods.iter().map(|method| {
            let (state, handler) = (program.grains[method.grain].grain.state, &method.handler);
            let schema = policy.stored().find(|schema| schema.grain.state == state)?;
            Some(Entry {
                grain: method.grain,
                key_size: schema.stamp.key_size,
                argument_size: handler.argument.size,
                names: (schema.name.clone(), handler.name),
                fingerprints: (schema.stamp.key, fingerprint(handler.argument)),
            })
        });
        Self(entries.collect())
    }

    pub fn of(&self, method: usize) -> &Entry {
        self.0[method].as_ref().expect("only messages for stored types are posted")
    }

    /// The number of the method at `address`.
    pub fn find(&self, address: Address<'_>) -> Option<usize> {
        self.0.iter().position(|it| it.as_ref().is_some_and(|it| it.address() == address))
    }
}

impl Entry {
    pub fn address(&self) -> Address<'_> {
        let ((grain, method), (key, argument)) = (&self.names, self.fingerprints);
        Address { grain: grain.as_bytes(), method: method.as_bytes(), key, argument }
    }
}
