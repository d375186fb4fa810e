//! Launches the kernels of `circles.cu`.

use std::time::{Duration, Instant};

use anyhow::Result;
use cudarc::driver::{CudaSlice, PushKernelArg};

use super::{Bare, shape};
use crate::baselines::circles::{cells_along, check};

impl Bare<'_> {
    /// The mean time of so many steps, after one that must give the `expected` positions.
    pub fn circles(
        &self,
        first: &[[f32; 3]],
        expected: &[[f32; 3]],
        steps: u32,
    ) -> Result<Duration> {
        let module = self.module(include_str!("circles.cu"))?;
        let names = ["count_cells", "add_lines", "add_layers", "sort_agents", "move_agents"];
        let kernels = names
            .into_iter()
            .map(|name| module.load_function(name))
            .collect::<Result<Vec<_>, _>>()?;
        let (stream, count, side) =
            (&self.stream, first.len() as u32, cells_along(first.len()) as u32);
        let numbered = Vec::from_iter(
            (0..).zip(first).flat_map(|(number, &[x, y, z])| [x, y, z, number as f32]),
        );
        let (mut agents, sorted) =
            (stream.clone_htod(&numbered)?, stream.alloc_zeros::<f32>(numbered.len())?);
        let words = |count: u32| stream.alloc_zeros::<u32>(count as usize);
        let (mut starts, mut lines, ranks) =
            (words(side.pow(3) + 1)?, words(side * side + side)?, words(count)?);
        let over = |items: u32| {
            let threads = self.setup.size(256, 8);
            shape(items.div_ceil(threads), threads)
        };
        let mut step = |agents: &mut CudaSlice<f32>| -> Result<()> {
            stream.memset_zeros(&mut starts)?;
            stream.memset_zeros(&mut lines)?;
            let launch = |kernel: usize| stream.launch_builder(&kernels[kernel]);
            // SAFETY: the arguments match the kernels, which all run in one stream. There are `count` agents and
            // ranks, a start for each cell and one more, and a sum for each line and each layer.
            unsafe {
                launch(0)
                    .arg(&*agents)
                    .arg(&count)
                    .arg(&side)
                    .arg(&starts)
                    .arg(&ranks)
                    .launch(over(count))?;
                launch(1).arg(&side).arg(&starts).arg(&lines).launch(over(side * side))?;
                launch(2).arg(&side).arg(&starts).arg(&lines).launch(over(side.pow(3)))?;
                launch(3)
                    .arg(&*agents)
                    .arg(&count)
                    .arg(&side)
                    .arg(&starts)
                    .arg(&ranks)
                    .arg(&sorted)
                    .launch(over(count))?;
                launch(4)
                    .arg(&sorted)
                    .arg(&count)
                    .arg(&side)
                    .arg(&starts)
                    .arg(agents)
                    .launch(over(count))?;
            }
            Ok(())
        };
        step(&mut agents)?;
        let mut moved = first.to_vec();
        stream
            .clone_dtoh(&agents)?
            .as_chunks()
            .0
            .iter()
            .for_each(|&[x, y, z, number]| moved[number as usize] = [x, y, z]);
        check(&moved, expected)?;
        let start = Instant::now();
        (0..steps).try_for_each(|_| step(&mut agents))?;
        stream.synchronize()?;
        Ok(start.elapsed() / steps)
    }
}
