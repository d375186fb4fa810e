//! A commit, as calls of `warpgrain.write`.

use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::{Client, Error, Statement};

use super::limits::{LONGEST_COLLECTION, REQUEST_TIMEOUT, STATEMENT_BYTES};
use super::pool::{Pool, within};
use crate::limits::{LARGEST_RECORD, LONGEST_RECORD_KEY, SLOWEST_STORE};
use crate::store::{Commit, Epoch, Etag, Expect, StoreError, Write};

/// The errors that the schema raises, whose details are a shard and a write's place.
const FENCED: &str = "WG001";
const CONFLICT: &str = "WG002";

pub async fn commit(pool: &Pool, cluster: i32, commit: Commit) -> Result<Etag, StoreError> {
    let writes = one_for_each_record(commit.writes)?;
    let bytes: usize = writes.iter().map(weight).sum();
    let time = REQUEST_TIMEOUT + Duration::from_secs((bytes / SLOWEST_STORE) as u64);
    let mut session = pool.session().await?;
    let request = send(session.client(), cluster, &commit.epochs, &writes);
    let outcome = within(time, request).await;
    session.end_or(outcome, StoreError::Uncertain).await?
}

/// Checks the sizes, sorts the writes, and merges those to one record.
fn one_for_each_record(mut writes: Vec<Write>) -> Result<Vec<Write>, StoreError> {
    writes.sort_by(|a, b| (&a.collection, &a.key).cmp(&(&b.collection, &b.key)));
    let mut merged = Vec::<Write>::with_capacity(writes.len());
    for write in writes {
        let sizes = [
            ("collection's name", write.collection.len(), LONGEST_COLLECTION),
            ("key", write.key.len(), LONGEST_RECORD_KEY),
            ("record", write.value.as_ref().map_or(0, Vec::len), LARGEST_RECORD),
        ];
        if let Some((what, size, limit)) = sizes.into_iter().find(|(_, size, most)| size > most) {
            return Err(StoreError::TooLarge { what, size, limit });
        }
        let same = |last: &&mut Write| last.collection == write.collection && last.key == write.key;
        let Some(last) = merged.last_mut().filter(same) else {
            merged.push(write);
            continue;
        };
        last.expect = match (last.expect, write.expect) {
            (Expect::Any, only) | (only, Expect::Any) => only,
            (first, second) if first == second => first,
            _ => return Err(StoreError::Conflict { collection: write.collection }),
        };
        last.value = write.value;
    }
    Ok(merged)
}

/// The bytes of a write in a statement, with its lengths and tag.
fn weight(write: &Write) -> usize {
    write.collection.len() + write.key.len() + write.value.as_ref().map_or(0, Vec::len) + 24
}

/// The inner error is a condition that did not hold.
type Verdict = Result<Result<Etag, StoreError>, Error>;

async fn send(
    client: &mut ClientWrapper,
    cluster: i32,
    epochs: &[Epoch],
    writes: &[Write],
) -> Verdict {
    let write = client.prepare_cached("SELECT warpgrain.write($1, $2, $3, $4, $5, $6, $7, $8)");
    let write = &write.await?;
    let mut room = STATEMENT_BYTES;
    let fits = |_: &Write, next: &Write| {
        let left = room.checked_sub(weight(next));
        room = left.unwrap_or(STATEMENT_BYTES);
        left.is_some()
    };
    let parts: Vec<&[Write]> = writes.chunk_by(fits).collect();
    let [first, rest @ ..] = &parts[..] else {
        return call(client, write, cluster, None, epochs, writes).await;
    };
    if rest.is_empty() {
        return call(client, write, cluster, None, epochs, first).await;
    }
    let work = client.transaction().await?;
    let mut verdict = call(work.client(), write, cluster, None, epochs, first).await?;
    for part in rest {
        let Ok(etag) = verdict else { break };
        verdict = call(work.client(), write, cluster, Some(etag), &[], part).await?;
    }
    match verdict {
        Ok(_) => work.commit().await?,
        Err(_) => work.rollback().await?,
    }
    Ok(verdict)
}

async fn call(
    client: &Client,
    statement: &Statement,
    cluster: i32,
    etag: Option<Etag>,
    epochs: &[Epoch],
    writes: &[Write],
) -> Verdict {
    let etag = etag.map(|etag| etag.0 as i64);
    let (shards, numbers): (Vec<i64>, Vec<i64>) =
        epochs.iter().map(|epoch| (i64::from(epoch.shard), epoch.number as i64)).unzip();
    let collections: Vec<&[u8]> = writes.iter().map(|it| it.collection.as_bytes()).collect();
    let keys: Vec<&[u8]> = writes.iter().map(|it| &it.key[..]).collect();
    let values: Vec<Option<&[u8]>> = writes.iter().map(|it| it.value.as_deref()).collect();
    let expected = writes.iter().map(|write| match write.expect {
        Expect::Any => None,
        Expect::Absent => Some(0),
        // No record has the tag 0, nor -1.
        Expect::Etag(Etag(0)) => Some(-1),
        Expect::Etag(etag) => Some(etag.0 as i64),
    });
    let expected: Vec<Option<i64>> = expected.collect();
    let row = client
        .query_one(
            statement,
            &[&cluster, &etag, &shards, &numbers, &collections, &keys, &values, &expected],
        )
        .await;
    match row {
        Ok(row) => Ok(Ok(Etag(row.try_get::<_, i64>(0)? as u64))),
        Err(error) => refusal(&error, writes).map(Err).ok_or(error),
    }
}

fn refusal(error: &Error, writes: &[Write]) -> Option<StoreError> {
    let said = error.as_db_error()?;
    let number: u32 = said.detail()?.parse().ok()?;
    match said.code().code() {
        FENCED => Some(StoreError::Fenced { shard: number }),
        CONFLICT => {
            let write = writes.get(number.checked_sub(1)? as usize)?;
            Some(StoreError::Conflict { collection: write.collection.clone() })
        }
        _ => None,
    }
}
