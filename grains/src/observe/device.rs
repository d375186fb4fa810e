//! Keeps the device's own counts up to date, without keeping an idle device awake.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::resident::watch::{Census, DeviceCounts};

pub struct Counts {
    runtime: Runtime,
    pub latest: DeviceCounts,
    /// A question that the device has yet to answer, as it does not while it is paused.
    asked: Option<BoxFuture<'static, Option<DeviceCounts>>>,
    /// The turns and the host's edits of tables, before the last question.
    work: u64,
}

impl Counts {
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, latest: DeviceCounts::default(), asked: None, work: 0 }
    }

    /// Asks the device if it has worked since it was last asked, and waits for up to `patience`.
    pub async fn refresh(&mut self, census: &Census, patience: Duration) {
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
