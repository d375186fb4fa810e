//! Creating and migrating the schema.

use tokio_postgres::{Client, Error};

use super::limits::MIGRATION_TIMEOUT;
use super::pool::{Pool, within};
use crate::store::StoreError;

/// What makes each version of the schema out of the one before.
const MIGRATIONS: [&str; 1] = [include_str!("schema_1.sql")];
const KNOWN: i32 = MIGRATIONS.len() as i32;

/// Brings the schema up to date, and gives the id of the cluster with this name.
pub async fn prepare(pool: &Pool, cluster: &str) -> Result<i32, StoreError> {
    let mut session = pool.session().await?;
    let outcome = within(MIGRATION_TIMEOUT, migrate(session.client(), cluster)).await;
    session.end(outcome).await?
}

/// One transaction under one lock, so nodes that start together take turns, and a node that dies
/// leaves no half. With a current schema it needs no right to create anything.
async fn migrate(client: &mut Client, cluster: &str) -> Result<Result<i32, StoreError>, Error> {
    let work = client.transaction().await?;
    // The lock's number is `warpgrai` in ASCII.
    let lock =
        "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(x'7761727067726169'::bigint)";
    work.batch_execute(lock).await?;
    let exists = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'warpgrain'), \
        EXISTS (SELECT FROM pg_tables WHERE schemaname = 'warpgrain' AND tablename = 'version')";
    let exists = work.query_one(exists, &[]).await?;
    if !exists.try_get::<_, bool>(0)? {
        work.batch_execute("CREATE SCHEMA warpgrain").await?;
    }
    if !exists.try_get::<_, bool>(1)? {
        work.batch_execute("CREATE TABLE warpgrain.version AS SELECT 0 AS number").await?;
    }
    let version = work.query_one("SELECT number FROM warpgrain.version", &[]).await?;
    let found: i32 = version.try_get(0)?;
    let Some(missing) = usize::try_from(found).ok().and_then(|found| MIGRATIONS.get(found..))
    else {
        return Ok(Err(StoreError::NewerFormat { found: found as u64, known: KNOWN as u64 }));
    };
    for migration in missing {
        work.batch_execute(migration).await?;
    }
    if !missing.is_empty() {
        // The table has no key, and a database that publishes it refuses an update without this.
        work.batch_execute("ALTER TABLE warpgrain.version REPLICA IDENTITY FULL").await?;
        work.execute("UPDATE warpgrain.version SET number = $1", &[&KNOWN]).await?;
    }
    let find = "SELECT id FROM warpgrain.clusters WHERE name = $1";
    let add = "INSERT INTO warpgrain.clusters (name) VALUES ($1) RETURNING id";
    let id = match work.query_opt(find, &[&cluster]).await? {
        Some(row) => row.try_get(0)?,
        None => work.query_one(add, &[&cluster]).await?.try_get(0)?,
    };
    work.commit().await?;
    Ok(Ok(id))
}
