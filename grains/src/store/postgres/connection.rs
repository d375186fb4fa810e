//! One connection: its login, its settings, and the check that its server is a primary.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};

use deadpool_postgres::ClientWrapper;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{AsyncMessage, Client, Config, Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::{Refusal, describe, is_rollback};
use super::socket::{Address, Host, Keepalive, Socket, Traffic};

/// What all the connections of a store are made with.
pub struct Connector {
    pub login: Config,
    pub keepalive: Option<Keepalive>,
    pub tls: Option<MakeRustlsConnect>,
}

/// A connection to a server that was a primary when it was made. It stays one for as long as the
/// connection lasts, since only a restart makes a standby of a primary.
pub struct Connection {
    pub client: ClientWrapper,
    pub address: Address,
    /// None for a server that does not tell, as some do that only resemble PostgreSQL.
    pub timeline: Option<Timeline>,
    pub handle: Handle,
}

/// Which primary a server is. Each promotion starts a timeline with a higher number.
#[derive(Clone, Copy, PartialEq)]
pub struct Timeline {
    /// The same for a primary and all its physical copies.
    pub system: i64,
    pub number: i64,
}

/// Lets another task watch a connection, and close it.
#[derive(Clone)]
pub struct Handle {
    /// The id of the server's process for it.
    pub backend: i32,
    pub traffic: Arc<Traffic>,
    driver: AbortHandle,
    closure: Arc<OnceLock<Closure>>,
}

/// Why a connection was closed. Its requests only learn that it was.
pub struct Closure {
    pub why: String,
    /// Whether a search for another connection has just failed.
    pub is_final: bool,
}

impl Connector {
    pub async fn connect(&self, host: &Host, address: Address) -> Result<Connection, Refusal> {
        let socket = Socket::open(&address, self.keepalive).await;
        let socket = socket.map_err(|error| Refusal::Absent(error.to_string()))?;
        let mut login = self.login.clone();
        if let Some(password) = &host.password {
            login.password(password);
        }
        let (client, mut handle) = match self.tls.clone().filter(|_| !host.is_socket()) {
            Some(mut tls) => {
                let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls, &host.name);
                log_in(login.ssl_mode(SslMode::Require), socket, tls).await?
            }
            None => log_in(login.ssl_mode(SslMode::Disable), socket, NoTls).await?,
        };
        client.batch_execute(include_str!("session.sql")).await?;
        let role = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean, \
            pg_backend_pid()";
        let role = client.query_typed_one(role, &[]).await?;
        if role.try_get(0)? {
            return Err(Refusal::Absent("it is a standby, which may lack commits".into()));
        }
        if role.try_get(1)? {
            return Err(Refusal::Declined("it is read-only".into()));
        }
        handle.backend = role.try_get(2)?;
        Ok(Connection { timeline: timeline(&client).await?, client, address, handle })
    }
}

async fn log_in<T>(login: &Config, socket: Socket, tls: T) -> Result<(ClientWrapper, Handle), Error>
where
    T: TlsConnect<Socket, Stream: Send + 'static>,
{
    let (traffic, closure) = (socket.traffic.clone(), Arc::<OnceLock<Closure>>::default());
    let (client, connection) = login.connect_raw(socket, tls).await?;
    let driver = tokio::spawn(drive(connection, closure.clone()));
    let handle = Handle { backend: 0, traffic, driver: driver.abort_handle(), closure };
    Ok((ClientWrapper::new(client, driver), handle))
}

/// Moves a connection's bytes until it ends.
async fn drive<T: AsyncRead + AsyncWrite + Unpin>(
    mut connection: tokio_postgres::Connection<Socket, T>,
    closure: Arc<OnceLock<Closure>>,
) {
    let why = loop {
        match poll_fn(|cx| connection.poll_message(cx)).await {
            // A report of success follows, which no request may see.
            Some(Ok(AsyncMessage::Notice(notice))) if is_unreplicated(&notice) => {
                break format!("PostgreSQL says: {}", notice.message());
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => break describe(&error),
            None => return,
        }
    };
    _ = closure.set(Closure { why, is_final: false });
}

/// Whether a commit's wait for its synchronous standby was cancelled. The warning has no code of
/// its own, and its text depends on the server's language.
fn is_unreplicated(notice: &DbError) -> bool {
    notice.parsed_severity() == Some(Severity::Warning) && notice.file() == Some("syncrep.c")
}

async fn timeline(client: &Client) -> Result<Option<Timeline>, Error> {
    // The control file's timeline lags behind a promotion. The name of the log's file does not.
    let query = "SELECT system_identifier, \
            ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint \
        FROM pg_control_system()";
    match client.query_typed_one(query, &[]).await {
        Ok(row) => Ok(Some(Timeline { system: row.try_get(0)?, number: row.try_get(1)? })),
        Err(error) if is_rollback(&error) && error.code() != Some(&SqlState::QUERY_CANCELED) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Timeline {
    pub fn is_replaced_by(self, other: Self) -> bool {
        self.system == other.system && self.number < other.number
    }
}

impl Handle {
    /// Fails the connection's request.
    pub fn close(&self, closure: Closure) {
        _ = self.closure.set(closure);
        self.driver.abort();
    }

    pub fn closure(&self) -> Option<&Closure> {
        self.closure.get()
    }
}
