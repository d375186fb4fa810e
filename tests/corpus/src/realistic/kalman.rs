//! A constant-velocity Kalman filter that tracks a point in the plane.

use crate::prelude::*;

const STATES: usize = 4;
const PROCESS_NOISE: f32 = 0.05;
/// The 99th percentile of chi-squared with two degrees of freedom.
const GATE: f32 = 9.21;

type Matrix = [[f32; STATES]; STATES];

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Fix {
    pub x: f32,
    pub y: f32,
    pub variance: f32,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Rejected {
    Singular,
    Outlier { distance: f32 },
}

#[derive(DeviceData, Debug)]
pub struct Kalman {
    state: [f32; STATES],
    covariance: Matrix,
    updates: u32,
}

impl Default for Kalman {
    fn default() -> Self {
        let covariance = identity().map(|row| row.map(|cell| cell * 100.0));
        Self { state: [0.0; STATES], covariance, updates: 0 }
    }
}

#[device]
fn identity() -> Matrix {
    let mut matrix = [[0.0; STATES]; STATES];
    for (i, row) in matrix.iter_mut().enumerate() {
        row[i] = 1.0;
    }
    matrix
}

#[device]
fn multiply(a: &Matrix, b: &Matrix) -> Matrix {
    let mut product = [[0.0; STATES]; STATES];
    for i in 0..STATES {
        for j in 0..STATES {
            product[i][j] = (0..STATES).map(|k| a[i][k] * b[k][j]).sum();
        }
    }
    product
}

#[device]
fn transpose(matrix: &Matrix) -> Matrix {
    let mut flipped = *matrix;
    for (i, row) in matrix.iter().enumerate() {
        for (j, &cell) in row.iter().enumerate() {
            flipped[j][i] = cell;
        }
    }
    flipped
}

#[device]
fn invert([[a, b], [c, d]]: [[f32; 2]; 2]) -> Option<[[f32; 2]; 2]> {
    let determinant = a * d - b * c;
    if determinant.abs() < f32::EPSILON {
        return None;
    }
    Some([[d / determinant, -b / determinant], [-c / determinant, a / determinant]])
}

#[resident]
impl Kalman {
    pub fn predict(&mut self, dt: f32) -> (f32, f32) {
        assert!(dt >= 0.0, "time cannot run backwards");
        let mut transition = identity();
        transition[0][2] = dt;
        transition[1][3] = dt;

        let [x, y, vx, vy] = self.state;
        self.state = [x + vx * dt, y + vy * dt, vx, vy];
        self.covariance =
            multiply(&multiply(&transition, &self.covariance), &transpose(&transition));
        for i in 0..STATES {
            self.covariance[i][i] += PROCESS_NOISE * dt;
        }
        (self.state[0], self.state[1])
    }

    pub fn update(&mut self, fix: Fix) -> Result<[f32; STATES], Rejected> {
        let p = &self.covariance;
        let residual = [fix.x - self.state[0], fix.y - self.state[1]];
        let innovation = [[p[0][0] + fix.variance, p[0][1]], [p[1][0], p[1][1] + fix.variance]];
        let inverse = invert(innovation).ok_or(Rejected::Singular)?;

        let mut distance = 0.0;
        for (r, row) in residual.iter().zip(&inverse) {
            distance += r * (row[0] * residual[0] + row[1] * residual[1]);
        }
        if self.updates > 2 && distance > GATE {
            return Err(Rejected::Outlier { distance });
        }

        let mut correction = identity();
        for (i, state) in self.state.iter_mut().enumerate() {
            for j in 0..2 {
                let gain = p[i][0] * inverse[0][j] + p[i][1] * inverse[1][j];
                *state += gain * residual[j];
                correction[i][j] -= gain;
            }
        }
        self.covariance = multiply(&correction, p);
        self.updates += 1;
        Ok(self.state)
    }
}
