//! Simulations: offers, totals, merges, resting and births, and five models against their plain loops.

mod births;
mod circles;
mod colony;
mod epidemic;
mod graphs;
mod merges;
mod nvrtc;
mod offers;
mod postgres;
mod predators;
mod refusals;
mod restarts;
mod resting;

use warpgrain::{Device, Resident, ResidentOptions, Silo, SiloBuilder};
use warpgrain_tests::{on_emulator, sized};

fn builder(device: Device) -> SiloBuilder {
    let step_bytes = if on_emulator() { 4 << 20 } else { 256 << 20 };
    Silo::builder().device(device).threads(2).queue_bytes(4 << 20).step_bytes(step_bytes)
}

/// Room on the device for so many grains. The others are paged out.
fn room<G: Resident>(grains: usize) -> ResidentOptions<G> {
    ResidentOptions::volatile().active_capacity(grains)
}

/// One size for the emulator, one for a quick run on the CPU device, and one for a GPU or a long run.
fn size<T: Copy>(device: Device, [tiny, quick, full]: [T; 3]) -> T {
    match device {
        Device::Cpu => sized(quick, full),
        _ if on_emulator() => tiny,
        _ => full,
    }
}
