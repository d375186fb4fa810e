//! Describes the device, and keeps its own counts up to date without keeping an idle one awake.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::resident::watch::{Census, DeviceCounts};
use warpgrain_bridge::resident::{Health, Runtime};

use super::snapshot::DeviceRow;
use crate::silo::Silo;

pub struct Counts {
    runtime: Runtime,
    pub latest: DeviceCounts,
    /// A question that the device has yet to answer, as it does not while it is paused.
    asked: Option<BoxFuture<'static, Option<DeviceCounts>>>,
    /// The turns and the host's edits of tables, before the last question.
    work: u64,
    /// Whether a device had been lost at the last refresh.
    is_lost: bool,
}

impl Counts {
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, latest: DeviceCounts::default(), asked: None, work: 0, is_lost: false }
    }

    /// Asks the device if it has worked since it was last asked, and waits for up to `patience`.
    pub async fn refresh(&mut self, census: &Census, is_lost: bool, patience: Duration) {
        if is_lost && !std::mem::replace(&mut self.is_lost, true) {
            // Its grains went with it.
            self.latest.records.clear();
            (self.asked, self.work) = (None, 0);
        }
        let work = census.grains.iter().map(|grain| grain.turns + grain.moves.edits).sum();
        let published = census.topics.iter().any(|topic| topic.published > 0);
        if self.asked.is_none() && (work != self.work || published) {
            let runtime = self.runtime.clone();
            self.asked = Some(async move { runtime.count_on_device().await }.boxed());
            self.work = work;
        }
        let Some(asked) = &mut self.asked else { return };
        let Ok(answer) = tokio::time::timeout(patience, asked).await else { return };
        self.asked = None;
        if let Some(answer) = answer {
            self.latest = answer;
        }
    }
}

/// The device that runs the resident grains now. Without such types, it is the silo's own.
pub fn device_row(silo: &Silo, has_residents: bool) -> DeviceRow {
    let (first, runtime) = (silo.bridge(), silo.runtime());
    let has_failed = matches!(runtime.health(), Health::Failed(_));
    let bridge = if has_residents { runtime.bridge() } else { first };
    let is_lost = has_failed || bridge.device() != first.device();
    DeviceRow {
        kind: bridge.device().to_string(),
        name: bridge.name().to_owned(),
        why_not_gpu: first.why_not_gpu().map(ToString::to_string),
        lost: is_lost.then(|| first.name().to_owned()),
        memory: if is_lost { None } else { bridge.gpu_memory() },
        buffer_bytes: first.memory_used(),
        process_bytes: process_bytes(),
    }
}

/// The process's resident memory, where the system tells it as Linux does.
fn process_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(size.trim().parse::<usize>().ok()? * 1024)
}
