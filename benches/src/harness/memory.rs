//! How much memory is in use, as the operating system and the GPU's driver see it.

use std::fs;

use anyhow::{Context, Result};
use warpgrain::Bridge;

/// The process's resident bytes, and all that is allocated on the bridge's GPU.
pub fn memory_in_use(bridge: &Bridge) -> Result<f64> {
    Ok(host_memory()? + device_memory(bridge)?)
}

pub fn host_memory() -> Result<f64> {
    release_free_memory();
    let status = fs::read_to_string("/proc/self/status").context("this needs Linux's /proc")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(line.context("no VmRSS in /proc/self/status")?.trim().parse::<f64>()? * 1024.0)
}

/// The bytes that the allocator has handed out, modulo 2³². Unlike resident pages, these show a few
/// megabytes exactly.
pub fn allocated() -> Result<u32> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        #[repr(C)]
        struct Fields([std::ffi::c_int; 10]);
        // SAFETY: this is glibc's signature, whose struct has ten `int`s, and any thread may call it.
        unsafe extern "C" {
            safe fn mallinfo() -> Fields;
        }
        let Fields([_, _, _, _, mapped, _, _, in_use, ..]) = mallinfo();
        Ok(mapped.wrapping_add(in_use).cast_unsigned())
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    anyhow::bail!("this needs glibc's allocator")
}

pub fn device_memory(bridge: &Bridge) -> Result<f64> {
    let Some(context) = bridge.context() else { return Ok(0.0) };
    // Memory that was freed goes back to the driver at a synchronisation.
    context.synchronize()?;
    let (free, total) = context.mem_get_info()?;
    Ok((total - free) as f64)
}

/// What earlier benchmarks have freed would otherwise be used again without showing.
fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and any thread may call it with any argument.
        unsafe extern "C" {
            safe fn malloc_trim(kept: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
