//! Turns a job's records into messages for resident grains.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use warpgrain_bridge::resident::{Batch, To};
use warpgrain_bridge::{DeviceData, Event, Method, Resident};
use warpgrain_kernels::runtime::Program;

use super::JobError;

/// Where one record goes: to any number of resident grains, or to none.
pub struct Route {
    program: Arc<Program>,
    /// The record's time, if the job has event time.
    pub(super) time: Option<u64>,
    pub(super) rank: u64,
    batches: Vec<Batch>,
    /// The last batch for each grain type. Order matters only within a type.
    last: Vec<Option<usize>>,
    refusal: Option<String>,
}

impl Route {
    pub(super) fn new(program: Arc<Program>) -> Self {
        let last = vec![None; program.grains.len()];
        Self { program, time: None, rank: 0, batches: Vec::new(), last, refusal: None }
    }

    /// Sends a one-way message, which runs in the order of its partition.
    #[inline]
    pub fn send<G: Resident, A: DeviceData, R>(
        &mut self,
        method: Method<G, A, R>,
        key: G::Key,
        argument: A,
    ) {
        let Some(grain) = self.program.grain_number(TypeId::of::<G>()) else {
            self.refusal = Some(format!(
                "it sends to `{}`, which is not registered; add it to the builder",
                G::NAME
            ));
            return;
        };
        let to = To::Method(self.program.grains[grain].first_method + usize::from(method.index()));
        self.last[grain].take_if(|last| self.batches[*last].to != to);
        let last = *self.last[grain].get_or_insert_with(|| {
            self.batches.push(Batch {
                to,
                count: 0,
                key_size: G::Key::SIZE,
                argument_size: A::SIZE,
                bytes: Vec::new(),
            });
            self.batches.len() - 1
        });
        let Batch { count, bytes, .. } = &mut self.batches[last];
        let at = bytes.len();
        bytes.resize(at + G::Key::SIZE + A::SIZE, 0);
        key.store(&mut bytes[at..]);
        argument.store(&mut bytes[at + G::Key::SIZE..]);
        *count += 1;
    }

    /// Sends an [`Event`] with the record's time, which runs in the order of event time. Its rank is the
    /// number of its partition.
    #[inline]
    pub fn event<G: Resident, T: DeviceData>(
        &mut self,
        method: Method<G, Event<T>, ()>,
        key: G::Key,
        value: T,
    ) {
        match self.time {
            Some(time) => self.send(method, key, Event { time, rank: self.rank, value }),
            None => {
                self.refusal = Some(
                    "it sends an event, but its records have no time; give it `event_time`"
                        .to_owned(),
                )
            }
        }
    }

    pub(super) fn take(&mut self) -> Result<Vec<Batch>, JobError> {
        self.last.fill(None);
        self.refusal
            .take()
            .map_or(Ok(std::mem::take(&mut self.batches)), |why| Err(JobError::Refused(why)))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route").field("time", &self.time).finish_non_exhaustive()
    }
}
