//! Deletes volatile resident grains that have not changed for their `expire`. The archive does that for stored ones.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{CallError, GrainType};

use crate::durable::resident_state::Policy;
use crate::host::Hosts;
use crate::time::Time;

/// How often the changes are looked at in one `expire`, and how often at most.
const LOOKS: u32 = 8;
const LEAST_PERIOD: Duration = Duration::from_millis(1);

/// When grains last changed, by the look that found it.
#[derive(Default)]
struct Ages {
    last: HashMap<Box<[u8]>, Duration>,
    looks: VecDeque<(Duration, Vec<Box<[u8]>>)>,
}

impl Ages {
    async fn look(
        &mut self,
        runtime: &Runtime,
        grain: GrainType,
        time: &Time,
        expire: Duration,
    ) -> Result<(), CallError> {
        let (changed, now) = (runtime.changed_keys(grain).await?, time.elapsed());
        self.last.extend(changed.iter().map(|key| (key.clone(), now)));
        self.looks.extend((!changed.is_empty()).then_some((now, changed)));
        let mut expired = Vec::new();
        while let Some((then, keys)) = self.looks.pop_front_if(|(then, _)| now - *then >= expire) {
            for key in keys {
                if self.last.get(&key) == Some(&then) {
                    self.last.remove(&key);
                    expired.extend(if key.is_empty() { &[0] } else { &key[..] });
                }
            }
        }
        if expired.is_empty() { Ok(()) } else { runtime.expire(grain, &expired).await }
    }
}

pub fn expire_volatile(hosts: &Hosts, policy: &Policy) {
    for (grain, expire) in policy.expiring_volatile() {
        let period = (expire / LOOKS).max(LEAST_PERIOD);
        let (time, runtime) = (hosts.site.time.clone(), hosts.site.runtime.clone());
        let (mut next, mut activity) = (time.dozing_alarm(time.elapsed()), runtime.activity());
        hosts.spawn(async move {
            let mut ages = Ages::default();
            loop {
                if next.is_none() && activity.changed().await.is_err() {
                    return;
                }
                let _ringing = next.unwrap_or_else(|| time.alarm(time.after(period))).await;
                activity.mark_unchanged();
                // That fails only with the device, whose grains are then gone.
                _ = ages.look(&runtime, grain, &time, expire).await;
                // In virtual time it looks before the clock moves on. An idle silo has nothing to look for.
                next = match ages.looks.is_empty() {
                    true => time.dozing_alarm(time.elapsed()),
                    false => Some(time.alarm(time.after(period))),
                };
            }
        });
    }
}
