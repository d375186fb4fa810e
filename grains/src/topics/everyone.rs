//! Gives a topic's message to all grains of a host type: those in memory, and those in the store.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use warpgrain_bridge::resident::Responder;
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Outcome};

use super::pump::Source;
use super::pump::reply_of;
use crate::grain::{Key, copy_of};
use crate::host::{HostGrain, HostMethod, Hosts, Payload};
use crate::state::stored_keys;

/// Takes each grain's key and outcome. The message is answered when the last clone is dropped.
pub(super) type Gather = Arc<dyn Fn(Vec<u8>, Result<Payload, CallError>) + Send + Sync>;

type Answer<R> = (Vec<u8>, Result<R, CallError>);

struct Gathering<R: DeviceData> {
    responder: Option<Responder<R>>,
    answers: Mutex<Vec<Answer<R>>>,
}

impl<R: DeviceData> Drop for Gathering<R> {
    fn drop(&mut self) {
        let mut answers = take(self.answers.get_mut());
        // As little-endian numbers, like the keys of resident grains.
        answers.sort_by(|(a, _), (b, _)| a.iter().rev().cmp(b.iter().rev()));
        if let Some(responder) = self.responder.take() {
            responder.reply_for_each(answers.into_iter().map(|(_, answer)| answer));
        }
    }
}

pub(super) fn gather<R: DeviceData>(responder: Responder<R>) -> Gather {
    let asked = responder.is_asked();
    let gathering = Gathering { responder: Some(responder), answers: Mutex::default() };
    Arc::new(move |key, outcome| {
        // All of it, so that it is dropped with the closure.
        let gathering = &gathering;
        if asked || outcome.is_err() {
            gathering.answers.lock().push((key, outcome.map(reply_of)));
        }
    })
}

/// Waits for room in one mailbox after the other.
pub(super) async fn deliver<G: HostGrain, M: DeviceData, X: 'static>(
    hosts: &Hosts,
    method: HostMethod<G, M, X>,
    message: M,
    source: Source,
    gather: Gather,
) {
    let post = |key: &G::Key| {
        let (gather, bytes) = (gather.clone(), key.encode());
        let origin = source.origin(move |outcome| gather(bytes, outcome));
        hosts.deliver(method, key, copy_of(&message), origin)
    };
    // Those in memory come first: one that leaves meanwhile has stored its state by then.
    let active: HashSet<G::Key> = hosts.active_keys::<G>().into_iter().collect();
    for key in &active {
        post(key).await;
    }
    let mut from = Vec::new();
    loop {
        match stored_keys::<G>(hosts, &mut from).await {
            Ok(Some(mut keys)) => {
                keys.retain(|key| !active.contains(key));
                for key in &keys {
                    post(key).await;
                }
            }
            Ok(None) => return,
            Err(error) => {
                let (kind, target) = (CallErrorKind::Activation(error.to_string()), G::NAME);
                let target = format!("the stored grains of {target}");
                return gather(Vec::new(), Err(CallError::new(kind, Outcome::DidNotRun, target)));
            }
        }
    }
}
