//! The messages that are no calls: for grains' states, and for reminders.

use tokio::time::timeout_at;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};

use crate::cluster::Node;
use crate::durable::outbox::Deleted;
use crate::envelope::bytes_of;
use crate::format::shard_of;
use crate::router::{Admission, Batch, Callee, Outcomes, Run, Served, Verb, places_of_shards};
use crate::silo::Silo;

/// Runs `job` on a copy of the messages. An error is that of them all.
pub(super) fn errand<F: Future<Output = Result<Outcomes, CallError>> + Send + 'static>(
    node: &Node,
    run: &Run<'_>,
    admission: &Admission<'_>,
    job: impl FnOnce(Silo, Batch) -> F,
) -> Served {
    let (callee, count, deadline) = (run.callee.clone(), run.messages.len(), admission.deadline);
    let busy = admission.routes.map(|routes| routes.holds_for(run)).unwrap_or_default();
    // A chore may be to settle.
    let cause = (!busy.is_empty()).then(|| node.hosts.site.runtime.cause());
    let messages: Vec<_> = run.messages.clone().map(|message| message as u32).collect();
    let job = node.silo.upgrade().map(|silo| job(silo, run.batch.select(&messages)));
    let task = node.tasks.spawn(async move {
        let _held = (cause, busy);
        Some(job?.await)
    });
    Box::pin(async move {
        let error = match timeout_at(deadline.at.into(), task).await {
            Ok(Ok(Some(Ok(outcomes)))) => return outcomes,
            Ok(Ok(Some(Err(error)))) => error,
            Ok(_) => callee.error(CallErrorKind::ShutDown, Outcome::MayHaveRun),
            Err(_) => callee.error(CallErrorKind::Timeout(deadline.allowed), Outcome::MayHaveRun),
        };
        Outcomes::failed(count, error)
    })
}

pub(super) fn edit_states(
    node: &Node,
    run: &Run<'_>,
    admission: &Admission<'_>,
) -> Result<Served, CallError> {
    let grain = node.catalog.find_state(run.callee)?;
    let sizes = match run.callee.verb {
        Verb::Clear => (1, 0),
        Verb::Load => (grain.key.size, grain.state.size),
        _ => (grain.key.size, 0),
    };
    let is_resident = run.callee.address.kind == crate::envelope::Kind::Resident;
    if !is_resident || run.iter().any(|(key, argument)| (key.len(), argument.len()) != sizes) {
        return Err(run.callee.mismatch("has other sizes for the key or the state"));
    }
    Ok(errand(node, run, admission, async move |silo, batch| edit(&silo, grain, &batch).await))
}

pub(super) fn change_reminders(node: &Node, run: &Run<'_>, admission: &Admission<'_>) -> Served {
    errand(node, run, admission, async |silo: Silo, batch: Batch| {
        let mut outcomes = Outcomes::default();
        for message in 0..batch.len() {
            let changed = silo.reminders().change_as_told(&silo, batch.message(message).1).await;
            outcomes
                .push(changed.map(|()| &[][..]).map_err(|error| failure(&batch.callees[0], error)));
        }
        Ok(outcomes)
    })
}

pub(super) fn failure(callee: &Callee, error: impl ToString) -> CallError {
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
