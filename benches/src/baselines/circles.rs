//! The model `circles` as a plain loop: sort the agents by cell, and let each read the cells around it.

use std::f32::consts::PI;
use std::thread;

use anyhow::{Result, ensure};
use warpgrain_samples::circles::RADIUS;

/// The cells along each edge of the cube that so many agents start in. Those that leave it count for the outer cells.
pub fn cells_along(agents: usize) -> usize {
    ((agents as f32).cbrt() / RADIUS).ceil() as usize
}

/// Where the agents are after one step.
pub fn step(positions: &[[f32; 3]], threads: usize) -> Vec<[f32; 3]> {
    let side = cells_along(positions.len());
    let cell = |position: &[f32; 3]| position.map(|at| ((at / RADIUS) as usize).min(side - 1));
    let number = |[x, y, z]: [usize; 3]| (z * side + y) * side + x;
    let mut starts = vec![0; side.pow(3) + 1];
    positions.iter().for_each(|position| starts[number(cell(position))] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let mut sorted = vec![[0.0; 3]; positions.len()];
    for position in positions {
        let start = &mut starts[number(cell(position))];
        *start -= 1;
        sorted[*start] = *position;
    }

    let moved = |own: &[f32; 3]| {
        let [xs, ys, zs] = cell(own).map(|at| at.saturating_sub(1)..(at + 2).min(side));
        let (mut force, mut count) = ([0.0; 3], 0.0_f32);
        for (y, z) in zs.flat_map(|z| ys.clone().map(move |y| (y, z))) {
            for other in &sorted[starts[number([xs.start, y, z])]..starts[number([xs.end, y, z])]] {
                let offset = [0, 1, 2].map(|axis| other[axis] - own[axis]);
                let square = offset.iter().map(|it| it * it).sum::<f32>();
                if square > 0.0 && square < RADIUS * RADIUS {
                    let pull = -0.05 * (PI * square.sqrt()).sin() / square.sqrt();
                    (force, count) =
                        ([0, 1, 2].map(|axis| force[axis] + pull * offset[axis]), count + 1.0);
                }
            }
        }
        [0, 1, 2].map(|axis| own[axis] + force[axis] / count.max(1.0))
    };
    let mut next = positions.to_vec();
    thread::scope(|scope| {
        for part in next.chunks_mut(positions.len().div_ceil(threads)) {
            scope.spawn(|| part.iter_mut().for_each(|own| *own = moved(own)));
        }
    });
    next
}

pub fn check(positions: &[[f32; 3]], expected: &[[f32; 3]]) -> Result<()> {
    let mut pairs = positions.as_flattened().iter().zip(expected.as_flattened());
    let are_close = pairs.all(|(own, other)| (own - other).abs() < 1e-4);
    ensure!(
        positions.len() == expected.len() && are_close,
        "an agent is not where a plain loop has it"
    );
    Ok(())
}
