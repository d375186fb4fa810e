//! Looks for the driver, NVRTC and the GPUs, each whether or not the others are there.

use super::gpu::Attributes;
use super::probe;
use crate::device::cuda::Nvrtc;
use crate::device::{DeviceError, Survey};

pub(crate) fn survey() -> Survey {
    let found = probe::gpu_count();
    let attributes = |ordinal| Attributes::of(probe::primary_context(ordinal)?.cu_device());
    let gpus: Vec<_> = found.iter().flat_map(|&count| 0..count.max(1)).map(attributes).collect();
    let architecture = gpus.iter().flatten().next().map(|gpu| gpu.architecture);
    let major = probe::driver_major();
    let nvrtc = Nvrtc::find(major.clone().ok(), architecture);
    let describe = |gpu: Result<Attributes, DeviceError>| {
        let Attributes { name, architecture, total_memory, .. } = gpu?;
        if nvrtc.is_ok() {
            // The first GPU's NVRTC may not know a later one.
            Nvrtc::find(major.clone().ok(), Some(architecture))?;
        }
        Ok(format!("{name}, sm_{architecture}, {:.1} GiB", total_memory as f64 / 2f64.powi(30)))
    };
    Survey {
        gpus: gpus.into_iter().map(describe).collect(),
        nvrtc: nvrtc.map(|nvrtc| nvrtc.to_string()),
        driver: found.and(major).map(|major| format!("runs CUDA {major}")),
    }
}
