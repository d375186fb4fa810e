//! The end of a link that sends requests.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::future::FusedFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::Streaming;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Endpoint;

use super::codec::Plain;
use super::{CONNECTION_WINDOW_BYTES, Links, PATH, explain};
use crate::cluster::Tls;
use crate::cluster::frame::{Answer, Request};
use crate::cluster::limits::*;
use crate::cluster::membership::NodeId;
use crate::cluster::route::{Link, Parting};
use crate::value::portable;

pub fn endpoint(address: &str, tls: Option<&Tls>) -> Result<Endpoint, String> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let endpoint =
        Endpoint::from_shared(format!("{scheme}://{address}")).and_then(|it| match tls {
            Some(tls) => it.tls_config(tls.for_client()),
            None => Ok(it),
        });
    Ok(endpoint
        .map_err(|error| explain(&error))?
        .tcp_nodelay(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(HTTP_FRAME_BYTES)
        .http2_keep_alive_interval(PING_PERIOD)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true))
}

/// Dials each node for as long as it is a member. Each first try has a clone of `tried`.
pub async fn keep_links(links: Arc<Links>, mut tried: Arc<()>) {
    let (mut followed, mut dialling) = (links.node.followed.subscribe(), HashMap::new());
    loop {
        let view = links.node.view();
        dialling.retain(|id, _| view.nodes.iter().any(|node| node.id == *id));
        for peer in view.nodes.iter().filter(|node| Some(node.id) != view.me) {
            links.has_had_peers.store(true, Relaxed);
            dialling.entry(peer.id).or_insert_with(|| {
                let (member, gone) = oneshot::channel();
                let peer = (peer.id, peer.profile.address.clone());
                tokio::spawn(keep_dialling(links.clone(), peer, gone, tried.clone()));
                member
            });
        }
        tried = Arc::default();
        _ = followed.changed().await;
    }
}

/// Keeps a link to a peer, until the sender of `gone` is dropped. `tried` is dropped once the first
/// try has come to an end.
async fn keep_dialling(
    links: Arc<Links>,
    (peer, address): (NodeId, String),
    mut gone: oneshot::Receiver<()>,
    tried: Arc<()>,
) {
    let (node, announcements) = (&links.node, &links.announcements);
    let (mut tried, mut pause) = (Some(tried), *RETRY_PAUSES.start());

    for attempt in 0.. {
        let mut link = None;
        let talking = async {
            let opened =
                timeout(CONNECT_TIMEOUT, open(&links, peer, &address, (links.dialler, attempt)))
                    .await;
            let (new, answers, version) = opened.map_err(|_| "it does not answer".to_owned())??;
            node.link_up(link.insert(new.clone()));
            links.tables.may_have_changed.notify_one();
            (tried, pause) = (None, *RETRY_PAUSES.start());
            listen(&links, &new, answers, version).await
        };
        let (ended, is_gone) = tokio::select! {
            ended = talking => (ended, false),
            _ = &mut gone => (Err("its lease has ended".to_owned()), true),
        };
        let parting = match ended {
            Ok(()) => Parting::Goodbye,
            Err(why) => Parting::Broken(format!("the node at {address} cannot be reached: {why}")),
        };
        node.link_down(peer, link.as_ref(), &parting);
        if let (Some(_), Parting::Goodbye) = (&link, parting) {
            announcements.forget_subscriptions(peer);
        }
        if is_gone {
            break;
        }
        tried = None;
        node.membership.refresh();
        if timeout(pause, &mut gone).await.is_ok() {
            break;
        }
        pause = (2 * pause).min(*RETRY_PAUSES.end());
    }
    node.forget_peer(peer);
    announcements.forget_subscriptions(peer);
}

/// Connects, and waits to be welcomed. No message is sent before that. Gives the version of the peer's
/// subscriptions too.
async fn open(
    links: &Links,
    peer: NodeId,
    address: &str,
    (dialler, attempt): (u64, u64),
) -> Result<(Arc<Link>, Streaming<Bytes>, u64), String> {
    let node = &links.node;
    let channel = endpoint(address, links.tls.as_ref())?.connect().await;
    let mut grpc = Grpc::new(channel.map_err(|error| explain(&error))?)
        .max_decoding_message_size(LARGEST_ANSWER);
    grpc.ready().await.map_err(|error| explain(&error))?;

    let (frames, mut queue) = mpsc::unbounded_channel();
    let link = Link::new(peer, frames);
    let (cluster, from) = (links.name.clone(), node.id());
    link.say(&Request::Hello { protocol: PROTOCOL, cluster, from, to: peer, dialler, attempt });
    let queued = stream::poll_fn(move |cx| queue.poll_recv(cx));
    let requests = tonic::Request::new(queued.filter_map(|it| ready(it.into_frame())));
    let opened = grpc.streaming(requests, PathAndQuery::from_static(PATH), Plain).await;
    let mut answers = opened.map_err(reason)?.into_inner();
    match next(&mut answers).await? {
        Answer::Subscriptions { version, changes } => {
            links.announcements.hear_all(peer, version, changes);
            // A node that has joined meanwhile could not know of this link.
            node.membership.refresh();
            Ok((link, answers, version))
        }
        _ => Err("it is stopping".to_owned()),
    }
}

/// Handles answers until the peer says goodbye.
async fn listen(
    links: &Links,
    link: &Arc<Link>,
    mut answers: Streaming<Bytes>,
    mut latest: u64,
) -> Result<(), String> {
    let node = &links.node;
    // The welcome leaves out stored subscriptions, so nothing is confirmed until those have been read.
    let mut recalled = node.outbox().spawn(node.outbox().clone().until_recalled()).fuse();
    loop {
        let answer = tokio::select! {
            answer = next(&mut answers) => answer?,
            _ = &mut recalled => {
                link.say(&Request::Noted(latest));
                continue;
            }
        };
        let is_sound = match answer {
            Answer::Done { id, outcomes } => link.done(id, outcomes),
            Answer::Refused { id, messages, shards } => node.refused(link, id, &messages, &shards),
            Answer::Serves(shards) => node.answered(link, &shards),
            Answer::Subscriptions { version, changes } => {
                links.announcements.hear_changes(link.peer, version, &changes);
                latest = version;
                if recalled.is_terminated() {
                    link.say(&Request::Noted(version));
                }
                true
            }
            Answer::Joined => {
                node.membership.refresh();
                true
            }
            Answer::Goodbye => return Ok(()),
        };
        if !is_sound {
            return Err("it sent an answer that fits no request".to_owned());
        }
    }
}

async fn next(answers: &mut Streaming<Bytes>) -> Result<Answer, String> {
    let frame = answers.message().await.map_err(reason)?.ok_or("it closed the connection")?;
    portable::from_bytes(&frame).ok_or_else(|| "it sent a malformed frame".to_owned())
}

fn reason(status: tonic::Status) -> String {
    std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), explain)
}
