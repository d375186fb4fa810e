//! The queries of a cluster's outbox. Its keys all have one length, and start with their shard as a
//! big-endian `u16`.

use super::{PostgresStore, record};
use crate::store::{Record, StoreError};

impl PostgresStore {
    /// The keys of the chosen shards, as of one moment.
    pub(crate) async fn list(
        &self,
        collection: &str,
        chosen: &[bool],
        key_bytes: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let query = "SELECT key FROM warpgrain.records WHERE cluster = $1 AND collection = $2 \
            AND CASE WHEN length(key) = $4::bigint \
                THEN substring($3::bytea FROM get_byte(key, 0) * 256 + get_byte(key, 1) + 1 FOR 1) = '\\x01' END";
        let mask: Vec<u8> = chosen.iter().map(|&is_chosen| is_chosen.into()).collect();
        self.select(query, (collection, &mask), key_bytes, |row| row.try_get(0)).await
    }

    /// The records whose keys lie side by side in `keys`.
    pub(crate) async fn fetch(
        &self,
        collection: &str,
        keys: &[u8],
        key_bytes: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let query = "SELECT key, value, etag \
            FROM generate_series(1, length($3::bytea), $4::bigint::integer) AS at, LATERAL ( \
                SELECT key, value, etag FROM warpgrain.records WHERE cluster = $1 AND collection = $2 \
                AND key = substring($3::bytea FROM at FOR $4::bigint::integer) LIMIT 1 \
            ) AS found";
        self.select(query, (collection, keys), key_bytes, record).await
    }

    /// How many records are not empty and have `third` as their key's third byte, and their bytes.
    pub(crate) async fn weigh(
        &self,
        collection: &str,
        third: u8,
        key_bytes: usize,
    ) -> Result<(usize, usize), StoreError> {
        let query = "SELECT count(*), coalesce(sum(octet_length(value)), 0)::bigint \
            FROM warpgrain.records WHERE cluster = $1 AND collection = $2 \
            AND length(key) = $4::bigint AND substring(key FROM 3 FOR 1) = $3 AND octet_length(value) > 0";
        let read = |row: &tokio_postgres::Row| {
            Ok((row.try_get::<_, i64>(0)? as usize, row.try_get::<_, i64>(1)? as usize))
        };
        Ok(self.select(query, (collection, &[third]), key_bytes, read).await?[0])
    }

    /// The keys of those.
    pub(crate) async fn list_weighed(
        &self,
        collection: &str,
        third: u8,
        key_bytes: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let query = "SELECT key FROM warpgrain.records WHERE cluster = $1 AND collection = $2 \
            AND length(key) = $4::bigint AND substring(key FROM 3 FOR 1) = $3 AND octet_length(value) > 0";
        self.select(query, (collection, &[third]), key_bytes, |row| row.try_get(0)).await
    }
}
