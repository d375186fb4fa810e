//! Taking a lane's replies, and joining them with the events that they announce.

use warpgrain_kernels::runtime::cell;

use super::Rings;
use super::op::{Exception, Part};
use super::traffic::{Run, Traffic};
use crate::resident::limits::LATE_WINDOW;

/// A message whose outcome comes by events, which may be seen before or after its reply.
#[derive(Default)]
pub(super) struct Late {
    /// From the reply: the operation, the message, its receivers and its number of events.
    reply: Option<(usize, usize, u32, u32)>,
    events: u32,
    parts: Vec<Part>,
}

impl Traffic {
    /// Takes the replies that have arrived, in order. Returns whether there were any.
    pub(super) fn reap(&mut self, rings: &Rings) -> bool {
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
            let (cells, heard) = (op.request.header.cells, op.is_heard());
            let kept = if heard { op.request.reply_cells } else { 0 };
            let (position, replies) = (self.reaped, &mut op.outcomes.cells);
            let (at, before) = (position as u32, replies.len());
            let mut taken = match (kept, cells) {
                (0, _) => ring.plain_replies(at, cells, count - done).count(),
                (1, 1) => {
                    replies.extend(ring.plain_replies(at, 1, count - done));
                    replies.len() - before
                }
                (1, _) => {
                    replies.extend(ring.plain_replies(at, cells, count - done));
                    replies.len() - before
                }
                _ => 0,
            };
            let mut exception = None;
            if taken == 0 {
                let Some((status, words)) = ring.reply(at, cells) else { break };
                let all = (0..kept as u32).filter_map(|offset| ring.read(at.wrapping_add(offset)));
                replies.extend(all.map(|(_, words)| words));
                (taken, exception) = (1, (status != cell::DONE).then_some((status, words)));
            }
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
    pub(super) fn resolve(&mut self, position: u64, parts: Vec<Part>) {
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
