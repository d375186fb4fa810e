//! Unary calls on tonic alone, with mutual TLS, to a server that sends each request back.

use std::convert::Infallible;
use std::fs::read;
use std::future::ready;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes};
use futures::future::try_join_all;
use tokio::runtime::{Builder, Runtime};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::codegen::http::{self};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status};
use tower::service_fn;
use warpgrain_samples::local::Certificates;

use crate::harness::{Latencies, Setup};

/// A key and an argument of the standard grain.
const MESSAGE_BYTES: usize = 24;
/// As between nodes.
const WINDOW_BYTES: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;

/// The server, on threads of its own as a node is, and one connection to it.
pub struct Echo {
    channel: Channel,
    threads: Option<Runtime>,
}

impl Echo {
    pub async fn start(setup: &Setup, files: &Certificates) -> Result<Self> {
        let authority = Certificate::from_pem(read(&files.ca)?);
        let identity = Identity::from_pem(read(&files.certificate)?, read(&files.key)?);
        let tls = ServerTlsConfig::new().identity(identity.clone());
        let server = Server::builder()
            .tls_config(tls.client_ca_root(authority.clone()))?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let mut threads = Builder::new_multi_thread();
        let threads = threads.worker_threads(setup.threads.clamp(2, 8)).enable_all().build()?;
        let bind = async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) };
        let incoming = threads.spawn(bind).await??.with_nodelay(Some(true));
        let address = incoming.local_addr()?;
        let service = service_fn(async |request: http::Request<tonic::body::Body>| {
            let echo = service_fn(|it: Request<Bytes>| ready(Ok(Response::new(it.into_inner()))));
            Ok::<_, Infallible>(tonic::server::Grpc::new(Plain).unary(echo, request).await)
        });
        threads.spawn(server.serve_with_incoming(service, incoming));

        let tls = ClientTlsConfig::new().identity(identity).ca_certificate(authority);
        let endpoint = Channel::from_shared(format!("https://{address}"))?
            .tls_config(tls.domain_name("warpgrain"))?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let echo = Self { channel: endpoint.connect_lazy(), threads: Some(threads) };
        call(echo.channel.clone(), Bytes::new()).await.map(|()| echo)
    }

    /// One awaited call at a time, from a tokio task.
    pub async fn latencies(&self, setup: &Setup) -> Result<Latencies> {
        let (channel, mut laps) = (self.channel.clone(), setup.laps());
        let calls = async move {
            for tag in &mut laps {
                call(channel.clone(), tag.to_le_bytes().repeat(MESSAGE_BYTES / 8).into()).await?;
            }
            Ok(laps.latencies())
        };
        tokio::spawn(calls).await?
    }

    /// Messages a second, in as many calls at once as the bulk senders have, each as large.
    pub async fn rate(&self, setup: &Setup) -> Result<f64> {
        let batch = setup.size(setup.batch, 64);
        let run = async || {
            let start = Instant::now();
            let send = |sender| {
                let (channel, end) = (self.channel.clone(), start + setup.run_time());
                let request = Bytes::from(vec![sender as u8; batch * MESSAGE_BYTES]);
                tokio::spawn(async move {
                    let mut count = 0;
                    while count == 0 || Instant::now() < end {
                        call(channel.clone(), request.clone()).await?;
                        count += batch;
                    }
                    anyhow::Ok(count)
                })
            };
            let counts = try_join_all((0..setup.threads * setup.batches).map(send)).await?;
            Ok(counts.into_iter().sum::<Result<usize>>()? as f64 / start.elapsed().as_secs_f64())
        };
        setup.median(run).await
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn call(channel: Channel, request: Bytes) -> Result<()> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await?;
    let path = PathAndQuery::from_static("/bare.Echo/Echo");
    let reply = client.unary(Request::new(request.clone()), path, Plain).await?;
    ensure!(*reply.get_ref() == request, "tonic sent other bytes back");
    Ok(())
}

#[derive(Clone, Copy)]
struct Plain;

impl Codec for Plain {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, bytes: Bytes, room: &mut EncodeBuf<'_>) -> Result<(), Status> {
        room.put_slice(&bytes);
        Ok(())
    }
}

impl Decoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(bytes.copy_to_bytes(bytes.remaining())))
    }
}
