//! A small neural network that learns as it goes.

use crate::prelude::*;

const INPUTS: usize = 4;
const HIDDEN: usize = 5;
const CLASSES: usize = 3;
const LEARNING_RATE: f32 = 0.01;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Prediction {
    pub class: usize,
    pub probabilities: [f32; CLASSES],
}

#[derive(DeviceData, Debug)]
pub struct Network {
    hidden: [[f32; INPUTS]; HIDDEN],
    hidden_bias: [f32; HIDDEN],
    output: [[f32; HIDDEN]; CLASSES],
}

impl Default for Network {
    fn default() -> Self {
        let weight = |i: usize, j: usize| ((i * 7 + j * 3) % 11) as f32 / 40.0 - 0.125;
        Self {
            hidden: std::array::from_fn(|i| std::array::from_fn(|j| weight(i, j))),
            hidden_bias: [0.1; HIDDEN],
            output: std::array::from_fn(|i| std::array::from_fn(|j| weight(j, i))),
        }
    }
}

#[device]
fn dot(weights: &[f32], values: &[f32]) -> f32 {
    assert_eq!(weights.len(), values.len());
    weights.iter().zip(values).map(|(w, v)| w * v).sum()
}

#[device]
fn leaky_relu(x: f32) -> f32 {
    if x > 0.0 { x } else { 0.01 * x }
}

#[device]
fn softmax(logits: &mut [f32]) {
    let largest = logits.iter().fold(f32::NEG_INFINITY, |largest, &logit| largest.max(logit));
    for logit in logits.iter_mut() {
        *logit = (*logit - largest).exp();
    }
    let total = logits.iter().sum::<f32>();
    logits.iter_mut().for_each(|p| *p /= total);
}

#[device]
impl Network {
    fn forward(&self, input: &[f32; INPUTS]) -> ([f32; HIDDEN], [f32; CLASSES]) {
        let activations: [f32; HIDDEN] =
            std::array::from_fn(|i| leaky_relu(dot(&self.hidden[i], input) + self.hidden_bias[i]));
        (activations, self.output.map(|row| dot(&row, &activations)))
    }
}

#[resident]
impl Network {
    pub fn classify(&self, input: [f32; INPUTS]) -> Prediction {
        let (_, mut scores) = self.forward(&input);
        let mut class = 0;
        for (i, score) in scores.iter().enumerate().skip(1) {
            if *score > scores[class] {
                class = i;
            }
        }
        softmax(&mut scores);
        Prediction { class, probabilities: scores }
    }

    /// One step of gradient descent on the squared error, which it returns.
    pub fn train(&mut self, input: [f32; INPUTS], label: u8) -> f32 {
        let (activations, mut errors) = self.forward(&input);
        errors[label as usize] -= 1.0;

        for (j, &activation) in activations.iter().enumerate() {
            let blame: f32 = self.output.iter().zip(errors.iter()).map(|(row, e)| row[j] * e).sum();
            let step = LEARNING_RATE * blame * if activation > 0.0 { 1.0 } else { 0.01 };
            for (weight, x) in self.hidden[j].iter_mut().zip(input) {
                *weight -= step * x;
            }
            self.hidden_bias[j] -= step;
            for (row, error) in self.output.iter_mut().zip(&errors) {
                row[j] -= LEARNING_RATE * error * activation;
            }
        }
        dot(&errors, &errors) / 2.0
    }
}
