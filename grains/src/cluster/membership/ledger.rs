//! Rounds, as calls of the schema's functions.

use std::time::Duration;

use tokio_postgres::types::ToSql;
use tokio_postgres::{Error, Row};

use super::limits::Timing;
use super::tenure::{Request, Roll};
use super::view::{Node, NodeId, Profile, SHARDS, Slot};
use crate::store::postgres::{Pool, within};
use crate::store::{PostgresStore, StoreError};

const ROUND: &str = "SELECT * FROM warpgrain.round($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";

#[derive(Clone)]
pub struct Ledger {
    pool: Pool,
    cluster: i32,
    timing: Timing,
}

impl Ledger {
    pub fn new(store: &PostgresStore, timing: Timing) -> Self {
        Self { pool: store.own_connection(), cluster: store.cluster_id(), timing }
    }

    pub async fn new_id(&self) -> Result<NodeId, StoreError> {
        let read = |rows: &[Row]| Ok(rows[0].try_get::<_, i64>(0)? as NodeId);
        self.query("SELECT nextval('warpgrain.node_ids')", &[], read).await
    }

    /// Without a request, this only reads.
    pub async fn round(&self, request: Option<Request>) -> Result<Roll, StoreError> {
        let (cluster, count) = (self.cluster, SHARDS as i64);
        let Some(Request { node: Node { id, profile, leaving }, release, expel, take }) = request
        else {
            let read = "SELECT * FROM warpgrain.read_roll($1, $2)";
            return self.query(read, &[&cluster, &count], roll).await;
        };
        let (freed, epochs): (Vec<i64>, Vec<i64>) =
            release.iter().map(|epoch| (i64::from(epoch.shard), epoch.number as i64)).unzip();
        let arguments: [&(dyn ToSql + Sync); 15] = [
            &cluster,
            &count,
            &(id as i64),
            &profile.name,
            &profile.address,
            &profile.device,
            &i64::from(profile.host_weight),
            &i64::from(profile.resident_weight),
            &profile.resident_reserve,
            &leaving,
            &self.timing.lease.as_secs_f64(),
            &freed,
            &epochs,
            &Vec::from_iter(expel.iter().map(|&id| id as i64)),
            &Vec::from_iter(take.iter().map(|&shard| shard as i64)),
        ];
        self.query(ROUND, &arguments, roll).await
    }

    /// Removes a node, which frees its shards.
    pub async fn remove(&self, id: NodeId) -> Result<(), StoreError> {
        self.query("DELETE FROM warpgrain.nodes WHERE id = $1", &[&(id as i64)], |_| Ok(())).await
    }

    async fn query<T: Send>(
        &self,
        query: &str,
        arguments: &[&(dyn ToSql + Sync)],
        read: fn(&[Row]) -> Result<T, Error>,
    ) -> Result<T, StoreError> {
        let patience = self.timing.patience();
        let late = |_| StoreError::Unavailable("no connection to PostgreSQL in time".into());
        let mut session =
            tokio::time::timeout(patience, self.pool.session()).await.map_err(late)??;
        let client = session.client();
        let request =
            async { read(&client.query(&client.prepare_cached(query).await?, arguments).await?) };
        let outcome = within(patience, request).await;
        session.end(outcome).await
    }
}

fn roll(rows: &[Row]) -> Result<Roll, Error> {
    let mut roll = Roll { nodes: Vec::new(), slots: vec![Slot::default(); SHARDS] };
    for row in rows {
        let Some(id) = row.try_get::<_, Option<i64>>("id")? else {
            let (owners, epochs): (Vec<i64>, Vec<i64>) =
                (row.try_get("owners")?, row.try_get("epochs")?);
            for (slot, (owner, epoch)) in roll.slots.iter_mut().zip(owners.into_iter().zip(epochs))
            {
                (slot.owner, slot.epoch) = ((owner != 0).then_some(owner as NodeId), epoch as u64);
            }
            continue;
        };
        let profile = Profile {
            name: row.try_get("name")?,
            address: row.try_get("address")?,
            device: row.try_get("device")?,
            host_weight: row.try_get::<_, i64>("host_weight")? as u32,
            resident_weight: row.try_get::<_, i64>("resident_weight")? as u32,
            resident_reserve: row.try_get("resident_reserve")?,
        };
        let left = Duration::try_from_secs_f64(row.try_get("seconds_left")?).unwrap_or_default();
        roll.nodes
            .push((Node { id: id as NodeId, profile, leaving: row.try_get("leaving")? }, left));
    }
    Ok(roll)
}
