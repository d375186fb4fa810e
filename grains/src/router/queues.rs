//! Hands messages to the queues of this silo's subscribers, and watches its named streams.

use std::sync::Arc;

use dashmap::DashMap;
use futures::FutureExt;
use futures::future::{Either, ready, select};
use tokio::sync::watch;
use warpgrain_bridge::resident::{Offer, QueueHandle};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Admission, Outcomes, Router, Run, Served, Verb};
use crate::directory::Form;
use crate::time::Deadline;
use crate::value::portable;

#[derive(Clone)]
pub struct Queue {
    pub handle: QueueHandle,
    pub form: Arc<Form>,
}

/// How far a named stream is.
#[derive(Clone, Copy, Default)]
pub struct Level {
    /// The position of its last message.
    pub last: u64,
    /// Whether its publishers are to wait.
    pub is_over: bool,
}

/// Tells those who watch a named stream of its level. A drop wakes them.
pub struct Bell {
    all: Arc<DashMap<Vec<u8>, watch::Sender<Level>>>,
    key: Vec<u8>,
    own: watch::Sender<Level>,
}

impl Bell {
    pub fn ring(&self, level: Level) {
        self.own.send_replace(level);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.all.remove_if(&self.key, |_, it| it.same_channel(&self.own));
    }
}

impl Router {
    /// A publish's reply is one byte if the queue is there: 1 if its sender is to wait for room, and else 0.
    /// An ask's is the subscriber's outcomes.
    pub(super) fn enqueue(
        &self,
        number: u64,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let (callee, count, site) = (run.callee.clone(), run.messages.len(), &self.hosts.site);
        let Some(Queue { handle, form }) = self.queues.get(&number).map(|it| it.clone()) else {
            return Ok(ready((0..count).map(|_| Ok([])).collect()).boxed());
        };
        let (messages, address) = (Vec::from_iter(run.iter()), &callee.address);
        if (address.key, address.argument) != (form.key, form.message)
            || callee.reply.is_some_and(|reply| reply != form.reply)
            || messages
                .iter()
                .any(|(key, it)| form.sizes.is_some_and(|sizes| sizes != (key.len(), it.len())))
        {
            return Err(callee.mismatch("has other types for this topic"));
        }
        let deadline = admission.deadline;
        let how = match callee.verb {
            Verb::Queue { is_accepted: true, .. } if run.batch.terms.is_of_step => Offer::OfStep,
            Verb::Queue { is_accepted: true, .. } => Offer::Accepted,
            _ if callee.one_way => Offer::Publish,
            _ => Offer::Ask(deadline.at),
        };
        let cause = admission.cause.clone().unwrap_or_else(|| site.runtime.cause());
        let said = handle.offer(
            &address.grain.as_str().into(),
            &messages,
            (how, run.batch.terms.recovered),
            &cause,
        );
        let (site, is_over) = (
            site.clone(),
            [u8::from(how == Offer::Accepted && handle.room().now_or_never().is_none())],
        );
        Ok(Box::pin(async move {
            let mut said = std::pin::pin!(said);
            let said = match said.as_mut().now_or_never() {
                Some(said) => said,
                None => match select(said, site.clock.sleep_until(deadline.at)).await {
                    Either::Left((said, _)) => said,
                    Either::Right(_) => {
                        let late = CallErrorKind::Timeout(deadline.allowed);
                        return Outcomes::failed(count, callee.error(late, Outcome::MayHaveRun));
                    }
                },
            };
            let (mut said, mut outcomes) = (said.into_iter().peekable(), Outcomes::default());
            for number in 0..count {
                let own = said.next_if(|it| it.0 == number).into_iter().flat_map(|it| it.1);
                match callee.one_way {
                    true => {
                        outcomes.push(own.filter_map(Result::err).next().map_or(Ok(&is_over), Err))
                    }
                    false => outcomes.push(Ok(&portable::to_bytes(&Outcomes::from_iter(own)))),
                }
            }
            outcomes
        }))
    }

    pub fn bell(&self, key: Vec<u8>, level: Level) -> Bell {
        let own = watch::Sender::new(level);
        self.levels.insert(key.clone(), own.clone());
        Bell { all: self.levels.clone(), key, own }
    }

    /// Ends at once if the queue has gone, or the stream's grain is not in memory.
    /// The reply has a byte if the deadline came first.
    pub(super) fn watch(&self, run: &Run<'_>, deadline: Deadline) -> Served {
        let watch = |(key, position): (&[u8], &[u8])| {
            if let Verb::Room { number, .. } = run.callee.verb {
                return Some(self.queues.get(&number)?.handle.room().boxed());
            }
            let position = u64::from_le_bytes(position.try_into().ok()?);
            let mut level = self.levels.get(key)?.subscribe();
            let is_there =
                move |it: &Level| if position == 0 { !it.is_over } else { it.last >= position };
            Some(async move { drop(level.wait_for(is_there).await) }.boxed())
        };
        let all = futures::future::join_all(run.iter().filter_map(watch));
        let (site, count) = (self.hosts.site.clone(), run.messages.len());
        Box::pin(async move {
            let is_late =
                matches!(select(all, site.clock.sleep_until(deadline.at)).await, Either::Right(_));
            (0..count).map(|_| Ok(&[1][..usize::from(is_late)])).collect()
        })
    }
}
