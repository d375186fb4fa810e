//! The messages that are no calls: for grains' states, for reminders, and for the node.

use std::sync::Arc;

use tokio::time::timeout_at;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};

use crate::cluster::Node;
use crate::durable::format::shard_of;
use crate::durable::host_state::portable;
use crate::durable::outbox::Deleted;
use crate::grain::bytes_of;
use crate::router::Batch;
use crate::router::Callee;
use crate::router::Chore;
use crate::router::Outcomes;
use crate::router::Run;
use crate::router::Verb;
use crate::router::{Admission, Served, places_of_shards};
use crate::silo::Silo;

impl Node {
    /// Runs `job` on a copy of the messages. An error is that of them all.
    pub(super) fn errand<F: Future<Output = Result<Outcomes, CallError>> + Send + 'static>(
        &self,
        run: &Run<'_>,
        admission: &Admission<'_>,
        job: impl FnOnce(Silo, Batch) -> F,
    ) -> Served {
        let (callee, count, deadline) =
            (run.callee.clone(), run.messages.len(), admission.deadline);
        let busy = admission.routes.map(|routes| routes.holds_for(run)).unwrap_or_default();
        // A chore may be to settle.
        let cause = (!busy.is_empty()).then(|| self.hosts.site.runtime.cause());
        let messages: Vec<_> = run.messages.clone().map(|message| message as u32).collect();
        let job = self.silo.upgrade().map(|silo| job(silo, run.batch.select(&messages)));
        let task = self.tasks.spawn(async move {
            let _held = (cause, busy);
            Some(job?.await)
        });
        Box::pin(async move {
            let error = match timeout_at(deadline.at.into(), task).await {
                Ok(Ok(Some(Ok(outcomes)))) => return outcomes,
                Ok(Ok(Some(Err(error)))) => error,
                Ok(_) => callee.error(CallErrorKind::ShutDown, Outcome::MayHaveRun),
                Err(_) => {
                    callee.error(CallErrorKind::Timeout(deadline.allowed), Outcome::MayHaveRun)
                }
            };
            Outcomes::failed(count, error)
        })
    }

    pub(super) fn edit_states(
        &self,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let grain = self.catalog.find_state(run.callee)?;
        let sizes = match run.callee.verb {
            Verb::Clear => (1, 0),
            Verb::Load => (grain.key.size, grain.state.size),
            _ => (grain.key.size, 0),
        };
        let is_resident = run.callee.address.kind == crate::cluster::Kind::Resident;
        if !is_resident || run.iter().any(|(key, argument)| (key.len(), argument.len()) != sizes) {
            return Err(run.callee.mismatch("has other sizes for the key or the state"));
        }
        Ok(self.errand(run, admission, async move |silo, batch| edit(&silo, grain, &batch).await))
    }

    pub(super) fn change_reminders(&self, run: &Run<'_>, admission: &Admission<'_>) -> Served {
        self.errand(run, admission, async |silo: Silo, batch: Batch| {
            let mut outcomes = Outcomes::default();
            for message in 0..batch.len() {
                let changed =
                    silo.reminders().change_as_told(&silo, batch.message(message).1).await;
                outcomes.push(
                    changed.map(|()| &[][..]).map_err(|error| failure(&batch.callees[0], error)),
                );
            }
            Ok(outcomes)
        })
    }

    pub(super) fn do_chore(
        self: &Arc<Self>,
        chore: Chore,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Served {
        let (node, deadline) = (self.clone(), admission.deadline);
        self.errand(run, admission, async move |silo, batch: Batch| {
            let grain = || node.catalog.find_state(&batch.callees[0]);
            let failed = |kind| batch.callees[0].error(kind, Outcome::MayHaveRun);
            let reply = match chore {
                Chore::Status => portable::to_bytes(&silo.status()),
                Chore::Settle(_) | Chore::Drain(_) => {
                    portable::to_bytes(&node.settle_once(chore, deadline).await?)
                }
                Chore::LookAtEvents(stores) => {
                    portable::to_bytes(&node.look_at_events(&silo, stores).await.map_err(failed)?)
                }
                Chore::RunEvents => node
                    .run_events(&silo, batch.message(0).1)
                    .await
                    .map(|()| Vec::new())
                    .map_err(failed)?,
                Chore::Step => {
                    node.serve_step(&silo, &batch.callees[0], batch.message(0).1).await?
                }
                Chore::BeginCut(id) => {
                    node.begin_cut(id, deadline).await;
                    Vec::new()
                }
                Chore::EndCut(id) => {
                    node.end_cut(id);
                    Vec::new()
                }
                Chore::Copy(number, hold) => {
                    node.copy_grains(&silo, grain()?, (number, hold)).await?
                }
                Chore::ReadCopy(number) => node.read_copy(grain()?, number).await?,
                Chore::DropCopy(number) => {
                    node.drop_copy(number);
                    Vec::new()
                }
                Chore::WindDown => portable::to_bytes(&node.wind_down_once(deadline).await?),
                Chore::Save => {
                    silo.store_all_here()
                        .await
                        .map_err(|error| failure(&batch.callees[0], error))?;
                    Vec::new()
                }
                Chore::Tables => {
                    node.read_tables().await.map_err(|error| failure(&batch.callees[0], error))?;
                    Vec::new()
                }

                Chore::ClientStream => node.keep_client_stream(batch.message(0)).await?,
                Chore::Clients => portable::to_bytes(&node.call_clients()),
                Chore::Flush => {
                    _ = timeout_at(deadline.at.into(), node.outbox().forwarding.flushed()).await;
                    Vec::new()
                }
            };
            Ok((0..batch.len()).map(|_| Ok(&reply)).collect())
        })
    }
}

fn failure(callee: &Callee, error: impl ToString) -> CallError {
    callee.error(CallErrorKind::OnAnotherNode(error.to_string()), Outcome::MayHaveRun)
}

async fn edit(silo: &Silo, grain: GrainType, batch: &Batch) -> Result<Outcomes, CallError> {
    let (runtime, callee) = (silo.checkpoints().runtime(grain.name)?, &batch.callees[0]);
    let messages: Vec<_> = (0..batch.len()).map(|message| batch.message(message)).collect();
    let mut replies = vec![Vec::new(); messages.len()];
    match callee.verb {
        Verb::Load => runtime.load_bytes(grain, &messages).await?,
        Verb::Clear => {
            let places = places_of_shards(&messages);
            let chosen = move |key: &[u8]| places[shard_of(key)].is_some();
            let deleted = Deleted::Chosen(Box::new(chosen.clone()));
            let delete = |first| runtime.delete_chosen(grain, chosen, first);
            replies.fill(bytes_of(&0_usize));
            replies[0] = bytes_of(&silo.outbox().delete(grain, deleted, delete).await?);
        }
        Verb::Delete => {
            silo.delete_here(grain, &Vec::from_iter(messages.iter().map(|it| it.0))).await?
        }
        verb => {
            for (&(key, _), reply) in messages.iter().zip(&mut replies) {
                if verb == Verb::Peek {
                    let state = runtime.peek_bytes(grain, key).await?;
                    *reply = state.map(|state| [&[1], &*state].concat()).unwrap_or_default();
                } else {
                    runtime.deactivate_bytes(grain, key).await?;
                }
            }
        }
    }
    Ok(replies.into_iter().map(Ok).collect())
}

/// Adds a grain as a snapshot has it: one of no bytes takes one.
pub fn append_grain(grains: &mut Vec<u8>, key: &[u8], state: &[u8]) {
    grains.extend(key);
    grains.extend(state);
    grains.extend((key.is_empty() && state.is_empty()).then_some(0));
}
