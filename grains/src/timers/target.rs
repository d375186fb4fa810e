//! The grain types and methods that a reminder can call.

use std::any::{Any, TypeId};

use futures::TryFutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use warpgrain_bridge::{CallError, DeviceData, GrainType, Method, Outcome, Resident, TypeInfo};

use super::ReminderError;
use super::record::Argument;
use crate::durable::outbox::Rider;
use crate::envelope::bytes_of;
use crate::format::fingerprint;
use crate::grain::Grain;
use crate::host::{HostGrain, HostMethod};
use crate::key::Key;
use crate::silo::Silo;
use crate::store::Commit;
use crate::value::{decode_value, encode_value};

/// The constant that names a method which a reminder can call: any of a resident grain, and one of a
/// host grain that has no arguments or is marked `#[reminder]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no method whose arguments can be stored",
    note = "the arguments of a host grain's method need `Serialize` and `Deserialize`"
)]
pub trait Remindable: Copy + Send {
    /// The type of its grain.
    type Grain: Grain;
    /// What it takes: `()`, its one argument, or the tuple of several.
    type Argument: Send;

    /// The method's number.
    #[doc(hidden)]
    fn number(self) -> u16;

    /// The argument as it is stored.
    #[doc(hidden)]
    fn stored(argument: Self::Argument) -> Result<Argument, ReminderError>;
}

impl<G: HostGrain, A: Serialize + DeserializeOwned + Send, R> Remindable for HostMethod<G, A, R> {
    type Grain = G;
    type Argument = A;

    fn number(self) -> u16 {
        self.index()
    }

    fn stored(argument: A) -> Result<Argument, ReminderError> {
        let (fingerprint, bytes) = encode_value(&argument).map_err(ReminderError::Argument)?;
        Ok(Argument { fingerprint, bytes })
    }
}

impl<G: Resident, A: DeviceData, R: DeviceData> Remindable for Method<G, A, R> {
    type Grain = G;
    type Argument = A;

    fn number(self) -> u16 {
        self.index()
    }

    fn stored(argument: A) -> Result<Argument, ReminderError> {
        Ok(Argument { fingerprint: fingerprint(TypeInfo::of::<A>()), bytes: bytes_of(&argument) })
    }
}

/// A [`Remindable`] method, for code that has only its name.
pub struct Callable {
    pub(super) number: u16,
    pub(super) name: &'static str,
    /// Calls the grain whose key has these bytes, if they and the argument fit. If the grain is stored,
    /// the commit of its turn also writes the tick's mark.
    pub(super) call: Call,
}

pub(super) type Called = BoxFuture<'static, Result<(), CallError>>;
type Call = Box<dyn Fn(&Silo, &[u8], &Argument, Option<Commit>) -> Option<Called> + Send + Sync>;

impl Callable {
    /// A host grain's method.
    pub fn of<G: HostGrain, A: Serialize + DeserializeOwned + Send + 'static>(
        method: HostMethod<G, A, ()>,
    ) -> Self {
        let call: Call = Box::new(move |silo, key, argument, mark| {
            let argument: A = decode_value(argument.fingerprint, &argument.bytes).ok()?;
            let rider = mark.map(|mark| Rider::Tick(mark, oneshot::channel().0));
            let call = silo.hosts().tick::<G>(
                method.info,
                &G::Key::decode(key)?,
                Box::new(argument),
                rider,
            );
            Some(Box::pin(call.without_reply()))
        });
        Self { number: method.index(), name: method.name(), call }
    }
}

/// A grain type, as reminders know it.
pub(crate) struct Target {
    pub(super) grain: TypeId,
    /// The name that it is stored under.
    pub(super) name: String,
    pub(super) is_resident: bool,
    /// The bytes of one of its keys.
    pub(super) encode: fn(&dyn Any) -> Option<Vec<u8>>,
    pub(super) methods: Vec<Callable>,
}

impl Target {
    pub fn of_host<G: HostGrain>() -> Self {
        Self {
            grain: TypeId::of::<G>(),
            name: G::durable().map_or(G::NAME, |durable| durable.name).to_owned(),
            is_resident: false,
            encode: |key| key.downcast_ref().map(G::Key::encode),
            methods: G::remindable(),
        }
    }

    pub fn of_resident<G: Resident>(name: &str) -> Self {
        Self {
            grain: TypeId::of::<G>(),
            name: name.to_owned(),
            is_resident: true,
            encode: |key| key.downcast_ref().map(bytes_of::<G::Key>),
            methods: resident_methods(GrainType::of::<G>()),
        }
    }
}

fn resident_methods(grain: GrainType) -> Vec<Callable> {
    let callable = |(number, name, takes): (u16, &'static str, TypeInfo)| {
        let call: Call = Box::new(move |silo, key, argument, mark| {
            let stored = (key.len(), argument.fingerprint, argument.bytes.len());
            if stored != (grain.key.size, fingerprint(takes), takes.size) {
                return None;
            }
            let ticked = silo.outbox().tick_on_device(
                (grain.state.id, number),
                (key, &argument.bytes),
                mark,
            )?;
            Some(Box::pin(
                ticked.map_err(move |kind| CallError::new(kind, Outcome::MayHaveRun, grain.name)),
            ))
        });
        Callable { number, name, call }
    };
    let handlers = (0..=u16::MAX).zip((grain.handlers)());
    handlers.map(|(number, it)| (number, it.name, it.argument)).map(callable).collect()
}
