//! The grain types of this node's program, by the names that they have between nodes.

use std::any::TypeId;
use std::sync::Arc;

use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};
use warpgrain_kernels::runtime::Program;

use super::wire::{Callee, Kind, Name, Verb, signature};
use crate::envelope::Crossing;
use crate::format::fingerprint;
use crate::host::{HostType, MethodInfo};

pub struct Catalog {
    pub program: Arc<Program>,
    pub hosts: Vec<HostType>,
    /// By the program's numbers.
    pub residents: Vec<ResidentType>,
    pub methods: Vec<Callee>,
}

pub struct ResidentType {
    pub grain: GrainType,
    pub name: &'static str,
    /// The signature of its key and state.
    pub types: u64,
    pub is_stored: bool,
}

impl Catalog {
    /// Types that share a name go by their full paths.
    pub fn new(
        program: Arc<Program>,
        mut hosts: Vec<HostType>,
        is_stored: impl Fn(GrainType) -> bool,
    ) -> Self {
        let names: Vec<_> = hosts.iter().map(|host| host.name).collect();
        for host in &mut hosts {
            if names.iter().filter(|&&name| name == host.name).count() > 1 {
                host.name = host.path;
            }
        }
        let resident = |grain: GrainType| {
            let alike = program.grains.iter().filter(|it| it.grain.name == grain.name).count();
            let name = if alike > 1 { grain.state.name } else { grain.name };
            let types = signature([grain.key, grain.state].map(fingerprint));
            ResidentType { grain, name, types, is_stored: is_stored(grain) }
        };
        let residents: Vec<_> = program.grains.iter().map(|it| resident(it.grain)).collect();
        let methods = program.methods.iter().map(|method| {
            let (owner, handler) = (&residents[method.grain], &method.handler);
            Callee {
                method: handler.name.into(),
                types: signature([owner.grain.key, handler.argument].map(fingerprint)),
                reply: Some(fingerprint(handler.reply)),
                ..Callee::new(Verb::Call, Kind::Resident, owner.name)
            }
        });
        Self { methods: methods.collect(), program, hosts, residents }
    }

    pub fn host(&self, grain: TypeId) -> Option<&HostType> {
        self.hosts.iter().find(|host| host.id == grain)
    }

    /// The program's number of a resident type's method.
    #[inline]
    pub fn number(&self, grain: TypeId, method: u16) -> Option<usize> {
        let grain = self.program.grain_number(grain)?;
        let number = self.program.grains[grain].first_method + usize::from(method);
        self.program.methods.get(number).is_some_and(|it| it.grain == grain).then_some(number)
    }

    /// What `verb` is sent to, for the state of a resident type.
    pub fn state_callee(&self, verb: Verb, grain: GrainType) -> Result<Callee, CallError> {
        let number = self.program.grain_number(grain.state.id);
        let own = &self.residents[number.ok_or_else(|| unregistered(grain.name))?];
        Ok(Callee { types: own.types, ..Callee::new(verb, Kind::Resident, own.name) })
    }

    /// The resident type whose state another node means.
    pub fn find_state(&self, callee: &Callee) -> Result<GrainType, CallError> {
        match self.residents.iter().find(|it| it.name == callee.grain) {
            None => Err(callee.mismatch("lacks this grain type")),
            Some(own) if own.types != callee.types => {
                Err(callee.mismatch("has another key or state for this type"))
            }
            Some(own) => Ok(own.grain),
        }
    }

    /// The number of the resident method that another node means.
    pub fn find_resident(&self, callee: &Callee) -> Result<usize, CallError> {
        let grain = self.residents.iter().position(|it| it.name == callee.grain);
        let grain = grain.ok_or_else(|| callee.mismatch("lacks this grain type"))?;
        let numbers = self.program.grains[grain].first_method..self.methods.len();
        let mut own = numbers.take_while(|&number| self.program.methods[number].grain == grain);
        let number = own.find(|&number| self.methods[number].method == callee.method);
        let number = number.ok_or_else(|| callee.mismatch("lacks this method"))?;
        agree(callee, &self.methods[number]).map(|()| number)
    }

    /// The host method that another node means.
    pub fn find_host(&self, callee: &Callee) -> Result<(&HostType, &Crossing), CallError> {
        let host = self.hosts.iter().find(|it| it.name == callee.grain);
        let host = host.ok_or_else(|| callee.mismatch("lacks this grain type"))?;
        let method = host.methods.iter().find(|it| it.name() == callee.method);
        let method = method.ok_or_else(|| callee.mismatch("lacks this method"))?;
        let own = host.callee(method).map_err(|_| callee.mismatch("has other types for it"))?;
        agree(callee, &own).map(|()| (host, method))
    }
}

impl HostType {
    pub fn crossing(&self, method: MethodInfo) -> Option<&Crossing> {
        self.methods.iter().find(|it| (it.info.index, it.info.name) == (method.index, method.name))
    }

    /// The callee, with a reply if that can cross; or the argument's type, which cannot.
    pub(super) fn callee(&self, method: &Crossing) -> Result<Callee, &'static str> {
        Ok(Callee {
            method: method.name(),
            types: signature([self.key, method.argument?.fingerprint]),
            reply: method.reply.ok().map(|codec| codec.fingerprint),
            ..Callee::new(Verb::Call, Kind::Host, self.name)
        })
    }
}

impl Crossing {
    /// The silo's own methods go by names that no other can have.
    fn name(&self) -> Name {
        match self.info.index {
            u16::MAX => format!("({})", self.info.name).into(),
            _ => self.info.name.into(),
        }
    }
}

fn agree(theirs: &Callee, own: &Callee) -> Result<(), CallError> {
    if theirs.types != own.types {
        Err(theirs.mismatch("has another key or argument for this method"))
    } else if theirs.reply.is_some() && theirs.reply != own.reply {
        Err(theirs.mismatch("has another reply for this method"))
    } else {
        Ok(())
    }
}

pub fn unregistered(grain: &str) -> CallError {
    CallError::new(CallErrorKind::Unregistered, Outcome::DidNotRun, grain)
}
