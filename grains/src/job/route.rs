//! Turns a job's records into messages for resident grains.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use warpgrain_bridge::resident::{Batch, Batches};
use warpgrain_bridge::{DeviceData, Event, Keys, Method, Resident, Transaction};
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::limits::MAX_KEY_BYTES;

use super::{Chunk, JobError, Unreadable};

pub(super) type Routes<R> = dyn Fn(R, &mut Route) + Send + Sync;
pub(super) type TimeOf<R> = dyn Fn(&R) -> u64 + Send + Sync;

/// Where one record goes: to any number of resident grains, or to none.
pub struct Route {
    program: Arc<Program>,
    /// The record's time, if the job has event time.
    time: Option<u64>,
    rank: u64,
    batches: Batches,
    key: [u8; MAX_KEY_BYTES],
    refusal: Option<String>,
}

/// Routes the chunks of one partition.
pub(super) struct Router<R> {
    pub program: Arc<Program>,
    pub route: Arc<Routes<R>>,
    /// Each record's time, and how far the watermark stays behind.
    pub time: Option<(Arc<TimeOf<R>>, u64)>,
    /// The partition's number.
    pub rank: u64,
}

/// A chunk whose records have become messages.
pub(super) struct Routed<R> {
    pub batches: Vec<Batch>,
    /// How many records those stand for.
    pub records: usize,
    pub late: Vec<((), R)>,
    /// The time of the first of those, and the watermark that it was before.
    pub first_late: Option<(u64, u64)>,
    pub unreadable: Vec<Unreadable>,
    pub position: Vec<u8>,
    /// The partition's, after it.
    pub watermark: u64,
}

impl<R> Router<R> {
    pub fn route(&self, chunk: Chunk<R>, mut watermark: u64) -> Result<Routed<R>, JobError> {
        let Chunk { records, position, unreadable, watermark: given } = chunk;
        let (program, batches, key) =
            (self.program.clone(), Batches::default(), [0; MAX_KEY_BYTES]);
        let mut to = Route { program, time: None, rank: self.rank, batches, key, refusal: None };
        let (count, mut late, mut first_late) = (records.len(), Vec::new(), None);
        for record in records {
            if let Some((time_of, lag)) = &self.time {
                let time = *to.time.insert(time_of(&record));
                if time < watermark {
                    first_late.get_or_insert((time, watermark));
                    late.push(((), record));
                    continue;
                }
                watermark = watermark.max(time.saturating_sub(*lag));
            }
            (self.route)(record, &mut to);
        }
        let (batches, records, watermark) =
            (to.batches.finish(), count - late.len(), watermark.max(given));
        let routed = Routed { batches, records, late, first_late, unreadable, position, watermark };
        to.refusal.map_or(Ok(routed), |why| Err(JobError::Refused(why)))
    }
}

impl Route {
    /// Sends a one-way message, which its grain gets in the order of the partition.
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
        let method = self.program.grains[grain].first_method + usize::from(method.index());
        let own = &mut self.key[..G::Key::SIZE];
        own.fill(0);
        key.store(own);
        let Batch { count, bytes, .. } = self.batches.batch_for(&self.program, method, own);
        let at = bytes.len();
        bytes.resize(at + G::Key::SIZE + A::SIZE, 0);
        key.store(&mut bytes[at..]);
        argument.store(&mut bytes[at + G::Key::SIZE..]);
        *count += 1;
    }

    /// Starts a transaction over resident grains, which runs in the order of the partition.
    #[inline]
    pub fn transact<K: Keys, A: DeviceData, R: DeviceData>(
        &mut self,
        transaction: Transaction<K, A, R>,
        keys: K,
        argument: A,
    ) {
        let described = transaction.describe();
        let Some(method) = self.program.transaction_number(&described) else {
            self.refusal = Some(format!(
                "it starts `{}`, which is not registered; add it to the builder",
                described.name
            ));
            return;
        };
        let Batch { count, bytes, .. } = self.batches.batch_for(&self.program, method, &[]);
        let at = bytes.len();
        bytes.resize(at + K::FIRST + K::REST + A::SIZE, 0);
        Transaction::<K, A, R>::encode(&keys, &argument, bytes[at..].split_at_mut(K::FIRST));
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
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route").field("time", &self.time).finish_non_exhaustive()
    }
}
