//! Gathers what resident turns publish to named streams, until their snapshot.
//!
//! A stream takes a commit for each page, and the device hands its messages over a few at a time.

use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_bridge::resident::{Cause, Credit, Durability, To};

use super::limits::GATHERED_PAGE_BYTES;
use super::{Packing, Sent};
use crate::directory::{Grains, Published};
use crate::envelope::Envelope;

/// By the streams' names, each in order.
#[derive(Default)]
pub struct Pages(HashMap<Vec<u8>, Vec<Gathered>>);

struct Gathered {
    stream: Grains,
    published: Published,
    snapshot: u64,
    recovered: bool,
    cause: Cause,
    credit: Vec<Arc<Credit>>,
}

impl Pages {
    /// `empty` has the output's topic.
    pub fn add(&mut self, (name, stream): (&[u8], &Grains), output: &Sent, empty: &Published) {
        let Sent { snapshot, recovered, cause, .. } = output;
        let all = self.0.entry(name.to_vec()).or_default();
        let is_alike = |last: &Gathered| {
            (&last.published.topic, last.snapshot, last.recovered, last.cause.generation())
                == (&empty.topic, *snapshot, *recovered, cause.generation())
        };
        if !all.last().is_some_and(is_alike) {
            all.push(Gathered {
                stream: stream.clone(),
                published: empty.clone(),
                snapshot: *snapshot,
                recovered: *recovered,
                cause: cause.clone(),
                credit: Vec::new(),
            });
        }
        let last = all.last_mut().expect("there is one");
        last.published.extend(output.batch.iter());
        // The room in an exit is taken until the stream has the messages.
        last.credit
            .extend(matches!(output.batch.to, To::Subscriber(_)).then(|| output.credit.clone()));
    }

    /// Packs those that a snapshot has.
    pub fn seal(&mut self, snapshot: u64, packing: &mut Packing) {
        self.0.retain(|name, all| {
            for Gathered { stream, published, recovered, cause, credit, .. } in
                all.extract_if(.., |it| it.snapshot <= snapshot)
            {
                (packing.cause, packing.recovered, packing.credit, packing.old) =
                    (cause, recovered, credit, Vec::new());
                for (_, page) in published.pages_of(GATHERED_PAGE_BYTES) {
                    packing.add(
                        &Envelope::one(stream.address.clone(), Some(name), &page),
                        Durability::Durable,
                    );
                }
            }
            !all.is_empty()
        });
    }
}
