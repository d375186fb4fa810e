//! Values whose type is known only at run time.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};
use warpgrain_bridge::{DeviceData, TypeInfo};

use super::portable;
use crate::envelope::bytes_of;
use crate::format::fingerprint;

/// An argument or a reply on its way. The method's constant knows its type.
pub type Payload = Box<dyn Any + Send>;

/// Puts the values of one type into bytes, and back.
#[derive(Clone, Copy)]
pub struct Codec {
    pub(crate) encode: fn(&dyn Any) -> Result<Vec<u8>, String>,
    pub(crate) decode: fn(&[u8]) -> Option<Payload>,
    /// 0 for serde's types, each of whose values carries a fingerprint of its own.
    pub(crate) fingerprint: u64,
}

impl Codec {
    pub(crate) fn of_data<T: DeviceData>() -> Self {
        Self {
            encode: |value| Ok(bytes_of(value.downcast_ref::<T>().ok_or("it has another type")?)),
            decode: |bytes| (bytes.len() == T::SIZE).then(|| Box::new(T::load(bytes)) as Payload),
            fingerprint: fingerprint(TypeInfo::of::<T>()),
        }
    }

    pub(crate) fn of_serde<T: Serialize + Deserialize<'static> + Send + 'static>() -> Self {
        Self {
            // They run the user's code, on threads that serve other calls too.
            encode: |value| {
                let value =
                    AssertUnwindSafe(value.downcast_ref::<T>().ok_or("it has another type")?);
                catch_unwind(move || portable::pack(*{ value })).map_err(message_of)?
            },
            ..Self::of_serde_state::<T>()
        }
    }

    /// For a grain that moves, and for a topic's messages. What it writes is known to read back.
    pub(crate) fn of_serde_state<T: Serialize + Deserialize<'static> + Send + 'static>() -> Self {
        Self {
            encode: |value| {
                let value =
                    AssertUnwindSafe(value.downcast_ref::<T>().ok_or("it has another type")?);
                catch_unwind(move || portable::pack_state(*{ value })).map_err(message_of)?
            },
            decode: |bytes| {
                Some(Box::new(catch_unwind(|| portable::unpack_state::<T>(bytes)).ok()??))
            },
            fingerprint: 0,
        }
    }
}

pub(crate) fn message_of(panic: Box<dyn Any + Send>) -> String {
    match panic.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
    }
}
