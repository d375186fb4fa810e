//! The queries of a cluster's post, whose keys have 18 bytes and start with one of 256 shards, as a
//! big-endian `u16`. They pass over any other record, which no node could remove under an epoch.

use super::{PostgresStore, record};
use crate::store::{Record, StoreError};

impl PostgresStore {
    /// The first records of the chosen shards among 256, in the order of their commits and as of one
    /// moment. The last is the first that ends past `bytes`.
    pub(crate) async fn oldest(
        &self,
        collection: &str,
        chosen: &[bool],
        bytes: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let query = "SELECT key, value, etag FROM ( \
                SELECT key, value, etag, sum(octet_length(value)) OVER (ORDER BY etag, key) AS upto \
                FROM warpgrain.records \
                WHERE cluster = $1 AND collection = $2 AND key < '\\x01' \
                    AND CASE WHEN length(key) = 18 THEN get_byte($3, get_byte(key, 1)) = 1 END \
            ) AS post WHERE upto - octet_length(value) < $4 ORDER BY etag, key";
        let mask: Vec<u8> = chosen.iter().map(|&is_chosen| is_chosen.into()).collect();
        self.select(query, (collection, &mask), bytes, record).await
    }

    /// The bytes of a collection's values, and `extra` for each.
    pub(crate) async fn weigh(&self, collection: &str, extra: usize) -> Result<u64, StoreError> {
        let query = "SELECT coalesce(sum(octet_length(value) + $4::bigint), 0)::bigint \
            FROM warpgrain.records \
            WHERE cluster = $1 AND collection = $2 AND key < $3 AND length(key) = 18";
        let sums =
            self.select(query, (collection, &[1]), extra, |row| row.try_get::<_, i64>(0)).await?;
        Ok(sums.into_iter().sum::<i64>() as u64)
    }
}
