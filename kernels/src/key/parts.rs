//! Where a device's key has its values, for code that is not generic over it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bytes::push_part;
use crate::ir::{RecordKind, Type};

/// The values in a [`DeviceKey`](trait@super::DeviceKey), in order. What lies between them is
/// padding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyParts(pub(crate) Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Part {
    pub bytes: Range<usize>,
    pub is_text: bool,
}

impl KeyParts {
    /// The parts of a key of this type.
    pub fn of(key: &Type) -> Self {
        let mut parts = Self(Vec::new());
        parts.add(key, 0);
        parts
    }

    fn add(&mut self, ty: &Type, at: usize) {
        let is_text = matches!(ty, Type::Record(it) if it.kind == RecordKind::String);
        if is_text || ty.fields().is_empty() {
            return self.0.push(Part { bytes: at..at + ty.size(), is_text });
        }
        for field in ty.fields() {
            self.add(&field.ty, at + field.offset);
        }
    }

    /// How many bytes of the key are no padding.
    pub(crate) fn filled(&self) -> usize {
        self.0.iter().map(|part| part.bytes.len()).sum()
    }

    /// The parts of a key of this type, unless a device has the bytes that it encodes to.
    pub fn unless_plain(key: &Type) -> Option<Self> {
        let parts = Self::of(key);
        (parts.filled() < key.size() || parts.0.iter().any(|part| part.is_text)).then_some(parts)
    }

    /// What [`Key::encode`](super::Key::encode) gives for the key that a device has as `stored`.
    pub fn encode(&self, stored: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (place, part) in self.0.iter().enumerate() {
            // Parts from a store or a peer may not fit the key. The receiver then refuses its bytes.
            let value = stored.get(part.bytes.clone()).unwrap_or_default();
            let end = value.iter().position(|&byte| part.is_text && byte == 0);
            let delimited = part.is_text && place + 1 < self.0.len();
            push_part(&mut bytes, &value[..end.unwrap_or(value.len())], delimited);
        }
        bytes
    }
}
