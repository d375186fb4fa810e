//! Pools of connections, and requests on them.
//!
//! A connection goes back into the pool only once the server has answered on it. One whose request
//! timed out or was dropped is closed, so that nothing queues behind a request that may never end.

use std::sync::Arc;
use std::time::Duration;

use deadpool::Runtime;
use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::connection::Connection;
use super::failure::{describe, is_rollback};
use super::limits::{CONNECT_TIMEOUT, MOST_WAITING, REQUEST_TIMEOUT};
use super::primary::Search;
use super::threads::Task;
use super::watchdog::Watchdog;
use crate::store::StoreError;

#[derive(Clone)]
pub struct Pool(managed::Pool<Source>);

/// A connection with a request on it.
pub struct Session(Option<Object<Source>>);

struct Source(Arc<Watchdog>);

struct Watched {
    connection: Connection,
    /// The watchdog's count when the connection was made.
    deaths: u64,
    _watch: Task<()>,
}

impl managed::Manager for Source {
    type Type = Watched;
    type Error = StoreError;

    async fn create(&self) -> Result<Watched, StoreError> {
        let connection = self.0.primary.connect(Search::Quick).await?;
        let watch = self.0.clone().watch(connection.handle.clone(), connection.timeline);
        Ok(Watched { connection, deaths: self.0.deaths(), _watch: Task::spawn(watch) })
    }

    async fn recycle(&self, idle: &mut Watched, _: &Metrics) -> RecycleResult<StoreError> {
        let is_sound = !idle.connection.client.is_closed()
            && idle.deaths == self.0.deaths()
            && self.0.primary.is_on(idle.connection.timeline);
        if is_sound { Ok(()) } else { Err(RecycleError::message("it is closed, or may be dead")) }
    }
}

impl Pool {
    /// A pool that connects as it needs to, and again after a connection is lost.
    pub(super) fn new(watchdog: Arc<Watchdog>, size: usize) -> Self {
        let pool = managed::Pool::builder(Source(watchdog))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(REQUEST_TIMEOUT));
        Self(pool.build().expect("a pool with a runtime can have timeouts"))
    }

    pub async fn session(&self) -> Result<Session, StoreError> {
        if self.0.status().waiting >= MOST_WAITING {
            let why = format!("{MOST_WAITING} requests wait for PostgreSQL already; send fewer");
            return Err(StoreError::Unavailable(why));
        }
        match self.0.get().await {
            Ok(connection) => Ok(Session(Some(connection))),
            Err(PoolError::Backend(error)) => Err(error),
            Err(error) => {
                Err(StoreError::Unavailable(format!("no connection to PostgreSQL: {error}")))
            }
        }
    }
}

impl Session {
    pub fn client(&mut self) -> &mut ClientWrapper {
        &mut self.connection().client
    }

    fn connection(&mut self) -> &mut Connection {
        &mut self.0.as_mut().expect("a session has its connection until it ends").connection
    }

    /// Whether the request failed with its connection, and another connection may well work.
    pub fn is_lost<T>(&mut self, outcome: &Outcome<T>) -> bool {
        matches!(outcome, Some(Err(error)) if !is_rollback(error))
            && self.connection().handle.closure().is_none_or(|closure| !closure.is_final)
    }

    /// Takes the outcome of a request whose failure leaves nothing in doubt.
    pub async fn end<T>(self, outcome: Outcome<T>) -> Result<T, StoreError> {
        self.end_or(outcome, StoreError::Unavailable).await
    }

    /// Takes the outcome of a request. `in_doubt` is the error if the server did not refuse it.
    pub async fn end_or<T>(
        mut self,
        outcome: Outcome<T>,
        in_doubt: fn(String) -> StoreError,
    ) -> Result<T, StoreError> {
        match outcome {
            Some(Ok(answer)) => {
                self.keep();
                Ok(answer)
            }
            Some(Err(error)) if is_rollback(&error) => {
                if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) {
                    let end =
                        self.client().batch_execute("SELECT warpgrain.end_stalled_sessions()");
                    within(CONNECT_TIMEOUT, end).await;
                }
                // The connection goes, in case the server has become read-only.
                Err(StoreError::Unavailable(describe(&error)))
            }
            Some(Err(error)) => Err(in_doubt(match self.connection().handle.closure() {
                Some(closure) if error.is_closed() => closure.why.clone(),
                _ => describe(&error),
            })),
            None => Err(in_doubt("PostgreSQL did not answer in time".into())),
        }
    }

    /// Puts the connection back for the next request.
    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

/// None if the time ran out.
pub type Outcome<T> = Option<Result<T, Error>>;

pub async fn within<T>(
    time: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Outcome<T> {
    tokio::time::timeout(time, request).await.ok()
}
