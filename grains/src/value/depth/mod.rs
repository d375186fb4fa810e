//! The limit on how deep a user's value nests. serde recurses once for each level, and neither it
//! nor bincode stops before the stack ends.
//!
//! Each struct, enum, `Some`, tuple, sequence and map is a level. Beside the levels, the stack
//! itself is measured, since one level of a type with large arrays can take much of it.

mod de;
mod ser;

use std::cell::Cell;

pub(super) use de::Reader;
pub(super) use ser::Nested;

use crate::limits::{ARBITER_STACK, CODEC_STACK, DEEPEST_VALUE};

thread_local! {
    /// How much of this thread's stack one value may take.
    static STACK: Cell<usize> = const { Cell::new(CODEC_STACK) };
}

/// Notes that this thread has a stack of [`ARBITER_STACK`].
pub(crate) fn use_arbiter_stack() {
    STACK.set(ARBITER_STACK / 4 * 3);
}

/// The limit for one pass over one value.
pub(super) struct Limit {
    levels: usize,
    /// Stacks grow down, and this pass stays above this address.
    floor: usize,
    passed: Cell<bool>,
}

impl Limit {
    /// For a value that is to be stored or sent.
    pub fn stated() -> Self {
        Self { levels: DEEPEST_VALUE, ..Self::of_stack() }
    }

    /// For a stored value. Format 1 allows any depth, so it is read as far as the stack goes.
    pub fn of_stack() -> Self {
        let floor = stack_address().saturating_sub(STACK.get());
        Self { levels: usize::MAX, floor, passed: Cell::new(false) }
    }

    /// Whether the pass failed because of this limit.
    pub fn was_passed(&self) -> bool {
        self.passed.get()
    }

    pub fn value<'a, T: ?Sized>(&'a self, value: &'a T) -> Nested<'a, &'a T> {
        Nested(value, self.top())
    }

    pub fn reader<D>(&self, deserializer: D) -> Reader<'_, D> {
        Reader(deserializer, self.top())
    }

    fn top(&self) -> Level<'_> {
        Level { limit: self, left: self.levels }
    }
}

#[derive(Clone, Copy)]
struct Level<'a> {
    limit: &'a Limit,
    left: usize,
}

impl Level<'_> {
    /// The level of a value's parts. `error` is the `custom` of serde's error.
    #[inline]
    fn below<E>(self, error: fn(&'static str) -> E) -> Result<Self, E> {
        if self.left == 0 || stack_address() < self.limit.floor {
            self.limit.passed.set(true);
            return Err(error("the value nests too deep"));
        }
        Ok(Self { left: self.left - 1, ..self })
    }
}

#[inline]
fn stack_address() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}
