//! How a resident turn reaches a host grain's method.
//!
//! To the device the method is a keyed topic, named after its Rust path, to which the silo
//! subscribes it at start. The topic's reply type is private, so no wildcard can listen in.

use std::any::TypeId;

use warpgrain_bridge::{Destination, DeviceData, Target, Topic};
use warpgrain_kernels::ir::{Constant, RecordKind, Type};
use warpgrain_kernels::key::SentKey;
use warpgrain_kernels::layout::DeviceType;

use crate::directory::{Change, Grains, Interest, Owner, Reach, Subscriber};
use crate::error::StartError;
use crate::grain::Grain;
use crate::host::{HostGrain, HostMethod};
use crate::silo::Silo;

/// The nodes of a cluster know a type by its fields, so without one this would pass for `()`.
#[derive(DeviceData)]
struct Private {
    warpgrain_inlet: (),
}

/// The key that travels for a host grain's own.
type Sent<G> = <<G as Grain>::Key as SentKey>::Whole;

impl<G: HostGrain<Key: SentKey>, A: DeviceData, R> HostMethod<G, A, R> {
    fn topic(&self) -> Topic<A, Sent<G>, Private> {
        Topic::new(self.path())
    }
}

/// A resident turn can `send` to a host grain's method, if its argument is device data, and its key
/// is too but for `String`s.
impl<G: HostGrain<Key: SentKey>, A: DeviceData, R> Target for HostMethod<G, A, R> {
    type Key = Sent<G>;
    type Message = A;

    #[inline]
    fn destination(&self) -> Destination {
        self.topic().destination()
    }
}

impl<G: HostGrain<Key: SentKey>, A: DeviceData, R> DeviceType for HostMethod<G, A, R> {
    fn ty() -> Type {
        // The key's type tells the translator how far to pad the key that a turn gives.
        let fields = vec![("topic", u32::ty()), ("key", <[Sent<G>; 0]>::ty())];
        Type::record("HostMethod", RecordKind::Plain, fields)
    }

    fn constant(&self) -> Constant {
        Constant::Parts(vec![self.topic().constant(), Constant::Parts(Vec::new())])
    }
}

/// A host grain's method that resident turns could send to.
pub struct Inlet {
    path: &'static str,
    /// Its grain's type, and its place there.
    method: (TypeId, u16),
}

/// Lets `#[grain]` ask whether a method's types are device data, which a macro cannot see:
/// `(&Probe(method)).inlet()` finds [`Reachable`] if they are, and [`Unreachable`] if not.
pub struct Probe<T>(pub T);

/// See [`Probe`].
pub trait Reachable {
    /// The method's inlet.
    fn inlet(&self) -> Option<Inlet>;
}

/// See [`Probe`].
pub trait Unreachable {
    /// None.
    fn inlet(&self) -> Option<Inlet> {
        None
    }
}

impl<T> Unreachable for &Probe<T> {}

impl<G, A, R> Reachable for Probe<HostMethod<G, A, R>>
where
    G: HostGrain<Key: SentKey>,
    A: DeviceData,
    R: 'static,
{
    fn inlet(&self) -> Option<Inlet> {
        Some(Inlet { path: self.0.path(), method: (TypeId::of::<G>(), self.0.index()) })
    }
}

/// Subscribes each method that a handler of the silo sends to.
pub(crate) fn open_inlets(silo: &Silo, inlets: Vec<Inlet>) -> Result<(), StartError> {
    let topics = silo.topics();
    for topic in topics
        .directory
        .handlers_topics
        .iter()
        .filter(|it| it.types.ids[2] == TypeId::of::<Private>())
    {
        let inlet = inlets.iter().find(|inlet| *inlet.path == *topic.name);
        let method =
            inlet.and_then(|it| topics.router.receivers().method(it.method.0, it.method.1));
        let method = method.ok_or_else(|| StartError::Unregistered(topic.name.to_string()))?;
        let grains = Grains {
            address: method.address.clone(),
            durability: method.durability,
            reach: Reach::Keyed,
        };
        let interest =
            topics.lasting_of(&topic.name, topic.signature.0, Subscriber::Grains(grains));
        let interest = Interest { is_lasting: false, own_types: topic.signature.1, ..interest };
        topics.apply(Owner::Handlers, &[Change::Own([0, interest.since], Some(interest.into()))]);
    }
    Ok(())
}
