//! Hands each message for the node itself to the service that it is for.

use std::sync::Arc;

use tokio::time::timeout_at;
use warpgrain_bridge::Outcome;

use super::errands::{errand, failure};
use crate::cluster::Services;
use crate::router::{Admission, Batch, Chore, Run, Served};
use crate::value::portable;

pub(super) fn do_chore(
    services: &Arc<Services>,
    chore: Chore,
    run: &Run<'_>,
    admission: &Admission<'_>,
) -> Served {
    let (own, deadline) = (services.clone(), admission.deadline);
    errand(&services.node, run, admission, async move |silo, batch: Batch| {
        let Services { node, settler, event_time, scans, .. } = &*own;
        let grain = || node.catalog.find_state(&batch.callees[0]);
        let failed = |kind| batch.callees[0].error(kind, Outcome::MayHaveRun);
        let reply = match chore {
            Chore::Status => portable::to_bytes(&silo.status()),
            Chore::Settle(_) | Chore::Drain(_) => {
                portable::to_bytes(&settler.settle_once(chore, deadline).await?)
            }
            Chore::LookAtEvents(stores) => {
                portable::to_bytes(&event_time.look_at_events(&silo, stores).await.map_err(failed)?)
            }
            Chore::RunEvents => event_time
                .run_events(&silo, batch.message(0).1)
                .await
                .map(|()| Vec::new())
                .map_err(failed)?,
            Chore::Step => {
                own.steps.serve_step(&silo, &batch.callees[0], batch.message(0).1).await?
            }
            Chore::BeginCut(id) => {
                node.cuts.begin(id, deadline).await;
                Vec::new()
            }
            Chore::EndCut(id) => {
                node.cuts.end(id);
                Vec::new()
            }
            Chore::Copy(number, hold) => scans.copy_grains(&silo, grain()?, (number, hold)).await?,
            Chore::ReadCopy(number) => scans.read_copy(grain()?, number).await?,
            Chore::DropCopy(number) => {
                scans.drop_copy(number);
                Vec::new()
            }
            Chore::WindDown => portable::to_bytes(&settler.wind_down_once(deadline).await?),
            Chore::Save => {
                silo.store_all_here().await.map_err(|error| failure(&batch.callees[0], error))?;
                Vec::new()
            }
            Chore::Tables => {
                own.tables
                    .read_tables()
                    .await
                    .map_err(|error| failure(&batch.callees[0], error))?;
                Vec::new()
            }

            Chore::ClientStream => own.kept_streams.serve(batch.message(0)).await?,
            Chore::Clients => portable::to_bytes(&own.announcements.call_clients()),
            Chore::Flush => {
                _ = timeout_at(deadline.at.into(), node.outbox().forwarding.flushed()).await;
                Vec::new()
            }
        };
        Ok((0..batch.len()).map(|_| Ok(&reply)).collect())
    })
}
