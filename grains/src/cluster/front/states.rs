//! Getting resident grains' state in and out, and setting reminders, on the grains' nodes.

use futures::{Stream, StreamExt, stream};
use warpgrain_bridge::{CallError, DeviceData, GrainType, Resident};

use super::Via;
use crate::cluster::limits::PART_BYTES;
use crate::envelope::{Blobs, Kind, bytes_of};
use crate::router::{Batch, Callee, Gathered, Verb, garbled, load};
use crate::silo::Silo;

impl Via {
    pub async fn peek<G: Resident>(&self, key: &G::Key) -> Result<Option<G>, CallError> {
        let gathered =
            self.about(Verb::Peek, GrainType::of::<G>(), Blobs::one(bytes_of(key))).await?;
        gathered.only()?.split_first().map(|(_, state)| load(state)).transpose()
    }

    pub async fn delete(&self, grain: GrainType, keys: Blobs) -> Result<(), CallError> {
        self.about(Verb::Delete, grain, keys).await.map(drop)
    }

    pub async fn deactivate(&self, grain: GrainType, key: Vec<u8>) -> Result<(), CallError> {
        self.about(Verb::Deactivate, grain, Blobs::one(key)).await.map(drop)
    }

    pub async fn clear(&self, grain: GrainType) -> Result<usize, CallError> {
        let gathered = self.about(Verb::Clear, grain, every_shard()).await?;
        let counts = gathered.in_order().into_iter().flatten().map(load::<usize>);
        counts.sum()
    }

    pub async fn scan<G: Resident>(
        &self,
    ) -> Result<impl Stream<Item = Result<(G::Key, G), CallError>> + Send + Unpin + use<G>, CallError>
    {
        let parts = self.copies(GrainType::of::<G>()).await?;
        let stride = (G::Key::SIZE + G::SIZE).max(1);
        if parts.iter().any(|part| !part.len().is_multiple_of(stride)) {
            return Err(garbled());
        }
        Ok(stream::iter(parts).flat_map(move |part| {
            stream::iter((0..part.len()).step_by(stride).map(move |at| {
                Ok((G::Key::load(&part[at..]), G::load(&part[at + G::Key::SIZE..])))
            }))
        }))
    }

    /// Each part has a deadline of its own.
    pub async fn load<G: Resident>(
        silo: &Silo,
        grains: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        let mut grains = grains.into_iter();
        while let Some(via) = silo.via() {
            let callee = via.node.catalog.state_callee(Verb::Load, GrainType::of::<G>())?;
            let mut part: Vec<_> =
                grains.by_ref().take(PART_BYTES / (G::Key::SIZE + G::SIZE + 8)).collect();
            // Frames are loaded side by side, so only the later of two with one key may go.
            part.reverse();
            part.sort_by(|a, b| a.0.cmp(&b.0));
            part.dedup_by(|a, b| a.0 == b.0);
            if part.is_empty() {
                break;
            }
            let keys = Blobs::filled(part.len(), G::Key::SIZE, |at, room| part[at].0.store(room));
            let states = Blobs::filled(part.len(), G::SIZE, |at, room| part[at].1.store(room));
            via.send(Batch::of(callee, keys, states)).await.check()?;
        }
        Ok(())
    }

    /// Has the node of a grain make a `change` to one of its reminders.
    pub async fn remind(&self, kind: Kind, key: Vec<u8>, change: Vec<u8>) -> Result<(), CallError> {
        let callee = Callee::new(Verb::Remind, kind, "a reminder");
        self.send(Batch::of(callee, Blobs::one(key), Blobs::one(change))).await.check()
    }

    /// Sends messages without arguments. Any failure is the whole's.
    async fn about(
        &self,
        verb: Verb,
        grain: GrainType,
        keys: Blobs,
    ) -> Result<Gathered, CallError> {
        let callee = self.node.catalog.state_callee(verb, grain)?;
        let nothing = Blobs::filled(keys.len(), 0, |_, _| {});
        let gathered = self.send(Batch::of(callee, keys, nothing)).await;
        gathered.check().map(|()| gathered)
    }
}

pub(super) fn every_shard() -> Blobs {
    Blobs::filled(Kind::Resident.shards().len(), 1, |shard, key| key[0] = shard as u8)
}
