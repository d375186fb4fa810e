//! One port, and its connections.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::task::AbortHandle;

use crate::error::StartError;

/// One more closes the oldest. So idle ones can neither use up the process's files, nor keep a
/// probe out.
const CONNECTIONS: usize = 64;

/// After a failed accept, which mostly means that the process has no files left.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Port {
    /// A number alone is a port of the loopback interface.
    pub fn open(setting: &'static str, address: Option<&str>) -> Result<Option<Self>, StartError> {
        let Some(address) = address else { return Ok(None) };
        let open = || -> io::Result<Self> {
            let listener = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
                Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
                Err(_) => TcpListener::bind(address),
            }?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener })
        };
        let refusal = |cause| StartError::Listen { setting, address: address.to_owned(), cause };
        open().map(Some).map_err(refusal)
    }

    pub async fn serve(self, routes: Router) {
        let listener = match tokio::net::TcpListener::from_std(self.listener) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!(%error, "{} is not served", self.address),
        };
        let mut open = VecDeque::<AbortHandle>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            };
            open.retain(|connection| !connection.is_finished());
            if open.len() == CONNECTIONS {
                open.pop_front().inspect(AbortHandle::abort);
            }
            let service = TowerToHyperService::new(routes.clone());
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            open.push_back(tokio::spawn(connection).abort_handle());
        }
    }
}
