//! Kernels by name.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::deadline::within;
use super::kernel::load;
use super::{ComputeError, ComputeKernel, KernelSource};
use crate::device::{Bridge, Code};

/// Far more than any program has, so reaching it means that names are made without end.
const MAX_KERNELS: usize = 65_536;

/// How many names an error lists.
const NAMES_LISTED: usize = 20;

type Loading = Shared<BoxFuture<'static, Result<Arc<dyn Code>, ComputeError>>>;

/// What a bridge keeps of its catalog. It holds no bridge, which would then never be dropped.
#[derive(Default)]
pub(crate) struct CatalogEntries {
    by_name: DashMap<String, Entry>,
    loads: AtomicU64,
    /// Makes the limit exact.
    registering: Mutex<()>,
}

struct Entry {
    source: KernelSource,
    loading: Option<Loading>,
}

/// A bridge's kernels by name. Each is compiled when it is first asked for, once, and off the async
/// threads.
///
/// ```
/// # use warpgrain_bridge::*;
/// #[kernel]
/// fn double(index: usize, out: &mut f32) {
///     *out = 2.0 * index as f32;
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), ComputeError> {
/// let bridge = Bridge::new(Device::Auto)?;
/// bridge.catalog().register("double", double::KERNEL)?;
///
/// let kernel = bridge.catalog().get("double").await?;
/// assert_eq!(kernel.name(), "double");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    bridge: &'a Bridge,
    entries: &'a CatalogEntries,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(bridge: &'a Bridge, entries: &'a CatalogEntries) -> Self {
        Self { bridge, entries }
    }

    /// Adds a kernel, without compiling it. The name must be new, and there is room for 65,536.
    pub fn register(
        self,
        name: impl Into<String>,
        source: impl Into<KernelSource>,
    ) -> Result<(), ComputeError> {
        let (name, entry) = (name.into(), Entry { source: source.into(), loading: None });
        let _registering = self.entries.registering.lock();
        if self.entries.by_name.contains_key(&name) {
            return Err(ComputeError::DuplicateKernel { name });
        }
        if self.entries.by_name.len() >= MAX_KERNELS {
            return Err(ComputeError::CatalogFull { limit: MAX_KERNELS });
        }
        self.entries.by_name.insert(name, entry);
        Ok(())
    }

    /// A new handle of the kernel, with no arguments set.
    ///
    /// All who ask during a compilation share it, and its error. After an error, the next to ask
    /// tries again.
    pub async fn get(self, name: &str) -> Result<ComputeKernel, ComputeError> {
        let loading = self.entries.by_name.get_mut(name).map(|mut entry| {
            let failed = |loading: &Loading| loading.peek().is_some_and(Result::is_err);
            let kept = entry.loading.take().filter(|loading| !failed(loading));
            let loading = kept.unwrap_or_else(|| {
                self.entries.loads.fetch_add(1, Relaxed);
                load(self.bridge, entry.source.clone()).boxed().shared()
            });
            entry.loading.insert(loading).clone()
        });
        let Some(loading) = loading else {
            let known = self.names().into_iter().take(NAMES_LISTED).collect();
            return Err(ComputeError::UnknownKernel { name: name.to_owned(), known });
        };
        Ok(ComputeKernel::of(self.bridge, within(self.bridge, loading).await?))
    }

    /// Forgets a kernel, and says whether there was one. Its handles go on working.
    pub fn remove(self, name: &str) -> bool {
        self.entries.by_name.remove(name).is_some()
    }

    /// The names, sorted.
    pub fn names(self) -> Vec<String> {
        let mut names: Vec<_> = self.entries.by_name.iter().map(|it| it.key().clone()).collect();
        names.sort();
        names
    }

    /// How many times a kernel has been compiled and loaded for this catalog.
    pub fn loads(self) -> u64 {
        self.entries.loads.load(Relaxed)
    }
}

impl std::fmt::Debug for Catalog<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Catalog").field(&self.names()).finish()
    }
}
