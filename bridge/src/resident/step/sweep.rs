//! Sweeps through the lanes: one turn for every grain of a type, for a message to all of them.
//!
//! Records are numbered densely, so the host names ranges of them, spread over all lanes, and the
//! device makes a turn of each. Replies come through a window of mapped memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use warpgrain_kernels::runtime::cell::{self, cells_for, words_for};

use crate::CallErrorKind;
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;
use crate::resident::lane::Request;
use crate::resident::limits::GATHER_BYTES;
use crate::resident::part::Part;
use crate::resident::pause::paused;

/// The longest range of one request.
const RANGE: usize = 1024;
/// How many grains that are not on the device are called at a time.
const COLD_BATCH: usize = 1 << 16;
/// A request takes a cell for every so many turns, so that several blocks share a lane's ranges.
pub(crate) const TURNS_PER_CELL: usize = 16;

/// The right to use the window, and the tag of the last entries written to it.
#[derive(Default)]
pub(crate) struct Gathering(tokio::sync::Mutex<u32>);

/// What a sweep's turns came to.
#[derive(Default)]
pub(crate) struct Swept {
    /// If replies were wanted, the key and the reply of each turn that ran at once, by record.
    pub gathered: Vec<u32>,
    /// Failures, and the replies of grains that were stashed.
    pub parts: Vec<Part>,
}

/// Sends `SWEEP` requests that cover `range`. `rest` follows each one's own words.
async fn over_range(
    hub: &Arc<Hub>,
    mut request: Request,
    range: Range<usize>,
    rest: &[u32],
) -> Result<Vec<Part>, CallErrorKind> {
    let lanes = hub.lanes.len();
    let length = range.len().div_ceil(4 * lanes).clamp(1, RANGE);
    let count = range.len().div_ceil(length);
    request.words = 3 + rest.len();
    request.header.cells = cells_for(request.words).max(length / TURNS_PER_CELL);
    let send = |lane: usize| {
        hub.port(lane).submit(request, (count - lane).div_ceil(lanes), |index, room| {
            let offset = (index * lanes + lane) * length;
            let own = [range.start + offset, length.min(range.len() - offset), offset];
            let words = own.iter().map(|&word| word as u32).chain(rest.iter().copied());
            let room = room.as_chunks_mut().0.iter_mut();
            room.zip(words).for_each(|(room, word)| *room = word.to_le_bytes());
        })
    };
    let mut parts = Vec::new();
    for pending in (0..lanes.min(count)).map(send).collect::<Vec<_>>() {
        let outcomes = pending.await;
        if let Some(end) = outcomes.end {
            return Err(end.kind);
        }
        parts.extend(outcomes.into_parts());
    }
    Ok(parts)
}

/// Runs `method` on every grain of its type, for the holder of the `walks` lock. With `GATHER`
/// among the flags, the replies are kept.
pub(crate) async fn sweep(
    hub: &Arc<Hub>,
    method: usize,
    argument: &[u32],
    generation: usize,
    flags: u32,
) -> Result<Swept, CallErrorKind> {
    let flags = flags | cell::SWEPT;
    hub.state.pin(true);
    let swept = sweep_device(hub, method, argument, generation, flags).await;
    // Envelopes on the device know grains by their numbers too.
    hub.state.pin(flags & (cell::STEP | cell::BY_HOST) == cell::STEP);
    let (mut swept, cold) = swept?;
    let gathers = flags & cell::GATHER != 0;
    call_each(
        hub,
        (method, argument),
        &cold,
        (generation, flags & !cell::GATHER),
        gathers,
        &mut swept,
    )
    .await?;
    Ok(swept)
}

/// Calls grains through a lane, which brings those to the device that are not there.
pub(super) async fn call_each(
    hub: &Arc<Hub>,
    (method, argument): (usize, &[u32]),
    keys: &[Box<[u32]>],
    (generation, flags): (usize, u32),
    gathers: bool,
    swept: &mut Swept,
) -> Result<(), CallErrorKind> {
    let reply = if gathers { words_for(hub.program.methods[method].handler.reply.size) } else { 0 };
    for keys in keys.chunks(COLD_BATCH) {
        let messages: Vec<_> = keys.iter().map(|key| [key, argument].concat()).collect();
        let request = Request::new(cell::CALL, method as u32, messages[0].len(), reply);
        let request = request.in_generation(generation, flags);
        let outcomes = hub.port(0).submit_each(request, keys.len(), |index| &messages[index]).await;
        if let Some(end) = outcomes.end {
            return Err(end.kind);
        }
        for (index, key) in keys.iter().enumerate() {
            if gathers && !outcomes.exceptions.contains_key(&index) {
                swept.gathered.extend(key.iter().chain(&outcomes.reply(index)[..reply]));
            }
        }
        swept.parts.extend(outcomes.into_parts());
    }
    Ok(())
}

/// Sweeps the grains on the device. Also gives the keys that the others had at the same moment.
async fn sweep_device(
    hub: &Arc<Hub>,
    method: usize,
    argument: &[u32],
    generation: usize,
    flags: u32,
) -> Result<(Swept, Vec<Box<[u32]>>), CallErrorKind> {
    let (entry, grain) = (&hub.program.methods[method], hub.program.methods[method].grain);
    let (grains, cold) = if hub.state.cold_tier(grain).has_cold() {
        let look = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            Ok((device.occupancy(grain)?.0, hub.state.cold_tier(grain).cold_keys(|_| true)))
        };
        paused(hub, look).await?
    } else {
        (hub.probe(grain, generation, 0).await?[cell::PROBE_GRAINS as usize] as usize, Vec::new())
    };

    let request = Request::new(cell::SWEEP, method as u32, 0, 0).in_generation(generation, flags);
    let mut rest = [&[0], argument].concat();
    let mut swept = Swept::default();
    if flags & cell::GATHER == 0 {
        swept.parts = over_range(hub, request, 0..grains, &rest).await?;
        swept.parts.retain(|part| part.reply.is_err());
        return Ok((swept, cold));
    }

    let mut stamp = hub.steps.gathering.0.lock().await;
    let window = hub.executor().gathering_window().await.map_err(CallErrorKind::Device)?;
    let words = hub.program.grain_of(method).key_words + words_for(entry.handler.reply.size);
    let units = words.div_ceil(3).max(1);
    let at_once = GATHER_BYTES / 16 / units;
    swept.gathered.reserve(grains * words + 2);
    for first in (0..grains).step_by(at_once) {
        // An entry that no turn wrote has an older stamp, or zero.
        *stamp = stamp.wrapping_add(1).max(1);
        rest[0] = *stamp;
        let range = first..grains.min(first + at_once);
        swept.parts.extend(over_range(hub, request, range.clone(), &rest).await?);
        for entry in window.as_chunks::<2>().0.chunks_exact(units).take(range.len()) {
            if entry[0][0].load(Ordering::Relaxed) as u32 == *stamp {
                let end = swept.gathered.len() + words;
                for unit in entry {
                    let [low, high] = unit.each_ref().map(|half| half.load(Ordering::Relaxed));
                    swept.gathered.extend([(low >> 32) as u32, high as u32, (high >> 32) as u32]);
                }
                swept.gathered.truncate(end);
            }
        }
    }
    Ok((swept, cold))
}
