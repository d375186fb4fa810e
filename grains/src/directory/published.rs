//! A topic's types, and its messages as bytes.

use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::TypeInfo;
use warpgrain_bridge::topic::TopicError;
use warpgrain_kernels::grain::TopicInfo;
use warpgrain_kernels::key::KeyParts;

use super::{Grains, Reach};
use crate::envelope::{Address, Blobs, Envelope, Kind, signature};
use crate::format::{PAGE_BYTES, fingerprint};
use crate::value::portable;

/// The message, the key and the reply of a topic.
#[derive(Clone, Copy)]
pub struct Types {
    pub ids: [TypeId; 3],
    names: [&'static str; 3],
}

impl Types {
    #[inline]
    pub fn of<M: 'static, K: 'static, R: 'static>() -> Self {
        Self {
            ids: [TypeId::of::<M>(), TypeId::of::<K>(), TypeId::of::<R>()],
            names: [type_name::<M>(), type_name::<K>(), type_name::<R>()],
        }
    }

    pub fn of_handlers(topic: &TopicInfo) -> Self {
        let parts = [topic.message, topic.key, topic.reply];
        Self { ids: parts.map(|part| part.id), names: parts.map(|part| part.name) }
    }

    /// What stands for them in other programs: their names without modules.
    pub fn signature(&self) -> u64 {
        signature(self.names.map(|name| {
            let pieces = name.split_inclusive(|it: char| !(it.is_alphanumeric() || it == '_'));
            let name: String = pieces.filter(|it| !it.ends_with(':')).collect();
            crc32fast::hash(name.as_bytes()).into()
        }))
        .max(super::ANY_TYPES + 1)
    }

    /// The error for a topic that has these types, and is used with others.
    pub fn mismatch(&self, topic: &str, found: &Self) -> TopicError {
        let place = (0..3).find(|&it| self.ids[it] != found.ids[it]).unwrap_or(0);
        let (expected, found) = (self.names[place], found.names[place]);
        let part = ["message", "key", "reply"][place];
        TopicError::TypeMismatch { topic: topic.to_owned(), part, expected, found }
    }
}

/// How a topic's keys and messages are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    /// The fingerprints of the three types. The key's is 0 if keys are as a host grain has them,
    /// and the message's if it is serde's.
    pub message: u64,
    pub key: u64,
    pub reply: u64,
    pub has_reply: bool,
    /// Those of a key and a message, if both are as a device has them.
    pub sizes: Option<(usize, usize)>,
    /// Makes a host grain's key of a device's, if they differ.
    parts: Option<KeyParts>,
}

impl Form {
    pub fn of_device([message, key, reply]: [TypeInfo; 3]) -> Self {
        Self {
            key: fingerprint(key),
            sizes: Some((key.size, message.size)),
            parts: KeyParts::unless_plain(&(key.layout)()),
            ..Self::of_host(fingerprint(message), reply)
        }
    }

    pub fn of_host(message: u64, reply: TypeInfo) -> Self {
        Self {
            message,
            key: 0,
            reply: fingerprint(reply),
            has_reply: reply.size > 0,
            sizes: None,
            parts: None,
        }
    }

    /// The method that messages of this form are for. If the grains' own has other types, none has
    /// this address, and so nothing is misread.
    pub fn address_for(&self, Grains { address, reach, .. }: &Grains) -> Arc<Address> {
        let is_keyed = address.kind == Kind::Resident && *reach == Reach::Keyed;
        let key = if is_keyed { self.key } else { address.key };
        match (key, self.message) == (address.key, address.argument)
            || matches!(reach, Reach::Pages(_))
        {
            true => address.clone(),
            false => Arc::new(Address { key, argument: self.message, ..(**address).clone() }),
        }
    }

    /// The key of the grain that gets a message with this key. None stands for all grains.
    pub fn key_for<'a>(&self, grains: &'a Grains, key: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let on_host = || self.parts.as_ref().map_or(key.into(), |parts| parts.encode(key).into());
        match &grains.reach {
            Reach::Keyed if grains.address.kind == Kind::Resident => Some(key.into()),
            Reach::Keyed => Some(on_host()),
            Reach::Converted(convert) => Some((convert.0)(&on_host()).into()),
            Reach::One(own) | Reach::Pages(own) => Some((**own).into()),
            Reach::All => None,
        }
    }
}

/// Messages of one topic, in order.
#[derive(Clone, Serialize, Deserialize)]
pub struct Published {
    pub topic: Arc<str>,
    pub form: Arc<Form>,
    pub keys: Blobs,
    pub messages: Blobs,
}

impl Published {
    pub fn new<'a>(
        topic: Arc<str>,
        form: Arc<Form>,
        each: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Self {
        let mut all = Self { topic, form, keys: Blobs::default(), messages: Blobs::default() };
        all.extend(each);
        all
    }

    pub fn extend<'a>(&mut self, each: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) {
        for (key, message) in each {
            self.keys.push(key);
            self.messages.push(message);
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.messages.bytes()
    }

    /// A key and its message.
    #[inline]
    pub fn get(&self, number: usize) -> (&[u8], &[u8]) {
        (self.keys.get(number), self.messages.get(number))
    }

    pub fn part(&self, numbers: Range<usize>) -> Self {
        Self::new(self.topic.clone(), self.form.clone(), numbers.map(|number| self.get(number)))
    }

    /// Whether its parts agree, as they need not in what was received.
    pub fn is_sound(&self) -> bool {
        self.keys.is_sound() && self.messages.is_sound() && self.keys.len() == self.messages.len()
    }

    /// The arguments for a named stream's grain, each with the numbers of its messages.
    pub fn pages(&self) -> impl Iterator<Item = (Range<usize>, Vec<u8>)> {
        self.pages_of(PAGE_BYTES)
    }

    /// The same, where a page ends with the message that takes it past so many bytes.
    pub fn pages_of(&self, most: usize) -> impl Iterator<Item = (Range<usize>, Vec<u8>)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (first, mut bytes) = (next, 0);
            while next < self.len() && bytes < most {
                let (key, message) = self.get(next);
                (next, bytes) = (next + 1, bytes + key.len() + message.len() + 8);
            }
            let page = || portable::pack(&self.part(first..next)).expect("a page is plain bytes");
            (first < next).then(|| (first..next, page()))
        })
    }

    /// The messages that some grains get of these.
    pub fn envelopes(&self, grains: &Grains) -> Vec<Envelope> {
        let (address, mut all) = (self.form.address_for(grains), Vec::<Envelope>::new());
        if let Reach::Pages(key) = &grains.reach {
            return self
                .pages()
                .map(|(_, page)| Envelope::one(address.clone(), Some(key), &page))
                .collect();
        }
        for (key, message) in (0..self.len()).map(|number| self.get(number)) {
            let key = self.form.key_for(grains, key);
            let bytes = key.as_deref().unwrap_or_default();
            let is_alike = |last: &&mut Envelope| {
                (last.key_size, last.stride()) == (bytes.len(), bytes.len() + message.len())
            };
            match all.last_mut().filter(is_alike) {
                Some(last) => {
                    last.count += 1;
                    last.bytes.extend(bytes.iter().chain(message));
                }
                None => all.push(Envelope::one(address.clone(), key.as_deref(), message)),
            }
        }
        all
    }
}
