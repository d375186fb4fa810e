//! Taking a lane's replies, and joining them with the events that they announce.

use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Cell, Header, cells_for};
use warpgrain_kernels::runtime::limits::LANE_CELLS;

use super::Rings;
use super::op::Exception;
use super::traffic::{Run, Traffic};
use crate::resident::limits::LATE_WINDOW;
use crate::resident::memory::cells::View;
use crate::resident::part::Part;

/// A message whose outcome comes by events, which may be seen before or after its reply.
#[derive(Default)]
pub(crate) struct Late {
    /// From the reply: the operation, the message, its receivers and its number of events.
    reply: Option<(usize, usize, u32, u32)>,
    events: u32,
    parts: Vec<Part>,
}

/// Takes some of the `most` replies at a position, if the first is there. Each request has so many `cells`, and
/// `stride` words of each reply go `into` the outcomes. Gives how many it took; or 1, and the kind and the words of a
/// reply that does not say all by itself.
#[inline]
fn take(
    ring: View<'_, LANE_CELLS>,
    at: u32,
    (most, cells, stride): (usize, usize, usize),
    mut into: Option<&mut [u32]>,
) -> Option<(usize, Option<(u32, Cell)>)> {
    let Header { kind, target, .. } = Header::from_tags(ring.read(at)?.0);
    if kind == cell::PACKED {
        let (count, length) = (target as usize, cells_for(target as usize * stride));
        ring.read(at + (length as u32 - 1))?;
        let read = copy(ring.written(at, length), CELL_WORDS, into);
        return (read == length).then_some((count, None));
    }
    if stride <= CELL_WORDS {
        let into = into.as_deref_mut();
        let plain = match cells {
            1 => copy(ring.plain_replies(at, 1, most), stride, into),
            _ => copy(ring.plain_replies(at, cells, most), stride, into),
        };
        if plain > 0 {
            return Some((plain, None));
        }
    }
    let (kind, first) = ring.reply(at, cells)?;
    let all = (0..cells_for(stride) as u32)
        .filter_map(|offset| Some(ring.read(at.wrapping_add(offset))?.1));
    copy(all, CELL_WORDS, into);
    Some((1, (kind != cell::DONE).then_some((kind, first))))
}

/// Writes a cell at every `stride`th word, and counts them.
#[inline(always)]
fn copy(cells: impl Iterator<Item = Cell>, stride: usize, into: Option<&mut [u32]>) -> usize {
    let Some(into) = into else { return cells.count() };
    let mut count = 0;
    for cell in cells {
        into[count * stride..][..CELL_WORDS].copy_from_slice(&cell);
        count += 1;
    }
    count
}

impl Traffic {
    /// Takes the replies that have arrived, in order. Returns whether there were any.
    pub(crate) fn reap(&mut self, rings: &Rings) -> bool {
        let before = self.reaped;
        while let Some(&run) = self.runs.front() {
            let (id, count) = match run {
                Run::Singles(run) if self.reap_singles(rings, run) => continue,
                Run::Singles(_) => break,
                Run::Op { id, count } => (id, count),
            };
            let reaped = self.reap_run(rings, id, count);
            if reaped < count {
                self.runs[0] = Run::Op { id, count: count - reaped };
                break;
            }
            self.runs.pop_front();
            self.update(id);
        }
        self.reaped != before
    }

    #[inline(never)]
    fn reap_run(&mut self, rings: &Rings, id: usize, count: usize) -> usize {
        let (ring, mut done) = (rings.replies.view(), 0);
        while done < count {
            let op = &mut self.ops[id];
            let (cells, heard, position) = (op.request.header.cells, op.is_heard(), self.reaped);
            let stride = op.request.reply_words;
            let into = (heard && stride > 0).then(|| &mut op.outcomes.words[op.reaped * stride..]);
            let Some((taken, exception)) =
                take(ring, position as u32, (count - done, cells, stride), into)
            else {
                break;
            };
            done += taken;
            self.reaped += (taken * cells) as u64;
            op.reaped += taken;
            if heard {
                op.outcomes.answered = op.reaped;
            }
            let Some((status, words)) = exception else { continue };
            let message = op.reaped - 1;
            if status == cell::REFUSED {
                op.outcomes.exceptions.insert(message, Exception::Refused);
            } else {
                op.late.insert(message);
                self.late.entry(position).or_default().reply =
                    Some((id, message, words[0], words[1]));
                self.join(position);
            }
        }
        done
    }

    /// Notes that one event of the message at `position` has come to its end.
    pub(crate) fn resolve(&mut self, position: u64, parts: Vec<Part>) {
        let late = self.late.entry(position).or_default();
        late.events += 1;
        late.parts.extend(parts);
        if let Some(id) = self.join(position) {
            self.update(id);
        }
    }

    /// Hands a late message to its operation, once its reply and all its events are in.
    fn join(&mut self, position: u64) -> Option<usize> {
        let late = self.late.get(&position)?;
        let (id, message, receivers, _) = late.reply.filter(|reply| reply.3 == late.events)?;
        let parts = self.late.remove(&position)?.parts;
        let op = &mut self.ops[id];
        op.late.remove(&message);
        if op.is_heard() {
            op.record(message, parts, receivers);
        } else {
            self.effects.failures.extend(parts.into_iter().filter_map(|part| part.reply.err()));
        }
        if op.written < op.total && op.late.len() < LATE_WINDOW / 2 {
            self.backlog.resume(op.request.sender);
        }
        Some(id)
    }
}
