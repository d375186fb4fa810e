//! The end of a link that answers.
//!
//! Frames are admitted one by one, in order. Once a message for a shard has been refused, so is
//! every later one, until the peer asks for that shard: it has then taken all of them back, and so
//! none can have overtaken another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;
use tonic::{Status, Streaming};
use warpgrain_bridge::{CallErrorKind, Outcome, Overload};

use super::Links;
use super::line::Line;
use crate::cluster::Node;
use crate::cluster::frame::{Answer, Request};
use crate::cluster::limits::*;
use crate::cluster::membership::{NodeId, SHARDS};
use crate::router::{Admission, Batch, Outcomes};
use crate::time::Deadline;
use crate::value::portable;

type Answers = UnboundedSender<Result<Vec<u8>, Status>>;

/// Serves a link, and gives its answers. They end with a goodbye once nothing can add to them.
pub fn open(
    links: Arc<Links>,
    requests: Streaming<Bytes>,
) -> BoxStream<'static, Result<Vec<u8>, Status>> {
    let (answers, mut queue) = mpsc::unbounded_channel();
    tokio::spawn(serve(links, requests, answers));
    let goodbye = stream::once(async { Ok(portable::to_bytes(&Answer::Goodbye)) });
    stream::poll_fn(move |cx| queue.poll_recv(cx)).chain(goodbye).boxed()
}

async fn serve(links: Arc<Links>, mut requests: Streaming<Bytes>, answers: Answers) {
    // The node waits for all receivers before it stops.
    let mut closing = links.closing.subscribe();
    let ended = tokio::select! {
        ended = Session::run(&links, &mut requests, answers.clone()) => ended,
        _ = closing.wait_for(|closing| *closing).map(drop) => Ok(()),
    };
    match ended {
        Ok(()) => drop(answers),
        Err(status) => {
            tracing::debug!("a link to this node has ended: {}", status.message());
            return drop(answers.send(Err(status)));
        }
    }
    // A socket that is closed with unread bytes may take the last answers with it.
    while let Ok(Some(_)) = requests.message().await {}
}

struct Session<'a> {
    node: &'a Arc<Node>,
    from: Option<NodeId>,
    answers: Answers,
    line: Arc<Line>,
    refused: Vec<bool>,
    serving: Arc<AtomicUsize>,
}

impl<'a> Session<'a> {
    async fn run(
        links: &'a Links,
        requests: &mut Streaming<Bytes>,
        answers: Answers,
    ) -> Result<(), Status> {
        let node = &links.node;
        let first = timeout(CONNECT_TIMEOUT, next(requests)).await;
        let (from, line, (dialler, attempt)) =
            greet(links, first.map_err(|_| Status::deadline_exceeded("no greeting"))??)?;
        let told = answers.clone();
        let audience =
            links.announcements.welcome((from, dialler), move |frame| drop(told.send(Ok(frame))));
        let (refused, serving) = (vec![false; SHARDS], Arc::default());
        let mut session = Self { node, from, answers, line: line.clone(), refused, serving };
        loop {
            match next(requests).await? {
                Request::Messages { id, left, allowed, batch } if batch.is_sound(MOST_MESSAGES) => {
                    let replaced = || Status::aborted("a later link has taken its place");
                    let _latest = line.hold(attempt).ok_or_else(replaced)?;
                    session.admit(id, Deadline { allowed, ..Deadline::after(left) }, &batch);
                }
                Request::Ask(shards) if shards.iter().all(|&it| usize::from(it) < SHARDS) => {
                    shards.iter().for_each(|&shard| session.refused[usize::from(shard)] = false);
                    let routes = node.routes.read();
                    let serves = routes.serving();
                    let each = shards.into_iter().map(|it| (it, serves(it.into())));
                    session.say(&Answer::Serves(each.collect()));
                }
                Request::Noted(version) => audience.noted(version),
                Request::ReadOutbox { waits: false } => links.outbox.bell.notify_one(),
                Request::ReadOutbox { waits: true } => {
                    while node.outbox().read().await.is_err() {
                        tokio::time::sleep(crate::durable::outbox::RETRY_PAUSE).await;
                    }
                }
                _ => return Err(malformed()),
            }
        }
    }

    fn say(&self, answer: &Answer) {
        drop(self.answers.send(Ok(portable::to_bytes(answer))));
    }

