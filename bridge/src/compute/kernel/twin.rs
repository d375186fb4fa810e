//! A Rust function that does a CUDA kernel's job on the CPU device.

use std::sync::Arc;

use plumbing::{Described, TwinParameter};
pub(crate) use plumbing::{Twin, TwinArgument};
use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::layout::DeviceData;

use super::{Element, Parameter, Passing};
use crate::compute::buffer::elements;

/// A function or closure that does a whole launch of a CUDA kernel, for the CPU device.
///
/// It has the kernel's parameters, up to twelve: `&[T]` for a pointer that is read, `&mut [T]` for
/// one that is written, and any [`DeviceData`] by value. `Parameters` is inferred.
pub trait CpuTwin<Parameters>: Send + Sync + 'static {
    #[doc(hidden)]
    fn erase(self) -> Twin;
}

/// Public to the compiler, and out of users' reach.
mod plumbing {
    use super::{Arc, Parameter};

    #[derive(Clone)]
    pub struct Twin {
        pub(crate) parameters: Vec<Parameter>,
        pub(crate) run: Arc<Run>,
    }

    type Run = dyn Fn(Vec<TwinArgument<'_>>) + Send + Sync;

    pub struct Described(pub(super) Parameter);

    /// The bytes of an argument that fits its parameter.
    pub enum TwinArgument<'a> {
        Shared(&'a [u8]),
        Exclusive(&'a mut [u8]),
    }

    /// `Kind` keeps the implementations for values and for references apart.
    pub trait TwinParameter<Kind> {
        type Passed<'a>;

        fn describe() -> Described;

        fn with(argument: TwinArgument<'_>, call: impl FnOnce(Self::Passed<'_>));
    }
}

impl TwinArgument<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Exclusive(bytes) => bytes,
        }
    }
}

fn parameter<T: DeviceData>(passing: Passing) -> Described {
    Described(Parameter::new(passing, Element::Exactly(TypeInfo::of::<T>())))
}

fn load_all<T: DeviceData>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(T::SIZE).map(T::load).collect()
}

impl<T: DeviceData> TwinParameter<()> for T {
    type Passed<'a> = T;

    fn describe() -> Described {
        parameter::<T>(Passing::Scalar)
    }

    fn with(argument: TwinArgument<'_>, call: impl FnOnce(T)) {
        call(T::load(argument.bytes()));
    }
}

impl<T: DeviceData> TwinParameter<[(); 1]> for &[T] {
    type Passed<'a> = &'a [T];

    fn describe() -> Described {
        parameter::<T>(Passing::Read)
    }

    fn with(argument: TwinArgument<'_>, call: impl FnOnce(&[T])) {
        match T::view(argument.bytes()) {
            Some(elements) => call(elements),
            None => call(&load_all(argument.bytes())),
        }
    }
}

impl<T: DeviceData> TwinParameter<[(); 2]> for &mut [T] {
    type Passed<'a> = &'a mut [T];

    fn describe() -> Described {
        parameter::<T>(Passing::Written)
    }

    fn with(argument: TwinArgument<'_>, call: impl FnOnce(&mut [T])) {
        let TwinArgument::Exclusive(bytes) = argument else {
            unreachable!("a written parameter gets exclusive bytes")
        };
        if elements::is_plain::<T>() {
            // SAFETY: any bytes are a plain element, and the reverse.
            if let ([], elements, []) = unsafe { bytes.align_to_mut() } {
                return call(elements);
            }
        }
        let mut loaded = load_all(bytes);
        call(&mut loaded);
        elements::store(&loaded, bytes);
    }
}

/// Gets each argument inside the scope of the one before, and then makes the call.
macro_rules! nested {
    ($arguments:ident, $call:expr;) => { $call };
    ($arguments:ident, $call:expr; $first:ident $value:ident $($rest:tt)*) => {
        $first::with($arguments.next().expect("each parameter has an argument"), |$value| {
            nested!($arguments, $call; $($rest)*)
        })
    };
}

macro_rules! twins {
    () => {};
    ($first:ident $first_kind:ident $first_value:ident $($rest:tt)*) => {
        twins!(@one $first $first_kind $first_value $($rest)*);
        twins!($($rest)*);
    };
    (@one $($parameter:ident $kind:ident $value:ident)*) => {
        // The first bound lets the types be inferred, and the second frees their lifetimes.
        impl<Function, $($parameter: TwinParameter<$kind>, $kind),*> CpuTwin<($(($parameter, $kind),)*)> for Function
        where
            Function: Fn($($parameter),*) + Fn($($parameter::Passed<'_>),*) + Send + Sync + 'static,
        {
            fn erase(self) -> Twin {
                #[allow(clippy::too_many_arguments)]
                fn call<$($parameter),*>(function: &impl Fn($($parameter),*), $($value: $parameter),*) {
                    function($($value),*);
                }
                let parameters = vec![$($parameter::describe().0),*];
                let run = move |arguments: Vec<TwinArgument<'_>>| {
                    let mut arguments = arguments.into_iter();
                    nested!(arguments, call::<$($parameter::Passed<'_>),*>(&self, $($value),*); $($parameter $value)*);
                };
                Twin { parameters, run: Arc::new(run) }
            }
        }
    };
}
twins!(A Ak a B Bk b C Ck c D Dk d E Ek e F Fk f G Gk g H Hk h I Ik i J Jk j K Kk k L Lk l);
