//! N queens: a search that fans out over many grains.

use warpgrain::{DeviceData, Turn, device, resident};

use super::tally::Tally;

pub const LARGEST: usize = 20;
/// Each way to fill this many rows gets a grain of its own.
const SHARED_ROWS: u8 = 4;
/// A solver tries this many squares in a turn, and leaves the rest to its next: turns are short.
const TRIES: u32 = 2000;

/// A board whose first rows have a queen each, and the lines that they attack.
#[derive(Clone, Copy, Default, DeviceData)]
pub struct Board {
    rising: u64,
    falling: u64,
    files: u32,
    size: u8,
    rows: u8,
    queens: [u8; LARGEST],
}

impl Board {
    pub fn empty(size: u8) -> Self {
        Self { size, ..Self::default() }
    }
}

#[device]
impl Board {
    fn is_safe(&self, file: u8) -> bool {
        let diagonals = self.rising >> (file + self.rows) | self.falling >> (file + 32 - self.rows);
        (diagonals | (self.files >> file) as u64) & 1 == 0
    }

    fn toggle(&mut self, file: u8) {
        self.files ^= 1 << file;
        self.rising ^= 1 << (file + self.rows);
        self.falling ^= 1 << (file + 32 - self.rows);
    }

    fn place(&mut self, file: u8) {
        self.toggle(file);
        self.queens[self.rows as usize] = file;
        self.rows += 1;
    }

    /// Takes the last queen off, and returns her file.
    fn lift(&mut self) -> u8 {
        self.rows -= 1;
        let file = self.queens[self.rows as usize];
        self.toggle(file);
        file
    }
}

#[derive(Default, DeviceData)]
pub struct Solver {
    solutions: u64,
}

#[resident]
impl Solver {
    /// Hands each safe square of the next row to another grain.
    pub fn split(&mut self, board: Board, turn: &mut Turn) {
        if board.rows == SHARED_ROWS.min(board.size) {
            turn.send(Solver::SEARCH, turn.key(), (board, 0));
            return;
        }
        for file in 0..board.size {
            if board.is_safe(file) {
                let mut next = board;
                next.place(file);
                turn.send(Solver::SPLIT, turn.key() * 32 + file as u64 + 1, next);
            }
        }
    }

    /// Backtracks through the rows below the shared ones, from `file` in the next row on.
    pub fn search(&mut self, board: Board, file: u8, turn: &mut Turn) {
        let (mut board, mut file) = (board, file);
        for _ in 0..TRIES {
            if board.rows == board.size {
                self.solutions += 1;
                file = board.size;
            }
            if file < board.size && board.is_safe(file) {
                board.place(file);
                file = 0;
            } else if file < board.size {
                file += 1;
            } else if board.rows > SHARED_ROWS {
                file = board.lift() + 1;
            } else {
                turn.send(Tally::ADD, 0, self.solutions);
                return;
            }
        }
        turn.send(Solver::SEARCH, turn.key(), (board, file));
    }
}
