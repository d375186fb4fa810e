//! One activation's record in the store.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use smallvec::SmallVec;
use tokio::sync::Mutex;

use super::expiry;
use crate::durable::host_state::Durable;
use crate::host::Site;
use crate::store::{Commit, Etag, Expect, Record, StoreError, Timed};
use crate::value::StateError;

/// A small key or state needs no allocation.
type Bytes = SmallVec<[u8; 16]>;

pub(crate) struct Saved<G> {
    store: Timed,
    site: Arc<Site>,
    durable: Arc<Durable<G>>,
    key: Bytes,
    /// What the store holds, or why we no longer know. After a failed save the grain in memory
    /// may differ from its record, so every later save fails too, until it is loaded again.
    known: Mutex<Result<Known, StateError>>,
}

/// Commits a change, and gives the tag unless nothing was written.
pub(crate) trait Committer:
    AsyncFnOnce(&Timed, Commit) -> Result<Option<Etag>, StateError>
{
}

impl<F: AsyncFnOnce(&Timed, Commit) -> Result<Option<Etag>, StateError>> Committer for F {}

/// A changed state that is ready to be written.
pub(crate) struct Staged {
    body: Vec<u8>,
    record: Vec<u8>,
}

struct Known {
    expect: Expect,
    /// The state's bytes when it needs no saving.
    body: Option<Bytes>,
    expires: Option<SystemTime>,
}

impl<G> Saved<G> {
    pub fn new(store: Timed, site: Arc<Site>, durable: Arc<Durable<G>>, key: &[u8]) -> Self {
        let known = Mutex::new(Ok(Known { expect: Expect::Any, body: None, expires: None }));
        Self { store, site, durable, key: key.into(), known }
    }

    /// Gives `grain` its stored state. With none, it keeps what its factory gave it.
    pub async fn load(&self, grain: &mut G) -> Result<(), StateError> {
        crate::durable::host_state::check_key(&self.key)?;
        let state = &self.durable.state;
        let found = self.read_unexpired().await;
        if let Err(error) = &found {
            *self.known.lock().await = Err(error.clone().into());
        }
        let (expect, migrated, expires) = match found? {
            Some(Record { value, etag, .. }) => {
                (Expect::Etag(etag), state.restore(grain, &value)?, self.expiry_of(&value))
            }
            None => (Expect::Absent, false, None),
        };
        let body = if migrated { None } else { Some(compact(state.encode(grain)?)) };
        *self.known.lock().await = Ok(Known { expect, body, expires });
        Ok(())
    }

    /// Has `commit` store the state of `grain`, if it has changed. That may add to the change, even to none.
    pub async fn save(&self, grain: Option<&G>, commit: impl Committer) -> Result<(), StateError> {
        self.change(async |known| {
            let staged =
                grain.map(|grain| self.changed(grain, known.body.as_deref())).transpose()?;
            self.write(known, staged.flatten(), commit).await
        })
        .await
    }

    /// The state of `grain`, if it is not what was staged `earlier`, or without that, what is stored.
    pub async fn stage(
        &self,
        grain: &G,
        earlier: Option<&Staged>,
    ) -> Result<Option<Staged>, StateError> {
        match earlier {
            Some(earlier) => self.changed(grain, Some(&earlier.body)),
            None => {
                let known = self.known.lock().await;
                self.changed(grain, known.as_ref().map_err(Clone::clone)?.body.as_deref())
            }
        }
    }

    /// As [`save`](Self::save), for a state that was staged.
    pub async fn save_staged(
        &self,
        staged: Option<Staged>,
        commit: impl Committer,
    ) -> Result<(), StateError> {
        self.change(async |known| self.write(known, staged, commit).await).await
    }

    fn changed(&self, grain: &G, before: Option<&[u8]>) -> Result<Option<Staged>, StateError> {
        let body = self.durable.state.encode(grain)?;
        if before == Some(&body) {
            return Ok(None);
        }
        Ok(Some(Staged {
            record: self.durable.state.seal(grain, &body, self.site.time.now())?,
            body,
        }))
    }

    async fn write(
        &self,
        known: Known,
        staged: Option<Staged>,
        commit: impl Committer,
    ) -> Result<Known, StateError> {
        let Some(Staged { body, record }) = staged else {
            return commit(&self.store, Commit::new()).await.map(|_| known);
        };
        let expires = self.expiry_of(&record);
        let put = Commit::new().put(self.durable.name, &self.key, record, known.expect);
        let etag = commit(&self.store, put).await?.expect("a commit that writes has a tag");
        Ok(Known { expect: Expect::Etag(etag), body: Some(compact(body)), expires })
    }

    /// What the store's record is, and a record of the state that `grain` has between turns.
    pub async fn copy(&self, grain: &G) -> Result<(Expect, Vec<u8>), StateError> {
        let expect =
            self.known.lock().await.as_ref().map(|known| known.expect).map_err(Clone::clone)?;
        let state = &self.durable.state;
        Ok((expect, state.seal(grain, &state.encode(grain)?, self.site.time.now())?))
    }

    /// Gives `grain` the stored state, if that has been replaced. Returns whether it now has that.
    pub async fn refresh(&self, grain: &mut G) -> bool {
        let refresh = async |known: Known| match self.read().await? {
            None if known.expect == Expect::Absent => Ok(known),
            Some(record) if known.expect == Expect::Etag(record.etag) => Ok(known),
            Some(Record { value, etag, .. }) => {
                self.durable.state.restore(grain, &value)?;
                let body = Some(compact(self.durable.state.encode(grain)?));
                Ok(Known { expect: Expect::Etag(etag), body, expires: self.expiry_of(&value) })
            }
            None => Err(StoreError::Conflict { collection: self.durable.name.to_owned() }.into()),
        };
        self.change(refresh).await.is_ok()
    }

    /// Whether the last load or save has failed only because of the store.
    pub fn has_store_failed(&self) -> bool {
        let is_passing =
            |error: &StoreError| error.may_pass() || matches!(error, StoreError::Uncertain(_));
        self.known.try_lock().is_ok_and(
            |known| matches!(&*known, Err(StateError::Store(error)) if is_passing(error)),
        )
    }

    /// Replaces or removes the record: the one that was loaded, or before a load, whichever is there.
    /// The grain in memory is not saved again.
    pub async fn replace(
        &self,
        record: Option<Vec<u8>>,
        commit: impl Committer,
    ) -> Result<(), StateError> {
        self.change(async |known| {
            let expect = match known.expect {
                Expect::Any => self.read().await?.map_or(Expect::Absent, |r| Expect::Etag(r.etag)),
                loaded => loaded,
            };
            let change = match record {
                Some(record) => Commit::new().put(self.durable.name, &self.key, record, expect),
                None if expect != Expect::Absent => {
                    Commit::new().remove(self.durable.name, &self.key, expect)
                }
                None => Commit::new(),
            };
            commit(&self.store, change).await?;
            Ok(Known { expect: Expect::Absent, body: None, expires: None })
        })
        .await
    }

    /// How long the stored state has until it expires, if it does.
    pub fn time_left(&self) -> Option<Duration> {
        let expires = self.known.try_lock().ok()?.as_ref().ok()?.expires?;
        Some(expires.duration_since(self.site.time.now()).unwrap_or_default())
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
        if self.expiry_of(&record.value).is_none_or(|end| self.site.time.now() < end) {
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

fn compact(bytes: Vec<u8>) -> Bytes {
    let mut bytes = Bytes::from_vec(bytes);
    bytes.shrink_to_fit();
    bytes
}
