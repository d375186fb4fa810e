//! Turning a bag into messages for this program's methods.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Posted, Runtime};

use super::Post;
use super::addresses::Entry;
use crate::checkpoint::CheckpointError;
use crate::checkpoint::format::{Bag, Bundle, SHARDS, shard_of};
use crate::store::{Record, StoreError};

pub struct Opened<'a> {
    shard: usize,
    /// Each with its method.
    bundles: Vec<(usize, &'a Entry, Bundle<'a>)>,
    /// How many messages fit no method, and what they were for.
    pub strays: Vec<(u32, CheckpointError)>,
}

/// By type and then by shard, the keys of the grains that a message for all of them reaches.
#[derive(Default)]
pub struct Roll(HashMap<usize, Vec<Keys>>);

#[derive(Clone, Default)]
struct Keys {
    count: usize,
    bytes: Vec<u8>,
}

impl Post {
    pub fn open<'a>(&'a self, record: &'a Record) -> Result<Opened<'a>, StoreError> {
        let Bag { place, bundles } = Bag::decode(record)?;
        let mut opened = Opened { shard: place.shard, bundles: Vec::new(), strays: Vec::new() };
        for bundle in bundles {
            let Some(method) = self.addresses.find(bundle.address) else {
                let names = [bundle.address.grain, bundle.address.method];
                let [grain, method] = names.map(|it| String::from_utf8_lossy(it).into_owned());
                opened.strays.push((bundle.count, CheckpointError::Message { grain, method }));
                continue;
            };
            let entry = self.addresses.of(method);
            if bundle.messages.len() != bundle.count as usize * stride(entry, &bundle) {
                return Err(place.damaged("has part of a message"));
            }
            opened.bundles.push((method, entry, bundle));
        }
        Ok(opened)
    }
}

fn stride(entry: &Entry, bundle: &Bundle<'_>) -> usize {
    entry.argument_size + if bundle.to_all { 0 } else { entry.key_size }
}

impl<'a> Opened<'a> {
    /// Its messages in order. `roll` must have been [called](Roll::call) for it.
    pub fn runs(&self, roll: &'a Roll) -> Vec<Posted<'a>> {
        let run = |(method, entry, bundle): &(usize, &Entry, Bundle<'a>)| {
            let messages = pieces(bundle.messages, bundle.count as usize, stride(entry, bundle));
            if !bundle.to_all {
                return (*method, messages.map(|it| it.split_at(entry.key_size)).collect());
            }
            let Keys { count, bytes } = &roll.0[&entry.grain][self.shard];
            let to_all =
                |argument| pieces(bytes, *count, entry.key_size).map(move |it| (it, argument));
            (*method, messages.flat_map(to_all).collect())
        };
        self.bundles.iter().map(run).collect()
    }
}

/// As `chunks`, for a size that may be 0.
fn pieces(bytes: &[u8], count: usize, size: usize) -> impl Iterator<Item = &[u8]> {
    (0..count).map(move |at| &bytes[at * size..][..size])
}

impl Roll {
    /// Lists the grains of each type that `opened` needs, unless it has them.
    pub async fn call(&mut self, runtime: &Runtime, opened: &Opened<'_>) -> Result<(), CallError> {
        for (_, entry, _) in opened.bundles.iter().filter(|it| it.2.to_all) {
            let Slot::Vacant(slot) = self.0.entry(entry.grain) else { continue };
            let mut shards = vec![Keys::default(); SHARDS];
            let note = |key: &[u8], _: &[u8]| {
                let keys = &mut shards[shard_of(key)];
                keys.count += 1;
                keys.bytes.extend(key);
            };
            runtime.scan_unstored(runtime.program().grains[entry.grain].grain, note).await?;
            slot.insert(shards);
        }
        Ok(())
    }
}
