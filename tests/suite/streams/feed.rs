//! A source and a sink that the test moves, and a grain between them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warpgrain::job::{Chunk, ConnectorError, Job, Partition, Route, Sink, Source, async_trait};
use warpgrain::{DeviceData, Entry, Event, ResidentOptions, SiloBuilder, Topic, Turn, resident};

pub const SEEN: Topic<u64> = Topic::new("seen");

/// A record is its time. Each partition gives `step` at once.
#[derive(Clone)]
pub struct Feed {
    pub partitions: Vec<Arc<Log>>,
    /// How many of them it lists.
    pub shown: Arc<AtomicUsize>,
    step: usize,
}

#[derive(Default)]
pub struct Log {
    records: Mutex<Vec<u64>>,
    has_ended: AtomicBool,
    pub is_down: AtomicBool,
    pub read: AtomicUsize,
}

impl Feed {
    pub fn new(partitions: usize, step: usize) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Arc::default()).collect(),
            shown: Arc::new(partitions.into()),
            step,
        }
    }

    pub fn add(&self, partition: usize, times: impl IntoIterator<Item = u64>) {
        self.partitions[partition].records.lock().unwrap().extend(times);
    }

    pub fn end(&self) {
        self.partitions.iter().for_each(|log| log.has_ended.store(true, SeqCst));
    }

    pub fn job(&self, lag: u64) -> Job<u64> {
        Job::new("feed", self.clone(), |time, to: &mut Route| to.event(Echo::SEE, 0, time))
            .event_time(|time| *time, lag)
    }
}

#[async_trait]
impl Source<u64> for Feed {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok((0..self.shown.load(SeqCst)).map(|it| it.to_string()).collect())
    }

    async fn open(
        &self,
        partition: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<u64>>, ConnectorError> {
        let log = self.partitions[partition.parse::<usize>().unwrap()].clone();
        if log.is_down.load(SeqCst) {
            return Err(ConnectorError::Unavailable("it is down".into()));
        }
        Ok(Box::new(Cursor {
            log,
            step: self.step,
            next: position.map_or(0, |it| usize::from_le_bytes(it.try_into().unwrap())),
        }))
    }
}

struct Cursor {
    log: Arc<Log>,
    step: usize,
    next: usize,
}

#[async_trait]
impl Partition<u64> for Cursor {
    async fn read(&mut self) -> Result<Option<Chunk<u64>>, ConnectorError> {
        let has_ended = self.log.has_ended.load(SeqCst);
        let records = Vec::from_iter(
            self.log.records.lock().unwrap()[self.next..].iter().copied().take(self.step),
        );
        self.next += records.len();
        self.log.read.store(self.next, SeqCst);
        if records.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok((!has_ended || !records.is_empty())
            .then(|| Chunk::new(records, self.next.to_le_bytes().into())))
    }
}

/// Its mark is its length. It fails once, after a write, if it is told to.
#[derive(Clone, Default)]
pub struct List {
    pub messages: Arc<Mutex<Vec<u64>>>,
    pub fails: Arc<AtomicBool>,
    pub is_stuck: Arc<AtomicBool>,
}

#[async_trait]
impl Sink<u64> for List {
    async fn open(&mut self, mark: Option<&[u8]>) -> Result<Vec<u8>, ConnectorError> {
        let length = mark.map_or(0, |it| usize::from_le_bytes(it.try_into().unwrap()));
        self.messages.lock().unwrap().truncate(length);
        Ok(length.to_le_bytes().into())
    }

    async fn write(&mut self, messages: Vec<Entry<u64>>) -> Result<Vec<u8>, ConnectorError> {
        while self.is_stuck.load(SeqCst) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let all = &mut *self.messages.lock().unwrap();
        all.extend(messages.iter().map(|entry| entry.message));
        if self.fails.swap(false, SeqCst) {
            Err(ConnectorError::Unavailable("no answer".into()))
        } else {
            Ok(all.len().to_le_bytes().into())
        }
    }
}

#[derive(DeviceData, Default)]
pub struct Echo(pub u64);

#[resident]
impl Echo {
    pub fn see(&mut self, event: Event<u64>, turn: &mut Turn) {
        self.0 += 1;
        turn.publish(SEEN, event.value);
    }

    pub fn count(&mut self, amount: u64) {
        self.0 += amount;
    }
}

pub fn stored(silo: SiloBuilder) -> SiloBuilder {
    silo.resident_with::<Echo>(ResidentOptions::checkpointed()).named_streams()
}

pub async fn next<const N: usize>(stream: &mut warpgrain::Deliveries<u64>) -> [u64; N] {
    let mut all = [0; N];
    for one in &mut all {
        *one = stream.recv().await.unwrap().message;
    }
    all
}
