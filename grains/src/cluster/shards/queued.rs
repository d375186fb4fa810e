//! The messages that wait in a host shard's mailboxes when it moves.
//!
//! They go through the store with the shard, and the next owner posts them before it opens the
//! shard, so nothing overtakes them. A call gets a number on the way. Its sender *claims* the reply
//! with that number, by an ordinary message to the grain's shard, so the old owner need not stay.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::losses::Losses;
use crate::cluster::Node;
use crate::durable::outbox::{Claim, HostType};
use crate::host::{self, Guest, Term, Waiting};
use crate::router::{Callee, Terms};
use crate::time::{Deadline, to_nanos};
use crate::value::{Payload, portable};

/// A message in the store is three strings of bytes, each after its length as a `u32`: this, the
/// key and the argument.
#[derive(Serialize, Deserialize)]
struct Head {
    callee: Callee,
    recovered: bool,
    request: Vec<(String, String)>,
    filtered: bool,
    /// Odd if a turn sent it.
    call: u64,
    /// For a call: its claim, the time that it has left, and the time that it was allowed.
    waits: Option<(u64, Duration, Duration)>,
    /// When it had that time left, in nanoseconds since 1970.
    departed: u64,
}

/// The messages of one shard, for the store.
#[derive(Default)]
pub(super) struct Departure {
    pub bytes: Vec<u8>,
    /// How many of them have no caller.
    pub one_way: usize,
}

/// Empties the mailboxes of a shard that has closed.
pub(super) fn carry_queued(
    node: &Arc<Node>,
    guests: &[Guest],
    losses: &Mutex<Losses>,
) -> Departure {
    let (mut departure, mut sent, mut any) = (Departure::default(), Vec::new(), None);
    for guest in guests {
        let host = node.catalog.host(guest.grain).expect("it is registered");
        let waiting = guest.take_waiting();
        let key = if waiting.is_empty() { continue } else { guest.key(host) };
        for mut message in waiting {
            let (callee, head, argument) = match describe(node, host, &message) {
                Ok(parts) => parts,
                Err(why) => {
                    losses.lock().messages += usize::from(message.refuse(why));
                    continue;
                }
            };
            if !message.depart() {
                continue;
            }
            for part in [&portable::to_bytes(&head), &key, &argument] {
                departure.bytes.extend((part.len() as u32).to_le_bytes());
                departure.bytes.extend(part);
            }
            if let Some((claim, ..)) = head.waits {
                forward_reply(node, message, callee, key.clone(), claim);
            } else {
                sent.push(message);
                any.get_or_insert_with(|| (callee, key.clone()));
            }
        }
    }
    departure.one_way = sent.len();
    if let Some((callee, key)) = any {
        // `settle` waits for these here, until the next owner has them.
        let deadline = Deadline::after(node.hosts.settings.timeout);
        let arrived = node.claim(&callee, key, 0, deadline);
        node.tasks.spawn(async move {
            drop(arrived.await);
            sent.into_iter().for_each(|message| message.end(Ok(Box::new(()))));
        });
    }
    departure
}

fn describe(
    node: &Arc<Node>,
    host: &HostType,
    message: &Waiting,
) -> Result<(Callee, Head, Vec<u8>), CallErrorKind> {
    let stuck = || CallErrorKind::CannotCross("the grain has moved to another node".to_owned());
    let passage = message.passage().ok_or_else(stuck)?;
    let (callee, argument) =
        node.catalog.encode_call(host, message.method(), passage.has_reply, message.argument())?;
    let waits = |Deadline { at, allowed }| {
        (node.new_number(), at.saturating_duration_since(Instant::now()), allowed)
    };
    let head = Head {
        callee: callee.clone(),
        recovered: message.is_recovered(),
        request: message.request().iter().map(|(a, b)| (a.into(), b.into())).collect(),
        filtered: message.is_filtered(),
        call: passage.call,
        departed: to_nanos(SystemTime::now()),
        waits: message.deadline().map(waits),
    };
    Ok((callee, head, argument))
}

/// Sees to it that the sender of a carried call gets its reply from the next owner.
fn forward_reply(node: &Arc<Node>, message: Waiting, callee: Callee, key: Vec<u8>, claim: u64) {
    if message.passage().is_some_and(|passage| passage.claims) {
        return message.end(Ok(Box::new(Claim(claim))));
    }
    let codec = node.catalog.reply_codec(&callee);
    let deadline = message.deadline().expect("a call has a deadline");
    let claimed = node.claim(&callee, key, claim, deadline);
    node.tasks.spawn(async move {
        let gathered = claimed.await;
        let reply = gathered.only().and_then(|bytes| match codec {
            Some(codec) => codec.read_reply(bytes, &callee),
            None => Ok(Box::new(()) as Payload),
        });
        message.end(reply);
    });
}

/// Posts the messages that came with a shard, which is about to open.
pub(super) fn post_carried(node: &Arc<Node>, term: &Arc<Term>, mut bytes: &[u8]) {
    let (mut claims, mut sends, mut nested) = (HashMap::new(), Vec::new(), Vec::new());
    let mut longest = Duration::ZERO;
    while !bytes.is_empty() {
        let Some((head, key, argument)) = read_message(&mut bytes) else {
            let why = "messages that came with a shard cannot be read, and are lost".to_owned();
            let kind = CallErrorKind::Mismatch(why);
            node.hosts.site.report(CallError::new(kind, Outcome::DidNotRun, "a host shard"));
            break;
        };
        let Head { callee, recovered, request, filtered, call, waits, departed } = head;
        let (one_way, callee) = (waits.is_none(), Callee { one_way: waits.is_none(), ..callee });
        let terms = Terms {
            request,
            filtered,
            from_turn: true,
            call,
            claims: true,
            recovered,
            ..Terms::default()
        };
        let (claim, left, allowed) = waits.unwrap_or((0, Duration::MAX, Duration::MAX));
        // The move counts against the deadline. Only the date can tell how long it took.
        let moved = Duration::from_nanos(to_nanos(SystemTime::now()).saturating_sub(departed));
        let deadline = Deadline { allowed, ..Deadline::after(left.saturating_sub(moved)) };
        let cause = Some(&node.cuts.cause_from_afar(0));
        let posted = node.router().post(&callee, &terms, deadline, cause, [(key, argument)]);
        let posted = posted.and_then(|mut calls| calls.remove(0));
        if one_way {
            sends.push(posted);
            continue;
        }
        // Its sender may be a turn that another shard waits for.
        nested.extend(posted.as_ref().ok().filter(|_| call % 2 == 1).and_then(|it| it.awaited()));
        claims.insert(claim, (posted, term.unclaimed.clone()));
        longest = longest.max(left);
    }
    *term.claims.lock() = claims;
    host::urge(nested);

    let (site, term) = (node.hosts.site.clone(), Arc::downgrade(term));
    node.tasks.spawn(async move {
        let posted = sends.into_iter().map(|send| async { send?.without_reply().await });
        join_all(posted).await.into_iter().filter_map(Result::err).for_each(|it| site.report(it));
    });
    node.tasks.spawn(async move {
        tokio::time::sleep_until(crate::time::after(longest).into()).await;
        drop(term.upgrade().map(|term| std::mem::take(&mut *term.claims.lock())));
    });
}

fn read_message<'a>(bytes: &mut &'a [u8]) -> Option<(Head, &'a [u8], &'a [u8])> {
    let mut part = || {
        let (length, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        bytes.split_off(..u32::from_le_bytes(*length) as usize)
    };
    Some((portable::from_bytes(part()?)?, part()?, part()?))
}