    fn admit(&mut self, id: u64, deadline: Deadline, batch: &Batch) {
        let weight = CALL_WEIGHT + batch.weight();
        let is_full = self.serving.fetch_add(weight, Relaxed) > MOST_SERVED && !batch.is_of_step();
        let mut duty =
            Duty { answers: Some(self.answers.clone()), serving: self.serving.clone(), weight };
        let fail = {
            let (target, count) = (batch.callees[0].clone(), batch.len());
            move |kind, outcome, some: Option<usize>| {
                Outcomes::failed(some.unwrap_or(count), target.error(kind, outcome))
            }
        };
        if is_full {
            let outcomes =
                fail(CallErrorKind::Overloaded(Overload::Waiting), Outcome::DidNotRun, None);
            return duty.end(Some(portable::to_bytes(&Answer::Done { id, outcomes })));
        }

        let span = tracing::debug_span!("forwarded", from = self.from, hop = batch.terms.hop);
        let _entered = span.enter();
        let routes = self.node.routes.read();
        let (serves, mut messages, mut shards) = (routes.serving(), Vec::new(), Vec::new());
        for run in batch.runs() {
            for (message, (key, _)) in run.messages.clone().zip(run.iter()) {
                let Some(shard) = run.callee.shard(key) else { continue };
                if self.refused[shard] || !serves(shard) {
                    messages.push(message as u32);
                    if !std::mem::replace(&mut self.refused[shard], true) {
                        shards.push(shard as u16);
                    }
                }
            }
        }
        let rest;
        let admitted = if messages.is_empty() {
            batch
        } else {
            let others = (0..batch.len() as u32).filter(|it| messages.binary_search(it).is_err());
            rest = batch.select(&others.collect::<Vec<_>>());
            self.say(&Answer::Refused { id, messages, shards });
            &rest
        };
        if admitted.len() == 0 {
            return duty.end(None);
        }
        let cause =
            batch.terms.from_turn.then(|| self.node.cuts.cause_from_afar(batch.terms.after));
        let admission =
            Admission { routes: Some(&*routes), deadline, sender: &self.line.sender, cause };
        let (served, count) = (self.node.router().serve(admitted, &admission), admitted.len());
        drop(serves);
        drop(routes);
        let line = self.line.clone();
        self.node.finish(Box::pin(async move {
            let _line = line;
            let mut frame = portable::to_bytes(&Answer::Done { id, outcomes: served.await });
            if frame.len() > LARGEST_ANSWER {
                let why = "the replies of one node are past 1 GiB; ask for less at once";
                let outcomes =
                    fail(CallErrorKind::CannotCross(why.into()), Outcome::MayHaveRun, Some(count));
                frame = portable::to_bytes(&Answer::Done { id, outcomes });
            }
            duty.end(Some(frame));
        }));
    }
}

/// The duty to answer a frame. A drop breaks the link, since a goodbye would deny that it ran.
struct Duty {
    answers: Option<Answers>,
    serving: Arc<AtomicUsize>,
    weight: usize,
}

impl Duty {
    fn end(&mut self, frame: Option<Vec<u8>>) {
        if let Some((answers, frame)) = self.answers.take().zip(frame) {
            drop(answers.send(Ok(frame)));
        }
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.serving.fetch_sub(self.weight, Relaxed);
        if let Some(answers) = self.answers.take() {
            drop(answers.send(Err(Status::aborted("it stopped before it had answered"))));
        }
    }
}

/// The node that has dialled, if it is one; its line; its own number, and that of its attempt.
type Greeting = (Option<NodeId>, Arc<Line>, (u64, u64));

/// Checks the first frame.
fn greet(links: &Links, first: Request<'_>) -> Result<Greeting, Status> {
    let Request::Hello { protocol, cluster, from, to, dialler, attempt } = first else {
        return Err(malformed());
    };
    let node = &links.node;
    let view = node.view();
    let refusal = if protocol != PROTOCOL {
        format!("it speaks protocol {PROTOCOL}, not {protocol}; run one version of warpgrain")
    } else if cluster != links.name {
        "it belongs to another cluster; check the advertised addresses".to_owned()
    } else if view.me != Some(to) {
        "another node has its address now".to_owned()
    } else {
        if from.is_some_and(|from| view.nodes.iter().all(|known| known.id != from)) {
            node.membership.refresh();
        }
        return Ok((
            from,
            links.lines.join(dialler, attempt, &node.hosts.site.runtime),
            (dialler, attempt),
        ));
    };
    Err(Status::failed_precondition(refusal))
}

async fn next(requests: &mut Streaming<Bytes>) -> Result<Request<'static>, Status> {
    let frame = requests.message().await?.ok_or_else(|| Status::cancelled("the peer has left"))?;
    portable::from_bytes(&frame).ok_or_else(malformed)
}

fn malformed() -> Status {
    warpgrain_bridge::throttled!(warn, "a peer sent a malformed frame, and its link is closed");
    Status::invalid_argument("a malformed frame")
}
