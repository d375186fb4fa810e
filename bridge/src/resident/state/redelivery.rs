//! Sending the messages of a stored cut again.
//!
//! They are older than anything that their senders will send, and must not be overtaken by it. So
//! their receivers are [held](crate::resident::held) by them before any turn runs.

use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{ABSENT, DIRTY, ONE_HELD};

use super::paused::{Paused, Pick, Shape};
use super::{InFlight, paused};
use crate::resident::Runtime;
use crate::resident::event::{self, Body, Event};
use crate::resident::hub::Hub;
use crate::resident::snapshot::Target;
use crate::{CallError, CallErrorKind, DeviceError, Outcome};

impl Runtime {
    /// Sends the messages of a stored cut again, to a runtime that has had no other. Every later cut
    /// has them until they have run.
    #[doc(hidden)]
    pub async fn redeliver(&self, messages: Vec<InFlight>) -> Result<(), CallError> {
        let hub = self.hub().clone();
        let refusal = |kind, target| CallError::new(kind, Outcome::DidNotRun, target);
        let known = |it: InFlight| {
            it.to_message(&hub).ok_or_else(|| refusal(CallErrorKind::Unregistered, it.grain.name))
        };
        let messages: Vec<_> = messages.into_iter().map(known).collect::<Result<_, _>>()?;
        if messages.is_empty() {
            return Ok(());
        }
        let job = move |hub: &Arc<Hub>, device: &mut dyn Paused| Ok(hold(hub, device, &messages)?);
        let held = self.hub().run(async move { paused(&hub, job).await }).await.flatten();
        held.map_err(|kind| refusal(kind, "the stored messages"))
    }
}

fn hold(
    hub: &Arc<Hub>,
    device: &mut dyn Paused,
    messages: &[(Target, Vec<u32>)],
) -> Result<(), DeviceError> {
    hub.note_activity();
    let (program, epoch) = (&hub.program, hub.epochs.current());
    let key_words = |method| program.grain_of(method).key_words;
    // By type, how many messages each receiver has. Those on the device are taken out.
    let mut absent = vec![HashMap::<&[u32], u32>::new(); program.grains.len()];
    for (target, words) in messages {
        if let Target::Method(method) = *target {
            let key = &words[..key_words(method)];
            *absent[program.methods[method].grain].entry(key).or_default() += 1;
        }
    }
    for (grain, counts) in absent.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
        let keys: Vec<u32> = counts.keys().flat_map(|key| key.iter().copied()).collect();
        let found =
            device.select(grain, Pick { keys: Some((&keys, counts.len())), ..Pick::ALL })?;
        let (shape, mut records) = (Shape::of(&program.grains[grain]), found.read_all()?);
        for record in records.chunks_exact_mut(shape.stride) {
            let waiting = counts.remove(shape.key(record)).unwrap_or(0);
            record[1] = waiting * ONE_HELD + (record[1] & DIRTY);
        }
        device.place(grain, &records)?;
    }

    hub.held.make_room(messages.len());
    for (target, message) in messages {
        let Target::Method(method) = *target else {
            hub.relay.push(hub, *target, message, epoch, false);
            continue;
        };
        let receivers = &absent[program.methods[method].grain];
        let flags = if receivers.contains_key(&message[..key_words(method)]) { ABSENT } else { 0 };
        let body = Body::Held { method, message };
        event::handle(hub, Event { epoch, flags, origin: None, body });
    }
    Ok(())
}
