//! `doctor`: what this machine has of the driver, NVRTC and GPUs, how to get what it lacks, and
//! whether messages come back from the device.

mod round_trip;

use std::io::Write;

use anyhow::{Context, Result};
use warpgrain::{Bridge, Device, DeviceError, Survey};

/// Writes a line for each part. A missing GPU is a failure only if `device` asks for one.
pub async fn run(device: Device, mut out: impl Write) -> Result<()> {
    let Survey { driver, nvrtc, gpus, .. } = Survey::take();
    report(&mut out, "driver", driver)?;
    report(&mut out, "NVRTC", nvrtc)?;
    if gpus.is_empty() {
        line(&mut out, "missing", "GPU", "none can be seen without the driver")?;
    }
    for (ordinal, gpu) in gpus.into_iter().enumerate() {
        report(&mut out, &format!("GPU {ordinal}"), gpu)?;
    }

    // Not `Auto` itself, whose warning would repeat the lines above.
    let bridge = match Bridge::new(if device == Device::Auto { Device::Cuda } else { device }) {
        Err(_) if device == Device::Auto => Bridge::new(Device::Cpu)?,
        opened => opened?,
    };
    eprintln!("device: {bridge}");
    let outcome = round_trip::test(bridge.clone()).await;
    match &outcome {
        Ok(said) => line(&mut out, "ok", "round trip", &format!("on {bridge}: {said}"))?,
        Err(error) => line(&mut out, "failed", "round trip", &format!("on {bridge}: {error:#}"))?,
    }
    outcome.map(drop).context("the round trip failed")
}

fn report(out: &mut impl Write, part: &str, found: Result<String, DeviceError>) -> Result<()> {
    let error = match found {
        Ok(description) => return line(out, "ok", part, &description),
        Err(error) => error,
    };
    let (cause, commands) = match &error {
        DeviceError::NoDriver { reason, .. } => (
            reason.clone(),
            vec![
                "sudo ubuntu-drivers install          # Ubuntu; driver 525 or later".to_owned(),
                "sudo apt install nvidia-driver       # Debian".to_owned(),
                "docker run --gpus all …              # in a container".to_owned(),
            ],
        ),
        DeviceError::NoNvrtc { reason, package, .. } => {
            let version = if package.ends_with("cu12") { 12 } else { 13 };
            // Without `--upgrade`, pip leaves an NVRTC that is there, though it does not suit.
            let pip = format!("pip install --upgrade --target ~/.cache/warpgrain/nvrtc {package}");
            (
                reason.clone(),
                vec![pip, format!("conda install -c conda-forge cuda-nvrtc={version}")],
            )
        }
        DeviceError::NoGpu { .. } => (
            "the driver sees none".to_owned(),
            vec!["nvidia-smi; echo $CUDA_VISIBLE_DEVICES   # shows what hides it".to_owned()],
        ),
        other => (other.to_string(), Vec::new()),
    };
    line(out, "missing", part, &cause)?;
    for (place, command) in commands.iter().enumerate() {
        line(out, "", if place == 0 { "  run" } else { "  or" }, command)?;
    }
    Ok(())
}

fn line(out: &mut impl Write, verdict: &str, part: &str, text: &str) -> Result<()> {
    Ok(writeln!(out, "{verdict:<8} {part:<11} {text}")?)
}
