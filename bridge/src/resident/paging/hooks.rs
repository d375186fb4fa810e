//! A resident type's `on_activate` and `on_deactivate`. They run on the host, as a grain is brought
//! to the device and as it leaves. What they send joins the grain's ring, behind what its turns
//! sent.

use std::sync::Arc;

use warpgrain_kernels::grain::Fault;
use warpgrain_kernels::runtime::Program;

use crate::resident::executor::paused::Paused;
use crate::resident::host_turn;
use crate::resident::hub::Hub;
use crate::resident::sending::sent_flags;
use crate::{CallErrorKind, Outcome};

pub(crate) struct Hooks {
    activate: Option<usize>,
    deactivate: Option<usize>,
}

impl Hooks {
    pub(crate) fn of(program: &Program, grain: usize) -> Self {
        let named = |name| {
            program.methods.iter().enumerate().position(|(number, method)| {
                method.grain == grain
                    && program.transaction(number).is_none()
                    && method.handler.name == name
                    && method.handler.argument.size == 0
            })
        };
        Self { activate: named("on_activate"), deactivate: named("on_deactivate") }
    }

    pub(crate) fn activates(&self) -> bool {
        self.activate.is_some()
    }

    pub(crate) fn deactivates(&self) -> bool {
        self.deactivate.is_some()
    }

    /// Returns whether the state changed.
    pub(crate) fn activate(
        &self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        key: &[u32],
        state: &mut [u8],
    ) -> Result<bool, Fault> {
        self.activate.map_or(Ok(false), |method| run(hub, device, method, key, state))
    }

    /// Reports a failure of `on_activate` that no message waits for.
    pub(crate) fn report_activation(&self, hub: &Hub, key: &[u32], fault: Fault) {
        report(hub, self.activate.expect("the hook has failed"), key, fault);
    }

    /// Runs the hook for a deleted grain that keeps its place, even if the hook fails.
    pub(crate) fn start_afresh(
        &self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        key: &[u32],
        state: &mut [u8],
    ) -> bool {
        self.activate.is_some_and(|method| run_or_report(hub, device, method, key, state))
    }

    /// Returns whether the state changed. The grain leaves even if the hook fails.
    pub(crate) fn deactivate(
        &self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        key: &[u32],
        state: &mut [u8],
    ) -> bool {
        self.deactivate.is_some_and(|method| run_or_report(hub, device, method, key, state))
    }
}

fn run_or_report(
    hub: &Arc<Hub>,
    device: &mut dyn Paused,
    method: usize,
    key: &[u32],
    state: &mut [u8],
) -> bool {
    run(hub, device, method, key, state).unwrap_or_else(|fault| {
        report(hub, method, key, fault);
        false
    })
}

fn report(hub: &Hub, method: usize, key: &[u32], fault: Fault) {
    hub.failures.record(hub.plan.error(
        CallErrorKind::Failed(fault),
        Outcome::Ran,
        method,
        Some(key),
    ));
}

fn run(
    hub: &Arc<Hub>,
    device: &mut dyn Paused,
    method: usize,
    key: &[u32],
    state: &mut [u8],
) -> Result<bool, Fault> {
    let (entry, before) = (&hub.program.methods[method], state.to_vec());
    let sent =
        host_turn::run((&hub.plan, &hub.routing), method, (bytemuck::cast_slice(key), &[]), state)?
            .sent;
    if !sent.is_empty() {
        // An activation belongs to the message that causes it.
        let cause = hub.stash.first_for(entry.grain, key);
        let (generation, flags) = cause.unwrap_or((hub.generations.current(), 0));
        let routing = hub.routing.current(hub.bridge());
        let routing =
            routing.inspect_err(|error| hub.lose_device(error.to_string())).unwrap_or_default();
        let flags = sent_flags(&hub.plan, entry.grain, flags);
        let source = hub.source(&routing.routes, generation, flags);
        for (to, words) in sent {
            if let Some(header) = source.ring_header(to, &words) {
                device.enqueue(hub, hub.plan.ring_of(key, hub.lanes.len()), header, &words);
            }
            source.send_beside_ring(to, &words, false);
            hub.watch.sent_by_turn([to]);
        }
    }
    Ok(*state != before)
}
