//! Savepoints. Each is a cluster without nodes, under a name that tells whose it is.

use futures::future::BoxFuture;
use tokio_postgres::{Client, Error};

use super::{PostgresStore, within};
use crate::limits::SAVEPOINT_TIMEOUT;
use crate::store::{StoreError, check_savepoint_name};

/// One statement, so that records and epochs are of one moment.
const COPY: &str = "WITH epochs AS ( \
        INSERT INTO warpgrain.epochs SELECT $2, shard, number FROM warpgrain.epochs WHERE cluster = $1 \
    ) INSERT INTO warpgrain.records \
    SELECT $2, collection, key, etag, value FROM warpgrain.records WHERE cluster = $1";

const REMOVE: &str = "WITH own AS (DELETE FROM warpgrain.clusters WHERE name = $1 RETURNING id), \
        epochs AS (DELETE FROM warpgrain.epochs WHERE cluster = (SELECT id FROM own)), \
        records AS (DELETE FROM warpgrain.records WHERE cluster = (SELECT id FROM own)) \
    SELECT FROM own";

const IS_USED: &str = "SELECT EXISTS (SELECT FROM warpgrain.records WHERE cluster = $1) \
    OR EXISTS (SELECT FROM warpgrain.epochs WHERE cluster = $1) \
    OR EXISTS (SELECT FROM warpgrain.nodes WHERE cluster = $1)";

/// An answer of the server, and what it means.
type Verdict = Result<Result<(), StoreError>, Error>;

impl PostgresStore {
    /// Fills this store, which must be new, with a [savepoint](crate::Silo::savepoint) of a `cluster` in
    /// the same database. The savepoint stays as it is.
    pub fn restore<'a>(
        &'a self,
        cluster: &'a str,
        savepoint: &'a str,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move { self.copy(name_of(cluster, savepoint)?, self.0.name.clone()).await })
    }

    /// Removes one of this cluster's savepoints.
    pub fn remove_savepoint<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let (name, pool) = (name_of(&self.0.name, name)?, self.own_connection());
            let remove = async move {
                let mut session = pool.session().await?;
                let outcome =
                    within(SAVEPOINT_TIMEOUT, session.client().query_opt(REMOVE, &[&name])).await;
                let found = session.end_or(outcome, StoreError::Uncertain).await?;
                found.map(drop).ok_or_else(|| StoreError::NoSavepoint(format!("`{name}`")))
            };
            self.threads().run(remove, StoreError::Uncertain).await
        })
    }

    pub(super) async fn make_savepoint(&self, name: &str) -> Result<(), StoreError> {
        self.copy(self.0.name.clone(), name_of(&self.0.name, name)?).await
    }

    /// On a connection of its own, which no commit waits for.
    async fn copy(&self, from: String, to: String) -> Result<(), StoreError> {
        let pool = self.own_connection();
        let copied = async move {
            let mut session = pool.session().await?;
            let outcome = within(SAVEPOINT_TIMEOUT, copy(session.client(), &from, &to)).await;
            session.end_or(outcome, StoreError::Uncertain).await?
        };
        self.threads().run(copied, StoreError::Uncertain).await
    }
}

fn name_of(cluster: &str, savepoint: &str) -> Result<String, StoreError> {
    check_savepoint_name(savepoint).map(|()| format!("{cluster} (savepoint {savepoint})"))
}

/// Copies between two clusters, by their names.
async fn copy(client: &mut Client, from: &str, to: &str) -> Verdict {
    // Each statement sees what was committed while the one before waited for a lock.
    let work = client
        .build_transaction()
        .isolation_level(tokio_postgres::IsolationLevel::ReadCommitted)
        .start()
        .await?;
    let find = "SELECT id FROM warpgrain.clusters WHERE name = $1";
    let Some(source) = work.query_opt(find, &[&from]).await? else {
        return Ok(Err(StoreError::NoSavepoint(format!("`{from}`"))));
    };
    // This locks the row, for which a node's first round waits.
    let claim = "INSERT INTO warpgrain.clusters (name) VALUES ($1) \
        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id";
    let (source, target): (i32, i32) =
        (source.try_get(0)?, work.query_one(claim, &[&to]).await?.try_get(0)?);
    if work.query_one(IS_USED, &[&target]).await?.try_get(0)? {
        return Ok(Err(StoreError::Exists(format!("`{to}`"))));
    }
    work.execute(COPY, &[&source, &target]).await?;
    let now: Option<i32> =
        work.query_opt(find, &[&from]).await?.map(|it| it.try_get(0)).transpose()?;
    if now != Some(source) {
        return Ok(Err(StoreError::NoSavepoint(format!("`{from}`"))));
    }
    work.commit().await.map(Ok)
}
