//! Removes the grains that have deleted themselves.
//!
//! Such a grain is `GONE`, and its key comes here. Every pause begins by removing those, so nothing else
//! on the host sees one, and a snapshot has each deletion together with its turn.

use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures::future::select;
use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_kernels::grain::GrainType;

use super::batch::Run;
use super::executor::paused::Paused;
use super::hub::Hub;
use super::limits::{REMOVAL_DELAY, REMOVAL_GAP};
use super::outputs::wishes::Ungranted;
use super::paging::edit::Which;
use super::pause::paused;
use super::{Cause, Runtime};
use crate::DeviceError;

type Observer = Box<dyn Fn(Deletion, &[&[u8]]) + Send + Sync>;

/// Grains of one type that have deleted themselves. Their turns' replies, and `settle`, wait until this is
/// dropped.
pub struct Deletion {
    /// The type.
    pub grain: GrainType,
    _awaited: Awaited,
}

impl fmt::Debug for Deletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deletion").field("grain", &self.grain.name).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Awaited {
    _wish: Arc<Ungranted>,
    /// By generation.
    causes: [Option<Cause>; 2],
}

/// Keys of one type, of which some may come twice.
#[derive(Clone, Default)]
struct Keys {
    count: usize,
    words: Vec<u32>,
}

#[derive(Default)]
pub(crate) struct Deletions {
    /// The keys by type, unless there is none.
    gone: Mutex<Option<(Vec<Keys>, Awaited)>>,
    arrived: Notify,
    observer: OnceLock<Observer>,
}

impl Deletions {
    /// Each message is a key.
    pub(crate) fn add(&self, hub: &Hub, grain: usize, keys: Run<'_>) {
        let mut gone = self.gone.lock();
        let (all, awaited) = gone.get_or_insert_with(|| {
            self.arrived.notify_one();
            let awaited =
                Awaited { _wish: hub.outputs.wishes.begin().into(), causes: [None, None] };
            (vec![Keys::default(); hub.program.grains.len()], awaited)
        });
        awaited.causes[keys.generation]
            .get_or_insert_with(|| hub.generations.cause_in(keys.generation));
        all[grain].count += keys.count;
        all[grain].words.extend_from_slice(keys.words);
    }

    /// For a pause. While records are pinned, it only starts those anew for which messages wait.
    pub(crate) fn remove(
        &self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
    ) -> Result<(), DeviceError> {
        let Some((mut all, awaited)) = self.gone.lock().take() else { return Ok(()) };
        for (grain, left) in all.iter_mut().enumerate().filter(|(_, keys)| keys.count > 0) {
            let (mut tier, entry) = (hub.state.cold_tier(grain), &hub.program.grains[grain]);
            let removes = !hub.state.is_pinned();
            let Keys { count, words } = std::mem::take(left);
            let mut keys = Vec::from_iter(
                (0..count).map(|at| &words[at * entry.key_words..][..entry.key_words]),
            );
            if !removes {
                let later = keys.extract_if(.., |key| !hub.stash.has_messages_for(grain, key));
                let later = HashSet::<&[u32]>::from_iter(later);
                *left = Keys {
                    count: later.len(),
                    words: later.into_iter().flatten().copied().collect(),
                };
            }
            if keys.is_empty() {
                continue;
            }
            if let Some(observer) = self.observer.get() {
                let keys = Vec::from_iter(keys.iter().map(|key| tier.shape.unpadded(key)));
                observer(Deletion { grain: entry.grain, _awaited: awaited.clone() }, &keys);
            }
            tier.delete(hub, device, Some(&keys), Which::Gone { removes })?;
            if removes {
                tier.compact_in_time(device)?;
            }
            hub.stash.retry(&hub.state, grain);
        }
        hub.activity.note();
        if all.iter().any(|keys| keys.count > 0) {
            // No turn runs, so none has come meanwhile.
            *self.gone.lock() = Some((all, awaited));
            self.arrived.notify_one();
        }
        Ok(())
    }

    pub(crate) fn has_any(&self) -> bool {
        self.gone.lock().is_some()
    }

    pub(crate) fn clear(&self) {
        self.gone.lock().take();
    }

    /// Pauses the device for them: soon, or at once if anything waits.
    pub(crate) async fn keep_removing(hub: Arc<Hub>) {
        loop {
            hub.deletions.arrived.notified().await;
            select(
                pin!(tokio::time::sleep(REMOVAL_DELAY)),
                pin!(hub.outputs.wishes.awaited.notified()),
            )
            .await;
            if hub.deletions.has_any() {
                paused(&hub, |_, _| Ok(())).await.ok();
                tokio::time::sleep(REMOVAL_GAP).await;
            }
        }
    }
}

#[doc(hidden)]
impl Runtime {
    /// Has `observer` told the keys of all grains that delete themselves, between two turns and before
    /// the next snapshot. It must not wait.
    pub fn observe_deletions(&self, observer: impl Fn(Deletion, &[&[u8]]) + Send + Sync + 'static) {
        self.hub().deletions.observer.get_or_init(|| Box::new(observer));
    }

    /// Waits until the observer is done with the deletions of all turns so far.
    pub async fn deletions_done(&self) {
        let hub = self.hub().clone();
        let done = async move {
            // A paused device answers nothing, and all its events are handled.
            select(pin!(hub.pauses.until_halted(true)), pin!(hub.all_events_handled())).await;
            hub.outputs.wishes.granted().await;
        };
        if self.hub().program.deletes {
            self.hub().run(done).await.ok();
        }
    }
}
