//! What `--store` keeps from run to run: the detectors, and which series each one watches.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use warpgrain::store::{Commit, DiskStore, Expect, PostgresStore, Store};
use warpgrain::{ResidentOptions, Silo, SiloBuilder};
use warpgrain_fleet::Detector;

use super::keys::Keys;

/// The collection of the series' names, by key.
const NAMES: &str = "series";

pub struct Saved {
    store: Arc<dyn Store>,
    /// How many names the store has.
    known: u64,
}

impl Saved {
    /// `place` is a URL or a directory.
    pub async fn open(place: &Path) -> Result<(Self, Keys)> {
        let store: Arc<dyn Store> = match place.to_str().filter(|place| place.contains("://")) {
            Some(url) => Arc::new(PostgresStore::connect(url).await?),
            None => Arc::new(DiskStore::open(place)?),
        };
        let names = store.scan(NAMES, b"", usize::MAX).await?.into_iter();
        let names: Vec<_> =
            names.map(|name| String::from_utf8(name.value)).collect::<Result<_, _>>()?;
        Ok((Self { store, known: names.len() as u64 }, Keys::new(names)))
    }

    /// Adds detectors that are stored only by [`save`](Self::save). So a run that fails leaves no
    /// trace, and its files can be fed again. Those of files and of a fleet are stored apart.
    pub fn detectors(&self, silo: SiloBuilder, has_files: bool) -> SiloBuilder {
        let (name, other) = if has_files { ("files", "fleet") } else { ("fleet", "files") };
        let silo = silo.retired(other);
        let options = ResidentOptions::checkpointed().name(name);
        silo.store(self.store.clone()).tagged_checkpoints().resident_with::<Detector>(options)
    }

    /// The names go first: one without a detector is just a series without readings.
    pub async fn save(self, silo: &Silo, keys: Keys) -> Result<()> {
        let new = keys.since(self.known).into_iter();
        let names = new.fold(Commit::new(), |names, (name, key)| {
            names.put(NAMES, &key.to_be_bytes(), name, Expect::Absent)
        });
        self.store.commit(names).await?;
        Ok(silo.checkpoint("the end of a run").await?)
    }
}
