//! The thread that reads the event ring, and takes the replies that no caller polls for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Desk;
use crate::resident::hub::Hub;

/// How long the pump keeps looking after it last found something, before it sleeps between looks.
const EAGER: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(50);
/// After this long without a reply taken, a lane's callers are not going to take it.
const NEGLECT: Duration = Duration::from_micros(200);
/// The cells of events between two looks at the lanes, which then stay supplied during a flood.
const EVENTS_AT_ONCE: usize = 1 << 15;

pub(super) fn run(hub: &Arc<Hub>, desk: &Desk) {
    let mut found_at = Instant::now();
    let mut seen = vec![(0, found_at); hub.lanes.len()];
    loop {
        let cells = desk.event_ring.drain(hub, EVENTS_AT_ONCE);
        let (mut found, is_flooded, now) = (cells > 0, cells >= EVENTS_AT_ONCE, Instant::now());
        for (lane, seen) in hub.lanes.iter().zip(&mut seen) {
            let (tail, reaped) = lane.progress();
            if tail == reaped || reaped != seen.0 {
                *seen = (reaped, now);
            }
            if tail != reaped && (lane.is_unattended() || now - seen.1 > NEGLECT) {
                found |= is_flooded && lane.leave_to_caller(hub) || lane.service(hub);
            }
        }
        if found {
            found_at = now;
        }
        if now - found_at < EAGER {
            std::thread::yield_now();
            continue;
        }

        let mut orders = desk.orders.lock();
        match (orders.running, orders.stop) {
            (false, true) => return,
            (false, false) => desk.pump.wait(&mut orders),
            (true, _) => {
                drop(orders);
                std::thread::sleep(NAP);
            }
        }
    }
}
