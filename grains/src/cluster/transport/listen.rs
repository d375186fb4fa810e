//! The server of a node.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::{Grpc, StreamingService};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Status, Streaming};
use tower_service::Service;

use super::codec::Plain;
use super::{CONNECTION_WINDOW_BYTES, Links, PATH, explain, session};
use crate::cluster::Tls;
use crate::cluster::limits::*;

/// A bound port that is not served yet.
pub struct Listener {
    pub(super) server: Server,
    pub(super) incoming: TcpIncoming,
    pub address: SocketAddr,
}

impl Listener {
    /// For use on the runtime that will serve it.
    pub fn bind(address: SocketAddr, tls: Option<&Tls>) -> Result<Self, String> {
        let mut server = Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(HTTP_FRAME_BYTES)
            .max_concurrent_streams(1)
            .http2_keepalive_interval(Some(PING_PERIOD))
            // A client must know that its link is dead before a subscription stops waiting for it.
            .http2_keepalive_timeout(Some(PING_TIMEOUT + 2 * PING_PERIOD));
        if let Some(tls) = tls {
            server = server.tls_config(tls.for_server()).map_err(|error| explain(&error))?;
        }
        let refused =
            |error| format!("cannot listen on {address}: {error}; choose another address");
        let incoming = TcpIncoming::bind(address).map_err(refused)?.with_nodelay(Some(true));
        Ok(Self { server, address: incoming.local_addr().map_err(refused)?, incoming })
    }

    pub async fn serve(self, links: Arc<Links>) {
        if let Err(error) = self.server.serve_with_incoming(LinkService(links), self.incoming).await
        {
            tracing::error!("this node takes no more connections: {}", explain(&error));
        }
    }
}

#[derive(Clone)]
struct LinkService(Arc<Links>);

impl Service<http::Request<Body>> for LinkService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let opener = Opener(self.0.clone());
        Box::pin(async move {
            if request.uri().path() != PATH {
                return Ok(Status::unimplemented("this is a warpgrain node").into_http());
            }
            let mut grpc = Grpc::new(Plain).max_decoding_message_size(LARGEST_REQUEST);
            Ok(grpc.streaming(opener, request).await)
        })
    }
}

struct Opener(Arc<Links>);

impl StreamingService<Bytes> for Opener {
    type Response = Vec<u8>;
    type ResponseStream = BoxStream<'static, Result<Vec<u8>, Status>>;
    type Future = Ready<Result<tonic::Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, requests: tonic::Request<Streaming<Bytes>>) -> Self::Future {
        ready(Ok(tonic::Response::new(session::open(self.0.clone(), requests.into_inner()))))
    }
}
