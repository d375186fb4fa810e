//! Chooses an NVRTC, and compiles with it through the cache.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::cache::Entry;
use super::library::{Input, Library};
use super::search;
use crate::device::{CompileError, CudaSource, DeviceError};

/// NVRTC 13 dropped the architectures before this one.
const OLDEST_FOR_13: u32 = 75;

/// Each default, and the spellings of the options that replace it.
const DEFAULTS: [(&str, &[&str]); 2] =
    [("--fmad=false", &["fmad", "use_fast_math"]), ("--std=c++17", &["std"])];

/// Compiled code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cubin {
    pub image: Vec<u8>,
    /// The mangled name for each name that was asked for.
    pub symbols: Vec<String>,
}

/// One loaded NVRTC.
pub(crate) struct Nvrtc {
    path: PathBuf,
    library: Library,
}

impl Nvrtc {
    /// The first NVRTC whose code runs on this architecture, and on a driver of this major version.
    pub(crate) fn find(driver: Option<u32>, architecture: u32) -> Result<Arc<Self>, DeviceError> {
        let newest = driver.unwrap_or(u32::MAX);
        let newest = if architecture < OLDEST_FOR_13 { newest.min(12) } else { newest };
        let mut refusals = Vec::new();
        for path in search::candidates() {
            match Self::load(&path) {
                Ok(nvrtc) if (12..=newest).contains(&nvrtc.library.version.0) => return Ok(nvrtc),
                Ok(nvrtc) => refusals.push(format!(
                    "{} is version {}, which does not suit this driver and GPU",
                    path.display(),
                    nvrtc.library.version.0
                )),
                Err(error) if path.is_file() => {
                    let cause = std::error::Error::source(&error).unwrap_or(&error);
                    refusals.push(format!("{} does not load ({cause})", path.display()));
                }
                Err(_) => {}
            }
        }
        let reason = match search::variable(search::OVERRIDE) {
            _ if !refusals.is_empty() => refusals.join(", and "),
            Some(path) => format!("it is not at {}, as {} says", path.display(), search::OVERRIDE),
            None => "it is in no toolkit, Python or conda environment, or library path".to_owned(),
        };
        let package = if newest > 12 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
        Err(DeviceError::NoNvrtc { reason, package })
    }

    fn load(path: &Path) -> Result<Arc<Self>, libloading::Error> {
        static LOADED: Mutex<Vec<Arc<Nvrtc>>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        if let Some(nvrtc) = loaded.iter().find(|nvrtc| nvrtc.path == path) {
            return Ok(nvrtc.clone());
        }
        let nvrtc = Arc::new(Self { path: path.to_owned(), library: Library::load(path)? });
        tracing::debug!(path = %path.display(), version = ?nvrtc.library.version, "loaded NVRTC");
        loaded.push(nvrtc.clone());
        Ok(nvrtc)
    }

    /// Compiles, or reads the disk cache. Blocks.
    pub(crate) fn compile(
        &self,
        source: &CudaSource,
        names: &[String],
        architecture: u32,
    ) -> Result<Cubin, DeviceError> {
        let options = options(&source.options, architecture);
        let CudaSource { file, text, .. } = source;
        let input = Input { file, text, headers: &headers(source), options: &options, names };

        let entry = Entry::for_input(&self.identity(), &input);
        if let Some(cubin) = entry.as_ref().and_then(Entry::read) {
            tracing::debug!(file, "read compiled code from the cache");
            return Ok(cubin);
        }
        let start = Instant::now();
        let cubin =
            self.library.compile(&input).map_err(|log| CompileError { file: file.clone(), log })?;
        tracing::debug!(file, architecture, time = ?start.elapsed(), "compiled");
        if let Some(Err(error)) = entry.map(|entry| entry.write(&cubin)) {
            tracing::debug!(file, %error, "compiled code was not cached");
        }
        Ok(cubin)
    }

    /// Tells this compiler from others. Its version alone omits the patch level.
    fn identity(&self) -> String {
        let file = self.path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        format!("{:?} {:?} {file:?}", self.library.version, self.path)
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.library.version;
        write!(f, "{major}.{minor}, {}", self.path.display())
    }
}

/// The user's headers, and our `cuda_fp16.h` unless the user has named a source for another.
fn headers(source: &CudaSource) -> Vec<(String, String)> {
    const HALF: &str = "cuda_fp16.h";
    let mut headers = source.headers.clone();
    let is_folder = |option: &String| option.starts_with("-I") || option.contains("include-path");
    let mut texts = source.headers.iter().map(|header| &header.1).chain([&source.text]);
    if texts.any(|text| text.contains(HALF))
        && !headers.iter().any(|header| header.0 == HALF)
        && !source.options.iter().any(is_folder)
    {
        headers.push((HALF.into(), include_str!("cuda_fp16.h").into()));
    }
    headers
}

/// The user's options, after the defaults that they leave alone: NVRTC refuses an option twice.
fn options(given: &[String], architecture: u32) -> Vec<String> {
    let has = |names: &[&str]| {
        let mut given = given.iter().filter_map(|it| it.trim_start_matches('-').split('=').next());
        given.any(|name| names.contains(&name))
    };
    let target = format!("--gpu-architecture=sm_{architecture}");
    let defaults = DEFAULTS.into_iter().chain([(&*target, &["arch", "gpu-architecture"][..])]);
    let kept = defaults.filter(|(_, names)| !has(names)).map(|(option, _)| option.to_owned());
    kept.chain(given.iter().cloned()).collect()
}
