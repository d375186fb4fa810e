//! What steps leave beside the grains' states, as bytes that hold in another program, and as records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::{Offered, StepCount, StepMemory};
use warpgrain_kernels::grain::BoardKind;

use super::limits::STEP_RECORD_BYTES;
use crate::durable::outbox::Receivers;
use crate::format::{Place, Reader, WHOLE, Writer, fingerprint};
use crate::store::{Commit, Expect, StoreError, Timed};
use crate::value::portable;

/// A [`StepMemory`] with names in the place of the program's numbers.
#[derive(Serialize, Deserialize)]
struct Named<'a> {
    counts: Vec<(String, u64, Option<[u64; 2]>)>,
    /// Each with its number of offers.
    #[serde(borrow)]
    boards: Vec<(BoardName, u32, &'a [u8])>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct BoardName {
    /// That of a total's type.
    grain: Option<String>,
    name: String,
    /// The fingerprints of an offer's position or key, and of its value.
    types: [u64; 2],
}

fn name_of(receivers: &Receivers, board: usize) -> BoardName {
    let board = &receivers.program.boards[board];
    let grain = match board.kind {
        BoardKind::Total(method) => Some(receivers.resident(method).address.grain.clone()),
        BoardKind::Space(_) | BoardKind::Keyed => None,
    };
    BoardName {
        grain,
        name: board.name.to_owned(),
        types: [board.at, board.value].map(fingerprint),
    }
}

pub fn encode(receivers: &Receivers, memory: &StepMemory) -> Vec<u8> {
    let counts = memory.counts.iter();
    let counts =
        counts.map(|(grain, it)| (receivers.residents[*grain].name.clone(), it.steps, it.origin));
    let boards = memory.boards.iter().map(|(board, it)| {
        (name_of(receivers, *board), it.count as u32, bytemuck::cast_slice(&it.words))
    });
    portable::to_bytes(&Named { counts: counts.collect(), boards: boards.collect() })
}

/// `renamed` gives a type's present name. None if the bytes are garbled.
pub fn decode(
    receivers: &Receivers,
    bytes: &[u8],
    renamed: impl Fn(&str) -> String,
) -> Option<StepMemory> {
    let (Named { counts, boards }, program) = (portable::from_bytes(bytes)?, &receivers.program);
    let mut memory = StepMemory::default();
    for (name, steps, origin) in counts {
        let name = renamed(&name);
        let grain = receivers.residents.iter().position(|it| it.name == name);
        memory.counts.extend(grain.map(|grain| (grain, StepCount { steps, origin })));
    }
    for (name, count, bytes) in boards {
        let name = BoardName { grain: name.grain.as_deref().map(&renamed), ..name };
        let Some(board) = (0..program.boards.len()).find(|&it| name_of(receivers, it) == name)
        else {
            warpgrain_bridge::throttled!(
                warn,
                "the offers or the total of `{}` are dropped: this program lacks it, or has other types for it",
                name.name
            );
            continue;
        };
        let ((place, value), count) = (program.offer_words(board), count as usize);
        if bytes.len() != 4 * count * (place + value) {
            return None;
        }
        let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        memory.boards.push((board, Offered { count, words }));
    }
    Some(memory)
}

/// Gives the name that a resident type has now, for one that it may have been stored under.
pub type CurrentName = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// The records that have the stored part of the memory. Each commit that changes any has them all.
pub struct StepRecords {
    receivers: Arc<Receivers>,
    current_name: CurrentName,
    /// How many there were when they were last read or written.
    count: u64,
}

fn place(number: u64) -> Place<'static> {
    Place { collection: "warpgrain.steps", shard: WHOLE, number }
}

impl StepRecords {
    pub fn new(receivers: Arc<Receivers>, current_name: CurrentName) -> Self {
        Self { receivers, current_name, count: 0 }
    }

    /// The caller's epochs must keep anybody from writing meanwhile.
    pub async fn read(&mut self, store: &Timed) -> Result<StepMemory, StoreError> {
        let (mut bytes, mut next, mut count) = (Vec::new(), 0, 1);
        while next < count {
            let place = place(next);
            let Some(record) = store.read(place.collection, &place.key()).await? else {
                return if next == 0 {
                    Ok(StepMemory::default())
                } else {
                    Err(place.damaged("is missing"))
                };
            };
            let mut reader = Reader::open(place, &record.value)?;
            (next, count) = (next + 1, reader.u64()?);
            bytes.extend_from_slice(reader.bytes()?);
        }
        self.count = count;
        let renamed = &*self.current_name;
        decode(&self.receivers, &bytes, renamed).ok_or_else(|| place(0).damaged("cannot be read"))
    }

    pub fn write(&mut self, memory: &StepMemory) -> Commit {
        let (bytes, mut commit) = (encode(&self.receivers, memory), Commit::new());
        let count = bytes.len().div_ceil(STEP_RECORD_BYTES) as u64;
        for (place, part) in (0..).map(place).zip(bytes.chunks(STEP_RECORD_BYTES)) {
            let mut writer = Writer::new(part.len());
            writer.u64(count).bytes(part);
            commit = commit.put(place.collection, &place.key(), writer.seal(place), Expect::Any);
        }
        let surplus = (count..std::mem::replace(&mut self.count, count)).map(place);
        surplus.fold(commit, |commit, it| commit.remove(it.collection, &it.key(), Expect::Any))
    }
}
