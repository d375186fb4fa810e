//! Every way for a turn to fail, each after a write that must be undone.

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Failures {
    turns: u32,
    cells: [u8; 3],
}

#[device]
fn inner(x: u8) -> u8 {
    100 / x
}

#[device]
fn outer(x: u8) -> u8 {
    let quotient = inner(x);
    quotient * 3
}

#[resident]
impl Failures {
    pub fn asserts(&mut self, x: u8, y: u8) -> u32 {
        self.turns += 1;
        assert!(x != 1);
        assert!(x != 2, "two is not allowed");
        assert_ne!(x, 3);
        assert_eq!(x > 200, y > 200, "both or neither");
        self.turns
    }

    pub fn panics(&mut self, x: u8) -> u32 {
        self.turns += 1;
        let value: u32 = match x % 12 {
            0 => panic!(),
            1 => panic!("quotes \" and \\ and */ and ??/ stay text\nover two lines: ünïcode"),
            2 => panic!("{x} is out of order"),
            3 => unreachable!(),
            4 => unimplemented!("no such mode"),
            _ => 7,
        };
        value + self.turns
    }

    pub fn unwraps(&mut self, a: Option<u8>, b: Result<u8, i8>, c: Option<u8>) -> u32 {
        self.turns += 1;
        self.cells[0] = a.unwrap();
        self.cells[1] = b.unwrap();
        self.cells[2] = c.expect("the third is needed");
        self.turns
    }

    pub fn indexes(&mut self, at: usize, from: usize) -> ([u8; 3], u32) {
        self.turns += 1;
        self.cells[at] += 100;
        self.cells[0] = self.cells[from..].len() as u8;
        (self.cells, self.turns)
    }

    pub fn nested(&mut self, values: [u8; 3]) -> [u8; 3] {
        for (cell, value) in self.cells.iter_mut().zip(values) {
            *cell = outer(value);
        }
        self.cells
    }

    /// A result that nobody reads fails all the same.
    pub fn unused(&mut self, x: i8) -> u32 {
        self.turns += 1;
        let _ = x + 100;
        let _unread = 1 / x;
        let _copy = self.cells[x as usize % 4];
        self.turns
    }
}
