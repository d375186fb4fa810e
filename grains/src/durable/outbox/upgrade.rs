//! Moves the messages of a store of format 1 into the outbox, in one commit.
//!
//! A lone silo kept what was in flight to a resident type in `warpgrain.messages.NAME`, and a cluster
//! kept it in `warpgrain.post`. `docs/formats.md` lays both out.
//!
//! In a cluster, the same commit gives each shard a copy of what a lone silo has left for all grains of a type.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpgrain_bridge::resident::Durability;

use super::limits::PAGE_RECORDS;
use super::packing::Step;
use super::{Outbox, Packing, Place as MethodPlace};
use crate::envelope::{Address, Envelope, Kind, OUTBOX, Record as Messages};
use crate::format::{Place, Reader, SHARDS, WHOLE};
use crate::store::{Commit, Expect, Record, StoreError, Timed};

pub(super) const POST: &str = "warpgrain.post";

pub fn messages_of(name: &str) -> String {
    format!("warpgrain.messages.{name}")
}

impl Outbox {
    /// Brings the stored messages into the form that this silo reads. Gives a method that some are for,
    /// and that its type no longer has; nothing has changed then. `renamed` gives the name that a resident type has today.
    pub async fn upgrade(
        self: &Arc<Self>,
        renamed: impl Fn(&str) -> String,
    ) -> Result<Option<Address>, StoreError> {
        let Ok(store) = self.store() else { return Ok(None) };
        loop {
            let (mut commit, mut packing) =
                (Commit::new(), self.packing(self.runtime.cause(), true));
            let stored = self.receivers.all().filter(|it| it.address.kind == Kind::Resident);
            let names: BTreeSet<_> = stored.map(|method| &method.address.grain).collect();
            for name in names {
                let collection = messages_of(name);
                let records = take_all(&store, &collection, &mut commit).await?;
                if let Some(misfit) = self.add_mail(name, &collection, &records, &mut packing)? {
                    return Ok(Some(misfit));
                }
            }
            let mut batches = take_all(&store, POST, &mut commit).await?;
            batches.sort_by_key(|batch| batch.etag.0);
            for batch in &batches {
                let (shard, envelopes) = open_batch(batch, &renamed)?;
                for mut envelope in envelopes {
                    // A batch does not say where a key ends. A program that lacks the type leaves that open.
                    let place = self.receivers.at(&envelope.address).map(|method| &method.place);
                    if let Some(MethodPlace::Resident { grain, .. }) =
                        place.filter(|_| !envelope.to_all)
                    {
                        envelope.key_size = grain.key.size.min(envelope.stride());
                    }
                    packing.add_by(&envelope, Durability::Checkpointed, |_| shard);
                }
            }
            if self.is_in_cluster() {
                commit = self.split_wholes(&store, commit, &mut packing).await?;
            }
            if commit.writes.is_empty() {
                return Ok(None);
            }
            for step in packing.steps {
                let Step::Store(draft) = step else { continue };
                let key = self.next_key(draft.shard, false);
                commit = commit.put(OUTBOX, &key.encode(), draft.record.encode(key), Expect::Any);
            }
            match store.commit(commit).await {
                // Another node has been first.
                Err(StoreError::Conflict { .. }) => {}
                other => return other.map(|_| None),
            }
        }
    }

    fn add_mail(
        &self,
        name: &str,
        collection: &str,
        records: &[Record],
        packing: &mut Packing,
    ) -> Result<Option<Address>, StoreError> {
        let mut messages = Vec::new();
        for record in records {
            let place = Place::of(collection, &record.key)?;
            let mut reader = Reader::open(place, &record.value)?;
            let (_epoch, method) = (reader.u64()?, reader.text()?);
            let (key, argument) = (reader.u64()?, reader.u64()?);
            let address =
                Address { kind: Kind::Resident, grain: name.to_owned(), method, key, argument };
            let Some(method) = self.receivers.at(&address) else { return Ok(Some(address)) };
            let MethodPlace::Resident { grain, argument_size, .. } = method.place else { continue };
            let key_size = (place.shard != WHOLE).then_some(grain.key.size);
            let (all, stride) =
                (reader.bytes()?, size_of::<u64>() + key_size.unwrap_or(0) + argument_size);
            if !all.len().is_multiple_of(stride) {
                return Err(place.damaged("has part of a message"));
            }
            for message in all.chunks_exact(stride) {
                let (order, rest) = message.split_first_chunk().expect("a stride has the order");
                let (key, argument) = rest.split_at(key_size.unwrap_or(0));
                let envelope =
                    Envelope::one(method.address.clone(), key_size.map(|_| key), argument);
                messages.push((u64::from_le_bytes(*order), envelope));
            }
        }
        messages.sort_by_key(|(order, _)| *order);
        messages.iter().for_each(|(_, envelope)| packing.add(envelope, Durability::Checkpointed));
        Ok(None)
    }

    /// Gives each shard a copy of what a lone silo has left for all grains of a type.
    async fn split_wholes(
        &self,
        store: &Timed,
        mut commit: Commit,
        packing: &mut Packing,
    ) -> Result<Commit, StoreError> {
        let mut from = (Kind::Resident.whole() as u16).to_be_bytes().to_vec();
        while let Some(page) = store.page(OUTBOX, &mut from, PAGE_RECORDS).await? {
            for record in page.into_iter().filter(|record| !record.value.is_empty()) {
                let Some(key) = crate::envelope::RecordKey::decode(&record.key) else { continue };
                for envelope in Messages::decode(key, &record.value)?.envelopes {
                    packing.add(&envelope, Durability::Checkpointed);
                }
                commit = commit.remove(OUTBOX, &record.key, Expect::Etag(record.etag));
            }
        }
        Ok(commit)
    }
}

/// A collection's records, whose removal is added to `commit`.
async fn take_all(
    store: &Timed,
    collection: &str,
    commit: &mut Commit,
) -> Result<Vec<Record>, StoreError> {
    let (mut from, mut all) = (Vec::new(), Vec::new());
    while let Some(page) = store.page(collection, &mut from, PAGE_RECORDS).await? {
        all.extend(page);
    }
    for record in &all {
        *commit = std::mem::take(commit).remove(collection, &record.key, Expect::Etag(record.etag));
    }
    Ok(all)
}

/// The shard and the messages of a record of the post.
pub(super) fn open_batch(
    batch: &Record,
    renamed: impl Fn(&str) -> String,
) -> Result<(usize, Vec<Envelope>), StoreError> {
    let place = Place::of(POST, &batch.key[..batch.key.len().saturating_sub(size_of::<u64>())])?;
    if place.shard >= SHARDS {
        return Err(place.damaged("is a stray"));
    }
    let (mut reader, mut all) = (Reader::open(place, &batch.value)?, Vec::new());
    while !reader.is_empty() {
        let (grain, method) = (renamed(&reader.text()?), reader.text()?);
        let (key, argument) = (reader.u64()?, reader.u64()?);
        let address = Arc::new(Address { kind: Kind::Resident, grain, method, key, argument });
        let (to_all, count, bytes) =
            (reader.u32()? != 0, reader.u32()? as usize, reader.bytes()?.to_vec());
        if count == 0 || !bytes.len().is_multiple_of(count) {
            return Err(place.damaged("has part of a message"));
        }
        all.push(Envelope { address, to_all, count, key_size: 0, bytes, request: None });
    }
    Ok((place.shard, all))
}
