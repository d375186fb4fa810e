//! How a space's offers are filed by position. `boards.cuh` has the same rules for a GPU.
//!
//! A space is cut into cells a little wider than its radius. The cells are folded onto a grid of buckets that wraps
//! round, so the grid's size follows the number of offers, and adjacent cells never share a bucket.

use std::ops::Range;

/// The most buckets along one axis.
pub const MAX_AXIS_BUCKETS: u32 = 1 << 20;

/// The cells that are told apart when a grid's size is chosen.
pub const FARTHEST_CELL: i32 = (1 << 30) - 1;

/// The geometry of a space.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    /// Two or three.
    pub dimensions: usize,
    /// Neighbours are closer than this.
    pub radius: f32,
    /// For each axis, the length after which it wraps, or 0.
    pub size: [f32; 3],
}

impl Extent {
    /// The cells in a unit of length. The margin covers the rounding of a distance.
    pub fn scale(&self) -> f64 {
        1.0 / (f64::from(self.radius) * 1.0001)
    }

    /// The most cells of an axis that wraps, or else 0.
    pub fn cells(&self, axis: usize) -> u32 {
        let cells = (f64::from(self.size[axis]) * self.scale()) as u32;
        cells.clamp(u32::from(self.size[axis] > 0.0), MAX_AXIS_BUCKETS)
    }

    /// The cell of a coordinate, for choosing a grid.
    #[inline]
    pub fn near_cell(&self, coordinate: f32) -> i32 {
        cell(coordinate, self.scale()).clamp((-FARTHEST_CELL).into(), FARTHEST_CELL.into()) as i32
    }
}

#[inline]
fn cell(coordinate: f32, scale: f64) -> i64 {
    (f64::from(coordinate) * scale).floor().clamp(-4e18, 4e18) as i64
}

/// The buckets of one step's offers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grid {
    buckets: [u32; 3],
    scales: [f64; 3],
}

impl Grid {
    /// For so many offers, one at least, with these lowest and highest [cells](Extent::near_cell).
    pub fn new(extent: &Extent, count: usize, bounds: [(i32, i32); 3]) -> Self {
        let mut buckets = [0, 1, 2].map(|axis| match extent.cells(axis) {
            _ if axis >= extent.dimensions => 1,
            0 => (bounds[axis].1.abs_diff(bounds[axis].0) + 1).min(MAX_AXIS_BUCKETS),
            cells => cells,
        });
        while buckets.iter().map(|&it| u64::from(it)).product::<u64>() > 2 * count as u64 {
            let longest = buckets.iter_mut().max().expect("there are three");
            *longest = longest.div_ceil(2);
        }
        let scales = [0, 1, 2].map(|axis| match extent.cells(axis) {
            0 => extent.scale(),
            cells => f64::from(cells - cells % buckets[axis]) / f64::from(extent.size[axis]),
        });
        Self { buckets, scales }
    }

    /// For each axis, its buckets and the cells in a unit of length.
    pub fn axes(&self) -> ([u32; 3], [f64; 3]) {
        (self.buckets, self.scales)
    }

    /// How many buckets there are.
    pub fn count(&self) -> usize {
        self.buckets.iter().map(|&it| it as usize).product()
    }

    #[inline]
    fn along(&self, axis: usize, position: &[f32]) -> u32 {
        let of = |&at| cell(at, self.scales[axis]).rem_euclid(self.buckets[axis].into()) as u32;
        position.get(axis).map_or(0, of)
    }

    /// The bucket of a position.
    #[inline]
    pub fn bucket(&self, position: &[f32]) -> u32 {
        let [x, y, z] = [0, 1, 2].map(|axis| self.along(axis, position));
        (z * self.buckets[1] + y) * self.buckets[0] + x
    }

    /// Shows the runs of buckets that may have neighbours of a position: 18 at most.
    #[inline]
    pub(super) fn around(&self, position: &[f32], mut show: impl FnMut(Range<u32>)) {
        let [width, height, depth] = self.buckets;
        let before = |axis: usize| match self.along(axis, position) {
            0 => self.buckets[axis] - 1,
            own => own - 1,
        };
        let wrapped = |at: u32, length: u32| if at >= length { at - length } else { at };
        let [x, y, z] = [0, 1, 2].map(before);
        let end = x + width.min(3);
        for z in (z..z + depth.min(3)).map(|z| wrapped(z, depth)) {
            for y in (y..y + height.min(3)).map(|y| wrapped(y, height)) {
                let row = (z * height + y) * width;
                show(row + x..row + end.min(width));
                if end > width {
                    show(row..row + end - width);
                }
            }
        }
    }
}
