//! What a program's handlers do in steps: their boards, their merges and their resting.

use std::collections::BTreeSet;

use super::cell::{MERGED_AT_ONCE, words_for};
use super::limits::{MAX_BOARDS, MAX_KEY_BYTES, MAX_MESSAGE_BYTES};
use super::program::{GrainEntry, Program, ProgramError, fits, within};
use crate::grain::{BoardInfo, BoardKind, Destination, Handler, TypeInfo};

/// Where one handler's own code offers, sends and publishes.
#[derive(Clone, Debug, Default)]
pub(super) struct Effects {
    /// The boards that it offers on.
    pub offers: Vec<usize>,
    /// The methods that it sends to.
    pub sends: Vec<usize>,
    /// The topics that it names.
    pub topics: BTreeSet<usize>,
}

impl GrainEntry {
    /// Whether steps visit a grain that has this state.
    #[inline]
    pub fn is_active(&self, state: &[u8]) -> bool {
        self.active_at.is_none_or(|at| state[at] != 0)
    }
}

impl Program {
    /// The board that a turn reads when it names a board, or a method for its total.
    #[inline]
    pub fn board_of(&self, named: &Destination) -> Option<usize> {
        match named {
            Destination::Board(board) => self.boards.iter().position(|own| own == board),
            _ => self.methods.get(self.number_of(named)? as usize)?.total,
        }
    }

    /// The words of an offer on a board: of its position or key, and of its value.
    #[inline]
    pub fn offer_words(&self, board: usize) -> (usize, usize) {
        (words_for(self.boards[board].at.size), words_for(self.boards[board].value.size))
    }

    /// Whether any method's messages are merged.
    pub fn combines(&self) -> bool {
        self.methods.iter().any(|method| method.handler.combines())
    }

    /// Adds the board for a method's replies, if they are reduced.
    pub(super) fn add_total(&mut self, method: usize, handler: &Handler) -> Option<usize> {
        handler.merge.filter(|_| !handler.combines())?;
        let (kind, at) = (BoardKind::Total(method), TypeInfo::of::<()>());
        self.boards.push(BoardInfo { name: handler.name, kind, at, value: handler.reply });
        Some(self.boards.len() - 1)
    }

    pub(super) fn check_boards(&self) -> Result<(), ProgramError> {
        within("spaces, boards and reduced methods", self.boards.len(), MAX_BOARDS)?;
        let named = || self.boards.iter().filter(|it| !matches!(it.kind, BoardKind::Total(_)));
        for (place, board) in named().enumerate() {
            fits(|| format!("the key of the board `{}`", board.name), board.at, MAX_KEY_BYTES)?;
            fits(|| format!("an offer on `{}`", board.name), board.value, MAX_MESSAGE_BYTES)?;
            if named().take(place).any(|other| other.name == board.name) {
                let problem = "is the name of two different spaces or boards; give each its own";
                return Err(ProgramError::Misuse { what: board.name.to_owned(), problem });
            }
        }
        match self.methods.iter().position(|it| it.takes_event && it.handler.combines()) {
            Some(method) => Err(self.misuse(
                method,
                "takes an `Event`, which has its own place in time, so it cannot be combined",
            )),
            None => Ok(()),
        }
    }

    /// A bit for each board that a step of a method replaces, even with no offer. `subscribers` gives the methods
    /// that hear a topic.
    pub fn replaced_by(&self, method: usize, subscribers: impl Fn(usize) -> Vec<usize>) -> u32 {
        if self.boards.is_empty() {
            return 0;
        }
        let mut boards = self.methods[method].total.map_or(0, |board| 1 << board);
        let (mut reached, mut open) = (vec![false; self.methods.len()], vec![method]);
        while let Some(method) = open.pop() {
            if !std::mem::replace(&mut reached[method], true) {
                let Effects { offers, sends, topics } = &self.methods[method].effects;
                boards = offers.iter().fold(boards, |all, board| all | 1 << board);
                open.extend(sends);
                open.extend(topics.iter().flat_map(|&topic| subscribers(topic)));
            }
        }
        boards
    }

    /// Whether any grain of the chosen types can offer on a board, or reply into it.
    pub fn is_offered_by(&self, board: usize, chosen: impl Fn(usize) -> bool) -> bool {
        let mut methods = self.methods.iter().filter(|it| chosen(it.grain));
        methods.any(|it| it.total == Some(board) || it.effects.offers.contains(&board))
    }

    /// The size of a board's row on a GPU, as `boards.cuh` lays it out.
    pub fn row_bytes(&self, board: usize) -> usize {
        let (place, value) = self.offer_words(board);
        match self.boards[board].kind {
            BoardKind::Space(_) => (4 * (place + value)).next_multiple_of(16),
            BoardKind::Keyed | BoardKind::Total(_) => self.boards[board].value.size,
        }
    }
}

/// Merges a run of so many messages into its first, by the tree that every device uses. `merge` is given the place
/// of a message, and that of a later one which is to go into it.
#[inline]
pub fn merge_run(count: usize, mut merge: impl FnMut(usize, usize)) {
    let mut stride = 1;
    while stride < count {
        let span = stride * MERGED_AT_ONCE as usize;
        for first in (0..count).step_by(span) {
            let others = (first + stride..count.min(first + span)).step_by(stride);
            others.for_each(|other| merge(first, other));
        }
        stride = span;
    }
}
