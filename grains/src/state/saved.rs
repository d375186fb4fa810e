//! One activation's record in the store.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::{Durable, StateError, expiry};
use crate::store::{Commit, Expect, Record, StoreError, Timed};
use crate::time::Time;

pub(crate) struct Saved<G> {
    store: Timed,
    time: Time,
    durable: Arc<Durable<G>>,
    key: Vec<u8>,
    /// What the store holds, or why we no longer know. After a failed save the grain in memory
    /// may differ from its record, so every later save fails too, until it is loaded again.
    known: Mutex<Result<Known, StateError>>,
}

struct Known {
    expect: Expect,
    /// The state's bytes when it needs no saving.
    body: Option<Vec<u8>>,
    expires: Option<SystemTime>,
}

impl<G> Saved<G> {
    pub fn new(store: Timed, time: Time, durable: Arc<Durable<G>>, key: Vec<u8>) -> Self {
        let known = Mutex::new(Ok(Known { expect: Expect::Any, body: None, expires: None }));
        Self { store, time, durable, key, known }
    }

    /// Gives `grain` its stored state. With none, it keeps what its factory gave it.
    pub async fn load(&self, grain: &mut G) -> Result<(), StateError> {
        super::check_key(&self.key)?;
        let state = &self.durable.state;
        let (expect, migrated, expires) = match self.read_unexpired().await? {
            Some(Record { value, etag, .. }) => {
                (Expect::Etag(etag), state.restore(grain, &value)?, self.expiry_of(&value))
            }
            None => (Expect::Absent, false, None),
        };
        let body = if migrated { None } else { Some(state.encode(grain)?) };
        *self.known.lock().await = Ok(Known { expect, body, expires });
        Ok(())
    }

    /// Stores the state of `grain`, if it has changed.
    pub async fn save(&self, grain: &G) -> Result<(), StateError> {
        self.change(async |known| {
            let body = self.durable.state.encode(grain)?;
            if known.body.as_ref() == Some(&body) {
                return Ok(known);
            }
            let record = self.durable.state.seal(grain, &body, self.time.now())?;
            let expires = self.expiry_of(&record);
            let put = Commit::new().put(self.durable.name, &self.key, record, known.expect);
            let expect = Expect::Etag(self.store.commit(put).await?);
            Ok(Known { expect, body: Some(body), expires })
        })
        .await
    }

    /// Replaces or removes the record: the one that was loaded, or before a load, whichever is there.
    /// The grain in memory is not saved again.
    pub async fn replace(&self, record: Option<Vec<u8>>) -> Result<(), StateError> {
        self.change(async |known| {
            let expect = match known.expect {
                Expect::Any => self.read().await?.map_or(Expect::Absent, |r| Expect::Etag(r.etag)),
                loaded => loaded,
            };
            match record {
                Some(record) => {
                    let put = Commit::new().put(self.durable.name, &self.key, record, expect);
                    self.store.commit(put).await?;
                }
                None if expect != Expect::Absent => self.remove_if(expect).await?,
                None => {}
            }
            Ok(Known { expect: Expect::Absent, body: None, expires: None })
        })
        .await
    }

    /// How long the stored state has until it expires, if it does.
    pub fn time_left(&self) -> Option<Duration> {
        let expires = self.known.try_lock().ok()?.as_ref().ok()?.expires?;
        Some(expires.duration_since(self.time.now()).unwrap_or_default())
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

    async fn read_unexpired(&self) -> Result<Option<Record>, StoreError> {
        let Some(record) = self.read().await? else { return Ok(None) };
        if self.expiry_of(&record.value).is_none_or(|end| self.time.now() < end) {
            return Ok(Some(record));
        }
        match self.remove_if(Expect::Etag(record.etag)).await {
            // The sweep was first, or another silo has written it since.
            Err(StoreError::Conflict { .. }) => self.read().await,
            removed => removed.map(|()| None),
        }
    }

    fn expiry_of(&self, record: &[u8]) -> Option<SystemTime> {
        expiry::date_of(record, self.durable.expire)
    }

    async fn read(&self) -> Result<Option<Record>, StoreError> {
        self.store.read(self.durable.name, &self.key).await
    }

    async fn remove_if(&self, expect: Expect) -> Result<(), StoreError> {
        let remove = Commit::new().remove(self.durable.name, &self.key, expect);
        self.store.commit(remove).await.map(drop)
    }
}
