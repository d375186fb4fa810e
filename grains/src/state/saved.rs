//! One activation's record in the store.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::{Durable, StateError};
use crate::store::{Commit, Etag, Expect, Record, Store, StoreError};

pub(crate) struct Saved<G> {
    store: Arc<dyn Store>,
    durable: Arc<Durable<G>>,
    key: Vec<u8>,
    timeout: Duration,
    /// What the store holds, or why we no longer know. After a failed save the grain in memory
    /// may differ from its record, so every later save fails too, until it is loaded again.
    known: Mutex<Result<Known, StateError>>,
}

struct Known {
    expect: Expect,
    /// The state's bytes when it needs no saving.
    body: Option<Vec<u8>>,
}

impl<G> Saved<G> {
    pub fn new(
        store: Arc<dyn Store>,
        durable: Arc<Durable<G>>,
        key: Vec<u8>,
        timeout: Duration,
    ) -> Self {
        let known = Mutex::new(Ok(Known { expect: Expect::Any, body: None }));
        Self { store, durable, key, timeout, known }
    }

    /// Gives `grain` its stored state. With none, it keeps what its factory gave it.
    pub async fn load(&self, grain: &mut G) -> Result<(), StateError> {
        let record = self.read().await?;
        let state = &self.durable.state;
        let (expect, migrated) = match record {
            Some(record) => (Expect::Etag(record.etag), state.restore(grain, &record.value)?),
            None => (Expect::Absent, false),
        };
        let body = if migrated { None } else { Some(state.encode(grain)?) };
        *self.known.lock().await = Ok(Known { expect, body });
        Ok(())
    }

    /// Stores the state of `grain`, if it has changed.
    pub async fn save(&self, grain: &G) -> Result<(), StateError> {
        self.change(async |known| {
            let body = self.durable.state.encode(grain)?;
            if known.body.as_ref() == Some(&body) {
                return Ok(known);
            }
            let record = self.durable.state.seal(grain, &body)?;
            let put = Commit::new().put(self.durable.name, &self.key, record, known.expect);
            Ok(Known { expect: Expect::Etag(self.commit(put).await?), body: Some(body) })
        })
        .await
    }

    /// Removes the record: the one that was loaded, or before a load, whichever is there.
    pub async fn remove(&self) -> Result<(), StateError> {
        self.change(async |known| {
            let expect = match known.expect {
                Expect::Any => self.read().await?.map_or(Expect::Absent, |r| Expect::Etag(r.etag)),
                loaded => loaded,
            };
            if expect != Expect::Absent {
                self.commit(Commit::new().remove(self.durable.name, &self.key, expect)).await?;
            }
            Ok(Known { expect: Expect::Absent, body: None })
        })
        .await
    }

    async fn change(
        &self,
        change: impl AsyncFnOnce(Known) -> Result<Known, StateError>,
    ) -> Result<(), StateError> {
        let mut known = self.known.lock().await;
        // This is what stays if our future is dropped.
        let given_up = StoreError::Uncertain("the save was not awaited to its end".into());
        *known = match std::mem::replace(&mut *known, Err(given_up.into())) {
            Ok(before) => change(before).await,
            lost => lost,
        };
        known.as_ref().map(|_| ()).map_err(Clone::clone)
    }

    async fn read(&self) -> Result<Option<Record>, StoreError> {
        self.in_time(self.store.read(self.durable.name, &self.key), StoreError::Unavailable).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.in_time(self.store.commit(commit), StoreError::Uncertain).await
    }

    async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, StoreError>>,
        late: fn(String) -> StoreError,
    ) -> Result<T, StoreError> {
        let answer = tokio::time::timeout(self.timeout, request).await;
        answer.unwrap_or_else(|_| Err(late(format!("no answer within {:?}", self.timeout))))
    }
}
