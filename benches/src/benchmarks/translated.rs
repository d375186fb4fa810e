//! Translated Rust beside the same arithmetic in hand-written CUDA, launched and resident.
//!
//! Both sides go through the same API and must give the same bits, so the ratio of their times is
//! the cost of translation: of its checks, and of the code that it prints.

use std::time::Instant;

use anyhow::ensure;
use warpgrain::resident::Runtime;
use warpgrain::{ComputeBuffer, ComputeKernel, DeviceData, Method, kernel, resident};

use crate::harness::{Row, Setup};

const BASELINE: &str = "the same in hand-written CUDA";

pub async fn run(setup: &Setup) -> anyhow::Result<Vec<Row>> {
    if !setup.on_gpu() {
        eprintln!("translated: left out, since its baseline needs a GPU");
        return Ok(Vec::new());
    }
    Ok(vec![launched(setup).await?, resident(setup).await?])
}

#[derive(DeviceData, Clone, Copy, PartialEq)]
struct Body {
    position: [f32; 3],
    velocity: [f32; 3],
}

/// Moves a body through the field of fixed stars, each a position and a mass.
#[kernel]
fn simulate(index: usize, bodies: &[Body], stars: &[[f32; 4]], steps: u32, out: &mut Body) {
    let mut body = bodies[index];
    for _ in 0..steps {
        let mut acceleration = [0.0f32; 3];
        for star in stars {
            let x = star[0] - body.position[0];
            let y = star[1] - body.position[1];
            let z = star[2] - body.position[2];
            let square = x.mul_add(x, y.mul_add(y, z * z)) + 0.01;
            let pull = star[3] / (square * square.sqrt());
            for (total, distance) in acceleration.iter_mut().zip([x, y, z]) {
                *total = distance.mul_add(pull, *total);
            }
        }
        for axis in 0..3 {
            body.velocity[axis] = acceleration[axis].mul_add(0.001, body.velocity[axis]);
            body.position[axis] = body.velocity[axis].mul_add(0.001, body.position[axis]);
        }
    }
    *out = body;
}

async fn launched(setup: &Setup) -> anyhow::Result<Row> {
    let (count, star_count, steps) = setup.size((1u32 << 20, 256u32, 16u32), (50, 8, 2));
    let (bridge, mut rng) = (&setup.bridge, fastrand::Rng::with_seed(1));
    let stars: Vec<_> = (0..star_count).map(|_| [(); 4].map(|()| rng.f32())).collect();
    let body = |_| Body { position: [(); 3].map(|()| rng.f32()), velocity: [0.0; 3] };
    let bodies = ComputeBuffer::from_slice(bridge, &Vec::from_iter((0..count).map(body))).await?;
    let stars = ComputeBuffer::from_slice(bridge, &stars).await?;
    let ours = ComputeBuffer::<Body>::zeroed(bridge, count as usize).await?;
    let theirs = ComputeBuffer::<Body>::zeroed(bridge, count as usize).await?;

    let mut translated = ComputeKernel::new(bridge, simulate::KERNEL).await?;
    translated.set_argument(0, &bodies)?.set_argument(1, &stars)?;
    translated.set_argument(2, steps)?.set_argument(3, &ours)?;
    // SAFETY: the two counts are the lengths of the buffers, and each thread writes its own body.
    let mut by_hand =
        unsafe { ComputeKernel::from_cuda(bridge, include_str!("translated.cu"), "simulate") }
            .await?;
    by_hand.set_argument(0, &bodies)?.set_argument(1, &stars)?.set_argument(2, star_count)?;
    by_hand.set_argument(3, steps)?.set_argument(4, &theirs)?.set_argument(5, count)?;

    let time = async |kernel: &ComputeKernel| {
        let once = async || {
            let start = Instant::now();
            kernel.launch().await?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        setup.median(once).await
    };
    let row =
        Row::new("translated", time(&translated).await?, "ms", time(&by_hand).await?, BASELINE);
    ensure!(ours.read().await? == theirs.read().await?, "the two kernels disagree");
    Ok(row)
}

/// A ring of damped, driven oscillators.
#[derive(DeviceData, Default)]
struct Ring {
    position: [f32; 8],
    velocity: [f32; 8],
}

#[resident]
impl Ring {
    /// Gives the last position of the first oscillator, and how often it was above zero.
    fn translated(&mut self, force: f32, steps: u32) -> (f32, u32) {
        let mut above = 0;
        for _ in 0..steps {
            for i in 0..8 {
                let x = self.position[i];
                let spring = self.position[(i + 1) % 8] - x.mul_add(x * x, 2.0 * x);
                let drive = if i == 0 { spring + force } else { spring };
                self.velocity[i] = drive.mul_add(0.01, 0.999 * self.velocity[i]);
            }
            for (x, v) in self.position.iter_mut().zip(&self.velocity) {
                *x = v.mul_add(0.01, *x);
            }
            if self.position[0] > 0.0 {
                above += 1;
            }
        }
        (self.position[0], above)
    }

    #[device(unsafe(cuda = "
        unsigned above = 0;
        for (unsigned step = 0; step < steps; ++step) {
            for (int i = 0; i < 8; ++i) {
                const float x = self->position.at[i];
                const float spring = self->position.at[(i + 1) % 8] - fmaf(x, x * x, 2.0f * x);
                const float drive = i == 0 ? spring + force : spring;
                self->velocity.at[i] = fmaf(drive, 0.01f, 0.999f * self->velocity.at[i]);
            }
            for (int i = 0; i < 8; ++i) {
                self->position.at[i] = fmaf(self->velocity.at[i], 0.01f, self->position.at[i]);
            }
            above += self->position.at[0] > 0.0f;
        }
        return {self->position.at[0], above};
    "))]
    fn by_hand(&mut self, force: f32, steps: u32) -> (f32, u32) {
        self.translated(force, steps)
    }
}

async fn resident(setup: &Setup) -> anyhow::Result<Row> {
    let (count, steps) = setup.size((1u64 << 18, 4_096), (50, 8));
    let builder = Runtime::builder().grain_with_capacity::<Ring>(2 * count as usize);
    let runtime = builder.start(&setup.bridge).await?;
    let sender = runtime.sender();

    let time = async |method: Method<Ring, (f32, u32), (f32, u32)>, first_key: u64| {
        let message = |i| (first_key + i, ((i % 200) as f32 / 100.0 - 1.0, steps));
        let (messages, mut replies) = (Vec::from_iter((0..count).map(message)), Vec::new());
        let once = async || {
            let start = Instant::now();
            replies = sender.call_many(method, &messages).await.into_result()?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        anyhow::Ok((setup.median(once).await?, replies))
    };
    let (ours, theirs) = (time(Ring::TRANSLATED, 0).await?, time(Ring::BY_HAND, count).await?);
    runtime.shutdown().await;
    ensure!(ours.1 == theirs.1, "the two handlers disagree");
    Ok(Row::new("translated-resident", ours.0, "ms", theirs.0, BASELINE))
}
