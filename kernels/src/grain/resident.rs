//! The description of a resident grain type that both devices work from.

use std::any::TypeId;

use super::{Clock, DeviceKey, Fault, Method, Tables, World};
use crate::ir::Type;
use crate::layout::DeviceData;
use crate::print::{CudaHandler, CudaUnit, Export, MslUnit, Untranslatable};

/// A grain whose state and turns live on the device. Write `#[resident]` on its `impl` block.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no resident grain",
    note = "a resident grain has `#[resident]` on its `impl` block",
    note = "a transaction with a host grain is marked `#[transaction(host)]`",
    note = "each reference that a transaction takes is a grain: take an argument by value"
)]
pub trait Resident: DeviceData + Default {
    /// The grain's key: `u64`, unless `#[resident(key = …)]` says otherwise.
    type Key: DeviceKey;
    /// The grain's methods as a caller sees them, each handing its message to `C`.
    type Methods<C>;
    /// The type's name, for errors.
    const NAME: &'static str;
    /// The field that says whether steps visit a grain, if the type names one.
    #[doc(hidden)]
    const ACTIVE: Option<&'static str>;

    /// One handler for each method.
    #[doc(hidden)]
    fn handlers() -> Vec<Handler>;

    /// Puts the methods in front of a caller.
    #[doc(hidden)]
    fn methods<C>(caller: C) -> Self::Methods<C>;

    /// The caller behind the methods.
    #[doc(hidden)]
    fn caller<C>(methods: &Self::Methods<C>) -> &C;
}

/// Carries calls to one grain of type `G`.
pub trait Caller<G> {
    /// A call in flight.
    type Call<R: DeviceData>;

    /// Sends `argument` to `method`.
    fn call<A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: A,
    ) -> Self::Call<R>;
}

/// One method of a resident grain, for each device.
#[derive(Clone, Debug)]
pub struct Handler {
    /// The method's name.
    pub name: &'static str,
    /// Its argument.
    pub argument: TypeInfo,
    /// Its reply.
    pub reply: TypeInfo,
    /// Whether it takes `&self`, and so never changes the state.
    pub read_only: bool,
    /// The field and the clock of the timer that runs it, if one does.
    pub timer: Option<(&'static str, Clock)>,
    /// How two of its messages are combined, or two of its replies are reduced.
    pub merge: Option<Merge>,
    /// Takes a turn on the CPU: `run(state, argument, reply, world, tables)`. A turn that fails leaves
    /// `state` as it was, and never unwinds.
    pub run: Run,
    /// Adds the method, and all that it needs, to a CUDA translation unit.
    pub cuda: fn(&mut CudaUnit<'_>) -> Result<CudaHandler, Untranslatable>,
    /// The same for Metal Shading Language, which has neither `f64` nor a `Turn`.
    pub msl: fn(&mut MslUnit) -> Result<CudaHandler, Untranslatable>,
}

impl Handler {
    /// Whether its messages may be merged.
    #[inline]
    pub fn combines(&self) -> bool {
        self.merge.is_some_and(|merge| merge.of_messages)
    }
}

/// A function that makes one value of two, for each device.
#[derive(Clone, Copy, Debug)]
pub struct Merge {
    /// Whether those are arguments, and not replies.
    pub of_messages: bool,
    /// Merges the second into the first, which a fault leaves as it was.
    pub run: fn(&mut [u8], &[u8]) -> Result<(), Fault>,
    /// Adds the function to a CUDA translation unit.
    pub cuda: fn(&mut CudaUnit<'_>) -> Result<Export, Untranslatable>,
}

/// See [`Handler::run`].
pub type Run = fn(&mut [u8], &[u8], &mut [u8], &mut dyn World, &dyn Tables) -> Result<(), Fault>;

/// A [`DeviceData`] type, for code that is not generic over it.
#[derive(Clone, Copy, Debug)]
pub struct TypeInfo {
    /// The type's identity.
    pub id: TypeId,
    /// Its name, for errors.
    pub name: &'static str,
    /// [`DeviceData::SIZE`].
    pub size: usize,
    /// Its fields and where they lie.
    #[doc(hidden)]
    pub layout: fn() -> Type,
}

impl TypeInfo {
    /// Describes `T`.
    #[inline]
    pub fn of<T: DeviceData>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: std::any::type_name::<T>(),
            size: T::SIZE,
            layout: T::ty,
        }
    }
}

impl PartialEq for TypeInfo {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for TypeInfo {}

/// A [`Resident`] type, for code that is not generic over it.
#[derive(Clone, Copy, Debug)]
pub struct GrainType {
    /// [`Resident::NAME`].
    pub name: &'static str,
    /// The grain's state, which is the type itself.
    pub state: TypeInfo,
    /// Its key.
    pub key: TypeInfo,
    /// [`Resident::ACTIVE`].
    pub active: Option<&'static str>,
    /// [`Resident::handlers`].
    pub handlers: fn() -> Vec<Handler>,
    /// Stores the state of a new grain.
    pub store_default: fn(&mut [u8]),
    /// Shows a stored key as text.
    pub show_key: fn(&[u8]) -> String,
}

impl GrainType {
    /// Describes `G`.
    #[inline]
    pub fn of<G: Resident>() -> Self {
        Self {
            name: G::NAME,
            state: TypeInfo::of::<G>(),
            key: TypeInfo::of::<G::Key>(),
            active: G::ACTIVE,
            handlers: G::handlers,
            store_default: |bytes| G::default().store(bytes),
            show_key: |bytes| format!("{:?}", G::Key::load(bytes)),
        }
    }
}
