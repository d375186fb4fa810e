//! Izhikevich's spiking neuron, with plastic synapses.

use crate::prelude::*;

const SYNAPSES: usize = 8;
const PEAK_MILLIVOLTS: f32 = 30.0;
const TRACE_DECAY: f32 = 0.95;

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub enum Kind {
    #[default]
    RegularSpiking,
    Chattering,
    FastSpiking,
}

#[derive(DeviceData, Clone, Copy, Debug)]
struct Parameters {
    a: f32,
    b: f32,
    c: f32,
    d: f32,
}

const REGULAR: Parameters = Parameters { a: 0.02, b: 0.2, c: -65.0, d: 8.0 };

#[device]
impl Kind {
    fn parameters(self) -> Parameters {
        match self {
            Self::RegularSpiking => REGULAR,
            Self::Chattering => Parameters { c: -50.0, d: 2.0, ..REGULAR },
            Self::FastSpiking => Parameters { a: 0.1, d: 2.0, ..REGULAR },
        }
    }
}

#[derive(DeviceData, Clone, Copy, Debug, Default)]
struct Synapse {
    weight: f32,
    trace: f32,
}

#[derive(DeviceData, Debug)]
pub struct Neuron {
    kind: Kind,
    potential: f32,
    recovery: f32,
    current: f32,
    synapses: [Synapse; SYNAPSES],
    history: u16,
}

impl Default for Neuron {
    fn default() -> Self {
        Self {
            kind: Kind::default(),
            potential: -65.0,
            recovery: -13.0,
            current: 0.0,
            synapses: [Synapse { weight: 12.0, trace: 0.0 }; SYNAPSES],
            history: 0,
        }
    }
}

#[resident]
impl Neuron {
    pub fn differentiate(&mut self, kind: Kind) {
        self.kind = kind;
    }

    pub fn receive(&mut self, synapse: u8) {
        if let Some(synapse) = self.synapses.get_mut(usize::from(synapse)) {
            self.current += synapse.weight;
            synapse.trace += 1.0;
        }
    }

    /// Advances a few milliseconds, and gives the recent spikes as bits.
    pub fn advance(&mut self, millis: u8, input: f32) -> (u16, f32) {
        let Parameters { a, b, c, d } = self.kind.parameters();
        for _ in 0..millis.clamp(1, 16) {
            let drive = input + std::mem::take(&mut self.current);
            for _half_step in 0..2 {
                let v = self.potential;
                self.potential += 0.5 * (0.04 * v * v + 5.0 * v + 140.0 - self.recovery + drive);
            }
            self.recovery += a * (b * self.potential - self.recovery);

            let fired = self.potential >= PEAK_MILLIVOLTS;
            if fired {
                self.potential = c;
                self.recovery += d;
            }
            for Synapse { weight, trace } in &mut self.synapses {
                if fired {
                    *weight = trace.mul_add(0.1, *weight).clamp(0.0, 20.0);
                }
                *trace *= TRACE_DECAY;
            }
            self.history = self.history << 1 | fired as u16;
        }
        (self.history, self.potential)
    }
}
