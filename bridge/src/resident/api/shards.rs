//! Changing the shards that a runtime owns. What is queued for the others leaves it.

use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{self, Header, cells_for};
use warpgrain_kernels::shard::SHARDS;

use crate::CallErrorKind;
use crate::resident::batch::Run;
use crate::resident::executor::event::pass_on;
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;
use crate::resident::limits::RING_POLL;
use crate::resident::pause::{at_rest, paused};
use crate::resident::sending::for_each_turn;
use crate::resident::shards::ShardSet;
use crate::resident::{Runtime, To};

impl Runtime {
    /// Says which shards the runtime owns from now on. What is queued, stashed or waiting for the others
    /// becomes outputs, and its callers fail. The runtime should be paused.
    #[doc(hidden)]
    pub async fn own_shards(&self, owned: [bool; SHARDS]) {
        let mut set = ShardSet::default();
        (0..SHARDS).for_each(|shard| set[shard / 32] |= u32::from(owned[shard]) << (shard % 32));
        let own = move |hub: &Arc<Hub>, device: &mut dyn Paused| {
            device.own_shards(set);
            if hub.shards.replace(set) { pass_on_queued(hub, device) } else { Ok(()) }
        };
        if let Err(kind) = self.hub().run(at_rest(self.hub().clone(), own)).await.flatten() {
            self.hub().lose_device(format!("its shards could not be changed: {kind}"));
        }
    }

    /// Waits until the messages that are queued between grains now have run or are stashed, so that no later message can
    /// pass them. It does not wait for what they cause. It needs a tokio runtime with timers.
    #[doc(hidden)]
    pub async fn rings_passed(&self) -> Result<(), CallErrorKind> {
        let progress = || paused(self.hub(), |_, device| Ok(device.ring_progress()?));
        let mut left = if self.hub().program.sends { progress().await? } else { Vec::new() };
        while left.iter().any(|&(_, cells)| cells > 0) {
            tokio::time::sleep(RING_POLL).await;
            for ((before, cells), (taken, queued)) in left.iter_mut().zip(progress().await?) {
                let run = taken.wrapping_sub(std::mem::replace(before, taken));
                *cells = cells.saturating_sub(run as usize).min(queued);
            }
        }
        Ok(())
    }
}

fn pass_on_queued(hub: &Arc<Hub>, device: &mut dyn Paused) -> Result<(), CallErrorKind> {
    let is_foreign = |grain: usize, key: &[u32]| {
        !hub.shards.owns(&bytemuck::cast_slice(key)[..hub.program.grains[grain].grain.key.size])
    };
    for message in hub.stash.extract(hub, device, is_foreign)? {
        let run = Run::one(message.cause.generation(), message.flags, &message.words);
        pass_on(hub, message.method, run, message.answer);
    }

    hub.state.loosened.notify_one();
    let (generation, mut words) = (hub.generations.current(), Vec::new());
    hub.waiting_events.extract_foreign(&hub.shards, |method, key, event| {
        crate::resident::memory::words::set(&mut words, (key, event));
        let flags = cell::ONE_WAY | hub.plan.durability(hub.program.methods[method].grain).flags();
        hub.outputs.send(To::Method(method), Run::one(generation, flags, &words));
    });

    let routes = hub.routing.current(hub.bridge()).map_err(CallErrorKind::Topic)?.routes;
    let rings = device.queued()?;
    device.empty_rings()?;
    for (ring, queued) in rings.iter().enumerate() {
        for message @ (header, _) in queued.iter() {
            for_each_turn(&hub.plan, &routes, message, |method, key, argument| {
                words.clear();
                words.extend(key.iter().chain(argument));
                if hub.owns(method, &words) {
                    let (target, cells) = (method as u32, cells_for(words.len()));
                    device.enqueue(
                        hub,
                        ring,
                        Header { kind: cell::CALL, target, cells, ..header },
                        &words,
                    );
                } else {
                    hub.outputs.send(
                        To::Method(method),
                        Run::one(header.generation, header.flags, &words),
                    );
                }
            });
        }
    }
    Ok(())
}
