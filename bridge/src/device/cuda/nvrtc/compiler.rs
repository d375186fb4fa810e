//! Chooses an NVRTC, and compiles with it through the cache.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::cache::Entry;
use super::library::{Input, Library};
use super::{Cubin, search};
use crate::device::{CompileError, CudaSource, DeviceError};

/// The oldest major version that is used.
const OLDEST_VERSION: u32 = 12;

/// NVRTC 13 dropped the architectures before this one.
const OLDEST_FOR_13: u32 = 75;

/// Each default, and the spellings of the options that replace it.
const DEFAULTS: [(&str, &[&str]); 2] =
    [("--fmad=false", &["fmad", "use_fast_math"]), ("--std=c++17", &["std"])];

/// One loaded NVRTC.
pub(crate) struct Nvrtc {
    /// What it was loaded by: a path, or a bare name.
    path: PathBuf,
    library: Library,
    /// Tells this compiler from others, if its file is known. Its version omits the patch level.
    identity: Option<String>,
}

impl Nvrtc {
    /// The first NVRTC that knows this architecture, and whose code runs on a driver of this major
    /// version.
    pub(crate) fn find(
        driver: Option<u32>,
        architecture: Option<u32>,
    ) -> Result<Arc<Self>, DeviceError> {
        let candidates = search::candidates();
        // Once a library is loaded by its path, the loader gives it for its bare name too. So one
        // that does not suit would hide another on the library path.
        for name in candidates.iter().filter(|path| path.parent() == Some(Path::new(""))) {
            let _ = Self::load(name);
        }
        let mut refusals = Vec::new();
        for path in candidates {
            match Self::load(&path) {
                Ok(nvrtc) => match nvrtc.unfit_for(driver, architecture) {
                    None => return Ok(nvrtc),
                    Some(why) if refusals.contains(&why) => {}
                    Some(why) => refusals.push(why),
                },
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
        let needs_12 = driver == Some(12) || architecture.is_some_and(|it| it < OLDEST_FOR_13);
        let package = if needs_12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        Err(DeviceError::NoNvrtc { reason, package })
    }

    /// Why this NVRTC cannot be used, if it cannot.
    fn unfit_for(&self, driver: Option<u32>, architecture: Option<u32>) -> Option<String> {
        let (major, minor) = self.library.version;
        let why = if major < OLDEST_VERSION {
            "is too old".to_owned()
        } else if let Some(driver) = driver.filter(|&driver| driver < major) {
            format!("is too new for a driver of CUDA {driver}")
        } else {
            let unknown = architecture.filter(|it| !self.library.architectures.contains(it))?;
            format!("does not know sm_{unknown}")
        };
        Some(format!("{} is version {major}.{minor}, which {why}", self.file().display()))
    }

    fn file(&self) -> &Path {
        self.library.file.as_ref().unwrap_or(&self.path)
    }

    fn load(path: &Path) -> Result<Arc<Self>, libloading::Error> {
        static LOADED: Mutex<Vec<Arc<Nvrtc>>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        if let Some(nvrtc) = loaded.iter().find(|nvrtc| nvrtc.path == path) {
            return Ok(nvrtc.clone());
        }
        let library = Library::load(path)?;
        // It is taken now, since the file may be replaced while this library stays loaded.
        let identity = identity(&library);
        let nvrtc = Arc::new(Self { path: path.to_owned(), library, identity });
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

        let entry = self.identity.as_ref().and_then(|identity| Entry::for_input(identity, &input));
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
}

fn identity(library: &Library) -> Option<String> {
    let path = library.file.as_ref()?.canonicalize().ok()?;
    let file = path.metadata().ok()?;
    Some(format!("{:?} {path:?} {} {:?}", library.version, file.len(), file.modified().ok()))
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.library.version;
        write!(f, "{major}.{minor}, {}", self.file().display())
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
