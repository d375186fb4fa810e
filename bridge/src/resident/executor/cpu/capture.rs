//! Copies a table's changed records as of one moment, while turns go on.
//!
//! The pause only opens the capture. Whoever locks a grain first from then on copies it, if it has changed: a turn,
//! or the thread that reads the snapshot. The capture is complete before the next pause looks at any record.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell::DIRTY;

use super::grains::{Grain, GrainTable};
use crate::DeviceError;
use crate::resident::executor::paused::Records;
use crate::resident::memory::cache::Padded;
use crate::resident::memory::home::home;

const STRIPES: usize = 32;

type Copies = Arc<OnceLock<Vec<u32>>>;

#[derive(Default)]
pub(super) struct Capture {
    /// The number of the open capture, or 0; and how many grains there were when it opened. Only a pause opens one.
    open: AtomicU32,
    grains: AtomicUsize,
    /// For each grain, the last capture that has looked at it. Written under the grain's lock.
    seen: OnceLock<Box<[AtomicU32]>>,
    stripes: [Padded<Mutex<Vec<u32>>>; STRIPES],
    /// Locked while a capture is completed.
    rest: Padded<Mutex<Rest>>,
}

#[derive(Default)]
struct Rest {
    last: u32,
    /// Where the open capture's copies go, and the grains that may have changed, unless any may have.
    due: Option<(Copies, Option<Vec<u32>>)>,
}

impl Capture {
    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.open.load(Relaxed) != 0
    }
}

impl GrainTable {
    /// For a pause in which no capture is open.
    pub(super) fn begin_capture(self: &Arc<Self>, listed: Option<Vec<u32>>) -> Box<dyn Records> {
        let (capture, copies) = (&self.capture, Copies::default());
        let rest = &mut *capture.rest.0.lock();
        capture.seen.get_or_init(|| bytemuck::zeroed_slice_box(self.capacity()));
        rest.last =
            rest.last.checked_add(1).expect("fewer snapshots than that, of so many grains each");
        assert!(
            rest.due.replace((copies.clone(), listed)).is_none(),
            "the last capture is complete"
        );
        capture.grains.store(self.len(), Relaxed);
        capture.open.store(rest.last, Relaxed);
        Box::new(Captured { table: self.clone(), copies })
    }

    /// For whoever has just locked a grain, while a capture is open.
    #[cold]
    pub(super) fn capture_grain(&self, grain: Grain, state: &[u8]) {
        let (capture, number) = (&self.capture, self.capture.open.load(Relaxed));
        let seen = &capture.seen.get().expect("a capture has begun")[grain.0 as usize];
        if grain.0 as usize >= capture.grains.load(Relaxed) || seen.load(Relaxed) >= number {
            return;
        }
        seen.store(number, Relaxed);
        if self.status(grain).load(Relaxed) & DIRTY != 0 {
            let status = self.status(grain).fetch_and(!DIRTY, Relaxed);
            self.shape.push(
                &mut capture.stripes[home() % STRIPES].0.lock(),
                status,
                self.key(grain),
                state,
            );
        }
    }

    /// Copies what no turn has, if a capture is open.
    pub(super) fn complete_capture(&self) {
        let capture = &self.capture;
        let rest = &mut *capture.rest.0.lock();
        let Some((copies, listed)) = rest.due.take() else { return };
        let visit = |number| {
            self.numbered(number).into_iter().for_each(|grain| self.with_state(grain, |_| {}))
        };
        match listed {
            Some(listed) => listed.into_iter().for_each(visit),
            None => (0..capture.grains.load(Relaxed) as u32).for_each(visit),
        }
        capture.open.store(0, Relaxed);
        let parts = capture.stripes.each_ref().map(|stripe| std::mem::take(&mut *stripe.0.lock()));
        copies.get_or_init(|| parts.concat());
    }
}

struct Captured {
    table: Arc<GrainTable>,
    copies: Copies,
}

impl Captured {
    fn words(&self) -> &[u32] {
        if self.copies.get().is_none() {
            self.table.complete_capture();
        }
        self.copies.get().expect("the capture is complete")
    }
}

impl Records for Captured {
    fn len(&self) -> usize {
        self.words().len() / self.table.shape.stride
    }

    fn read(&self, records: Range<usize>) -> Result<Vec<u32>, DeviceError> {
        let stride = self.table.shape.stride;
        Ok(self.words()[records.start * stride..records.end * stride].to_vec())
    }

    fn is_quick_to_read(&self) -> bool {
        false
    }
}
