//! Collects idle resident grains by a virtual clock. By the real one, the runtime does it itself.

use crate::host::Hosts;
use crate::time::Time;

pub fn collect_by_virtual_time(hosts: &Hosts) {
    if !matches!(hosts.site.time, Time::Virtual(_)) {
        return;
    }
    for (grain, period) in hosts.site.runtime.hand_over_idle_collection() {
        let (time, runtime) = (hosts.site.time.clone(), hosts.site.runtime.clone());
        let mut next = time.dozing_alarm(time.after(period));
        hosts.spawn(async move {
            while let Some(alarm) = next {
                let _ringing = alarm.await;
                next = match runtime.collect_idle(grain).await {
                    true => Some(time.alarm(time.after(period))),
                    false => time.dozing_alarm(time.after(period)),
                };
            }
        });
    }
}
