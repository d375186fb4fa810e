//! How a host grain's arguments, replies and state become bytes, for the store and for other nodes.
//!
//! A macro cannot see which traits a type has, so `#[grain]` lets method resolution choose:
//! `(&&&Carry::<T>::new()).codec()` finds [`AsData`] for device data, else [`AsSerde`] for a type
//! that has serde's traits, and else [`AsNothing`]. So nobody must derive what they do not use.

use std::any::type_name;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::DeviceData;

use super::HostMethod;
use crate::durable::outbox::{Crossing, Found};
use crate::value::Codec;

/// Writes [`HostGrain::crossings`](crate::HostGrain::crossings) for these methods.
#[doc(hidden)]
#[macro_export]
macro_rules! __crossings {
    ($($(#[$condition:meta])* Self::$method:ident),*) => {
        #[allow(unused_imports, unused_mut)]
        fn crossings() -> $crate::__private::Crossings {
            use $crate::__private::{AsData as _, AsNothing as _, AsSerde as _, Carry};
            let mut all = $crate::__private::Crossings::new((&&&Carry::<Self>::new()).state_codec());
            $($(#[$condition])* all.add(
                Self::$method,
                (&&&Carry::argument(Self::$method)).codec(),
                (&&&Carry::reply(Self::$method)).codec(),
            );)*
            all
        }
    };
}

/// The codecs of a host grain type.
pub struct Crossings {
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub(crate) state: Found,
    pub(crate) methods: Vec<Crossing>,
}

impl Crossings {
    /// Those of a type whose grains have this codec, and no method yet.
    pub fn new(state: Found) -> Self {
        Self { state, methods: Vec::new() }
    }

    /// Adds a method.
    pub fn add<G, A, R>(&mut self, method: HostMethod<G, A, R>, argument: Found, reply: Found) {
        self.methods.push(Crossing { info: method.info, argument, reply });
    }
}

/// Stands for the type `T`.
pub struct Carry<T>(PhantomData<fn() -> T>);

impl<T> Carry<T> {
    /// For any type.
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// For a method's argument.
    pub fn argument<G, R>(_: HostMethod<G, T, R>) -> Self {
        Self::new()
    }

    /// For a method's reply.
    pub fn reply<G, A>(_: HostMethod<G, A, T>) -> Self {
        Self::new()
    }
}

/// The first choice, since a topic's messages are in this form.
pub trait AsData {
    /// The type's codec.
    fn codec(&self) -> Found;

    /// The same for a grain's own type.
    fn state_codec(&self) -> Found {
        self.codec()
    }
}

impl<T: DeviceData> AsData for &&Carry<T> {
    fn codec(&self) -> Found {
        Ok(Codec::of_data::<T>())
    }
}

/// The second choice. Resolution ignores lifetimes, so `DeserializeOwned` would be chosen for a
/// `&'static str` too, and then fail to compile.
pub trait AsSerde {
    /// The type's codec.
    fn codec(&self) -> Found;

    /// The same for a grain's own type.
    fn state_codec(&self) -> Found {
        self.codec()
    }
}

impl<T: Serialize + Deserialize<'static> + Send + 'static> AsSerde for &Carry<T> {
    fn codec(&self) -> Found {
        Ok(Codec::of_serde::<T>())
    }

    fn state_codec(&self) -> Found {
        Ok(Codec::of_serde_state::<T>())
    }
}

/// The last choice.
pub trait AsNothing {
    /// The type's name.
    fn codec(&self) -> Found;

    /// The same for a grain's own type.
    fn state_codec(&self) -> Found {
        self.codec()
    }
}

impl<T> AsNothing for Carry<T> {
    fn codec(&self) -> Found {
        Err(type_name::<T>())
    }
}
