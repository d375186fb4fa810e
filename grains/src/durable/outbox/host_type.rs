//! A host grain type and its methods, for code that is not generic over them.

use std::any::{Any, TypeId};

use crate::value::Codec;

pub(crate) struct HostType {
    pub id: TypeId,
    /// The name under which it is stored, or its path if a volatile type shares that.
    pub name: &'static str,
    pub path: &'static str,
    #[cfg(feature = "cluster")]
    pub short_name: &'static str,
    /// The fingerprint of its key's type.
    pub key: u64,
    pub is_durable: bool,
    /// The program's, and then the silo's own.
    pub methods: Vec<Crossing>,
    pub is_key: fn(&[u8]) -> bool,
    pub show_key: fn(&[u8]) -> String,
    pub encode_key: fn(&dyn Any) -> Vec<u8>,
    /// A stateless worker runs where it is called.
    #[cfg(feature = "cluster")]
    pub is_stateless: bool,
    /// How a volatile grain moves with its shard, if it can.
    #[cfg(feature = "cluster")]
    pub state: Option<Codec>,
    /// Whether nothing is lost, or the type says so, if a grain starts anew on its next node.
    #[cfg(feature = "cluster")]
    pub may_reset: bool,
}

/// A codec, or the name of the type that has none.
pub type Found = Result<Codec, &'static str>;

pub(crate) struct Crossing {
    pub info: MethodInfo,
    pub argument: Found,
    pub reply: Found,
}

/// A [`HostMethod`](crate::HostMethod) without its types.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MethodInfo {
    pub index: u16,
    pub name: &'static str,
    pub access: Access,
    /// Whether it may wait for anything but one-way messages, or start a task.
    pub may_wait: bool,
}

/// How a method holds its grain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// By `&mut self`.
    Mutable,
    /// By `&self`, alone.
    Shared,
    /// By `&self`, beside other reentrant turns.
    Reentrant,
    /// Not at all: a message that deletes the grain, or whose argument is its new record.
    Replace,
    /// Alone, while a transaction has a copy of it.
    Lend,
}

impl MethodInfo {
    /// A turn that is none of the user's methods.
    pub const fn own(name: &'static str, access: Access) -> Self {
        Self { index: u16::MAX, name, access, may_wait: true }
    }

    pub fn is_own(self) -> bool {
        self.index == u16::MAX
    }

    pub fn is_reentrant(self) -> bool {
        self.access == Access::Reentrant
    }
}
