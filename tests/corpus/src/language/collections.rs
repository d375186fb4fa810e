//! The fixed-capacity vector and string, and the seeded generator.

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Collections {
    stack: FixedVec<(u8, i32), 3>,
    name: FixedString<8>,
}

#[resident]
impl Collections {
    pub fn push(&mut self, item: (u8, i32)) -> (usize, bool) {
        self.stack.push(item);
        (self.stack.len(), self.stack.is_empty())
    }

    pub fn pop(&mut self, clear: bool) -> (Option<(u8, i32)>, FixedVec<(u8, i32), 3>) {
        let top = self.stack.pop();
        if clear {
            self.stack.clear();
        }
        (top, self.stack.clone())
    }

    pub fn edit(&mut self, op: u8, at: u8, item: (u8, i32)) -> (Option<(u8, i32)>, bool) {
        let at = at as usize % 4;
        let out = match op % 5 {
            0 => self.stack.try_push(item).err(),
            1 => Some(self.stack.remove(at)),
            2 => Some(self.stack.swap_remove(at)),
            3 => {
                self.stack.insert(at, item);
                None
            }
            _ => {
                self.stack.truncate(at);
                self.stack.last().copied()
            }
        };
        (out, self.stack.is_full())
    }

    pub fn evens(&self, values: FixedVec<u16, 5>, at: u8) -> (FixedVec<u16, 3>, u16) {
        let mut evens = FixedVec::new();
        for value in values.iter() {
            if value % 2 == 0 {
                evens.push(*value);
            }
        }
        for value in &mut evens {
            *value /= 2;
        }
        (evens, values[at as usize % 4])
    }

    pub fn rename(&mut self, name: FixedString<8>) -> (FixedString<8>, bool, usize, u32) {
        let same = name == self.name;
        let sum = name.as_bytes().iter().map(|&byte| byte as u32).sum();
        let old = std::mem::replace(&mut self.name, name);
        (old, same, self.name.len(), sum)
    }

    pub fn sift(
        &mut self,
        mut values: FixedVec<u8, 7>,
        more: FixedVec<u8, 3>,
    ) -> (FixedVec<u8, 7>, u32) {
        let mut dropped = 0;
        values.retain(|value| {
            dropped += u32::from(value % 2);
            value % 2 == 0
        });
        values.extend_from_slice(&more);
        self.stack.retain(|item| item.1 >= 0);
        (values, dropped)
    }

    pub fn label(&mut self, number: i64, shift: u8, small: u8) -> (FixedString<24>, bool) {
        let mut label = FixedString::new();
        label.push_str("é#");
        label.push_i64(number >> (shift % 64));
        let fits = label.try_push_str(&self.name) && !label.try_push_str("\0");
        if small.is_multiple_of(4) {
            self.name.clear();
        }
        self.name.push_u64(small.into());
        (label, fits)
    }
}

#[derive(DeviceData, Debug)]
pub struct Dice {
    rng: Rng,
}

impl Default for Dice {
    fn default() -> Self {
        Self { rng: Rng::new(7) }
    }
}

#[resident]
impl Dice {
    pub fn seed(&mut self, seed: u64) {
        self.rng = Rng::new(seed);
    }

    pub fn roll(&mut self, sides: u64) -> (u64, u32, [f32; 2], u64) {
        let floats = [self.rng.next_f32(), self.rng.normal()];
        (self.rng.next_u64(), self.rng.next_u32(), floats, self.rng.below(sides))
    }
}
