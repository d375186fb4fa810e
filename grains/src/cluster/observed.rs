//! Samples the calls that a node forwards, for its metrics.

use warpgrain_bridge::resident::watch::{Sampler, ShowKey};

use crate::durable::outbox::{Place, Receivers};
use crate::envelope::Kind;
use crate::host::Site;
use crate::router::{Batch, Callee, Verb};

/// Samples the calls with these rising numbers, which go to another node's grains.
pub(super) fn sample_forwarded(
    site: &Site,
    catalog: &Receivers,
    batch: &Batch,
    mut messages: &[u32],
) {
    for run in batch.runs() {
        let count = messages.partition_point(|&it| (it as usize) < run.messages.end);
        let (own, rest) = messages.split_at(count);
        messages = rest;
        if let Some((sampler, show)) = sampler_of(site, catalog, run.callee) {
            sampler.offer_shown(0, count, |at| show(batch.message(own[at] as usize).0));
        }
    }
}

/// None unless the silo is observed.
fn sampler_of<'a>(
    site: &'a Site,
    catalog: &Receivers,
    callee: &Callee,
) -> Option<(&'a Sampler, ShowKey)> {
    let method = (!site.meters.is_empty() || callee.address.kind == Kind::Resident)
        .then(|| catalog.at(&callee.address))??;
    match &method.place {
        _ if !matches!(callee.verb, Verb::Call | Verb::Accept) => None,
        Place::Resident { number, .. } => site.runtime.sampler_of(|| Some(*number)),
        Place::Host { grain, .. } => {
            let meter = site.meters.iter().find(|meter| meter.name == grain.short_name)?;
            Some((&meter.sampler, grain.show_key))
        }
    }
}
