//! The methods that a reminder can call.

use std::any::TypeId;

use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, DeviceData, Method, Resident, TypeInfo};

use crate::grain::{Grain, GrainMethod, Key};
use crate::host::{HostGrain, HostMethod};
use crate::silo::Silo;

/// The constant that names a method without arguments, which a reminder can call. A resident
/// grain's must have no reply either.
#[diagnostic::on_unimplemented(
    message = "a reminder calls a method without arguments and, in a resident grain, without a reply"
)]
pub trait Remindable: GrainMethod {
    /// The grain's type and its name, and the method's number.
    #[doc(hidden)]
    fn identity(self) -> (TypeId, &'static str, u16);

    /// The key as it is stored.
    #[doc(hidden)]
    fn key_bytes(key: &Self::Key) -> Vec<u8>;
}

impl<G: HostGrain, R: 'static> Remindable for HostMethod<G, (), R> {
    fn identity(self) -> (TypeId, &'static str, u16) {
        (TypeId::of::<G>(), G::NAME, self.index())
    }

    fn key_bytes(key: &G::Key) -> Vec<u8> {
        key.encode()
    }
}

impl<G: Resident> Remindable for Method<G, (), ()> {
    fn identity(self) -> (TypeId, &'static str, u16) {
        (TypeId::of::<G>(), <G as Grain>::NAME, self.index())
    }

    fn key_bytes(key: &G::Key) -> Vec<u8> {
        let mut bytes = vec![0; G::Key::SIZE];
        key.store(&mut bytes);
        bytes
    }
}

/// A [`Remindable`] method, for code that has only its name.
pub(crate) struct Target {
    pub(super) grain: TypeId,
    /// The name that the grain's type is stored under.
    pub(super) name: &'static str,
    pub(super) index: u16,
    pub(super) method: &'static str,
    /// Calls the grain whose key has these bytes, if any has.
    pub(super) call: Call,
}

type Called = BoxFuture<'static, Result<(), CallError>>;
type Call = Box<dyn Fn(&Silo, &[u8]) -> Option<Called> + Send + Sync>;

impl Target {
    pub fn of_host<G: HostGrain>() -> impl Iterator<Item = Self> {
        let name = G::durable().map_or(G::NAME, |durable| durable.name);
        G::without_arguments().into_iter().map(move |method| Self {
            grain: TypeId::of::<G>(),
            name,
            index: method.index(),
            method: method.name(),
            call: Box::new(move |silo, key| Some(method.call(silo, G::Key::decode(key)?, ()))),
        })
    }

    pub fn of_resident<G: Resident>() -> impl Iterator<Item = Self> {
        let nothing = TypeInfo::of::<()>();
        let handlers = (0..).zip(G::handlers());
        let plain = handlers.filter(move |(_, it)| it.argument == nothing && it.reply == nothing);
        plain.map(|(index, handler)| Self {
            grain: TypeId::of::<G>(),
            name: <G as Grain>::NAME,
            index,
            method: handler.name,
            call: Box::new(move |silo, key| {
                let key = (key.len() == G::Key::SIZE).then(|| G::Key::load(key))?;
                Some(Method::<G, (), ()>::at(index).call(silo, key, ()))
            }),
        })
    }

    /// What the keys of its reminders' records start with. The grain's key follows.
    pub(super) fn prefix(&self) -> Vec<u8> {
        [self.name, "\0", self.method, "\0"].concat().into_bytes()
    }
}
