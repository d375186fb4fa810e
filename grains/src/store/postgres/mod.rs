//! A store in PostgreSQL, which the silos of a cluster share.
//!
//! `schema_1.sql` has the tables, and the functions that check a commit's conditions and epochs.
//! A `pool` gets each `connection` from `primary`, which searches the `url`'s hosts, and has the
//! `watchdog` close it if it dies.

mod certificate;
mod connection;
mod failure;
mod limits;
mod outbox;
mod pool;
mod primary;
mod savepoint;
mod schema;
mod socket;
mod threads;
mod tls;
mod url;
mod watchdog;
mod write;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use connection::Connector;
use futures::future::BoxFuture;
use limits::REQUEST_TIMEOUT;
pub(crate) use pool::{Pool, within};
use primary::Primary;
pub(crate) use threads::{Task, Threads};
use tokio_postgres::Row;
use url::Url;
use watchdog::Watchdog;

use super::{Commit, Epoch, Etag, Record, Store, StoreError};

/// A store in a PostgreSQL database, version 13 or later. Clones share their connections.
///
/// ```no_run
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use warpgrain::{Silo, store::PostgresStore};
///
/// let store = PostgresStore::connect("postgres://shop@localhost/shop?cluster=orders").await?;
/// let silo = Silo::builder().store(store).start().await?;
/// # Ok(silo.shutdown().await?)
/// # }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Database>);

struct Database {
    watchdog: Arc<Watchdog>,
    pool: Pool,
    name: String,
    cluster: i32,
    threads: Threads,
}

impl PostgresStore {
    /// Connects to the primary at `postgres://USER:PASSWORD@HOST:PORT,…/DATABASE?NAME=VALUE&…`, or
    /// at `host=HOST dbname=DATABASE …`, and creates or migrates the schema `warpgrain`. A standby
    /// is never used. A lost connection is made again by the next request.
    ///
    /// | parameter | meaning |
    /// |---|---|
    /// | `cluster` | keeps apart those who share a database; `default` by default |
    /// | `pool_size` | the most connections at once; 10 by default |
    /// | `sslmode` | `verify-full` or `disable`; by default, TLS unless the host is this machine |
    /// | `sslrootcert` | a PEM file of the authorities to trust, in place of the system's |
    /// | `sslcert`, `sslkey` | PEM files to log in with |
    ///
    /// TLS always verifies the server. `docs/postgres.md` has psql's other parameters and variables.
    pub fn connect(url: &str) -> BoxFuture<'_, Result<Self, StoreError>> {
        Box::pin(async move {
            let Url { cluster: name, pool_size, hosts, login, connect_timeout, keepalive, tls } =
                Url::parse(url)?;
            let connector =
                Connector { login, keepalive, tls: tls.map(|it| it.connector()).transpose()? };
            let watchdog = Arc::new(Watchdog::new(Primary::new(hosts, connector, connect_timeout)));
            let (pool, threads) = (Pool::new(watchdog.clone(), pool_size), Threads::start()?);
            let own = (pool.clone(), name.clone());
            let prepare = async move { schema::prepare(&own.0, &own.1).await };
            let cluster = threads.run(prepare, StoreError::Unavailable).await?;
            Ok(Self(Arc::new(Database { watchdog, pool, name, cluster, threads })))
        })
    }

    /// The name that keeps these records and nodes apart from others in the database.
    pub fn cluster_name(&self) -> &str {
        &self.0.name
    }

    /// The cluster's id in the schema.
    pub(crate) fn cluster_id(&self) -> i32 {
        self.0.cluster
    }

    /// A connection that no commit waits for or holds up.
    pub(crate) fn own_connection(&self) -> Pool {
        Pool::new(self.0.watchdog.clone(), 1)
    }

    pub(crate) fn threads(&self) -> &Threads {
        &self.0.threads
    }

    /// Runs a query that takes the cluster, a collection, a key and a limit, and reads its rows.
    /// If its connection is lost, it runs once more on another.
    async fn select<T: Send + 'static>(
        &self,
        query: &'static str,
        (collection, key): (&str, &[u8]),
        limit: usize,
        read: fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>, StoreError> {
        let (pool, cluster) = (self.0.pool.clone(), self.0.cluster);
        let (collection, key) = (collection.as_bytes().to_vec(), key.to_vec());
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let select = async move {
            let mut may_repeat = true;
            loop {
                let mut session = pool.session().await?;
                let client = session.client();
                let request = async {
                    let query = client.prepare_cached(query).await?;
                    let rows = client.query(&query, &[&cluster, &collection, &key, &limit]).await?;
                    rows.iter().map(read).collect::<Result<Vec<T>, _>>()
                };
                let outcome = within(REQUEST_TIMEOUT, request).await;
                if !(session.is_lost(&outcome) && std::mem::take(&mut may_repeat)) {
                    return session.end(outcome).await;
                }
            }
        };
        self.0.threads.run(select, StoreError::Unavailable).await
    }
}

fn record(row: &Row) -> Result<Record, tokio_postgres::Error> {
    Ok(Record::new(row.try_get(0)?, row.try_get(1)?, Etag(row.try_get::<_, i64>(2)? as u64)))
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        let query = "SELECT key, value, etag FROM warpgrain.records \
            WHERE cluster = $1 AND collection = $2 AND key = $3 LIMIT $4";
        Ok(self.select(query, (collection, key), 1, record).await?.pop())
    }

    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let query = "SELECT key, value, etag FROM warpgrain.records \
            WHERE cluster = $1 AND collection = $2 AND key >= $3 ORDER BY key LIMIT $4";
        self.select(query, (collection, from), limit, record).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let (pool, cluster) = (self.0.pool.clone(), self.0.cluster);
        let commit = async move { write::commit(&pool, cluster, commit).await };
        self.0.threads.run(commit, StoreError::Uncertain).await
    }

    /// Refused while the cluster has live nodes, whose leases decide the epochs.
    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        let (pool, cluster) = (self.0.pool.clone(), self.0.cluster);
        let claim = async move {
            let mut session = pool.session().await?;
            let client = session.client();
            let request = async {
                let claim = client.prepare_cached("SELECT warpgrain.claim($1, $2)").await?;
                let row = client.query_one(&claim, &[&cluster, &i64::from(shard)]).await?;
                row.try_get::<_, Option<i64>>(0)
            };
            let outcome = within(REQUEST_TIMEOUT, request).await;
            session.end(outcome).await
        };
        match self.0.threads.run(claim, StoreError::Unavailable).await? {
            Some(number) => Ok(Epoch { shard, number: number as u64 }),
            None => Err(StoreError::Misconfigured(format!(
                "the cluster `{}` is running on it; join that, or give the URL another `cluster`",
                self.0.name
            ))),
        }
    }

    async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        self.make_savepoint(name).await
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("cluster", &self.0.name).finish_non_exhaustive()
    }
}
