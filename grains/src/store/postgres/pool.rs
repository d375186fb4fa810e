//! Connections, and requests on them.
//!
//! A connection goes back into the pool only once the server has answered on it. One whose request
//! timed out or was dropped is closed, so that nothing queues behind a request that may never end.

use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::{self, describe, is_rollback};
use super::limits::{CONNECT_TIMEOUT, MOST_WAITING, REQUEST_TIMEOUT};
use crate::store::StoreError;

/// How to reach the server.
pub struct Server {
    pub config: tokio_postgres::Config,
    pub tls: Option<MakeRustlsConnect>,
}

#[derive(Clone)]
pub struct Pool(deadpool_postgres::Pool);

/// A connection with a request on it.
pub struct Session(Option<Object>);

impl Server {
    /// A pool that connects as it needs to, and again after a connection is lost.
    pub fn pool(&self, size: usize) -> Pool {
        let connect = match self.tls.clone() {
            Some(tls) => Manager::new(self.config.clone(), tls),
            None => Manager::new(self.config.clone(), NoTls),
        };
        let prepare = Hook::async_fn(|client: &mut deadpool_postgres::ClientWrapper, _| {
            Box::pin(async move {
                let set = client.batch_execute(include_str!("session.sql"));
                let set = tokio::time::timeout(CONNECT_TIMEOUT, set).await;
                set.map_err(|_| HookError::message("no answer"))?.map_err(HookError::Backend)
            })
        });
        let pool = deadpool_postgres::Pool::builder(connect)
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(CONNECT_TIMEOUT))
            .wait_timeout(Some(REQUEST_TIMEOUT))
            .post_create(prepare);
        Pool(pool.build().expect("a pool with a runtime can have timeouts"))
    }
}

impl Pool {
    pub async fn session(&self) -> Result<Session, StoreError> {
        if self.0.status().waiting >= MOST_WAITING {
            let why = format!("{MOST_WAITING} requests wait for PostgreSQL already; send fewer");
            return Err(StoreError::Unavailable(why));
        }
        Ok(Session(Some(self.0.get().await.map_err(failure::of_connecting)?)))
    }
}

impl Session {
    pub fn client(&mut self) -> &mut Object {
        self.0.as_mut().expect("a session has its connection until it ends")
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
                // The connection goes, in case the server has become a standby.
                Err(StoreError::Unavailable(describe(&error)))
            }
            Some(Err(error)) => Err(in_doubt(describe(&error))),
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
