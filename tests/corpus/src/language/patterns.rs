//! `let`, `if`, `match` and blocks, as statements and as values.

use crate::prelude::*;

const MAGIC: u8 = 42;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Pair {
    pub left: i8,
    pub right: (bool, u8),
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Command {
    Stop,
    Move { dx: i8, dy: i8 },
    Scale(u8),
    Maybe(Option<Pair>),
}

#[derive(DeviceData, Debug, Default)]
pub struct Patterns {
    guards: u32,
}

#[device]
impl Patterns {
    fn guard(&mut self, pass: bool) -> bool {
        self.guards += 1;
        pass
    }
}

#[resident]
impl Patterns {
    pub fn shadow(&self, x: u8) -> (u32, u8, bool) {
        let first = x;
        let x = x as u32 + 1;
        let x = {
            let x = x * 3;
            let x = x + x;
            x - 1
        };
        let flag = x > 9;
        {
            let first = !first;
            let _ = first;
        }
        let late;
        if flag {
            late = x;
        } else {
            late = 0;
        }
        (late, first, flag)
    }

    pub fn destructure(&self, pair: Pair, numbers: [u8; 5]) -> (i8, [u8; 5]) {
        let Pair { left: renamed, right: (flag, mut small) } = pair;
        let [head, .., mut tail] = numbers;
        let [_, second, rest @ ..] = numbers;
        let (a, .., b) = (second, 1u64, 2.0f32, rest[0]);
        if flag {
            (small, tail) = (tail, small);
        }
        (renamed, [head, tail, small, a, b])
    }

    pub fn ranges(&self, x: i32, byte: u8) -> (u8, u8) {
        let class = match x {
            i32::MIN => 0,
            ..-100 => 1,
            -100..0 => 2,
            0 | 2 | 4 => 3,
            n @ 1..=9 if n % 3 == 0 => n as u8 + 10,
            1..=9 => 4,
            10.. => 5,
        };
        let digit = match byte {
            MAGIC => 99,
            b'0'..=b'9' => byte - b'0',
            letter @ (b'a'..=b'f' | b'A'..=b'F') => (letter | 0x20) - b'a' + 10,
            _ => u8::MAX,
        };
        (class, digit)
    }

    pub fn commands(&mut self, command: Command) -> (i32, u32) {
        let value = match command {
            Command::Stop | Command::Scale(0) => -1,
            Command::Move { dx: 0, dy: along } | Command::Move { dx: along, dy: 0 } => along as i32,
            Command::Move { dx, dy } if self.guard(dx > dy) => (dx - dy) as i32,
            Command::Move { .. } => 1000,
            Command::Scale(by) if self.guard(by > 3) => by as i32,
            Command::Maybe(Some(Pair { right: (true, n), .. })) => n as i32 * 2,
            Command::Maybe(Some(whole @ Pair { left: ..0, .. })) => whole.left.abs() as i32,
            _ => 0,
        };
        (value, self.guards)
    }

    /// A guard is tried once for each alternative that matches.
    pub fn alternatives(&mut self, a: u8, b: u8) -> (u8, u32) {
        let chosen = match (a, b) {
            (x, _) | (_, x) if self.guard(x % 2 == 1) => x,
            _ => 0,
        };
        (chosen, self.guards)
    }

    pub fn conditions(&self, a: Option<u8>, b: Result<i8, bool>) -> i32 {
        let Ok(base) = b else { return -7 };
        let bonus = if let Some(1..=5) = a {
            1
        } else if let Some(n) = a
            && n as i32 > base as i32
            && let 0 = n % 2
        {
            n as i32
        } else {
            -2
        };
        base as i32 * bonus + matches!(a, None | Some(0)) as i32 + {
            if base < 0 { 100 } else { 200 }
        }
    }

    pub fn slices(&self, numbers: [u8; 4], length: u8) -> (u8, usize) {
        match &numbers[..length as usize % 5] {
            [] => (0, 0),
            [only] => (*only, 1),
            [0, .., last] => (*last, 9),
            [first, rest @ ..] => (first ^ rest[0], rest.len()),
        }
    }
}
