//! The hosts of a URL, and sockets to them that tell whether bytes pass.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Notify;

use super::limits::MOST_HOSTS;

pub struct Host {
    /// What its certificate must name, or the folder of its Unix socket.
    pub name: String,
    /// Spares looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub password: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// How the kernel finds out that a peer has gone.
#[derive(Clone, Copy)]
pub struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    /// How long bytes or probes may go unacknowledged.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub timeout: Duration,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        let is_named_so = self.name == "localhost"
            || self.name.starts_with('/')
            || self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        is_named_so && self.address.is_none_or(|ip| ip.is_loopback())
    }

    pub async fn addresses(&self) -> io::Result<Vec<Address>> {
        if self.is_socket() {
            let path = Path::new(&self.name).join(format!(".s.PGSQL.{}", self.port));
            return Ok(vec![Address::Unix(path)]);
        }
        Ok(match self.address {
            Some(ip) => vec![Address::Tcp((ip, self.port).into())],
            None => {
                let found = lookup_host((&*self.name, self.port)).await?;
                found.take(MOST_HOSTS).map(Address::Tcp).collect()
            }
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Socket {
    stream: Box<dyn Stream>,
    pub traffic: Arc<Traffic>,
}

/// What has passed on a socket.
#[derive(Default)]
pub struct Traffic {
    /// Twice the number of reads and writes, plus one if the latest was a write.
    mark: AtomicU64,
    written: Notify,
}

impl Socket {
    pub async fn open(address: &Address, keepalive: Option<Keepalive>) -> io::Result<Self> {
        let stream: Box<dyn Stream> = match address {
            Address::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                if let Some(keepalive) = keepalive {
                    keepalive.apply(&SockRef::from(&stream))?;
                }
                Box::new(stream)
            }
            #[cfg(unix)]
            Address::Unix(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Self { stream, traffic: Arc::default() })
    }
}

impl Keepalive {
    fn apply(self, socket: &SockRef<'_>) -> io::Result<()> {
        // On Linux this also decides how many probes may fail.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.timeout))?;
        socket.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(self.idle).with_interval(self.interval),
        )
    }
}

impl Traffic {
    /// If nothing has come since the latest write, a number that changes when anything passes.
    pub fn unanswered(&self) -> Option<u64> {
        Some(self.mark.load(Relaxed)).filter(|mark| mark % 2 == 1)
    }

    /// Waits until there is such a number.
    pub async fn until_unanswered(&self) -> u64 {
        loop {
            match self.unanswered() {
                Some(mark) => return mark,
                None => self.written.notified().await,
            }
        }
    }

    /// Only the socket's owner calls this, so no update is lost.
    fn note(&self, is_write: bool) {
        self.mark.store((self.mark.load(Relaxed) | 1) + 1 + u64::from(is_write), Relaxed);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        self.traffic.note(false);
        Poll::Ready(read)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes));
        self.traffic.note(true);
        self.traffic.written.notify_one();
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
