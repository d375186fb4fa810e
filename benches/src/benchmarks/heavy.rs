//! `bulk` with 8,192 multiply-adds a turn: a 32 x 256 layer with fixed weights.
//!
//! Each device gets the loop order that suits it. Inputs and weights are small whole numbers, so
//! every order gives the same sum exactly, and one table of answers checks both.

#![expect(clippy::large_const_arrays, reason = "the weights are only ever borrowed")]

use std::marker::PhantomData;
use std::sync::Arc;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Method, Turn, device, resident};

use crate::harness::{Row, Setup};
use crate::load::{Keys, Load, Workload};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let keys = Keys::uniform(setup.grains());
    let layers = Layers::<ByInput>::new();
    let baseline = Load::start(&setup.on_cpu()?, layers, keys.clone()).await?.bulk().await?;
    let ours = match setup.on_gpu() {
        true => Load::start(setup, Layers::<ByNeuron>::new(), keys).await?.bulk().await?,
        false => baseline,
    };
    Ok(vec![Row::rate("heavy", ours, baseline, "the same on the CPU device")])
}

const INPUTS: usize = 32;
const NEURONS: usize = 256;
/// As many neurons as a CPU keeps in its vector registers.
const GROUP: usize = 64;

const fn weight(neuron: usize, input: usize) -> f32 {
    (((neuron * INPUTS + input) as u32).wrapping_mul(2_654_435_761) >> 28) as f32 - 8.0
}

const BY_NEURON: [[f32; INPUTS]; NEURONS] = {
    let (mut weights, mut i) = ([[0.0; INPUTS]; NEURONS], 0);
    while i < INPUTS * NEURONS {
        weights[i / INPUTS][i % INPUTS] = weight(i / INPUTS, i % INPUTS);
        i += 1;
    }
    weights
};

/// On cache lines of their own, so that no vector lies across two.
#[derive(DeviceData)]
#[repr(align(64))]
struct Groups([[[f32; GROUP]; INPUTS]; NEURONS / GROUP]);

const BY_INPUT: Groups = {
    let (mut weights, mut i) = ([[[0.0; GROUP]; INPUTS]; NEURONS / GROUP], 0);
    while i < INPUTS * NEURONS {
        let (neuron, input) = (i / INPUTS, i % INPUTS);
        weights[neuron / GROUP][input][neuron % GROUP] = weight(neuron, input);
        i += 1;
    }
    Groups(weights)
};

/// 32 inputs of four bits.
type Sample = [u64; 2];

#[device]
#[inline(always)]
fn inputs(sample: Sample) -> [f32; INPUTS] {
    let mut inputs = [0.0; INPUTS];
    for i in 0..INPUTS {
        inputs[i] = ((sample[i / 16] >> (i % 16 * 4)) as u32 & 15) as f32;
    }
    inputs
}

#[derive(DeviceData)]
struct Answer {
    key: u64,
    sum: f64,
}

/// For a GPU thread: the inputs stay in registers, and the neurons pass by.
#[derive(Default, DeviceData)]
struct ByNeuron {
    turns: u64,
}

#[resident]
impl ByNeuron {
    fn apply(&mut self, sample: Sample, turn: &mut Turn) -> Answer {
        let (inputs, mut sum) = (inputs(sample), 0.0_f32);
        for weights in &BY_NEURON {
            let mut level = 0.0_f32;
            for input in 0..INPUTS {
                level = weights[input].mul_add(inputs[input], level);
            }
            sum += level.max(0.0);
        }
        self.turns += 1;
        Answer { key: turn.key(), sum: sum as f64 }
    }

    fn turns(&self) -> u64 {
        self.turns
    }
}

/// For a CPU's vectors: a group of neurons stays in registers, and the inputs pass by.
#[derive(Default, DeviceData)]
struct ByInput {
    turns: u64,
}

#[resident]
impl ByInput {
    fn apply(&mut self, sample: Sample, turn: &mut Turn) -> Answer {
        let (inputs, mut sums) = (inputs(sample), [0.0_f32; GROUP]);
        for weights in &BY_INPUT.0 {
            let mut levels = [0.0_f32; GROUP];
            for input in 0..INPUTS {
                for i in 0..GROUP {
                    levels[i] = weights[input][i].mul_add(inputs[input], levels[i]);
                }
            }
            for i in 0..GROUP {
                sums[i] += levels[i].max(0.0);
            }
        }
        self.turns += 1;
        Answer { key: turn.key(), sum: sums.iter().sum::<f32>() as f64 }
    }

    fn turns(&self) -> u64 {
        self.turns
    }
}

/// Samples, and their sums by whole-number arithmetic.
struct Layers<G>(Arc<[(Sample, f64); 1024]>, PhantomData<G>);

impl<G> Layers<G> {
    fn new() -> Self {
        let solved = |_| {
            let sample = [fastrand::u64(..), fastrand::u64(..)];
            let inputs = inputs(sample);
            let level = |n| (0..INPUTS).map(|i| (weight(n, i) * inputs[i]) as i32).sum::<i32>();
            (sample, f64::from((0..NEURONS).map(|neuron| level(neuron).max(0)).sum::<i32>()))
        };
        Self(Arc::new(std::array::from_fn(solved)), PhantomData)
    }
}

impl<G> Clone for Layers<G> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

macro_rules! workload {
    ($($grain:ty),*) => {$(
        impl Workload for Layers<$grain> {
            type Grain = $grain;
            type Argument = Sample;
            type Reply = Answer;
            const METHOD: Method<$grain, Sample, Answer> = <$grain>::APPLY;
            const TURNS: Method<$grain, (), u64> = <$grain>::TURNS;

            fn key(&self, grain: u32) -> u64 {
                grain.into()
            }

            fn argument(&self, tag: u64) -> Sample {
                self.0[tag as usize % self.0.len()].0
            }

            fn check(&self, grain: u32, tag: u64, answer: &Answer) -> Result<()> {
                let expected = (grain.into(), self.0[tag as usize % self.0.len()].1);
                ensure!((answer.key, answer.sum) == expected, "grain {grain} gave a wrong sum");
                Ok(())
            }
        }
    )*};
}
workload!(ByNeuron, ByInput);
