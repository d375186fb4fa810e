//! A link between a dialler and a listener with no node behind either.

use std::convert::Infallible;
use std::future::ready;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

use super::codec::Plain;
use super::{Listener, PATH, endpoint};

/// More than h2 lets lie unread with a connection window of 16 MiB.
const FRAMES: usize = 50_000;

/// Small frames that each get a write of their own. `sent` is dropped after the last.
fn trickle(sent: oneshot::Sender<()>) -> BoxStream<'static, Vec<u8>> {
    let frames = stream::iter(0..FRAMES).then(async |_| {
        tokio::task::yield_now().await;
        vec![7; 4]
    });
    frames.chain(stream::once(async { drop(sent) }).filter_map(|()| ready(None))).boxed()
}

async fn read_all(mut frames: Streaming<Bytes>) {
    for _ in 0..FRAMES {
        assert_eq!(frames.message().await.unwrap().as_deref(), Some(&[7; 4][..]));
    }
}

#[tokio::test]
async fn many_small_unread_frames_do_not_end_a_link() {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), None).unwrap();
    let (opened, mut accepted) = mpsc::unbounded_channel();
    let open = service_fn(move |requests: Request<Streaming<Bytes>>| {
        let (sent, answered) = oneshot::channel();
        opened.send((requests.into_inner(), answered)).unwrap();
        // The link stays open for the requests.
        let answers = trickle(sent).map(Ok::<_, Status>).chain(stream::pending());
        ready(Ok(Response::new(answers)))
    });
    let links = service_fn(move |request| {
        let open = open.clone();
        async move {
            Ok::<_, Infallible>(tonic::server::Grpc::new(Plain).streaming(open, request).await)
        }
    });
    tokio::spawn(listener.server.serve_with_incoming(links, listener.incoming));

    let channel = endpoint(&listener.address.to_string(), None).unwrap().connect().await.unwrap();
    let mut grpc = tonic::client::Grpc::new(channel);
    grpc.ready().await.unwrap();
    let (sent, asked) = oneshot::channel();
    let link = grpc.streaming(Request::new(trickle(sent)), PathAndQuery::from_static(PATH), Plain);
    let answers = link.await.unwrap().into_inner();
    let (requests, answered) = accepted.recv().await.unwrap();
    _ = tokio::join!(asked, answered);
    read_all(requests).await;
    read_all(answers).await;
}
