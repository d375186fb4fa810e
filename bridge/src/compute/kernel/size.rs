//! How many threads a launch has.

/// The most threads in a block along x, y and z, on every GPU.
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];

/// The most blocks along x, y and z, on every GPU.
const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];

/// Extents along one to three axes: a `usize`, or an array of two or three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimensions([usize; 3]);

impl From<usize> for Dimensions {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Dimensions {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Dimensions {
    fn from(extents: [usize; 3]) -> Self {
        Self(extents)
    }
}

/// The size of a launch.
///
/// CUDA code runs in whole blocks, so it may get more threads than were asked for, and must check
/// its bounds. A `#[kernel]` function gets exactly as many, numbered along x first.
///
/// ```
/// use warpgrain_bridge::LaunchSize;
///
/// let image = LaunchSize::threads([1920, 1080]);
/// let reduction = LaunchSize::blocks(64, 256).shared_memory(256 * 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchSize {
    threads: [usize; 3],
    block: Option<[usize; 3]>,
    shared_bytes: usize,
}

/// A launch size in blocks, within the limits of every GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub blocks: [u32; 3],
    pub threads_per_block: [u32; 3],
    pub shared_bytes: u32,
}

impl LaunchSize {
    /// This many threads, in blocks of up to 256. With none, a launch does nothing.
    pub fn threads(threads: impl Into<Dimensions>) -> Self {
        Self { threads: threads.into().0, block: None, shared_bytes: 0 }
    }

    /// This many blocks, each of this many threads.
    pub fn blocks(blocks: impl Into<Dimensions>, threads: impl Into<Dimensions>) -> Self {
        let (blocks, block) = (blocks.into().0, threads.into().0);
        let threads = std::array::from_fn(|axis| blocks[axis].saturating_mul(block[axis]));
        Self { threads, block: Some(block), shared_bytes: 0 }
    }

    /// Sets the threads in each block, and keeps the number of threads.
    #[must_use]
    pub fn block(self, threads: impl Into<Dimensions>) -> Self {
        Self { block: Some(threads.into().0), ..self }
    }

    /// Gives each block this many bytes of `extern __shared__` memory.
    #[must_use]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// All threads that were asked for.
    pub(crate) fn count(self) -> usize {
        product(self.threads)
    }

    /// The same threads along x alone.
    pub(crate) fn flattened(self) -> Self {
        Self {
            threads: [self.count(), 1, 1],
            block: self.block.map(|it| [product(it), 1, 1]),
            ..self
        }
    }

    /// The blocks for a kernel that allows `max_threads` in each, or the limit that is passed.
    pub(crate) fn grid(self, max_threads: u32) -> Result<Grid, String> {
        let block = self.block.unwrap_or_else(|| self.default_block(max_threads as usize));
        if !(1..=max_threads as usize).contains(&product(block)) {
            return Err(format!("a block has 1 to {max_threads} threads, not {block:?}"));
        }
        let blocks = std::array::from_fn(|axis| self.threads[axis].div_ceil(block[axis]));
        let within = |what, extents: [usize; 3], most: [usize; 3]| {
            let fits = (0..3).all(|axis| extents[axis] <= most[axis]);
            let too_large = || format!("{what} is at most {most:?}, not {extents:?}");
            fits.then(|| extents.map(|extent| extent as u32)).ok_or_else(too_large)
        };
        Ok(Grid {
            threads_per_block: within("a block", block, MAX_BLOCK)?,
            blocks: within("the grid of blocks", blocks, MAX_GRID)?,
            shared_bytes: u32::try_from(self.shared_bytes)
                .map_err(|_| format!("no GPU has {} bytes of shared memory", self.shared_bytes))?,
        })
    }

    fn default_block(self, max_threads: usize) -> [usize; 3] {
        let mut block = match self.threads {
            [_, 1, 1] => [256, 1, 1],
            [_, _, 1] => [16, 16, 1],
            _ => [8, 8, 4],
        };
        while product(block) > max_threads.max(1) {
            block.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
        }
        block
    }
}

impl Grid {
    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.contains(&0)
    }
}

fn product(extents: [usize; 3]) -> usize {
    extents.into_iter().fold(1, usize::saturating_mul)
}
