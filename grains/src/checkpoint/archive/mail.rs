//! The messages that were in flight to one type at the last cut.

use std::collections::BTreeMap;

use warpgrain_kernels::grain::GrainType;

use crate::checkpoint::CheckpointError;
use crate::checkpoint::format::{Parcel, Place, WHOLE, fingerprint, shard_of};
use crate::checkpoint::limits::PAGE_BYTES;
use crate::checkpoint::schema::Schema;
use crate::store::{Commit, Epoch, Expect};

/// A message between resident grains.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The method's place among its type's handlers.
    pub method: usize,
    /// None for all grains of the type.
    pub key: Option<Vec<u8>>,
    pub argument: Vec<u8>,
}

struct Method {
    name: &'static str,
    argument: u64,
    size: usize,
}

pub struct Mail {
    pub collection: String,
    methods: Vec<Method>,
    /// The shard and number of each parcel in the store.
    stored: Vec<(usize, u64)>,
    /// What replaces those in the next commit.
    pub waiting: Option<Vec<Message>>,
}

impl Mail {
    pub fn new(name: &str, grain: GrainType) -> Self {
        let methods = (grain.handlers)().into_iter().map(|handler| Method {
            name: handler.name,
            argument: fingerprint(handler.argument),
            size: handler.argument.size,
        });
        let collection = format!("warpgrain.messages.{name}");
        Self { collection, methods: methods.collect(), stored: Vec::new(), waiting: None }
    }

    pub fn has_changes(&self) -> bool {
        self.waiting.as_ref().is_some_and(|it| !(it.is_empty() && self.stored.is_empty()))
    }

    /// Takes note of all the stored parcels, and gives their messages in order.
    pub fn found(
        &mut self,
        records: &[(Place<'_>, Vec<u8>)],
        schema: &Schema,
    ) -> Result<Vec<Message>, CheckpointError> {
        let mut messages = Vec::new();
        for (place, record) in records {
            let parcel = Parcel::decode(*place, record)?;
            let fits = |it: &Method| {
                (it.name.as_bytes(), it.argument, schema.stamp.key)
                    == (parcel.method, parcel.argument, parcel.key)
            };
            let Some(method) = self.methods.iter().position(fits) else {
                let method = String::from_utf8_lossy(parcel.method).into_owned();
                return Err(CheckpointError::Message { grain: schema.name.clone(), method });
            };
            let key_size = (place.shard != WHOLE).then_some(schema.stamp.key_size);
            let stride = self.stride(method, place.shard, schema);
            if !parcel.messages.len().is_multiple_of(stride) {
                return Err(place.damaged("has part of a message").into());
            }
            for message in parcel.messages.chunks_exact(stride) {
                let (order, rest) = message.split_first_chunk().expect("a stride has the order");
                let (key, argument) = rest.split_at(key_size.unwrap_or(0));
                let (key, argument) = (key_size.map(|_| key.to_vec()), argument.to_vec());
                messages.push((u64::from_le_bytes(*order), Message { method, key, argument }));
            }
        }
        self.stored = records.iter().map(|(place, _)| (place.shard, place.number)).collect();
        messages.sort_unstable_by_key(|(order, _)| *order);
        Ok(messages.into_iter().map(|(_, message)| message).collect())
    }

    /// Moves what waits into `commit`. `epoch` gives a shard's epoch, and ties the commit to it.
    pub fn flush(
        &mut self,
        schema: &Schema,
        mut epoch: impl FnMut(usize) -> Epoch,
        mut commit: Commit,
    ) -> Commit {
        let Some(messages) = self.waiting.take() else { return commit };
        let collection = &*self.collection;
        for (shard, number) in self.stored.drain(..) {
            epoch(shard);
            let key = Place { collection, shard, number }.key();
            commit = commit.remove(collection, &key, Expect::Any);
        }
        let mut parcels = BTreeMap::<_, Vec<u8>>::new();
        for (order, Message { method, key, argument }) in (0_u64..).zip(messages) {
            let bytes =
                parcels.entry((key.as_deref().map_or(WHOLE, shard_of), method)).or_default();
            bytes.extend(order.to_le_bytes());
            bytes.extend(key.unwrap_or_default());
            bytes.extend(argument);
        }
        for ((shard, method), bytes) in parcels {
            let stride = self.stride(method, shard, schema);
            let Method { name, argument, .. } = self.methods[method];
            let (epoch, method, key) = (epoch(shard).number, name.as_bytes(), schema.stamp.key);
            for messages in bytes.chunks((PAGE_BYTES / stride).max(1) * stride) {
                let place = Place { collection, shard, number: self.stored.len() as u64 };
                let parcel = Parcel { epoch, method, key, argument, messages }.encode(place);
                commit = commit.put(collection, &place.key(), parcel, Expect::Any);
                self.stored.push((shard, place.number));
            }
        }
        commit
    }

    fn stride(&self, method: usize, shard: usize, schema: &Schema) -> usize {
        let key_size = if shard == WHOLE { 0 } else { schema.stamp.key_size };
        size_of::<u64>() + key_size + self.methods[method].size
    }
}
