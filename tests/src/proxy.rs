//! A link on loopback that a test can stall, cut or lead elsewhere.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;

/// An address for a server that starts after its proxy, which no other test can be given meanwhile.
pub fn reserved_address() -> SocketAddr {
    // Linux lets a listener share the port of a socket that is only bound, and picks that port for nobody else.
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    Box::leak(Box::new(socket)).local_addr().unwrap()
}

/// What a proxy does with bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// They pass.
    Open,
    /// Bytes wait, and arrive when the link opens, even if their sender has gone.
    Stalled,
    /// Connections are closed, old and new.
    Cut,
}

/// It lasts as long as the test's runtime.
#[derive(Clone)]
pub struct Proxy {
    /// Where it listens.
    pub address: SocketAddr,
    link: watch::Sender<Link>,
    carried: Arc<AtomicUsize>,
    target: Arc<Mutex<SocketAddr>>,
    forgotten: watch::Sender<()>,
}

impl Proxy {
    /// An open one.
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, link) = (listener.local_addr().unwrap(), watch::Sender::new(Link::Open));
        let (target, forgotten) = (Arc::new(Mutex::new(target)), watch::Sender::new(()));
        let proxy = Self { address, link, carried: Arc::default(), target, forgotten };
        let own = proxy.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(own.clone().carry(near));
            }
        });
        proxy
    }

    /// How many bytes have passed, in both directions.
    pub fn carried(&self) -> usize {
        self.carried.load(Ordering::SeqCst)
    }

    /// Changes what it does.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// Leads new connections to another address. Old ones stay as they are.
    pub fn lead_to(&self, target: SocketAddr) {
        *self.target.lock().unwrap() = target;
    }

    /// Passes nothing more on the present connections, and closes none, like a firewall that has
    /// forgotten them. New ones work.
    pub fn forget(&self) {
        self.forgotten.send_replace(());
    }

    async fn carry(self, mut near: TcpStream) -> io::Result<()> {
        let (target, mut forgotten) = (*self.target.lock().unwrap(), self.forgotten.subscribe());
        let mut far = TcpStream::connect(target).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
        let both = async { tokio::join!(self.pump(near_in, far_out), self.pump(far_in, near_out)) };
        let mut link = self.link.subscribe();
        tokio::select! {
            biased;
            _ = link.wait_for(|link| *link == Link::Cut) => return Ok(()),
            _ = forgotten.changed() => {}
            _ = both => return Ok(()),
        }
        std::future::pending().await
    }

    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let (mut link, mut buffer) = (self.link.subscribe(), vec![0; 1 << 16]);
        loop {
            let count = from.read(&mut buffer).await.unwrap_or(0);
            _ = link.wait_for(|link| *link == Link::Open).await;
            if count == 0 {
                return to.shutdown().await;
            }
            self.carried.fetch_add(count, Ordering::SeqCst);
            to.write_all(&buffer[..count]).await?;
        }
    }
}
