//! Making a board on the host, out of a step's offers on it.

use rayon::prelude::*;
use warpgrain_kernels::grain::{BoardKind, Extent, Fault, Grid, Offers, StoredRows};
use warpgrain_kernels::runtime::{Program, merge_run};

/// The offers on a board, in the order in which turns find them. Building a board of them keeps that order.
#[derive(Debug, Default)]
pub struct Offered {
    /// How many there are.
    pub count: usize,
    /// Each one's position or key, and then its value, both padded to whole words.
    pub words: Vec<u32>,
}

impl Offered {
    pub(crate) fn of(program: &Program, board: usize, offers: &Offers) -> Self {
        Self::of_columns(
            program,
            board,
            offers.values.count,
            (&offers.places, &offers.values.bytes),
        )
    }

    pub(crate) fn of_columns(
        program: &Program,
        board: usize,
        count: usize,
        (places, values): (&[u32], &[u8]),
    ) -> Self {
        let ((place, value), size) = (program.offer_words(board), program.boards[board].value.size);
        let mut words = vec![0; count * (place + value)];
        for (row, offer) in words.chunks_exact_mut((place + value).max(1)).enumerate() {
            offer[..place].copy_from_slice(&places[row * place..][..place]);
            bytemuck::cast_slice_mut(&mut offer[place..])[..size]
                .copy_from_slice(&values[row * size..][..size]);
        }
        Self { count, words }
    }

    pub(crate) fn each(&self, program: &Program, board: usize) -> impl Iterator<Item = &[u32]> {
        let (place, value) = program.offer_words(board);
        (0..self.count).map(move |row| &self.words[row * (place + value)..][..place + value])
    }
}

/// `offers` has the words of each, in the order of their senders. There is at least one.
pub(crate) fn build(program: &Program, board: usize, offers: Vec<&[u32]>) -> Result<Offers, Fault> {
    let (mut total, mut offers) = (Vec::new(), offers);
    let ((place, value), size) = (program.offer_words(board), program.boards[board].value.size);
    let (mut grid, mut starts) = (Grid::default(), Vec::new());
    match program.boards[board].kind {
        BoardKind::Space(extent) => (grid, starts) = sort_by_bucket(&extent, &mut offers),
        BoardKind::Keyed => {
            offers.par_sort_by(|a, b| a[..place].iter().rev().cmp(b[..place].iter().rev()))
        }
        BoardKind::Total(method) => {
            total.extend(offers.iter().flat_map(|offer| &offer[..value]));
            reduce(program, method, &mut total)?;
            offers = vec![&total];
        }
    }
    let (mut places, mut values) = (vec![0; offers.len() * place], vec![0; offers.len() * size]);
    let copy_place = |(to, offer): (&mut [u32], &&[u32])| to.copy_from_slice(&offer[..place]);
    places.par_chunks_mut(place.max(1)).zip(&offers).with_min_len(1024).for_each(copy_place);
    let copy_value = |(to, offer): (&mut [u8], &&[u32])| {
        to.copy_from_slice(&bytemuck::cast_slice(&offer[place..])[..size])
    };
    values.par_chunks_mut(size.max(1)).zip(&offers).with_min_len(1024).for_each(copy_value);
    Ok(Offers { places, values: StoredRows::new(offers.len(), values), grid, starts })
}

/// Merges a method's replies into the first.
fn reduce(program: &Program, method: usize, replies: &mut [u32]) -> Result<(), Fault> {
    let handler = &program.methods[method].handler;
    let (merge, bytes) =
        (handler.merge.expect("it has a total"), handler.reply.size.next_multiple_of(4));
    let (replies, mut outcome) = (bytemuck::cast_slice_mut::<_, u8>(replies), Ok(()));
    merge_run(replies.len() / bytes.max(1), |first, other| {
        let (before, rest) = replies.split_at_mut(other * bytes);
        if outcome.is_ok() {
            outcome = (merge.run)(&mut before[first * bytes..], rest);
        }
    });
    outcome
}

/// Gives the grid, and the first offer of each bucket.
fn sort_by_bucket(extent: &Extent, offers: &mut Vec<&[u32]>) -> (Grid, Vec<u32>) {
    let position = |offer: &'_ [u32]| -> [f32; 3] {
        std::array::from_fn(|axis| {
            if axis < extent.dimensions { f32::from_bits(offer[axis]) } else { 0.0 }
        })
    };
    let ends = offers.par_iter().with_min_len(1024).map(|offer| position(offer).map(|at| (at, at)));
    let join = |a: [(f32, f32); 3], b: [(f32, f32); 3]| {
        [0, 1, 2].map(|it| (a[it].0.min(b[it].0), a[it].1.max(b[it].1)))
    };
    let bounds = ends.reduce_with(join).expect("there is an offer");
    let grid = Grid::new(
        extent,
        offers.len(),
        bounds.map(|(low, high)| (extent.near_cell(low), extent.near_cell(high))),
    );

    let buckets: Vec<u32> =
        offers.par_iter().with_min_len(1024).map(|offer| grid.bucket(&position(offer))).collect();
    let mut starts = vec![0; grid.count() + 1];
    buckets.iter().for_each(|&bucket| starts[bucket as usize] += 1);
    let mut end = 0;
    for start in &mut starts {
        end += *start;
        *start = end;
    }
    let mut sorted = vec![&[][..]; offers.len()];
    for (&offer, bucket) in offers.iter().zip(buckets).rev() {
        starts[bucket as usize] -= 1;
        sorted[starts[bucket as usize] as usize] = offer;
    }
    *offers = sorted;
    (grid, starts)
}
